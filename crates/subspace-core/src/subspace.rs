use ndarray::{Array2, ArrayView2, s};
use serde::{Deserialize, Deserializer, Serialize};

use crate::axes::{self, principal_axes};
use crate::error::check_finite;
use crate::{Backend, Error, Real, Result};

/// A linear subspace, represented by an orthonormal basis.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Subspace<F> {
    basis: Array2<F>,
}

impl<F: Real> Subspace<F> {
    /// Wraps `basis` without checking that its rows are orthonormal.
    pub(crate) fn new_unchecked(basis: Array2<F>) -> Self {
        Self { basis: axes::to_standard_layout(basis) }
    }

    /// The subspace with the rows of `basis` as its basis. They must be orthonormal to within 10⁻⁴.
    #[inline(never)]
    pub fn from_orthonormal(basis: Array2<F>) -> Result<Self> {
        check_orthonormal(basis.view())?;
        Ok(Self::new_unchecked(basis))
    }

    /// The span of the rows of `vectors`, such as a basis after a transform.
    ///
    /// Directions whose singular value is below `tolerance`, or negligible relative to the largest, are dropped. If
    /// none remains, the rank is 0 and every score of the subspace is 0.
    #[inline(never)]
    pub fn span(vectors: ArrayView2<F>, tolerance: F, backend: Backend<F>) -> Result<Self> {
        if let Some(basis) = axes::orthonormalize(vectors, tolerance.to_double(), backend) {
            return Ok(Self::new_unchecked(basis));
        }
        let axes = principal_axes(vectors, vectors.nrows(), backend)?;
        let rank = axes.values.iter().take_while(|value| value.sqrt() >= tolerance).count();
        Ok(Self::new_unchecked(axes.vectors).truncated(rank))
    }

    /// The orthonormal basis, `rank × ambient_dimension`. A fitted basis is ordered by descending eigenvalue.
    pub fn basis(&self) -> ArrayView2<'_, F> {
        self.basis.view()
    }

    /// The subspace's dimension.
    pub fn rank(&self) -> usize {
        self.basis.nrows()
    }

    /// The dimension of the space that contains the subspace.
    pub fn ambient_dimension(&self) -> usize {
        self.basis.ncols()
    }

    /// The subspace of the first `dimension` basis vectors, or of all if there are fewer.
    pub fn truncated(&self, dimension: usize) -> Self {
        Self::new_unchecked(self.basis.slice(s![..dimension.min(self.rank()), ..]).to_owned())
    }
}

impl<'de, F: Real + Deserialize<'de>> Deserialize<'de> for Subspace<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_orthonormal(Array2::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

pub(crate) fn check_orthonormal<F: Real>(basis: ArrayView2<F>) -> Result<()> {
    // Loose enough for bases that were computed in `f32`, even if they are stored as `f64`.
    const TOLERANCE: f64 = 1e-4;
    let (rank, dimension) = basis.dim();
    if rank > dimension {
        return Err(Error::Count { what: "basis vectors (rows)", expected: dimension, found: rank });
    }
    for ((first, second), product) in F::faer().gram(basis).indexed_iter() {
        let product = product.to_double();
        if !product.is_finite() || (product - f64::from(first == second)).abs() > TOLERANCE {
            check_finite(basis)?;
            return Err(Error::NotOrthonormal { rank, dimension, first, second, product });
        }
    }
    Ok(())
}
