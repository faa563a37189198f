use std::borrow::Borrow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, ArrayView3, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::check_dimension;
use crate::storage::{Bases, Storage, check_values};
use crate::subspace::check_orthonormal;
use crate::{Error, Real, Result, Subspace};

/// Subspaces with a common ambient dimension and any ranks, stacked so that one matrix product compares many.
///
/// Reading a basis can fail, because a gallery may borrow from a [file](crate::storage) that is verified lazily.
#[derive(Clone)]
pub struct Gallery<F> {
    bases: Bases<F>,
    /// The first row of each subspace, followed by the total row count.
    row_offsets: Vec<usize>,
}

impl<F: Real> Gallery<F> {
    /// An empty gallery for subspaces of ambient dimension `dimension`.
    pub fn new(dimension: usize) -> Self {
        Self { bases: Bases::Owned { values: Vec::new(), dimension }, row_offsets: vec![0] }
    }

    /// A gallery of these subspaces, in order.
    pub fn from_subspaces(
        dimension: usize,
        subspaces: impl IntoIterator<Item: Borrow<Subspace<F>>>,
    ) -> Result<Self> {
        let mut gallery = Self::new(dimension);
        for (index, subspace) in subspaces.into_iter().enumerate() {
            gallery.push(subspace.borrow()).map_err(|error| error.in_set(index))?;
        }
        Ok(gallery)
    }

    /// A gallery of orthonormal bases given as `sets × rank × dimension`.
    pub fn from_bases(bases: ArrayView3<F>) -> Result<Self> {
        let (sets, rank, dimension) = bases.dim();
        let check = |i| check_orthonormal(bases.index_axis(Axis(0), i)).err().map(|error| error.in_set(i));
        if let Some(error) = (0..sets).into_par_iter().with_min_len(64).find_map_first(check) {
            return Err(error);
        }
        let values = bases.as_slice().map_or_else(|| bases.iter().copied().collect(), <[F]>::to_vec);
        Ok(Self {
            bases: Bases::Owned { values, dimension },
            row_offsets: (0..=sets).map(|i| i * rank).collect(),
        })
    }

    /// The inverse of [`Gallery::ranks`] and [`Gallery::stacked_bases`]. Orthonormality is not checked.
    pub fn from_parts(ranks: &[u32], bases: Array2<F>) -> Result<Self> {
        let dimension = bases.ncols();
        let values = crate::axes::to_standard_layout(bases).into_raw_vec_and_offset().0;
        check_values(&values)?;
        Self::with_ranks(ranks, Bases::Owned { values, dimension })
    }

    /// As [`Gallery::from_parts`], but borrows the stacked bases.
    pub fn from_storage(ranks: &[u32], storage: Arc<dyn Storage<F>>) -> Result<Self> {
        Self::with_ranks(ranks, Bases::Borrowed(storage))
    }

    fn with_ranks(ranks: &[u32], bases: Bases<F>) -> Result<Self> {
        let mut row_offsets = Vec::with_capacity(ranks.len() + 1);
        row_offsets.push(0);
        for (index, &rank) in ranks.iter().enumerate() {
            row_offsets.push(row_offsets[index] + rank as usize);
        }
        let (found, (expected, dimension)) = (row_offsets[ranks.len()], bases.dim());
        if found != expected || ranks.iter().any(|&rank| rank as usize > dimension) {
            let reason =
                format!("`ranks` sums to {found}, expected {expected} with each rank at most {dimension}");
            return Err(Error::Damaged(reason));
        }
        Ok(Self { bases, row_offsets })
    }

    /// The rank of each subspace.
    pub fn ranks(&self) -> Vec<u32> {
        (0..self.len()).map(|index| self.rank(index) as u32).collect()
    }

    /// The basis vectors of all subspaces, one per row.
    pub fn stacked_bases(&self) -> Result<ArrayView2<'_, F>> {
        self.bases.rows(0..self.row_count())
    }

    /// Adds a subspace at the end.
    pub fn push(&mut self, subspace: &Subspace<F>) -> Result<()> {
        check_dimension(self.ambient_dimension(), subspace.ambient_dimension())?;
        let basis = subspace.basis();
        self.bases.to_mut()?.extend_from_slice(basis.as_slice().expect("bases are in standard layout"));
        self.row_offsets.push(self.row_count() + subspace.rank());
        Ok(())
    }

    /// Adds the subspaces of another gallery at the end.
    pub fn append(&mut self, other: Self) -> Result<()> {
        check_dimension(self.ambient_dimension(), other.ambient_dimension())?;
        self.bases.to_mut()?.extend_from_slice(other.bases.values(0..other.row_count())?);
        let offset = self.row_count();
        self.row_offsets.extend(other.row_offsets[1..].iter().map(|start| offset + start));
        Ok(())
    }

    /// Retains the subspaces whose index satisfies `keep`.
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) -> Result<()> {
        let dimension = self.ambient_dimension();
        let values = self.bases.to_mut()?;
        let (mut row_offsets, mut rows) = (vec![0], 0);
        for (_, offsets) in self.row_offsets.windows(2).enumerate().filter(|&(index, _)| keep(index)) {
            values.copy_within(offsets[0] * dimension..offsets[1] * dimension, rows * dimension);
            rows += offsets[1] - offsets[0];
            row_offsets.push(rows);
        }
        values.truncate(rows * dimension);
        self.row_offsets = row_offsets;
        Ok(())
    }

    /// The number of subspaces.
    pub fn len(&self) -> usize {
        self.row_offsets.len() - 1
    }

    /// Whether there are no subspaces.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The dimension of the space that contains the subspaces.
    pub fn ambient_dimension(&self) -> usize {
        self.bases.dim().1
    }

    /// The rank of a subspace.
    ///
    /// # Panics
    /// If `index` is not less than [`len`](Self::len).
    pub fn rank(&self, index: usize) -> usize {
        self.row_offsets[index + 1] - self.row_offsets[index]
    }

    /// The orthonormal basis of a subspace, `rank × ambient_dimension`.
    pub fn basis(&self, index: usize) -> Result<ArrayView2<'_, F>> {
        if index >= self.len() {
            return Err(Error::Index { what: "subspaces", index, count: self.len() });
        }
        Ok(self.slice(index..index + 1)?.rows)
    }

    /// A copy of a subspace.
    pub fn subspace(&self, index: usize) -> Result<Subspace<F>> {
        Ok(Subspace::new_unchecked(self.basis(index)?.to_owned()))
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_offsets[self.len()]
    }

    pub(crate) fn slice(&self, subspaces: Range<usize>) -> Result<GallerySlice<'_, F>> {
        let row_offsets = &self.row_offsets[subspaces.start..=subspaces.end];
        Ok(GallerySlice { rows: self.bases.rows(row_offsets[0]..row_offsets[subspaces.len()])?, row_offsets })
    }

    /// Splits `subspaces` into chunks of at most `max_rows` rows. A larger subspace forms its own chunk.
    pub(crate) fn chunks(&self, subspaces: Range<usize>, max_rows: usize) -> Vec<Range<usize>> {
        let mut chunks = Vec::new();
        let mut start = subspaces.start;
        while start < subspaces.end {
            let offsets = &self.row_offsets[start + 1..=subspaces.end.min(start + max_rows)];
            let count = offsets.partition_point(|&end| end <= self.row_offsets[start] + max_rows).max(1);
            chunks.push(start..start + count);
            start += count;
        }
        chunks
    }
}

/// Consecutive subspaces of a gallery.
#[derive(Clone, Copy)]
pub(crate) struct GallerySlice<'a, F> {
    pub(crate) rows: ArrayView2<'a, F>,
    row_offsets: &'a [usize],
}

impl<F> GallerySlice<'_, F> {
    /// The row range of each subspace.
    pub(crate) fn row_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.row_offsets
            .windows(2)
            .map(|offsets| offsets[0] - self.row_offsets[0]..offsets[1] - self.row_offsets[0])
    }
}

impl<F: Real> fmt::Debug for Gallery<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Gallery")
            .field("len", &self.len())
            .field("ambient_dimension", &self.ambient_dimension())
            .finish()
    }
}

impl<F: Real> PartialEq for Gallery<F> {
    fn eq(&self, other: &Self) -> bool {
        let rows = 0..self.row_count();
        self.row_offsets == other.row_offsets
            && matches!((self.bases.rows(rows.clone()), other.bases.rows(rows)), (Ok(a), Ok(b)) if a == b)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Gallery", deny_unknown_fields)]
struct Stored<B> {
    ranks: Array1<u32>,
    bases: B,
}

impl<F: Real + Serialize> Serialize for Gallery<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bases = self.stacked_bases().map_err(serde::ser::Error::custom)?;
        Stored { ranks: self.ranks().into(), bases }.serialize(serializer)
    }
}

impl<'de, F: Real + Deserialize<'de>> Deserialize<'de> for Gallery<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { ranks, bases } = Stored::deserialize(deserializer)?;
        Self::from_parts(&ranks.to_vec(), bases).map_err(serde::de::Error::custom)
    }
}
