//! The similarity S[t] between subspaces.

#[cfg_attr(not(target_arch = "x86_64"), path = "no_prefilter.rs")]
mod prefilter;
mod search;
mod spectra;
mod tile;

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis};
use pulp::Arch;
use rayon::prelude::*;
pub use search::{Match, Space};
use serde::{Deserialize, Serialize};
use tile::Workspace;

use crate::error::{check_count, check_dimension, check_nonzero};
use crate::{Backend, Gallery, Real, Result, Subspace};

/// Which canonical angles a score uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Angles {
    /// The `t` smallest.
    First(usize),
    /// As many as the query has dimensions.
    All,
}

impl Angles {
    /// Checks that at least one angle is used.
    pub fn validate(self) -> Result<()> {
        match self {
            Self::First(count) => check_nonzero("the number of angles", count),
            Self::All => Ok(()),
        }
    }
}

/// Scores subspaces by S\[t\], the mean squared cosine of their `t` smallest canonical angles, from 0 to 1.
///
/// The mean is over `min(t, query rank)` angles. If the reference has a lower rank, the missing angles count as
/// 90°, so low-rank references are not favoured.
#[derive(Clone, Copy)]
pub struct Scorer<F: Real> {
    /// The `t` of S\[t\].
    angles: usize,
    backend: Backend<F>,
    arch: Arch,
}

impl<F: Real> Scorer<F> {
    /// A scorer that uses these angles.
    pub fn new(angles: Angles) -> Self {
        let angles = match angles {
            Angles::First(count) => count,
            Angles::All => usize::MAX,
        };
        Self { angles, backend: F::faer(), arch: Arch::new() }
    }

    /// Uses this backend instead of faer.
    pub fn backend(self, backend: Backend<F>) -> Self {
        Self { backend, ..self }
    }

    /// Overrides the detected SIMD level, so that tests can cover every level.
    #[doc(hidden)]
    pub fn with_simd_level(self, arch: Arch) -> Self {
        Self { arch, ..self }
    }

    /// The score of one query against one reference.
    #[inline(never)]
    pub fn pair(&self, query: &Subspace<F>, reference: &Subspace<F>) -> Result<F> {
        self.validate(query.ambient_dimension(), reference.ambient_dimension())?;
        Ok(Workspace::new(*self).score_pairs(&[(query.basis(), reference.basis())])[0])
    }

    /// The score of each query against the reference with the same index.
    #[inline(never)]
    pub fn paired(&self, queries: &Gallery<F>, references: &Gallery<F>) -> Result<Vec<F>> {
        self.validate(queries.ambient_dimension(), references.ambient_dimension())?;
        check_count("references", queries.len(), references.len())?;
        let pairs = (0..queries.len()).map(|i| Ok((queries.basis(i)?, references.basis(i)?)));
        let pairs = pairs.collect::<Result<Vec<_>>>()?;
        Ok(pairs.par_chunks(64).flat_map_iter(|pairs| Workspace::new(*self).score_pairs(pairs)).collect())
    }

    /// Every score, `queries × references`, computed in parallel.
    #[inline(never)]
    pub fn all_pairs(&self, queries: &Gallery<F>, references: &Gallery<F>) -> Result<Array2<F>> {
        self.validate(queries.ambient_dimension(), references.ambient_dimension())?;
        let mut scores = Array2::zeros((queries.len(), references.len()));
        let [query_rows, reference_rows] = choose_tile_rows(queries, references);
        let reference_chunks = references.chunks(0..references.len(), reference_rows);
        let mut tiles = Vec::new();
        for (chunk, band) in
            split_chunks(scores.view_mut(), Axis(0), &queries.chunks(0..queries.len(), query_rows))
        {
            tiles.extend(
                split_chunks(band, Axis(1), &reference_chunks).into_iter().map(|tile| (chunk.clone(), tile)),
            );
        }
        self.map_tiles(tiles, |workspace, (query_chunk, (reference_chunk, scores))| {
            workspace.score_tile(
                queries.slice(query_chunk)?,
                references.slice(reference_chunk)?,
                None,
                scores,
            );
            Ok(())
        })?;
        Ok(scores)
    }

    /// Applies `work` to each tile, with dynamic load balancing. The results are unordered.
    fn map_tiles<T: Send, R: Send>(
        &self,
        tiles: Vec<T>,
        work: impl Fn(&mut Workspace<F>, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if tiles.len() == 1 {
            return tiles.into_iter().map(|tile| work(&mut Workspace::new(*self), tile)).collect();
        }
        tiles.into_iter().par_bridge().map_init(|| Workspace::new(*self), &work).collect()
    }

    fn validate(&self, query_dimension: usize, reference_dimension: usize) -> Result<()> {
        check_nonzero("the number of angles", self.angles)?;
        check_dimension(reference_dimension, query_dimension)
    }

    /// The factor that converts a sum of squared cosines into a score, for a query of rank `query_rank`.
    fn normalization_factor(&self, query_rank: usize) -> F {
        F::of(1.0 / self.angles.min(query_rank).max(1) as f64)
    }
}

/// The numbers of query and reference rows per tile. They depend only on the shapes, never on the thread count.
fn choose_tile_rows<F: Real>(queries: &Gallery<F>, references: &Gallery<F>) -> [usize; 2] {
    // A tile's product should stay in the L2 cache.
    let total_rows = [queries.row_count().max(1), references.row_count().max(1)];
    let mut rows = [total_rows[0].min(384), total_rows[1].min(512)];
    // Split a small job into more tiles, while each tile still amortizes its scheduling overhead.
    while total_rows[0].div_ceil(rows[0]) * total_rows[1].div_ceil(rows[1]) < 8
        && rows[0].max(rows[1]) > 64
        && (rows[0] * rows[1]).saturating_mul(queries.ambient_dimension()) > 1 << 22
    {
        let longer = usize::from(rows[1] >= rows[0]);
        rows[longer] = rows[longer].div_ceil(2);
    }
    rows
}

/// Splits `matrix` along `axis` into consecutive `chunks`.
fn split_chunks<'a, F>(
    mut matrix: ArrayViewMut2<'a, F>,
    axis: Axis,
    chunks: &[Range<usize>],
) -> Vec<(Range<usize>, ArrayViewMut2<'a, F>)> {
    let mut parts = Vec::with_capacity(chunks.len());
    for chunk in chunks {
        let (part, rest) = matrix.split_at(axis, chunk.len());
        parts.push((chunk.clone(), part));
        matrix = rest;
    }
    parts
}
