//! The `.ts` format of sktime and aeon: commas separate values, and colons separate channels and the label.

use super::{Series, parse_value, stack_channels};

#[derive(Default)]
pub(super) struct Header {
    has_timestamps: bool,
    /// The declared classes, if each line ends with a class label.
    classes: Option<Vec<String>>,
    /// Each line ends with a regression target, which is not read.
    has_target: bool,
    /// The length of every series, if the header fixes it.
    length: Option<usize>,
}

impl Header {
    pub(super) fn parse(lines: &[&str]) -> Result<Self, String> {
        let (mut header, mut has_equal_lengths) = (Self::default(), true);
        for line in lines {
            let mut words = line.split_whitespace();
            let key = words.next().unwrap_or_default().to_lowercase();
            let value = words.next().unwrap_or_default();
            let is_true = value.eq_ignore_ascii_case("true");
            match key.as_str() {
                "@timestamps" => header.has_timestamps = is_true,
                "@classlabel" => header.classes = is_true.then(|| words.map(str::to_owned).collect()),
                "@targetlabel" => header.has_target = is_true,
                "@equallength" => has_equal_lengths = is_true,
                "@serieslength" => header.length = value.parse().ok().filter(|&length| length > 0),
                _ if key.starts_with('@') => {}
                _ => {
                    return Err(format!(
                        "found {key:.40} before @data, expected a header line that starts with @"
                    ));
                }
            }
        }
        header.length = header.length.filter(|_| has_equal_lengths);
        Ok(header)
    }

    pub(super) fn parse_line(&self, line: &str) -> Result<Series, String> {
        let (mut values, mut label) = (line, None);
        if self.classes.is_some() || self.has_target {
            let last;
            (values, last) = line.rsplit_once(':').ok_or("found no label, expected one after a colon")?;
            label = self.classes.as_ref().map(|classes| find_class(classes, last.trim())).transpose()?;
        }
        let channels = if self.has_timestamps {
            parse_timestamped_channels(values)?
        } else {
            let parse_channel = |channel: &str| channel.split(',').map(parse_value).collect();
            values.split(':').map(parse_channel).collect::<Result<_, _>>()?
        };
        let frames = stack_channels(&channels)?;
        match self.length {
            Some(length) if length != frames.nrows() => {
                Err(format!("found {} time steps, expected {length} as @seriesLength says", frames.nrows()))
            }
            _ => Ok(Series { frames, label }),
        }
    }
}

/// The declared spelling of a label. Writers differ in the letter case that they use in the header.
pub(super) fn find_class(classes: &[String], label: &str) -> Result<String, String> {
    let exact = classes.iter().find(|class| *class == label);
    match exact.or_else(|| classes.iter().find(|class| class.eq_ignore_ascii_case(label))) {
        Some(class) => Ok(class.clone()),
        None if classes.is_empty() && !label.is_empty() => Ok(label.to_owned()),
        None => Err(format!("found the label {label:.40}, expected one of {}", classes.join(", "))),
    }
}

/// Channels of `(timestamp,value)` pairs. A timestamp may contain colons.
fn parse_timestamped_channels(text: &str) -> Result<Vec<Vec<f32>>, String> {
    let (mut values, mut timestamps) = (vec![Vec::new()], vec![Vec::new()]);
    for item in text.trim_end().split_terminator(')') {
        let pair =
            item.split_once('(').and_then(|(separator, pair)| Some((separator, pair.rsplit_once(',')?)));
        let (separator, (timestamp, value)) =
            pair.ok_or_else(|| format!("found {item:.40}, expected (timestamp,value)"))?;
        if separator.contains(':') {
            values.push(Vec::new());
            timestamps.push(Vec::new());
        }
        let channel = values.len() - 1;
        values[channel].push(parse_value(value)?);
        timestamps[channel].push(timestamp.trim());
    }
    match timestamps.iter().position(|channel| *channel != timestamps[0]) {
        Some(index) => {
            Err(format!("channel {} has other timestamps than channel 1; resample them", index + 1))
        }
        None => Ok(values),
    }
}
