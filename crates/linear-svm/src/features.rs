//! Borrowed feature rows.

use std::borrow::Cow;

use linfa::dataset::Records;
use ndarray::{ArrayView1, ArrayView2};

use crate::{Error, Result};

/// Borrowed feature rows of any layout; contiguous rows are fastest.
#[derive(Clone, Debug)]
pub struct Features<'a> {
    values: Values<'a>,
    selection: Option<Vec<usize>>,
}

#[derive(Clone, Debug)]
enum Values<'a> {
    Bytes(ArrayView2<'a, u8>, ArrayView1<'a, f32>),
    Floats(ArrayView2<'a, f32>),
}

/// One row, contiguous.
pub(crate) enum Row<'a> {
    Bytes(Cow<'a, [u8]>, f32),
    Floats(Cow<'a, [f32]>),
}

impl<'a> Features<'a> {
    /// Rows whose feature `(i, j)` is `values[[i, j]] as f32 * scales[i]`.
    pub fn bytes(values: ArrayView2<'a, u8>, scales: ArrayView1<'a, f32>) -> Result<Self> {
        if scales.len() != values.nrows() {
            let (found, expected) = (scales.len(), values.nrows());
            return Err(Error::Count { what: "scales", found, of: "rows", expected });
        }
        Ok(Self { values: Values::Bytes(values, scales), selection: None })
    }

    /// Rows of floats.
    pub fn floats(values: ArrayView2<'a, f32>) -> Self {
        Self { values: Values::Floats(values), selection: None }
    }

    /// A view of the given `rows` in the given order, such as one part of a hold-out split. No data is copied.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        if let Some(&row) = rows.iter().find(|&&row| row >= self.nsamples()) {
            return Err(Error::RowOutOfRange { row, rows: self.nsamples() });
        }
        let selection = rows.iter().map(|&row| self.stored_index(row)).collect();
        Ok(Self { values: self.values.clone(), selection: Some(selection) })
    }

    /// Shortens the lifetime explicitly, because ndarray's views are invariant in it.
    pub(crate) fn reborrow(&self) -> Features<'_> {
        let values = match &self.values {
            Values::Bytes(values, scales) => Values::Bytes(values.view(), scales.view()),
            Values::Floats(values) => Values::Floats(values.view()),
        };
        Features { values, selection: self.selection.clone() }
    }

    pub(crate) fn row(&self, index: usize) -> Row<'_> {
        fn to_contiguous<T: Clone>(row: ArrayView1<'_, T>) -> Cow<'_, [T]> {
            row.to_slice().map_or_else(|| Cow::Owned(row.to_vec()), Cow::Borrowed)
        }
        let index = self.stored_index(index);
        match &self.values {
            Values::Bytes(values, scales) => Row::Bytes(to_contiguous(values.row(index)), scales[index]),
            Values::Floats(values) => Row::Floats(to_contiguous(values.row(index))),
        }
    }

    pub(crate) fn check_finite(&self) -> Result<()> {
        let is_finite = |index| match &self.values {
            Values::Bytes(_, scales) => scales[index].is_finite(),
            Values::Floats(values) => values.row(index).fold(true, |all, x| all & x.is_finite()),
        };
        match (0..self.nsamples()).find(|&row| !is_finite(self.stored_index(row))) {
            Some(row) => Err(Error::NotFinite { row }),
            None => Ok(()),
        }
    }

    fn stored_index(&self, row: usize) -> usize {
        self.selection.as_ref().map_or(row, |selection| selection[row])
    }

    fn stored_shape(&self) -> (usize, usize) {
        match &self.values {
            Values::Bytes(values, _) => values.dim(),
            Values::Floats(values) => values.dim(),
        }
    }
}

impl Records for Features<'_> {
    type Elem = f32;

    fn nsamples(&self) -> usize {
        self.selection.as_ref().map_or(self.stored_shape().0, Vec::len)
    }

    fn nfeatures(&self) -> usize {
        self.stored_shape().1
    }
}
