//! Lets a [`Gallery`](crate::Gallery) borrow its bases, such as from a memory-mapped file.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView2;

use crate::{Error, Real, Result};

/// The stacked bases of a gallery, in row-major order.
pub trait Storage<F>: Send + Sync {
    /// The numbers of rows and of columns.
    fn dim(&self) -> (usize, usize);

    /// The values at these indices. Before it first returns a value, the storage must verify that it is undamaged
    /// and passes [`check_values`].
    fn read_values(&self, range: Range<usize>) -> Result<&[F]>;
}

/// Checks that values can be entries of unit vectors, which keeps every score finite.
pub fn check_values<F: Real>(values: &[F]) -> Result<()> {
    // No early exit, so that the loop vectorizes.
    if values.iter().fold(true, |is_valid, value| is_valid & (value.abs() <= F::of(1.001))) {
        return Ok(());
    }
    Err(Error::Damaged("a basis has an entry outside [-1, 1]".into()))
}

/// Stacked rows, owned or borrowed.
#[derive(Clone)]
pub(crate) enum Bases<F> {
    Owned { values: Vec<F>, dimension: usize },
    Borrowed(Arc<dyn Storage<F>>),
}

impl<F: Real> Bases<F> {
    pub(crate) fn dim(&self) -> (usize, usize) {
        match self {
            Self::Owned { values, dimension } => {
                (values.len().checked_div(*dimension).unwrap_or(0), *dimension)
            }
            Self::Borrowed(storage) => storage.dim(),
        }
    }

    pub(crate) fn values(&self, rows: Range<usize>) -> Result<&[F]> {
        let dimension = self.dim().1;
        let range = rows.start * dimension..rows.end * dimension;
        match self {
            Self::Owned { values, .. } => Ok(&values[range]),
            Self::Borrowed(storage) => storage.read_values(range),
        }
    }

    pub(crate) fn rows(&self, rows: Range<usize>) -> Result<ArrayView2<'_, F>> {
        let shape = (rows.len(), self.dim().1);
        ArrayView2::from_shape(shape, self.values(rows)?).map_err(|error| Error::Damaged(error.to_string()))
    }

    /// The values, for modification. Borrowed ones are copied first.
    pub(crate) fn to_mut(&mut self) -> Result<&mut Vec<F>> {
        match self {
            Self::Owned { values, .. } => Ok(values),
            Self::Borrowed(_) => {
                let (row_count, dimension) = self.dim();
                // Spare capacity costs nothing until it is used, and avoids a second copy when enrolling.
                let mut values = Vec::with_capacity((row_count + row_count / 8) * dimension);
                values.extend_from_slice(self.values(0..row_count)?);
                *self = Self::Owned { values, dimension };
                self.to_mut()
            }
        }
    }
}
