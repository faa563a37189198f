//! The columns of frames that are vectors.

use ndarray::{Axis, CowArray, Ix2};
use subspace_datasets::{InputSchema, Sample};

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Columns {
    pub dimension: usize,
}

impl Columns {
    /// Selects the feature columns of `schema` by name, and checks the rows.
    pub(super) fn apply<'a>(
        &self,
        mut rows: CowArray<'a, f32, Ix2>,
        schema: &InputSchema,
        sample: &Sample,
        first_index: usize,
    ) -> Result<CowArray<'a, f32, Ix2>> {
        // A reader that was given the schema has already matched the columns.
        let is_matched =
            sample.source.input_schema().is_some_and(|own| own.table_columns == schema.table_columns);
        if !is_matched && schema.feature_names().len() == self.dimension {
            let names = sample.source.column_names();
            if names.len() == rows.ncols() {
                let indices = schema.match_features(&names, &|_| false).map_err(Error::Columns)?;
                rows = rows.select(Axis(1), &indices).as_standard_layout().into_owned().into();
            }
        }
        if rows.ncols() != self.dimension {
            return Err(Error::Dimension { found: rows.ncols(), expected: self.dimension });
        }
        // The fold has no early exit, so it vectorizes.
        if !rows.fold(true, |is_finite, value| is_finite & value.is_finite()) {
            let ((row, column), &value) =
                rows.indexed_iter().find(|(_, value)| !value.is_finite()).expect("a value is not finite");
            return Err(subspace_core::Error::NotFinite {
                row: first_index + row,
                column,
                value: value.into(),
            }
            .into());
        }
        Ok(rows)
    }
}
