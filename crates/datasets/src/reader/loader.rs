//! Loads arrays and tables as frames, following the data set's schema.

use ndarray::Axis;

use super::format::{DataPath, Format};
use super::frame_array::{AxisLayout, MIN_IMAGE_SIDE};
use super::parts::Matrix;
use super::{FrameArray, Kind, Reader};
use crate::array::Variables;
use crate::columns::normalize_header;
use crate::table::read_numeric_table;
use crate::{Array, Column, FramesIn, InputSchema, NumericTable, Result, Role};

/// An array as it is stored, before its axes are interpreted.
pub(super) struct RawArray<'a> {
    pub(super) file: &'a DataPath,
    pub(super) array: Array,
    /// Whether the axes are in the reverse of the order that the writer displays, as for MATLAB files.
    pub(super) is_reversed: bool,
    pub(super) column_names: Vec<String>,
}

impl<'a> RawArray<'a> {
    pub(super) fn new(file: &'a DataPath, array: Array, is_reversed: bool) -> Self {
        Self { file, array, is_reversed, column_names: Vec::new() }
    }

    fn transpose(self) -> Self {
        Self::new(self.file, self.array.reversed_axes(), !self.is_reversed)
    }

    /// Transposes a reversed array if only its last axis has the length `count`.
    pub(super) fn align_to_count(self, count: usize) -> Self {
        let shape = self.array.shape();
        let is_misaligned = shape.first() != Some(&count) && shape.last() == Some(&count);
        if self.is_reversed && is_misaligned { self.transpose() } else { self }
    }

    /// The subarrays along the first axis.
    pub(super) fn split(self) -> Vec<Self> {
        self.array.split().into_iter().map(|array| Self::new(self.file, array, self.is_reversed)).collect()
    }

    pub(super) fn is_cell_array(&self) -> bool {
        matches!(self.array, Array::Cells(_))
    }
}

/// The settings that the samples of one data set share.
pub(super) struct Loader {
    pub(super) kind: Kind,
    pub(super) schema: InputSchema,
    pub(super) declared_columns: Vec<Column>,
    variable: Option<String>,
    /// The orientation that the user gave, which also applies to vectors.
    declared_frames_in: Option<FramesIn>,
    /// Whether this data set's MATLAB orientation is decided.
    pub(super) has_matlab_orientation: bool,
}

impl Loader {
    pub(super) fn new(reader: &Reader) -> Self {
        let mut schema = reader.schema.clone().unwrap_or_default();
        schema.video.frame_rate = reader.video.frame_rate.or(schema.video.frame_rate);
        schema.video.max_frames = reader.video.max_frames.or(schema.video.max_frames);
        schema.frames_in = reader.frames_in.or(schema.frames_in);
        Self {
            kind: reader.kind,
            schema,
            declared_columns: reader.columns.clone(),
            variable: reader.variable.clone(),
            declared_frames_in: reader.frames_in,
            has_matlab_orientation: false,
        }
    }

    /// Reads the variables of an array file, and returns the name of the one that holds the frames, if
    /// it was given. `is_extra` selects further variables to decode.
    pub(super) fn read_variables<'a>(
        &'a self,
        file: &'a DataPath,
        is_extra: fn(&str) -> bool,
    ) -> Result<(Variables, Option<&'a str>)> {
        let name = file.variable.as_deref().or(self.variable.as_deref());
        let is_needed = |found: &str| name.is_none_or(|name| name == found) || is_extra(found);
        let variables = Variables::read(&file.path, &is_needed)?;
        let stored_name = self.schema.variable.as_deref().filter(|name| variables.contains(name));
        Ok((variables, name.or(stored_name)))
    }

    pub(super) fn load_raw<'a>(&self, file: &'a DataPath) -> Result<RawArray<'a>> {
        if Format::detect(&file.path) != Format::Array {
            return self.convert_table(file, &read_numeric_table(&file.path)?);
        }
        let (mut variables, name) = self.read_variables(file, |_| false)?;
        Ok(RawArray::new(file, variables.take(name)?, variables.is_matlab))
    }

    /// Whether the columns of a table file are features, as opposed to frames or the columns of an image.
    pub(super) fn are_columns_features(&self) -> bool {
        self.kind == Kind::Sets && self.schema.frames_in != Some(FramesIn::Columns)
    }

    fn convert_table<'a>(&self, file: &'a DataPath, table: &NumericTable) -> Result<RawArray<'a>> {
        let is_flattened_images = self.kind == Kind::Images && table.has_header();
        let outcome = if self.are_columns_features() || is_flattened_images {
            table.to_frames(&self.schema, &self.declared_columns)
        } else {
            table.to_unnamed_matrix(&self.declared_columns).map(|values| (values, Vec::new()))
        };
        let (values, column_names) = outcome.map_err(|reason| file.make_error(reason))?;
        Ok(RawArray { file, array: Array::Floats(values.into_dyn()), is_reversed: false, column_names })
    }

    /// The frames of a file that holds one set, or some images.
    pub(super) fn load_sample(&self, file: &DataPath) -> Result<Matrix> {
        self.convert_sample(self.load_raw(file)?)
    }

    pub(super) fn convert_sample(&self, mut raw: RawArray<'_>) -> Result<Matrix> {
        let feature_count = self.schema.feature_count;
        let is_one_frame = match (self.kind, &raw.array.shape()[..]) {
            (Kind::Images, &[rows, columns]) => {
                Some(columns) != feature_count && !(raw.is_reversed && Some(rows) == feature_count)
            }
            (Kind::Images, [_, _, 1 | 3]) => true,
            (Kind::Images, &[height, width, 4]) if height.min(width) >= MIN_IMAGE_SIDE => true,
            (Kind::Images, [3, _, _]) => self.schema.channel_count != Some(1),
            (_, [_]) => feature_count != Some(1),
            _ => false,
        };
        if !is_one_frame {
            return self.convert(self.orient(raw)?);
        }
        raw.array = match raw.array {
            Array::Bytes(values) => Array::Bytes(values.insert_axis(Axis(0))),
            Array::Floats(values) => Array::Floats(values.insert_axis(Axis(0))),
            other => other,
        };
        self.convert(raw)
    }

    /// Takes the first axis for the frames.
    pub(super) fn convert(&self, raw: RawArray<'_>) -> Result<Matrix> {
        let layout = AxisLayout { is_reversed: raw.is_reversed, kind: self.kind };
        let frames =
            FrameArray::from_array(raw.array, layout).map_err(|reason| raw.file.make_error(reason))?;
        Ok(Matrix { frames, column_names: raw.column_names })
    }

    /// Transposes a matrix if its frames are not its rows.
    pub(super) fn orient<'a>(&self, raw: RawArray<'a>) -> Result<RawArray<'a>> {
        let [rows, columns] = raw.array.shape()[..] else { return Ok(raw) };
        let feature_count = self.schema.feature_count;
        let stored = if raw.is_reversed { self.schema.matlab_frames_in } else { self.schema.frames_in };
        let needs_transpose = match (self.declared_frames_in, feature_count) {
            (Some(frames_in), _) => (frames_in == FramesIn::Rows) == raw.is_reversed,
            (None, Some(count)) if rows == 1 || columns == 1 => rows == count && columns != count,
            // A single column without a clock is one frame, such as an embedding.
            (None, None) if rows == 1 || columns == 1 => columns == 1 && !self.has_clock_column(),
            (None, _) => stored.is_some_and(|frames_in| (frames_in == FramesIn::Rows) == raw.is_reversed),
        };
        let (frame_count, frame_length) = if needs_transpose { (columns, rows) } else { (rows, columns) };
        if feature_count == Some(frame_count) && frame_count != frame_length && raw.column_names.is_empty() {
            return Err(raw.file.make_error(format!(
                "found {frame_count} frames of {frame_length} values, expected {frame_count} values per frame; \
                 all matrices need the same orientation, which --frames-in sets"
            )));
        }
        Ok(if needs_transpose { raw.transpose() } else { raw })
    }

    fn has_clock_column(&self) -> bool {
        let is_clock = |column: &Column| matches!(column.role, Role::Clock | Role::Time);
        let is_row_index =
            |name: &str| name.starts_with("column") || ["index", "id"].contains(&&*normalize_header(name));
        self.schema.table_columns.iter().any(|column| is_clock(column) && !is_row_index(&column.name))
    }

    /// Decides one orientation for all MATLAB matrices from their reversed shapes. The frame axis is the one
    /// whose length is the model's feature count or, without a model, the one length that the shapes share.
    /// Returns false if the shapes are square and nothing else shows the orientation.
    pub(super) fn decide_matlab_orientation(&mut self, shapes: &mut dyn Iterator<Item = Vec<usize>>) -> bool {
        let mut shapes = shapes.filter_map(|shape| <[usize; 2]>::try_from(shape).ok()).peekable();
        if self.has_matlab_orientation {
            return true;
        }
        let Some(&first) = shapes.peek() else { return true };
        self.has_matlab_orientation = true;
        if self.declared_frames_in.is_some() {
            self.schema.matlab_frames_in = self.declared_frames_in;
            self.schema.frames_in = None;
            return true;
        }
        let lengths = self.schema.feature_count.map_or(first, |count| [count; 2]);
        let find_feature_axis = |shape: [usize; 2]| match (shape[0] == lengths[0], shape[1] == lengths[1]) {
            // One frame is read in either orientation, so it shows nothing about other matrices.
            _ if shape.contains(&1) && !lengths.contains(&1) => None,
            (true, false) => Some(0),
            (false, true) => Some(1),
            _ => None,
        };
        let axis = shapes.find_map(find_feature_axis);
        let found =
            axis.map(|axis| [FramesIn::Rows, FramesIn::Columns][axis]).or(self.schema.matlab_frames_in);
        self.schema.matlab_frames_in = found.or(Some(FramesIn::Columns));
        if self.kind == Kind::Sets {
            self.schema.feature_count = self.schema.feature_count.or(axis.map(|axis| lengths[axis]));
        }
        found.is_some() || first[0] != first[1]
    }
}
