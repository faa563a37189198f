//! The small eigenproblems behind S[t], one pair of subspaces in each SIMD lane.
//!
//! For the product `C` of two bases, the squared cosines are the eigenvalues of `C·Cᵀ`. Every lane runs the same
//! branch-free steps: Gram matrix, Householder tridiagonalization, bisection.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Arch;

use crate::Real;
use crate::lanes::{Aligned, Kernel, Lanes, Unrolled, bisect, dispatch, is_f32, zero_threshold};

/// The location of one pair's `C` in a product matrix, transposed if necessary so that rows ≤ columns.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pair: usize,
    start: usize,
    shape: [u32; 2],
    strides: [u32; 2],
}

impl Block {
    #[inline]
    pub(super) fn new(pair: usize, start: usize, [rows, columns]: [usize; 2], row_stride: usize) -> Self {
        let [rows, columns, row_stride] = [rows as u32, columns as u32, row_stride as u32];
        if rows <= columns {
            Self { pair, start, shape: [rows, columns], strides: [row_stride, 1] }
        } else {
            Self { pair, start, shape: [columns, rows], strides: [1, row_stride] }
        }
    }
}

/// Sets `sums[pair]` to the sum of each block's `count` largest squared singular values.
pub(super) fn compute_leading_sums<F: Real>(
    arch: Arch,
    product: &[F],
    blocks: &mut [Block],
    count: usize,
    sums: &mut [F],
) {
    // These two functions are not generic, so the kernels are instantiated only in this crate.
    #[inline(never)]
    fn dispatch_f32(arch: Arch, product: &[f32], blocks: &[Block], count: usize, sums: &mut [f32]) {
        dispatch(arch, LeadingSums { product, blocks, count, sums });
    }
    #[inline(never)]
    fn dispatch_f64(arch: Arch, product: &[f64], blocks: &[Block], count: usize, sums: &mut [f64]) {
        dispatch(arch, LeadingSums { product, blocks, count, sums });
    }
    // A batch is padded to its largest block, so group blocks of similar shape.
    blocks.sort_by_key(|block| block.shape);
    if is_f32::<F>() {
        dispatch_f32(arch, cast_slice(product), blocks, count, cast_slice_mut(sums));
    } else {
        dispatch_f64(arch, cast_slice(product), blocks, count, cast_slice_mut(sums));
    }
}

struct LeadingSums<'a, F> {
    product: &'a [F],
    blocks: &'a [Block],
    count: usize,
    sums: &'a mut [F],
}

impl<F: Real> Kernel<F> for LeadingSums<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<F>>(mut self, l: L) {
        // Small problems are latency-bound and benefit from unrolling; large ones are cache-bound.
        let small = self.blocks.partition_point(|block| block.shape[0] <= 12);
        let (unrolled_blocks, remaining_blocks) = self.blocks.split_at(small - small % (4 * L::COUNT));
        self.solve(Unrolled(Unrolled(l)), unrolled_blocks);
        self.solve(l, remaining_blocks);
    }
}

impl<F: Real> LeadingSums<'_, F> {
    #[inline(always)]
    fn solve<L: Lanes<F>>(&mut self, l: L, blocks: &[Block]) {
        let mut cosines = Aligned::zeros(0);
        let mut grams = GramBatch::new(l);
        for batch in blocks.chunks(L::COUNT) {
            let shape =
                batch.iter().fold([0, 0], |[n, m], block| [block.shape[0].max(n), block.shape[1].max(m)]);
            let [rows, columns] = shape.map(|side| side as usize);
            cosines.set_len(rows * columns);
            if batch.len() < L::COUNT || batch.iter().any(|block| block.shape != shape) {
                cosines.fill(l.constant(0.0));
            }
            let lanes: &mut [F] = cast_slice_mut(&mut cosines);
            for (lane, block) in batch.iter().enumerate() {
                let [row_stride, column_stride] = block.strides.map(|stride| stride as usize);
                for (i, to) in
                    lanes.chunks_exact_mut(columns * L::COUNT).take(block.shape[0] as usize).enumerate()
                {
                    let from = &self.product[block.start + i * row_stride..];
                    let to = to[..block.shape[1] as usize * L::COUNT].chunks_exact_mut(L::COUNT);
                    for (j, to) in to.enumerate() {
                        to[lane] = from[j * column_stride];
                    }
                }
            }
            grams.compute(&cosines, rows, columns);
            let sums = [grams.leading_sum(self.count)];
            for (block, &sum) in batch.iter().zip(cast_slice(&sums)) {
                self.sums[block.pair] = sum;
            }
        }
    }
}

/// One symmetric `n × n` matrix `C·Cᵀ` in each lane.
pub(super) struct GramBatch<F: Real, L: Lanes<F>> {
    l: L,
    n: usize,
    /// The lower triangle, in rows of `n`, scaled to unit trace.
    matrix: Aligned<L::Vector>,
    trace: L::Vector,
    scratch: Aligned<L::Vector>,
}

impl<F: Real, L: Lanes<F>> GramBatch<F, L> {
    #[inline(always)]
    pub(super) fn new(l: L) -> Self {
        Self { l, n: 0, matrix: Aligned::zeros(0), trace: l.constant(0.0), scratch: Aligned::zeros(0) }
    }

    /// Computes the Gram matrices of the row-major `n × columns` matrices `c`.
    #[inline(always)]
    pub(super) fn compute(&mut self, c: &[L::Vector], n: usize, columns: usize) {
        let (l, zero) = (self.l, self.l.constant(0.0));
        self.n = n;
        self.matrix.set_len(n * n);
        self.scratch.set_len(4 * n);
        let (matrix, mut trace) = (&mut *self.matrix, zero);
        for i in 0..n {
            let row = &c[i * columns..][..columns];
            for j in 0..=i {
                let mut sum = zero;
                for (&a, &b) in row.iter().zip(&c[j * columns..][..columns]) {
                    sum = l.mul_add(a, b, sum);
                }
                matrix[i * n + j] = sum;
            }
            trace = l.add(trace, matrix[i * n + i]);
        }
        self.trace = trace;
        let scale = l.div(l.constant(1.0), l.max(self.trace, l.splat(zero_threshold())));
        for i in 0..n {
            for entry in &mut matrix[i * n..][..=i] {
                *entry = l.mul(*entry, scale);
            }
        }
    }

    /// An upper bound on [`leading_sum`](Self::leading_sum) from the eigenvalues' mean and variance
    /// (Wolkowicz and Styan's).
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn leading_bound(&self, count: usize) -> L::Vector {
        let (l, n) = (self.l, self.n);
        let (mut diagonal_squares, mut off_diagonal_squares) = (l.constant(0.0), l.constant(0.0));
        for i in 0..n {
            let centred = l.sub(self.matrix[i * n + i], l.constant(1.0 / n as f64));
            diagonal_squares = l.mul_add(centred, centred, diagonal_squares);
            for &entry in &self.matrix[i * n..][..i] {
                off_diagonal_squares = l.mul_add(entry, entry, off_diagonal_squares);
            }
        }
        let spread = l.mul(
            l.mul_add(off_diagonal_squares, l.constant(2.0), diagonal_squares),
            l.constant((count * (n - count)) as f64 / n as f64),
        );
        l.mul(self.trace, l.add(l.constant(count as f64 / n as f64), l.sqrt(spread)))
    }

    /// The sum of the `count` largest eigenvalues, for `count < n`. Overwrites the matrices.
    #[inline(always)]
    pub(super) fn leading_sum(&mut self, count: usize) -> L::Vector {
        let (l, n) = (self.l, self.n);
        self.tridiagonalize();
        // The trace is known, so compute whichever end of the spectrum has fewer eigenvalues.
        let from_top = 2 * count <= n;
        let index_range = if from_top { n - count..n } else { 0..n - count };
        let (tridiagonal, rest) = self.scratch.split_at_mut(2 * n);
        let (indices, values) = rest[..2 * index_range.len()].split_at_mut(index_range.len());
        for (slot, index) in indices.iter_mut().zip(index_range) {
            *slot = l.constant(index as f64);
        }
        bisect(l, &tridiagonal[..n], &tridiagonal[n..], indices, values);
        let mut sum = l.constant(0.0);
        for &value in &*values {
            sum = l.add(sum, value);
        }
        l.mul(self.trace, if from_top { sum } else { l.sub(l.constant(1.0), sum) })
    }

    /// Writes the diagonal, then the squared subdiagonal, to the start of `scratch`.
    #[inline(always)]
    fn tridiagonalize(&mut self) {
        let (l, n) = (self.l, self.n);
        let (zero, threshold) = (l.constant(0.0), l.splat(zero_threshold()));
        let matrix = &mut *self.matrix;
        let (diagonal, rest) = self.scratch.split_at_mut(n);
        let (squares, w) = rest.split_at_mut(n);
        for k in (1..n).rev() {
            let (above, row) = matrix.split_at_mut(k * n);
            diagonal[k] = row[k];
            let (v, w) = (&mut row[..k], &mut w[..k]);
            let mut squared_norm = zero;
            for &x in &*v {
                squared_norm = l.mul_add(x, x, squared_norm);
            }
            squares[k] = l.max(squared_norm, threshold);
            if k == 1 {
                break;
            }
            // The reflection I − β·v·vᵀ zeroes all but the last entry of the row. β = 0 if the row is already zero.
            let (last, root) = (v[k - 1], l.sqrt(squared_norm));
            let signed_norm = l.select_less(last, zero, l.sub(zero, root), root);
            let beta = l.select_less(
                threshold,
                squared_norm,
                l.div(l.constant(1.0), l.mul_add(last, signed_norm, squared_norm)),
                zero,
            );
            v[k - 1] = l.add(last, signed_norm);

            for i in 0..k {
                let (row, v_i) = (&above[i * n..][..=i], v[i]);
                let mut sum = l.mul(row[i], v_i);
                for ((&entry, &v), w) in row[..i].iter().zip(&*v).zip(&mut *w) {
                    sum = l.mul_add(entry, v, sum);
                    *w = l.mul_add(entry, v_i, *w);
                }
                w[i] = sum;
            }
            let mut projection = zero;
            for (w, &v) in w.iter_mut().zip(&*v) {
                *w = l.mul(*w, beta);
                projection = l.mul_add(*w, v, projection);
            }
            let half = l.mul(l.mul(projection, beta), l.constant(0.5));
            for i in 0..k {
                w[i] = l.mul_sub(half, v[i], w[i]);
                let (v_i, w_i) = (v[i], w[i]);
                for ((entry, &v), &w) in above[i * n..][..=i].iter_mut().zip(&*v).zip(&*w) {
                    *entry = l.mul_sub(v_i, w, l.mul_sub(w_i, v, *entry));
                }
            }
        }
        diagonal[0] = matrix[0];
    }
}
