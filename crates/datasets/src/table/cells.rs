//! The syntax of a single cell.

/// Whether the cell is empty or is a marker that pandas, R, Excel or Weka writes for a missing value.
pub(crate) fn is_missing(cell: &str) -> bool {
    ["", "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None"].iter().any(|m| cell.eq_ignore_ascii_case(m))
}

/// Whether the cell is a time of day or a date, such as `12:30:01.5` or `2024-01-31`.
pub(crate) fn is_timestamp(cell: &str) -> bool {
    let count_between_digits = |separator: u8| {
        let windows = cell.as_bytes().windows(3);
        windows.filter(|w| w[0].is_ascii_digit() && w[1] == separator && w[2].is_ascii_digit()).count()
    };
    count_between_digits(b':') > 0
        || [b'-', b'/', b'.'].into_iter().any(|byte| count_between_digits(byte) == 2)
}

/// Whether the cell is text that cannot be a malformed or encoded number, as `3 mm` and `true` can.
pub(super) fn is_text(cell: &str) -> bool {
    let is_boolean = ["true", "false", "yes", "no"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    cell.starts_with(char::is_alphabetic) && !is_boolean && parse_any_number(cell).is_none()
}

/// A number with either decimal mark.
pub(crate) fn parse_any_number(cell: &str) -> Option<f64> {
    parse_number(cell, '.').or_else(|| parse_number(cell, ','))
}

/// A number with this decimal mark. The other mark, apostrophes or spaces may separate thousands.
pub(super) fn parse_number(cell: &str, decimal_mark: char) -> Option<f64> {
    if decimal_mark == '.'
        && let Ok(value) = cell.parse()
    {
        return Some(value);
    }
    let cell = cell.replace('−', "-");
    let (integer, fraction) = cell.split_once(decimal_mark).unwrap_or((&cell, ""));
    let is_separator =
        |character: char| matches!(character, '.' | ',' | '\'' | '’') || character.is_whitespace();
    let mut groups = integer.split(is_separator);
    let leading = groups.next()?.trim_start_matches(['-', '+']);
    let is_grouped =
        (1..=3).contains(&leading.len()) && !leading.starts_with('0') && groups.all(|group| group.len() == 3);
    if integer.contains(is_separator) && !is_grouped {
        return None;
    }
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{}{point}{fraction}", integer.replace(is_separator, "")).parse().ok()
}
