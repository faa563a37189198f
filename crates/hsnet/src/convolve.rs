//! Direct convolution, fused with the next operation. A tile of responses never leaves the registers.

use ndarray::Array4;
use pulp::{Arch, Simd, WithSimd};

use crate::layout::PlaneLayout;

/// Registers of pixels in a tile. With 8 filters that makes 24 accumulators, and with 4 it makes 12:
/// what 32 and 16 registers can hold beside the pixels and one weight.
pub(crate) const TILE_REGISTERS: usize = 3;
const GROUP_SIZE: usize = 8;

/// A filter bank packed for one plane layout.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub filters: usize,
    /// No response exceeds the largest input by more than this factor.
    pub gain: f32,
    layout: PlaneLayout,
    taps: Vec<usize>,
    /// For each group of filters, for each tap, the group's weights. Zeros fill the last group.
    weights: Vec<[f32; GROUP_SIZE]>,
}

impl Kernel {
    pub(crate) fn new(bank: &Array4<f32>, layout: PlaneLayout) -> Self {
        let (filters, height, width, channels) = bank.dim();
        let taps = layout.tap_offsets([height, width], channels);
        let mut weights = vec![[0.0; GROUP_SIZE]; filters.div_ceil(GROUP_SIZE) * taps.len()];
        for (index, filter) in bank.outer_iter().enumerate() {
            for (slot, &weight) in weights[index / GROUP_SIZE * taps.len()..].iter_mut().zip(&filter) {
                slot[index % GROUP_SIZE] = weight;
            }
        }
        let gain = bank.outer_iter().map(|filter| filter.iter().map(|w| w.abs()).sum()).fold(0.0, f32::max);
        Self { filters, gain, layout, taps, weights }
    }

    /// Writes one plane per filter. Each response is ANDed with its position's `mask`, which clears the
    /// margins, and the sign bit too for absolute values.
    pub(crate) fn compute_maps(&self, input: &[f32], mask: &[u32], maps: &mut [f32]) {
        self.run(input, Maps { layout: self.layout, mask, maps });
    }

    /// Sets one bit of `codes` for each filter whose response exceeds `tolerance`, the first filter highest.
    pub(crate) fn compute_codes(&self, input: &[f32], tolerance: f32, codes: &mut [u32]) {
        self.run(input, Codes { bits: self.filters, tolerance, codes });
    }

    pub(crate) fn run(&self, input: &[f32], sink: impl Sink) {
        Arch::new().dispatch(Convolution { kernel: self, input, sink });
    }
}

/// A consumer of filter responses.
pub(crate) trait Sink {
    /// Consumes the tile at `offset` for the filters starting at `first`. Trailing filters may be padding.
    fn consume<S: Simd>(&mut self, simd: S, first: usize, offset: usize, tile: &[[S::f32s; TILE_REGISTERS]]);
}

struct Convolution<'a, K> {
    kernel: &'a Kernel,
    input: &'a [f32],
    sink: K,
}

impl<K: Sink> WithSimd for Convolution<'_, K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut first = 0;
        while first < self.kernel.filters {
            first += if S::REGISTER_COUNT >= 32 && self.kernel.filters - first > GROUP_SIZE / 2 {
                self.convolve_group::<S, GROUP_SIZE>(simd, first)
            } else {
                self.convolve_group::<S, { GROUP_SIZE / 2 }>(simd, first)
            };
        }
    }
}

impl<K: Sink> Convolution<'_, K> {
    /// Runs `N` filters over the whole plane, and returns `N`.
    #[inline(always)]
    fn convolve_group<S: Simd, const N: usize>(&mut self, simd: S, first: usize) -> usize {
        let Kernel { taps, weights, layout, .. } = self.kernel;
        let weights = &weights[first / GROUP_SIZE * taps.len()..][..taps.len()];
        let lane = first % GROUP_SIZE / N * N;
        for offset in (0..layout.span).step_by(TILE_REGISTERS * S::F32_LANES) {
            let input = &self.input[offset..];
            let mut tile = [[simd.splat_f32s(0.0); TILE_REGISTERS]; N];
            for (&tap, weights) in taps.iter().zip(weights) {
                let (pixels, _) = S::as_simd_f32s(&input[tap..tap + TILE_REGISTERS * S::F32_LANES]);
                for (sums, &weight) in tile.iter_mut().zip(&weights[lane..lane + N]) {
                    let weight = simd.splat_f32s(weight);
                    for (sum, &pixels) in sums.iter_mut().zip(pixels) {
                        *sum = simd.mul_add_e_f32s(weight, pixels, *sum);
                    }
                }
            }
            self.sink.consume(simd, first, offset, &tile);
        }
        N
    }
}

struct Maps<'a> {
    layout: PlaneLayout,
    mask: &'a [u32],
    maps: &'a mut [f32],
}

impl Sink for Maps<'_> {
    #[inline(always)]
    fn consume<S: Simd>(&mut self, simd: S, first: usize, offset: usize, tile: &[[S::f32s; TILE_REGISTERS]]) {
        let length = TILE_REGISTERS * S::F32_LANES;
        let (mask, _) = S::as_simd_u32s(&self.mask[offset..offset + length]);
        for (filter, responses) in (first..).zip(tile) {
            let start = filter * self.layout.plane + self.layout.origin + offset;
            let Some(map) = self.maps.get_mut(start..start + length) else { continue };
            for ((out, &response), &mask) in S::as_mut_simd_f32s(map).0.iter_mut().zip(responses).zip(mask) {
                *out = simd.transmute_f32s_u32s(simd.and_u32s(simd.transmute_u32s_f32s(response), mask));
            }
        }
    }
}

struct Codes<'a> {
    bits: usize,
    tolerance: f32,
    codes: &'a mut [u32],
}

impl Sink for Codes<'_> {
    #[inline(always)]
    fn consume<S: Simd>(&mut self, simd: S, first: usize, offset: usize, tile: &[[S::f32s; TILE_REGISTERS]]) {
        let tolerance = simd.splat_f32s(self.tolerance);
        let highest = 1u32 << (self.bits - 1 - first);
        let (codes, _) = S::as_mut_simd_u32s(&mut self.codes[offset..offset + TILE_REGISTERS * S::F32_LANES]);
        for (filter, responses) in tile.iter().enumerate() {
            let bit = simd.splat_u32s(highest >> filter);
            for (code, &response) in codes.iter_mut().zip(responses) {
                let positive = simd.greater_than_f32s(response, tolerance);
                *code = simd.select_u32s(positive, simd.or_u32s(*code, bit), *code);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    /// The fallback has one lane and 16 registers, so it also covers the path without AVX-512.
    #[test]
    fn the_scalar_fallback_gives_the_same_codes() {
        let layout = PlaneLayout::new(Shape { height: 9, width: 13, channels: 2 }, [[3, 4]]);
        let bank = Array4::from_shape_fn((11, 3, 4, 2), |(f, y, x, c)| {
            ((f * f + 3 * y + f * x + c) % 5) as f32 - 2.0
        });
        let kernel = Kernel::new(&bank, layout);
        let input: Vec<_> = (0..2 * layout.plane).map(|offset| (offset * offset % 11) as f32).collect();
        let (mut vectorized, mut scalar) = (vec![0; layout.span], vec![0; layout.span]);
        kernel.compute_codes(&input, 0.0, &mut vectorized);
        let sink = Codes { bits: 11, tolerance: 0.0, codes: &mut scalar };
        Convolution { kernel: &kernel, input: &input, sink }.with_simd(pulp::Scalar::new());
        assert_eq!(vectorized, scalar);
        assert!(vectorized.iter().any(|&code| code >= 1 << 10));
    }
}
