//! Recipes as TOML.

use std::path::Path;

use serde::{
    Deserialize, Serialize,
    de::{Error as _, IntoDeserializer},
};
use toml::{Table, Value, de::DeTable, ser::ValueSerializer};

use super::{ImageRecipe, PairRecipe, Recipe, SetRecipe};
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_LINE_LENGTH: usize = 100;

impl Recipe {
    /// Parses a recipe. A missing key has its default, and an unknown one is an error.
    pub fn from_toml(text: &str) -> Result<Self> {
        // Through the tagged enum, an error would lose its line number.
        let parse = || {
            let mut root = DeTable::parse(text)?;
            let kind = root.get_mut().remove("kind");
            match kind.as_ref().and_then(|kind| kind.get_ref().as_str()) {
                Some("sets") => SetRecipe::deserialize(root.into_deserializer()).map(Self::Sets),
                Some("images") => ImageRecipe::deserialize(root.into_deserializer()).map(Self::Images),
                Some("pairs") => PairRecipe::deserialize(root.into_deserializer()).map(Self::Pairs),
                _ => Err(toml::de::Error::custom(r#"it must start with kind = "sets", "images" or "pairs""#)),
            }
        };
        parse().map_err(|mut error| {
            error.set_input(Some(text));
            Error::Recipe(error.to_string().trim_end().to_owned())
        })
    }

    /// Reads a TOML file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = subspace_datasets::read_text(path, MAX_FILE_BYTES, "1 MiB for a recipe")?;
        Self::from_toml(&text).map_err(|error| subspace_datasets::Error::malformed(path, error).into())
    }

    /// Formats the recipe as [`Recipe::from_toml`] parses it.
    pub fn to_toml(&self) -> Result<String> {
        self.to_toml_without(&[])
    }

    /// As [`Recipe::to_toml`], without some top-level keys.
    pub(crate) fn to_toml_without(&self, keys: &[&str]) -> Result<String> {
        // By way of text, which keeps an `f32` to its shortest form.
        let mut inline = String::new();
        self.serialize(ValueSerializer::new(&mut inline))
            .map_err(|error| Error::Recipe(error.to_string()))?;
        let mut value = inline.parse::<Value>().map_err(|error| Error::Recipe(error.to_string()))?;
        let table = value.as_table_mut().expect("a recipe is a struct");
        table.retain(|key, _| !keys.contains(&key));
        Ok(format_table("", table))
    }
}

/// One key per line. Tables at the top level, and those too long for a line, become sections.
fn format_table(prefix: &str, table: &Table) -> String {
    let (mut lines, mut sections) = (String::new(), String::new());
    for (key, value) in table {
        let line = format!("{key} = {value}\n");
        let is_long = line.len() > MAX_LINE_LENGTH;
        let format_child = |table| format_table(&format!("{prefix}{key}."), table);
        match value {
            Value::Table(table) if is_long || prefix.is_empty() => match format_child(table) {
                // A table that holds only sections needs no header of its own.
                text if text.starts_with('\n') => sections += &text,
                text => sections += &format!("\n[{prefix}{key}]\n{text}"),
            },
            Value::Array(items) if is_long && items.iter().all(Value::is_table) => {
                for table in items.iter().filter_map(Value::as_table) {
                    sections += &format!("\n[[{prefix}{key}]]\n{}", format_child(table));
                }
            }
            _ => lines += &line,
        }
    }
    lines + &sections
}
