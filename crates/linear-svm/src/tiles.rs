//! The SIMD kernels. A block of rows is converted to centred floats one tile of columns at a time, and all classes
//! process that tile while it is in the L1 cache.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::features::Row;

/// Rows in a block.
pub(crate) const BLOCK_ROWS: usize = 16;
/// Columns in a tile. A block's tile takes 24 kB.
pub(crate) const TILE_COLUMNS: usize = 384;

/// One tile of one row, aligned so that no vector load straddles cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct TileRow(pub(crate) [f32; TILE_COLUMNS]);

impl TileRow {
    pub(crate) const ZERO: Self = Self([0.0; TILE_COLUMNS]);

    /// Up to a tile of values, padded with zeros.
    pub(crate) fn padded<'a>(values: impl IntoIterator<Item = &'a f32>) -> Self {
        let mut tile_row = Self::ZERO;
        tile_row.0.iter_mut().zip(values).for_each(|(to, from)| *to = *from);
        tile_row
    }
}

/// A subset of a block's rows, each with a coefficient.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowSet {
    len: usize,
    rows: [u8; BLOCK_ROWS],
    coefficients: [f32; BLOCK_ROWS],
}

impl RowSet {
    pub(crate) fn push(&mut self, row: usize, coefficient: f32) {
        (self.rows[self.len], self.coefficients[self.len]) = (row as u8, coefficient);
        self.len += 1;
    }

    pub(crate) fn first(count: usize) -> Self {
        Self { len: count, rows: std::array::from_fn(|row| row as u8), ..Self::default() }
    }

    pub(crate) fn rows(&self) -> &[u8] {
        &self.rows[..self.len]
    }
}

/// A block of rows, and the active subset for each class.
#[derive(Default)]
pub(crate) struct Block<'a> {
    rows: Vec<(usize, Row<'a>)>,
    classes: Vec<RowSet>,
}

impl<'a> Block<'a> {
    /// Fetches only the rows that some class needs.
    pub(crate) fn new(classes: Vec<RowSet>, row: impl Fn(usize) -> Row<'a>) -> Self {
        let needed = classes.iter().flat_map(RowSet::rows).fold(0_u32, |bits, row| bits | 1 << row);
        let rows =
            (0..BLOCK_ROWS).filter(|slot| needed >> slot & 1 == 1).map(|slot| (slot, row(slot))).collect();
        Self { rows, classes }
    }

    pub(crate) fn classes(&self) -> &[RowSet] {
        &self.classes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

/// One value for each row of a block.
pub(crate) type PerRow = [f32; BLOCK_ROWS];

/// Adds `coefficient · (row − centre)` to each class's weights, for each of its active rows.
///
/// `centre` has one entry per tile in `tiles`; `weights` has one entry per tile and class, in tile-major order.
pub(crate) fn add_rows(block: &Block, tiles: Range<usize>, centre: &[TileRow], weights: &mut [TileRow]) {
    struct Kernel<'a>(&'a Block<'a>, Range<usize>, &'a [TileRow], &'a mut [TileRow]);
    impl WithSimd for Kernel<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(block, tiles, centre, weights) = self;
            let mut tile_rows = [TileRow::ZERO; BLOCK_ROWS];
            for ((tile, centre), weights) in tiles.zip(centre).zip(weights.chunks_mut(block.classes.len())) {
                expand_block(block, tile, centre, &mut tile_rows);
                for (set, weights) in block.classes.iter().zip(weights) {
                    if set.len > 0 {
                        add_tile_rows(simd, &tile_rows, set, weights);
                    }
                }
            }
        }
    }
    if !block.is_empty() {
        Arch::new().dispatch(Kernel(block, tiles, centre, weights));
    }
}

/// Adds to `out[class][row]` the product of a centred row with a class's weights, laid out as in [`add_rows`].
///
/// Any further entries of `out` accumulate the lower triangle of the block's Gram matrix.
pub(crate) fn multiply(
    block: &Block,
    tiles: Range<usize>,
    centre: &[TileRow],
    weights: &[TileRow],
    out: &mut [PerRow],
) {
    struct Kernel<'a>(&'a Block<'a>, Range<usize>, &'a [TileRow], &'a [TileRow], &'a mut [PerRow]);
    impl WithSimd for Kernel<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(block, tiles, centre, weights, out) = self;
            let (products, gram) = out.split_at_mut(block.classes.len());
            let all = RowSet::first(BLOCK_ROWS);
            let mut tile_rows = [TileRow::ZERO; BLOCK_ROWS];
            for ((tile, centre), weights) in tiles.zip(centre).zip(weights.chunks(block.classes.len())) {
                expand_block(block, tile, centre, &mut tile_rows);
                for ((set, weights), out) in block.classes.iter().zip(weights).zip(&mut *products) {
                    dot_tile_rows(simd, &tile_rows, set.rows(), weights, out);
                }
                for (row, out) in gram.iter_mut().enumerate() {
                    dot_tile_rows(simd, &tile_rows, &all.rows[..=row], &tile_rows[row], out);
                }
            }
        }
    }
    if !block.is_empty() {
        Arch::new().dispatch(Kernel(block, tiles, centre, weights, out));
    }
}

#[inline(always)]
fn expand_block(block: &Block, tile: usize, centre: &TileRow, tile_rows: &mut [TileRow; BLOCK_ROWS]) {
    for (slot, row) in &block.rows {
        expand_row(row, tile, centre, &mut tile_rows[*slot]);
    }
}

/// Writes one tile of `row − centre` to `tile_row`.
#[inline(always)]
pub(crate) fn expand_row(row: &Row, tile: usize, centre: &TileRow, tile_row: &mut TileRow) {
    match row {
        Row::Bytes(bytes, scale) => {
            convert_tile(&bytes[tile * TILE_COLUMNS..], centre, tile_row, |x| f32::from(x) * scale)
        }
        Row::Floats(floats) => convert_tile(&floats[tile * TILE_COLUMNS..], centre, tile_row, |x| x),
    }
}

#[inline(always)]
fn convert_tile<T: Copy>(rest: &[T], centre: &TileRow, tile_row: &mut TileRow, value: impl Fn(T) -> f32) {
    if let Some((tile, following)) = rest.split_first_chunk::<TILE_COLUMNS>() {
        prefetch(following.get(TILE_COLUMNS..2 * TILE_COLUMNS).unwrap_or_default());
        for ((to, &from), centre) in tile_row.0.iter_mut().zip(tile).zip(&centre.0) {
            *to = value(from) - centre;
        }
    } else {
        for ((to, &from), centre) in tile_row.0.iter_mut().zip(rest).zip(&centre.0) {
            *to = value(from) - centre;
        }
        tile_row.0[rest.len()..].fill(0.0);
    }
}

/// Software prefetch: the hardware prefetcher does not track 16 short interleaved streams.
#[inline(always)]
fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for cache_line in values.chunks(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: SSE is part of x86-64, and a prefetch only hints at an address, here a valid one.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(cache_line.as_ptr().cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}

#[inline(always)]
fn dot_tile_rows<S: Simd>(
    simd: S,
    tile_rows: &[TileRow; BLOCK_ROWS],
    rows: &[u8],
    other: &TileRow,
    out: &mut PerRow,
) {
    let (groups, rest) = rows.as_chunks::<4>();
    for &group in groups {
        dot_group(simd, tile_rows, group, other, out);
    }
    match *rest {
        [a] => dot_group(simd, tile_rows, [a], other, out),
        [a, b] => dot_group(simd, tile_rows, [a, b], other, out),
        [a, b, c] => dot_group(simd, tile_rows, [a, b, c], other, out),
        _ => {}
    }
}

/// `N` dot products share each load of `other`. Two accumulators per product hide the latency of the additions.
#[inline(always)]
fn dot_group<S: Simd, const N: usize>(
    simd: S,
    tile_rows: &[TileRow; BLOCK_ROWS],
    rows: [u8; N],
    other: &TileRow,
    out: &mut PerRow,
) {
    let other = S::as_simd_f32s(&other.0).0;
    let mut sums = [[simd.splat_f32s(0.0); 2]; N];
    for step in 0..other.len() / 2 {
        for (sums, row) in sums.iter_mut().zip(rows) {
            let tile_row = S::as_simd_f32s(&tile_rows[usize::from(row) % BLOCK_ROWS].0).0;
            for (half, sum) in sums.iter_mut().enumerate() {
                *sum = simd.mul_add_e_f32s(tile_row[2 * step + half], other[2 * step + half], *sum);
            }
        }
    }
    for ([even, odd], row) in sums.into_iter().zip(rows) {
        out[usize::from(row) % BLOCK_ROWS] += simd.reduce_sum_f32s(simd.add_f32s(even, odd));
    }
}

#[inline(always)]
fn add_tile_rows<S: Simd>(simd: S, tile_rows: &[TileRow; BLOCK_ROWS], set: &RowSet, weights: &mut TileRow) {
    const ACCUMULATORS: usize = 12;
    for (step, weights) in
        S::as_mut_simd_f32s(&mut weights.0).0.as_chunks_mut::<ACCUMULATORS>().0.iter_mut().enumerate()
    {
        let mut sums = *weights;
        for (&row, &coefficient) in set.rows().iter().zip(&set.coefficients) {
            let tile_row =
                &S::as_simd_f32s(&tile_rows[usize::from(row) % BLOCK_ROWS].0).0.as_chunks::<ACCUMULATORS>().0
                    [step];
            let coefficient = simd.splat_f32s(coefficient);
            for (sum, &value) in sums.iter_mut().zip(tile_row) {
                *sum = simd.mul_add_e_f32s(value, coefficient, *sum);
            }
        }
        *weights = sums;
    }
}
