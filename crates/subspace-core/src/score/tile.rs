//! Scores one tile of pairs on one thread, while its product is still in the cache.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, aview1};
use subspace_linalg_backend::Output;

use super::Scorer;
use super::spectra::{Block, compute_leading_sums};
use crate::Real;
use crate::gallery::GallerySlice;
use crate::lanes::{Aligned, Kernel, Lanes, dispatch};

/// The buffers that one thread reuses from tile to tile.
pub(super) struct Workspace<F: Real> {
    scorer: Scorer<F>,
    product: Aligned<F>,
    blocks: Vec<Block>,
    sums: Vec<F>,
}

impl<F: Real> Workspace<F> {
    pub(super) fn new(scorer: Scorer<F>) -> Self {
        Self { scorer, product: Aligned::zeros(0), blocks: Vec::new(), sums: Vec::new() }
    }

    /// Writes the scores of all pairs. With `thresholds` (one per pair), a score that is provably below its
    /// threshold may be replaced by an upper bound that is also below it.
    pub(super) fn score_tile(
        &mut self,
        queries: GallerySlice<F>,
        references: GallerySlice<F>,
        thresholds: Option<&[F]>,
        mut scores: ArrayViewMut2<F>,
    ) {
        let (Scorer { angles, arch, .. }, stride) = (self.scorer, references.rows.nrows());
        self.product.set_len(queries.rows.nrows() * stride);
        multiply_bases(&self.scorer, queries.rows, references.rows, &mut self.product);

        self.sums.resize(scores.len(), F::zero());
        self.blocks.clear();
        let ranges: Vec<_> = references.row_ranges().collect();
        let common_rank = ranges.iter().all(|range| range.len() == ranges[0].len()).then(|| ranges[0].len());
        let mut squared_norms = vec![F::zero(); stride];
        for (query, (rows, sums)) in queries.row_ranges().zip(self.sums.chunks_mut(ranges.len())).enumerate()
        {
            // The squared cosines of all the angles add up to a block's squared Frobenius norm.
            if thresholds.is_some() || common_rank.is_none_or(|rank| angles >= rank.min(rows.len())) {
                let band = &self.product[rows.start * stride..rows.end * stride];
                dispatch(arch, SquaredColumnNorms { band, squared_norms: &mut squared_norms });
                sum_ranges(&squared_norms, &ranges, common_rank, sums);
            }
            if angles < rows.len() {
                let factor = self.scorer.normalization_factor(rows.len());
                for (pair, (columns, &sum)) in (query * ranges.len()..).zip(ranges.iter().zip(&*sums)) {
                    if angles < columns.len()
                        && thresholds.is_none_or(|thresholds| sum * factor >= thresholds[pair])
                    {
                        let start = rows.start * stride + columns.start;
                        self.blocks.push(Block::new(pair, start, [rows.len(), columns.len()], stride));
                    }
                }
            }
        }
        compute_leading_sums(arch, &self.product, &mut self.blocks, angles, &mut self.sums);
        for ((mut scores, sums), rows) in
            scores.rows_mut().into_iter().zip(self.sums.chunks(ranges.len())).zip(queries.row_ranges())
        {
            let factor = self.scorer.normalization_factor(rows.len());
            scores.zip_mut_with(&aview1(sums), |score, &sum| *score = (sum * factor).min(F::one()));
        }
    }

    /// Scores individual pairs of bases.
    pub(super) fn score_pairs(&mut self, pairs: &[(ArrayView2<F>, ArrayView2<F>)]) -> Vec<F> {
        self.product.set_len(pairs.iter().map(|(query, reference)| query.nrows() * reference.nrows()).sum());
        let mut start = 0;
        self.blocks.clear();
        let mut scores = Vec::with_capacity(pairs.len());
        for (pair, &(query, reference)) in pairs.iter().enumerate() {
            let shape = [query.nrows(), reference.nrows()];
            let block = &mut self.product[start..][..shape[0] * shape[1]];
            multiply_bases(&self.scorer, query, reference, block);
            // Sum in the same order as `score_tile`, so that equal products give bit-identical scores.
            let mut squared_norms = vec![F::zero(); shape[1]];
            dispatch(self.scorer.arch, SquaredColumnNorms { band: block, squared_norms: &mut squared_norms });
            scores.push(squared_norms.iter().fold(F::zero(), |sum, &squared_norm| sum + squared_norm));
            if self.scorer.angles < shape[0].min(shape[1]) {
                self.blocks.push(Block::new(pair, start, shape, shape[1]));
            }
            start += block.len();
        }
        compute_leading_sums(
            self.scorer.arch,
            &self.product,
            &mut self.blocks,
            self.scorer.angles,
            &mut scores,
        );
        for (score, (query, _)) in scores.iter_mut().zip(pairs) {
            *score = (*score * self.scorer.normalization_factor(query.nrows())).min(F::one());
        }
        scores
    }
}

fn multiply_bases<F: Real>(
    scorer: &Scorer<F>,
    queries: ArrayView2<F>,
    references: ArrayView2<F>,
    out: &mut [F],
) {
    if !out.is_empty() {
        let out = ArrayViewMut2::from_shape((queries.nrows(), references.nrows()), out)
            .expect("`out` has one entry per pair of rows");
        scorer.backend.gemm(out, Output::Replace, queries, references.t());
    }
}

/// Sums `values` over each range, in order. Short sums are unrolled if all ranges have `common_length`.
fn sum_ranges<F: Real>(values: &[F], ranges: &[Range<usize>], common_length: Option<usize>, sums: &mut [F]) {
    fn sum_values<F: Real>(values: &[F]) -> F {
        values.iter().fold(F::zero(), |sum, &value| sum + value)
    }
    macro_rules! by_length {
        ($($length:literal)*) => {
            match common_length {
                $(Some($length) => {
                    sums.iter_mut().zip(values.as_chunks::<$length>().0).for_each(|(sum, range)| *sum = sum_values(range));
                })*
                _ => sums.iter_mut().zip(ranges).for_each(|(sum, range)| *sum = sum_values(&values[range.clone()])),
            }
        };
    }
    by_length!(1 2 3 4 5 6 7 8 9 10);
}

/// The sum of squares of each column of a row-major band.
struct SquaredColumnNorms<'a, F> {
    band: &'a [F],
    squared_norms: &'a mut [F],
}

impl<F: Real> Kernel<F> for SquaredColumnNorms<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<F>>(self, l: L) {
        let stride = self.squared_norms.len();
        let rows = self.band.len().checked_div(stride).unwrap_or(0);
        let mut chunks = self.squared_norms.chunks_exact_mut(L::COUNT);
        for (chunk, squared_norms) in chunks.by_ref().enumerate() {
            let mut sum = l.constant(0.0);
            for row in 0..rows {
                let values = l.load(&self.band[row * stride + chunk * L::COUNT..]);
                sum = l.add(sum, l.mul(values, values));
            }
            squared_norms.copy_from_slice(bytemuck::cast_slice(&[sum]));
        }
        // The loop above avoids fused multiply-add, so that these remaining columns round identically.
        for (squared_norm, column) in chunks.into_remainder().iter_mut().zip(stride - stride % L::COUNT..) {
            *squared_norm =
                self.band.iter().skip(column).step_by(stride).fold(F::zero(), |sum, &x| sum + x * x);
        }
    }
}
