#![doc = include_str!("../README.md")]

mod axis;
mod bars;
mod confusion;
mod images;
mod lines;
mod page;
mod table;
mod timeline;

pub use bars::BarChart;
pub use confusion::Confusion;
pub use images::{Images, Thumbnail};
pub use lines::LineChart;
pub use ndarray;
pub use page::{Figure, Page};
pub use table::Table;
pub use timeline::Timeline;
