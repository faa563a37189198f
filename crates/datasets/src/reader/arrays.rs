//! Samples from one array file.

use std::sync::Arc;

use super::format::{DataPath, Format, get_extension};
use super::frame_array::MIN_IMAGE_SIDE;
use super::loader::{Loader, RawArray};
use super::parts::{Matrix, Part};
use super::{Kind, Scan};
use crate::array::is_label_variable;
use crate::{FramesIn, Result};

impl Scan<'_> {
    /// A whole data set in one file: an array with its labels, or MATLAB's dimension × samples × classes.
    pub(super) fn add_labelled_array(&mut self, file: &DataPath) -> Result<()> {
        let (mut variables, name) = self.loader.read_variables(file, is_label_variable)?;
        let labels = variables.take_labels(name)?;
        let raw = RawArray::new(file, variables.take(name)?, variables.is_matlab);
        self.dataset.files.push(file.path.clone());
        if let Some(labels) = labels {
            return self.add_with_labels(raw, &labels);
        }
        if !(raw.is_cell_array() || raw.is_reversed && raw.array.shape().len() >= 3) {
            let remedy = "add a variable named labels, or give a CSV manifest of its rows";
            return Err(file.make_error(format!("the array has no labels; {remedy}")));
        }
        self.decide_orientation(&raw);
        for (class, number) in raw.split().into_iter().zip(1_usize..) {
            self.add_class(class, format!("{file}/{number}"), Some(&number.to_string()))?;
        }
        Ok(())
    }

    /// The samples of an array or table that need not have labels. If it has, it is split as for training.
    pub(super) fn add_array(&mut self, file: &DataPath, label: Option<&str>) -> Result<()> {
        let (raw, labels) = if label.is_none() && Format::detect(&file.path) == Format::Array {
            let (mut variables, name) = self.loader.read_variables(file, is_label_variable)?;
            let labels = variables.take_labels(name).unwrap_or_default();
            (RawArray::new(file, variables.take(name)?, variables.is_matlab), labels)
        } else {
            (self.loader.load_raw(file)?, None)
        };
        let shape = raw.array.shape();
        let has_count = |count: usize| {
            let is_last_axis = raw.is_reversed && shape.last() == Some(&count);
            count > 1
                && (shape.first() == Some(&count) || is_last_axis)
                && (shape.len() > 1 || raw.is_cell_array())
        };
        match labels {
            Some(labels) if has_count(labels.len()) => self.add_with_labels(raw, &labels)?,
            _ => self.add_without_labels(raw, label)?,
        }
        self.dataset.files.push(file.path.clone());
        Ok(())
    }

    fn add_with_labels(&mut self, raw: RawArray<'_>, labels: &[String]) -> Result<()> {
        let (file, shape) = (raw.file, raw.array.shape());
        let check_count = |count: Option<usize>| match count == Some(labels.len()) {
            true => Ok(()),
            false => {
                Err(file
                    .make_error(format!("found {} labels for an array of the shape {shape:?}", labels.len())))
            }
        };
        if raw.is_cell_array() || self.reader.kind == Kind::Sets && shape.len() > 2 {
            let raw = raw.align_to_count(labels.len());
            check_count(raw.array.shape().first().copied())?;
            self.decide_orientation(&raw);
            for (index, (set, label)) in raw.split().into_iter().zip(labels).enumerate() {
                self.add_matrix(self.loader.convert_sample(set)?, format!("{file}/{index}"), Some(label));
            }
            return Ok(());
        }
        let matrix = Arc::new(self.convert_counted(raw, labels.len())?);
        check_count(Some(matrix.frames.len()))?;
        for (row, label) in labels.iter().enumerate() {
            let entry = match self.reader.kind {
                Kind::Sets => self.find_or_add_set(&format!("{file}/{label}"), Some(label), None),
                Kind::Images => self.add_entry(format!("{file}/{row}"), Some(label), None, Vec::new()),
            };
            self.entries[entry].extend([Part::Rows(Arc::clone(&matrix), vec![row])]);
        }
        Ok(())
    }

    /// The frames of an array that labels or a manifest describe. Their `count` shows a MATLAB array's orientation.
    pub(super) fn convert_counted(&mut self, raw: RawArray<'_>, count: usize) -> Result<Matrix> {
        let is_matlab_matrix = raw.is_reversed && raw.array.shape().len() == 2;
        if is_matlab_matrix {
            self.decide_orientation(&raw);
        }
        let raw = self.loader.orient(raw)?.align_to_count(count);
        if is_matlab_matrix {
            self.loader.schema.matlab_frames_in =
                Some(if raw.is_reversed { FramesIn::Columns } else { FramesIn::Rows });
        }
        self.loader.convert(raw)
    }

    fn add_without_labels(&mut self, raw: RawArray<'_>, label: Option<&str>) -> Result<()> {
        let (file, shape) = (raw.file, raw.array.shape());
        let first_number = usize::from(raw.is_reversed);
        if self.holds_classes(&raw) {
            self.decide_orientation(&raw);
            for (class, number) in raw.split().into_iter().zip(first_number..) {
                self.add_class(class, format!("{file}/{number}"), label)?;
            }
        } else if self.holds_sets(&raw) {
            self.decide_orientation(&raw);
            for (set, number) in raw.split().into_iter().zip(first_number..) {
                self.add_matrix(self.loader.convert_sample(set)?, format!("{file}/{number}"), label);
            }
        } else {
            if shape.len() == 2 {
                self.decide_orientation(&raw);
            }
            if let [count, height, width] = shape[..]
                && height.min(width) >= MIN_IMAGE_SIDE
            {
                self.has_ambiguous_channels |= count == 3;
                self.has_grayscale_stack |= count != 3;
            }
            self.add_matrix(self.loader.convert_sample(raw)?, file.to_string(), label);
        }
        Ok(())
    }

    /// Whether an unlabelled array is cells, or has frame vectors along its last axis and at least two more axes.
    fn holds_classes(&self, raw: &RawArray<'_>) -> bool {
        match raw.array.shape()[..] {
            _ if raw.is_cell_array() => true,
            [_, .., _, last] if Some(last) == self.loader.schema.feature_count => {
                self.reader.kind == Kind::Sets || raw.is_reversed
            }
            // Images that tall are rarer than square ones laid out as dimension × samples × classes.
            [_, samples, last] if raw.is_reversed => last.isqrt().pow(2) == last && last >= 3 * samples,
            _ => false,
        }
    }

    /// Whether an unlabelled array is sets × frames × …, as opposed to the frames of one set.
    fn holds_sets(&self, raw: &RawArray<'_>) -> bool {
        let (schema, shape) = (&self.loader.schema, raw.array.shape());
        let may_be_transposed = raw.is_reversed || schema.frames_in == Some(FramesIn::Columns);
        match (&shape[..], schema.feature_count) {
            _ if self.reader.kind == Kind::Images => false,
            (&[_, rows, _], Some(count)) => may_be_transposed && rows == count,
            ([_, _, frame @ ..], Some(count)) => frame.len() > 1 && frame.iter().product::<usize>() == count,
            (&[_, frame_count, height, width], None) if height.min(width) >= MIN_IMAGE_SIDE => {
                match frame_count {
                    1 => false,
                    3 => schema.channel_count == Some(1),
                    _ => true,
                }
            }
            (_, None) => shape.len() == 5,
            _ => false,
        }
    }

    /// One class of a MATLAB array: a matrix is one set, and a further axis or cells hold several.
    fn add_class(&mut self, class: RawArray<'_>, name: String, label: Option<&str>) -> Result<()> {
        if class.is_cell_array() || self.reader.kind == Kind::Sets && class.array.shape().len() > 2 {
            for (set, number) in class.split().into_iter().zip(1_usize..) {
                self.add_matrix(self.loader.convert_sample(set)?, format!("{name}/{number}"), label);
            }
        } else if self.reader.kind == Kind::Sets {
            self.add_matrix(self.loader.convert_sample(class)?, name, label);
        } else {
            self.add_matrix(self.loader.convert(class)?, name, label);
        }
        Ok(())
    }

    /// Adds one set, or one sample per image.
    pub(super) fn add_matrix(&mut self, matrix: Matrix, name: String, label: Option<&str>) {
        if self.reader.kind == Kind::Sets || matrix.frames.len() == 1 {
            self.add_entry(name, label, None, vec![Part::from_matrix(matrix)]);
            return;
        }
        let matrix = Arc::new(matrix);
        for row in 0..matrix.frames.len() {
            self.add_entry(
                format!("{name}/{row}"),
                label,
                None,
                vec![Part::Rows(Arc::clone(&matrix), vec![row])],
            );
        }
    }

    /// Decides the MATLAB orientation from the matrices in one array.
    fn decide_orientation(&mut self, raw: &RawArray<'_>) {
        if raw.is_reversed
            && !self.loader.decide_matlab_orientation(&mut raw.array.list_matrix_shapes().into_iter())
        {
            self.report_square_matrices();
        }
    }

    /// Decides the MATLAB orientation from the files of the samples, loading only as many as it takes.
    pub(super) fn infer_matlab_orientation(&mut self) {
        let files = self.entries.iter().flat_map(|entry| &entry.parts).filter_map(Part::file);
        let probe = Loader::new(self.reader);
        let mut shapes = files
            .filter(|file| get_extension(&file.path) == "mat")
            .filter_map(|file| Some(probe.load_raw(file).ok()?.array.shape()));
        if !self.loader.decide_matlab_orientation(&mut shapes) {
            self.report_square_matrices();
        }
    }

    fn report_square_matrices(&mut self) {
        if self.reader.kind == Kind::Sets {
            let notice = "the MATLAB matrices are square and are read with one frame per column; --frames-in rows transposes them";
            self.dataset.notices.push(notice.into());
        }
    }
}
