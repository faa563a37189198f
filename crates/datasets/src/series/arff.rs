//! Weka's ARFF format. The numeric attributes are the time steps of one channel, or a relational attribute
//! holds one line of time steps per channel.

use super::ts::find_class;
use super::{Series, parse_value, stack_channels};
use crate::columns::find_role;
use crate::{Column, Role};

enum Attribute {
    Numeric,
    Relational,
    /// With the declared classes, which are empty unless the attribute is nominal.
    Label(Vec<String>),
    Ignored,
}

pub(super) struct Header(Vec<Attribute>);

impl Header {
    /// The label is the declared attribute, or else the last nominal one.
    pub(super) fn parse(lines: &[&str], declared: &[Column]) -> Result<Self, String> {
        let attributes = list_attributes(lines)?;
        let has_role = |name: &str, role| find_role(declared, name) == Some(role);
        let is_nominal =
            |(name, kind): &(String, &str)| kind.starts_with('{') && !has_role(name, Role::Ignored);
        let label_index = attributes.iter().position(|(name, _)| has_role(name, Role::Label));
        let label_index = label_index.or_else(|| attributes.iter().rposition(is_nominal));

        let mut header = Vec::new();
        for (index, (name, kind)) in attributes.into_iter().enumerate() {
            header.push(match kind.to_lowercase().as_str() {
                _ if Some(index) == label_index => {
                    let classes = kind.strip_prefix('{').and_then(|rest| rest.rsplit_once('}'));
                    Attribute::Label(classes.map_or(Ok(Vec::new()), |(classes, _)| split_fields(classes))?)
                }
                _ if has_role(&name, Role::Ignored) => Attribute::Ignored,
                "numeric" | "real" | "integer" => Attribute::Numeric,
                "relational" => Attribute::Relational,
                _ => {
                    return Err(format!(
                        "attribute {name:?} has the type {kind:.40}, expected numeric; pass --label-column or --ignore-columns"
                    ));
                }
            });
        }
        Ok(Self(header))
    }

    pub(super) fn parse_line(&self, line: &str) -> Result<Series, String> {
        if line.starts_with('{') {
            return Err(
                "sparse ARFF is not supported; convert it with Weka's SparseToNonSparse filter".into()
            );
        }
        let fields = split_fields(line)?;
        if fields.len() != self.0.len() {
            return Err(format!(
                "found {} values, expected {}, one per attribute",
                fields.len(),
                self.0.len()
            ));
        }
        let (mut steps, mut channels, mut label) = (Vec::new(), Vec::new(), None);
        for (attribute, field) in self.0.iter().zip(&fields) {
            match attribute {
                Attribute::Numeric => steps.push(parse_value(field)?),
                Attribute::Relational => {
                    for channel in field.lines() {
                        channels.push(channel.split(',').map(parse_value).collect::<Result<_, _>>()?);
                    }
                }
                Attribute::Label(classes) if field != "?" => label = Some(find_class(classes, field)?),
                Attribute::Label(_) | Attribute::Ignored => {}
            }
        }
        if channels.is_empty() {
            channels.push(steps);
        } else if !steps.is_empty() {
            return Err("found numeric attributes beside a relational one; pass --ignore-columns".into());
        }
        Ok(Series { frames: stack_channels(&channels)?, label })
    }
}

/// The name and type of each top-level attribute.
fn list_attributes<'a>(lines: &[&'a str]) -> Result<Vec<(String, &'a str)>, String> {
    let (mut attributes, mut is_nested) = (Vec::new(), false);
    for line in lines {
        let (keyword, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match keyword.to_lowercase().as_str() {
            "@end" => is_nested = false,
            "@attribute" if !is_nested => {
                let rest = rest.trim();
                let (name, kind) = match rest.chars().next() {
                    Some(quote @ ('\'' | '"')) => rest[1..].split_once(quote),
                    _ => rest.find([' ', '\t', '{']).map(|end| rest.split_at(end)),
                }
                .ok_or_else(|| format!("found {line:.60}, expected @attribute NAME TYPE"))?;
                let kind = kind.trim();
                let kind =
                    if kind.starts_with('{') { kind } else { kind.split_whitespace().next().unwrap_or("") };
                is_nested = kind.eq_ignore_ascii_case("relational");
                attributes.push((name.to_owned(), kind));
            }
            "@attribute" | "@relation" => {}
            _ => return Err(format!("found {line:.60} before @data, expected @relation or @attribute")),
        }
    }
    Ok(attributes)
}

/// Splits at commas and tabs outside quotes, removes the quotes, and decodes backslash escapes.
fn split_fields(line: &str) -> Result<Vec<String>, String> {
    let (mut fields, mut field, mut open_quote) = (Vec::new(), String::new(), None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (character, open_quote) {
            ('\\', Some(_)) => {
                field.extend(characters.next().map(|next| if next == 'n' { '\n' } else { next }))
            }
            (_, Some(quote)) if character == quote => open_quote = None,
            ('\'' | '"', None) if field.trim().is_empty() => open_quote = Some(character),
            ('\t', None) if field.trim().is_empty() => {}
            (',' | '\t', None) => fields.push(std::mem::take(&mut field).trim().to_owned()),
            ('%', None) => break,
            _ => field.push(character),
        }
    }
    if let Some(quote) = open_quote {
        return Err(format!("found an opening {quote}, expected a closing one"));
    }
    fields.push(field.trim().to_owned());
    Ok(fields)
}
