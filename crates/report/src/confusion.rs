use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::html;

use crate::{Figure, Table};

/// A larger matrix is illegible, and its size is quadratic in the class count.
const MAX_MATRIX_CLASSES: usize = 40;
const MAX_LISTED_ERRORS: usize = 40;

/// A confusion matrix. With more than 40 classes it is shown as a table of the most frequent errors.
#[derive(Clone, Debug)]
pub struct Confusion {
    caption: String,
    labels: Vec<String>,
    counts: BTreeMap<(usize, usize), usize>,
}

impl Confusion {
    /// Counts (true class, predicted class) outcomes, which index `labels`.
    ///
    /// # Panics
    /// If a class has no label.
    pub fn new(
        caption: impl Into<String>,
        labels: impl IntoIterator<Item = impl Into<String>>,
        outcomes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Self {
        let labels: Vec<String> = labels.into_iter().map(Into::into).collect();
        let mut counts = BTreeMap::new();
        for outcome in outcomes {
            assert!(outcome.0.max(outcome.1) < labels.len(), "{outcome:?} with {} labels", labels.len());
            *counts.entry(outcome).or_default() += 1;
        }
        Self { caption: caption.into(), labels, counts }
    }

    fn tabulate_errors(&self) -> Table {
        let mut errors: Vec<_> =
            self.counts.iter().filter(|((truth, predicted), _)| truth != predicted).collect();
        errors.sort_by_key(|&(_, &count)| Reverse(count));
        let listed = errors.len().min(MAX_LISTED_ERRORS);
        let caption = format!("{}: the {listed} most frequent of {} error types", self.caption, errors.len());
        let rows = errors[..listed].iter().map(|&(&(truth, predicted), count)| {
            [self.labels[truth].clone(), self.labels[predicted].clone(), count.to_string()]
        });
        Table::new(caption, ["true class", "predicted", "count"]).rows(rows)
    }
}

impl From<Confusion> for Figure {
    fn from(confusion: Confusion) -> Self {
        let classes = confusion.labels.len();
        if classes > MAX_MATRIX_CLASSES {
            return confusion.tabulate_errors().into();
        }
        let count = |truth, predicted| confusion.counts.get(&(truth, predicted)).copied().unwrap_or(0);
        let content = html! {
            table {
                thead { tr { th { "true ↓ predicted →" } @for label in &confusion.labels { th { span { (label) } } } } }
                tbody {
                    @for (truth, label) in confusion.labels.iter().enumerate() {
                        @let total: usize = (0..classes).map(|predicted| count(truth, predicted)).sum();
                        tr {
                            th { (label) }
                            @for predicted in 0..classes {
                                @let count = count(truth, predicted);
                                // The square root keeps rare errors visible.
                                @let opacity = (count as f64 / total.max(1) as f64).sqrt().max(0.04);
                                @let colour = if truth == predicted || count == 0 { "0 92 150" } else { "190 70 0" };
                                td.strong[opacity > 0.7] style=(format!("background:rgb({colour}/{opacity:.2})")) {
                                    @if count > 0 { (count) }
                                }
                            }
                        }
                    }
                }
            }
        };
        Self::new("confusion", &confusion.caption, content)
    }
}
