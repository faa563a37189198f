use maud::{DOCTYPE, Markup, PreEscaped, html};

/// A table, chart or group of images, ready for a page.
#[derive(Clone, Debug)]
pub struct Figure(Markup);

impl Figure {
    /// `class` is the CSS class that determines the figure's layout.
    pub(crate) fn new(class: &str, caption: &str, content: Markup) -> Self {
        Self(
            html! { figure class=(class) { @if !caption.is_empty() { figcaption { (caption) } } (content) } },
        )
    }
}

/// An HTML page builder. Blocks are rendered in insertion order.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    headings: Vec<String>,
    blocks: Vec<Markup>,
}

impl Page {
    /// An empty page.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), headings: Vec::new(), blocks: Vec::new() }
    }

    /// Starts a section, which the table of contents links to.
    pub fn heading(&mut self, text: &str) -> &mut Self {
        let block = html! { h2 id={ "section-" (self.headings.len()) } { (text) } };
        self.headings.push(text.to_owned());
        self.push(block)
    }

    /// Adds a paragraph.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.push(html! { p { (text) } })
    }

    /// Adds preformatted text, such as a recipe.
    pub fn code(&mut self, text: &str) -> &mut Self {
        self.push(html! { pre { (text) } })
    }

    /// Adds a list of names and values.
    pub fn definition_list(
        &mut self,
        entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> &mut Self {
        self.push(
            html! { dl { @for (name, value) in entries { dt { (name.as_ref()) } dd { (value.as_ref()) } } } },
        )
    }

    /// Adds a table, a chart or images. Consecutive charts are laid out side by side.
    pub fn add(&mut self, figure: impl Into<Figure>) -> &mut Self {
        self.push(figure.into().0)
    }

    fn push(&mut self, block: Markup) -> &mut Self {
        self.blocks.push(block);
        self
    }

    /// Renders the document.
    pub fn html(&self) -> String {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy"
                        content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.title) }
                    @if self.headings.len() > 2 {
                        nav {
                            @for (index, heading) in self.headings.iter().enumerate() {
                                a href={ "#section-" (index) } { (heading) }
                            }
                        }
                    }
                    main { @for block in &self.blocks { (block) } }
                }
            }
        };
        document.into_string()
    }
}
