//! The network as the papers describe it, one loop for each sum.

use std::ops::Range;

use hsnet::ndarray::{Array1, Array2, Array3, Array4, ArrayView3, Axis, indices, s};
use hsnet::{Blocks, Branch, Network, Normalization, Pyramid};

pub(crate) fn compute_features(network: &Network, image: &Array3<f64>) -> Array1<f64> {
    let params = network.params();
    let mut row = Vec::new();
    for (branch, banks) in params.branches.iter().zip(network.filters()) {
        let mut part = compute_branch_features(branch, banks, image.view(), params.mirror);
        if params.mirror {
            part += &compute_branch_features(branch, banks, image.slice(s![.., ..;-1, ..]), true);
        }
        row.extend(normalize_l2(part) * f64::from(branch.weight));
    }
    normalize_l2(row.into())
}

pub(crate) fn normalize_l2(vector: Array1<f64>) -> Array1<f64> {
    &vector / vector.dot(&vector).sqrt()
}

/// Zero-padded correlation: one single-channel map per filter.
pub(crate) fn correlate(input: &Array3<f64>, bank: &Array4<f32>) -> Vec<Array3<f64>> {
    let (_, height, width, _) = bank.dim();
    let pixel = |y: usize, x: usize, channel| {
        input
            .get([y.wrapping_sub((height - 1) / 2), x.wrapping_sub((width - 1) / 2), channel])
            .unwrap_or(&0.0)
    };
    let map = |filter: ArrayView3<f32>| {
        Array3::from_shape_fn((input.dim().0, input.dim().1, 1), |(y, x, _)| {
            filter
                .indexed_iter()
                .map(|((dy, dx, c), &weight)| f64::from(weight) * pixel(y + dy, x + dx, c))
                .sum()
        })
    };
    bank.outer_iter().map(map).collect()
}

fn compute_branch_features(
    branch: &Branch,
    banks: &[Array4<f32>],
    image: ArrayView3<f64>,
    mirror: bool,
) -> Array1<f64> {
    let (k, (height, width, channels)) = (branch.shrink, image.dim());
    let shrunk = Array3::from_shape_fn((height / k, width / k, channels), |(y, x, c)| {
        image.slice(s![y * k..(y + 1) * k, x * k..(x + 1) * k, c]).mean().unwrap()
    });
    let (last, earlier) = banks.split_last().unwrap();
    let mut maps = vec![shrunk];
    for bank in earlier {
        maps = maps.iter().flat_map(|map| correlate(map, bank)).collect();
        if branch.absolute {
            maps.iter_mut().for_each(|map| map.mapv_inplace(f64::abs));
        }
    }
    let codes = |map: &Array3<f64>| {
        correlate(map, last).iter().fold(Array2::zeros((height / k, width / k)), |codes, response| {
            codes * 2 + response.index_axis(Axis(2), 0).mapv(|response| usize::from(response > 0.0))
        })
    };
    maps.iter().flat_map(|map| pool(branch, &codes(map), 1 << last.dim().0, mirror)).collect()
}

pub(crate) fn compute_spans(blocks: Blocks, axis: usize, length: usize) -> Vec<Range<usize>> {
    match blocks {
        Blocks::Pixels { size, overlap } => {
            let step = ((1.0 - overlap) * size[axis] as f64).round().max(1.0) as usize;
            (0..).map(|i| i * step..i * step + size[axis]).take_while(|span| span.end <= length).collect()
        }
        Blocks::Grid { count, overlap } => {
            let side = length as f64 / (1.0 + (count[axis] - 1) as f64 * (1.0 - overlap));
            let start = |i| i as f64 * side * (1.0 - overlap);
            (0..count[axis]).map(|i| start(i).round() as usize..(start(i) + side).round() as usize).collect()
        }
    }
}

fn pool(branch: &Branch, codes: &Array2<usize>, bins: usize, mirror: bool) -> Vec<f64> {
    let (height, width) = codes.dim();
    let (rows, columns) =
        (compute_spans(branch.pooling.blocks, 0, height), compute_spans(branch.pooling.blocks, 1, width));
    let (levels, maximum) = match &branch.pooling.pyramid {
        None => (vec![None], false),
        Some(Pyramid::Sum(levels)) => (levels.iter().copied().map(Some).collect(), false),
        Some(Pyramid::Max(levels)) => (levels.iter().copied().map(Some).collect(), true),
    };
    let merge = |a: f64, b: f64| if maximum { a.max(b) } else { a + b };
    let mut features = Vec::new();
    for level in levels {
        let cell_of = |index: usize, span: &Range<usize>, length: usize| {
            level.map_or(index, |level| ((span.start + span.end) * level).div_ceil(2 * length) - 1)
        };
        let grid = level.map_or((rows.len(), columns.len()), |level| (level, level));
        for cell in indices(grid).into_iter().filter(|&(_, x)| !mirror || 2 * x < grid.1) {
            let (mut counts, mut area) = (Array1::zeros(bins), 0.0);
            for (y, x) in indices((rows.len(), columns.len())) {
                if (cell_of(y, &rows[y], height), cell_of(x, &columns[x], width)) == cell {
                    let mut block = Array1::<f64>::zeros(bins);
                    codes.slice(s![rows[y].clone(), columns[x].clone()]).for_each(|&code| block[code] += 1.0);
                    counts.zip_mut_with(&block, |count, &other| *count = merge(*count, other));
                    area = merge(area, block.sum());
                }
            }
            let weight = if mirror && 2 * cell.1 + 1 == grid.1 { 0.5f64.sqrt() } else { 1.0 };
            features.extend(normalize_counts(counts, area, branch.normalization) * weight);
        }
    }
    features
}

fn normalize_counts(counts: Array1<f64>, area: f64, normalization: Normalization) -> Array1<f64> {
    let rank = |count: f64| {
        let below = counts.iter().filter(|&&other| other > 0.0 && other < count).count();
        below as f64 + (counts.iter().filter(|&&other| other == count).count() + 1) as f64 / 2.0
    };
    match normalization {
        Normalization::Counts => &counts / area,
        Normalization::SquareRoot => (&counts / area).sqrt(),
        Normalization::TiedRank => {
            normalize_l2(counts.mapv(|count| if count > 0.0 { rank(count).sqrt() } else { 0.0 }))
        }
    }
}
