//! Extracting spatio-temporal patches from a clip.

use ndarray::{Array2, Array4, ArrayView2, ArrayView4, ArrayViewMut1};
use subspace_linalg_backend::Real;

use super::Patch;

/// Patches are processed in tiles of this many, which stay in cache.
pub(super) const TILE_SIZE: usize = 128;

/// The patches of one clip, in the order time, row, column.
pub(super) struct Patches {
    /// The number of patches along time, height and width.
    pub counts: [usize; 3],
    /// The selected channels of the clip, padded in time.
    values: Vec<f32>,
    /// The offset of each patch's first value.
    origins: Vec<usize>,
    /// The offsets of a patch's values from its first, in the order frame, row, column, channel.
    tap_offsets: Vec<usize>,
}

impl Patches {
    /// `clip` is in standard layout, has at least one frame, and is at least as large as a patch.
    pub(super) fn new(clip: ArrayView4<'_, f32>, channels: &[usize], patch: &Patch) -> Self {
        let (frame_count, height, width, channel_count) = clip.dim();
        let input = clip.as_slice().expect("standard layout");
        let input_frame_size = height * width * channel_count;
        let span = (patch.size[0] - 1) * patch.dilation;
        let row_size = width * channels.len();
        let frame_size = height * row_size;

        let uses_all_channels = channels.iter().copied().eq(0..channel_count);
        let mut values = Vec::with_capacity((frame_count + span) * frame_size);
        for time in 0..frame_count + span {
            let source = time.saturating_sub(span / 2).min(frame_count - 1);
            let frame = &input[source * input_frame_size..][..input_frame_size];
            if uses_all_channels {
                values.extend_from_slice(frame);
                continue;
            }
            for pixel in frame.chunks_exact(channel_count) {
                values.extend(channels.iter().map(|&channel| pixel[channel]));
            }
        }

        // The remainder of each axis is split between its two ends.
        let place_patches = |range: usize, stride: usize| (range % stride / 2..=range).step_by(stride);
        let times = place_patches(frame_count - 1, patch.stride[0]);
        let rows = place_patches(height - patch.size[1], patch.stride[1]);
        let columns = place_patches(width - patch.size[2], patch.stride[1]);
        let counts = [&times, &rows, &columns].map(|axis| axis.clone().count());
        let mut origins = Vec::with_capacity(counts.iter().product());
        for time in times {
            for y in rows.clone() {
                origins
                    .extend(columns.clone().map(|x| time * frame_size + y * row_size + x * channels.len()));
            }
        }

        let mut tap_offsets = Vec::with_capacity(patch.value_count(channels.len()));
        for time in 0..patch.size[0] {
            for y in 0..patch.size[1] {
                let start = time * patch.dilation * frame_size + y * row_size;
                tap_offsets.extend(start..start + patch.size[2] * channels.len());
            }
        }
        Self { counts, values, origins, tap_offsets }
    }

    pub(super) fn len(&self) -> usize {
        self.origins.len()
    }

    /// The patches at `indices`, one per row.
    pub(super) fn gather(&self, indices: impl ExactSizeIterator<Item = usize>) -> Array2<f32> {
        let shape = (indices.len(), self.tap_offsets.len());
        let mut rows = Vec::with_capacity(shape.0 * shape.1);
        for index in indices {
            let values = &self.values[self.origins[index]..];
            rows.extend(self.tap_offsets.iter().map(|&offset| values[offset]));
        }
        Array2::from_shape_vec(shape, rows).expect("sized above")
    }

    /// Calls `visit` with the index of each tile's first patch and its responses, patches × filters.
    /// `filters` has one filter per column.
    pub(super) fn for_each_tile(
        &self,
        filters: ArrayView2<'_, f32>,
        visit: &mut dyn FnMut(usize, Array2<f32>),
    ) {
        for start in (0..self.len()).step_by(TILE_SIZE) {
            let tile = self.gather(start..self.len().min(start + TILE_SIZE));
            visit(start, f32::faer().product(tile.view(), filters));
        }
    }

    /// The responses to `filters` (one per column) as a clip with one channel per filter.
    pub(super) fn convolve(&self, filters: ArrayView2<'_, f32>) -> Array4<f32> {
        let mut responses = Vec::with_capacity(self.len() * filters.ncols());
        self.for_each_tile(filters, &mut |_, tile| responses.extend(&tile));
        let [frame_count, height, width] = self.counts;
        Array4::from_shape_vec((frame_count, height, width, filters.ncols()), responses).expect("sized above")
    }
}

/// Subtracts the temporal mean of each pixel and channel from a patch or a filter of `frame_count` frames.
pub(super) fn remove_temporal_mean(mut row: ArrayViewMut1<'_, f32>, frame_count: usize) {
    crate::statistics::remove_mean(row.as_slice_mut().expect("standard layout"), frame_count);
}
