//! An explicit feature map for the Gaussian kernel.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, concatenate, s};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use subspace_linalg_backend::{Backend, Output, parallel};

use crate::exp::exp_clamped;
use crate::{Error, Result, error, rows};

/// Kernel values are in single precision, so smaller eigenvalues, relative to the largest, are rounding error.
const MIN_EIGENVALUE_RATIO: f64 = 1e-7;
/// Frames mapped in one unit of parallel work.
const CHUNK_ROWS: usize = 192;

/// Hyperparameters of a [`KernelMap`] for exp(−‖x − y‖² / 2σ²).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KernelParams {
    /// σ, as a multiple of the root mean square distance between training frames.
    pub width: f64,
    /// The maximum number of landmarks. The map is exact if every training frame is one, and a Nyström
    /// approximation otherwise.
    pub landmarks: usize,
    /// The number of features for the residual, a frame's component outside the landmarks' span. 0 discards it.
    ///
    /// Without the residual, a frame of an unknown class is similar to its nearest landmark. The residual is
    /// encoded with random Fourier features, so that such a frame is similar only to nearby frames.
    pub residual: usize,
    /// Seeds the choice of landmarks and the Fourier features.
    pub seed: u64,
}

impl Default for KernelParams {
    fn default() -> Self {
        Self { width: 0.5, landmarks: 1024, residual: 128, seed: 0 }
    }
}

impl KernelParams {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        error::check_parameter(
            (1e-2..=1e2).contains(&self.width),
            "the kernel width",
            self.width,
            "0.01 to 100",
        )?;
        error::check_parameter(
            (2..=16_384).contains(&self.landmarks),
            "the number of landmarks",
            self.landmarks,
            "2 to 16384",
        )?;
        error::check_parameter(
            self.residual <= 16_384,
            "the number of residual features",
            self.residual,
            "at most 16384",
        )
    }

    /// Samples the landmarks from the non-zero frames.
    pub fn fit(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<KernelMap> {
        Ok(self.fit_with_indices(frames, backend)?.0)
    }

    /// As [`KernelParams::fit`], and returns the row of `frames` that each landmark is.
    pub fn fit_with_indices(
        &self,
        frames: ArrayView2<f32>,
        backend: Backend<f32>,
    ) -> Result<(KernelMap, Vec<usize>)> {
        self.validate()?;
        rows::check_finite(frames)?;
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let frequencies = Array2::from_shape_simple_fn((self.residual.div_ceil(2), frames.ncols()), || {
            sample_standard_normal(&mut rng)
        });
        let mut indices = rows::non_zero_indices(frames);
        if indices.len() > self.landmarks {
            indices = indices.partial_shuffle(&mut rng, self.landmarks).0.to_vec();
        }

        // Distances are computed from inner products; centring minimizes the cancellation error.
        let centre = rows::mean(frames, &indices);
        let mut landmarks = rows::gather(frames, &indices, Some(&centre));
        // At unit variance, the mean squared distance between two frames is 2.
        let rms_scale =
            rows::scale_to_unit_rms(&mut landmarks).ok_or(Error::NoVariation("the kernel map"))?;
        let to_sigmas = (2.0_f64.sqrt() * self.width).recip() as f32;
        landmarks *= to_sigmas;

        let axes = compute_axes(compute_kernel_matrix(landmarks.view(), backend).view(), backend)?
            .mapv(|value| value as f32);
        Ok((
            KernelState { centre, scale: rms_scale * to_sigmas, landmarks, axes, frequencies }.try_into()?,
            indices,
        ))
    }
}

/// The kernel of every two `points`, which are in units of σ.
fn compute_kernel_matrix(points: ArrayView2<f32>, backend: Backend<f32>) -> Array2<f64> {
    let gram = parallel::gram(backend.double(), points.mapv(f64::from).view());
    Array2::from_shape_fn(gram.dim(), |(i, j)| (gram[[i, j]] - 0.5 * (gram[[i, i]] + gram[[j, j]])).exp())
}

/// Λ^-½·Uᵀ of a kernel matrix, without the eigenvectors whose eigenvalues are rounding error.
fn compute_axes(kernel: ArrayView2<f64>, backend: Backend<f32>) -> Result<Array2<f64>> {
    let eigen = backend.double().eigh(kernel)?;
    let rank =
        eigen.values.iter().take_while(|&&value| value > MIN_EIGENVALUE_RATIO * eigen.values[0]).count();
    let roots = eigen.values.mapv(f64::sqrt);
    Ok(Array2::from_shape_fn((rank, kernel.nrows()), |(i, j)| eigen.vectors[[i, j]] / roots[i]))
}

/// The Box–Muller transform.
fn sample_standard_normal(rng: &mut ChaCha8Rng) -> f32 {
    let (radius, angle): (f64, f64) = (rng.random(), rng.random());
    ((-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()) as f32
}

/// Maps frames to vectors whose inner products are the Gaussian kernel's values.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "KernelState")]
pub struct KernelMap {
    state: KernelState,
    half_squared_norms: Vec<f32>,
}

/// The arrays of a [`KernelMap`]. `try_into` checks them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelState {
    /// The mean of the landmarks.
    pub centre: Array1<f32>,
    /// 1/σ.
    pub scale: f32,
    /// One per row, centred and in units of σ.
    pub landmarks: Array2<f32>,
    /// Λ^-½·Uᵀ of the landmarks' kernel matrix.
    pub axes: Array2<f32>,
    /// Those of the random Fourier features, one per row.
    pub frequencies: Array2<f32>,
}

impl Serialize for KernelMap {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.state.serialize(serializer)
    }
}

impl TryFrom<KernelState> for KernelMap {
    type Error = Error;

    fn try_from(state: KernelState) -> Result<Self> {
        let KernelState { centre, scale, landmarks, axes, frequencies } = &state;
        let invalid = |reason| Err(Error::InvalidModel { name: "kernel map", reason });
        let (landmark_count, feature_count) = (axes.ncols(), centre.len());
        if axes.is_empty() || centre.is_empty() {
            return invalid("`axes` or `centre` is empty".into());
        }
        if landmarks.dim() != (landmark_count, feature_count) {
            let shape = landmarks.dim();
            return invalid(format!(
                "`landmarks` has shape {shape:?}, expected ({landmark_count}, {feature_count})"
            ));
        }
        if frequencies.ncols() != feature_count {
            return invalid(format!(
                "`frequencies` has {} columns, expected {feature_count}",
                frequencies.ncols()
            ));
        }
        if !scale.is_normal() {
            return invalid(format!("`scale` is {scale}, expected a finite, non-zero number"));
        }
        let finite = [landmarks, axes, frequencies].iter().all(|matrix| rows::all_finite(matrix.view()));
        if !finite || !rows::all_finite(centre.view()) {
            return invalid("an array contains NaN or infinity".into());
        }
        let half_squared_norms =
            landmarks.outer_iter().map(|row| 0.5 * rows::squared_norm(row) as f32).collect();
        Ok(Self { state, half_squared_norms })
    }
}

impl KernelMap {
    /// The fitted arrays.
    pub fn state(&self) -> &KernelState {
        &self.state
    }

    /// A map in which the landmarks at `indices` are replaced by the means of disjoint groups of about
    /// `group_size` of them, so that they cannot be read from it. The other landmarks stay first, in order.
    ///
    /// The output coordinates keep their meaning: a frame is projected on the span of the new landmarks, and that
    /// projection is expressed in the old axes.
    pub fn merge_landmarks(
        &self,
        indices: &[usize],
        group_size: usize,
        backend: Backend<f32>,
    ) -> Result<Self> {
        let KernelState { landmarks, axes, .. } = &self.state;
        let old_count = landmarks.nrows();
        let (merged, kept): (Vec<_>, Vec<_>) = (0..old_count).partition(|index| indices.contains(index));
        let mut new_landmarks = landmarks.select(Axis(0), &kept);
        // A group's members are far apart in the order, so they are rarely frames of one set.
        let group_count = (merged.len() / group_size.max(2)).max(usize::from(kept.is_empty()));
        for group in 0..group_count {
            let members: Vec<_> = merged.iter().copied().skip(group).step_by(group_count).collect();
            new_landmarks
                .push_row(rows::mean(landmarks.view(), &members).view())
                .expect("the dimensions are equal");
        }

        let all = concatenate(Axis(0), &[landmarks.view(), new_landmarks.view()])
            .expect("the dimensions are equal");
        let kernel = compute_kernel_matrix(all.view(), backend);
        let new_axes = compute_axes(kernel.slice(s![old_count.., old_count..]), backend)?;
        let multiply = |a: ArrayView2<f64>, b: ArrayView2<f64>| backend.double().product(a, b);
        let coordinates = multiply(axes.mapv(f64::from).view(), kernel.slice(s![..old_count, old_count..]));
        let change_of_basis = multiply(coordinates.view(), new_axes.t());
        let axes = multiply(change_of_basis.view(), new_axes.view()).mapv(|value| value as f32);
        KernelState { landmarks: new_landmarks, axes, ..self.state.clone() }.try_into()
    }

    /// The number of input features.
    pub fn input_dimension(&self) -> usize {
        self.state.centre.len()
    }

    /// The number of output features.
    pub fn output_dimension(&self) -> usize {
        self.state.axes.nrows() + 2 * self.state.frequencies.nrows()
    }

    /// Maps `frames` to their coordinates in the landmarks' span, by descending eigenvalue, followed by the
    /// residual features.
    pub fn transform(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
        rows::check_input(frames, self.input_dimension())?;
        let mut mapped = Array2::zeros((frames.nrows(), self.output_dimension()));
        let chunks = mapped.axis_chunks_iter_mut(Axis(0), CHUNK_ROWS).into_par_iter();
        chunks
            .zip(frames.axis_chunks_iter(Axis(0), CHUNK_ROWS))
            .for_each(|(out, chunk)| self.transform_chunk(chunk, out, backend));
        rows::restore_zero_rows(frames, &mut mapped);
        rows::check_finite(mapped.view())?;
        Ok(mapped)
    }

    fn transform_chunk(&self, frames: ArrayView2<f32>, out: ArrayViewMut2<f32>, backend: Backend<f32>) {
        let KernelState { centre, scale, landmarks, axes, frequencies } = &self.state;
        let frames = (&frames - centre) * *scale;
        let mut kernel = backend.product(frames.view(), landmarks.t());
        for (mut values, frame) in kernel.outer_iter_mut().zip(frames.outer_iter()) {
            let half_squared_norm = 0.5 * rows::squared_norm(frame) as f32;
            let values = values.as_slice_mut().expect("a product is contiguous");
            rows::vectorized(
                #[inline(always)]
                || {
                    for (x, other) in values.iter_mut().zip(&self.half_squared_norms) {
                        *x = exp_clamped(*x - half_squared_norm - other);
                    }
                },
            );
        }
        let (mut projection, mut residual) = out.split_at(Axis(1), axes.nrows());
        backend.gemm(projection.view_mut(), Output::Replace, kernel.view(), axes.t());

        let phases = backend.product(frames.view(), frequencies.t());
        for ((projection, mut residual), phases) in
            projection.outer_iter().zip(residual.outer_iter_mut()).zip(phases.outer_iter())
        {
            let amplitude =
                ((1.0 - rows::squared_norm(projection)).max(0.0) / phases.len() as f64).sqrt() as f32;
            for (index, phase) in phases.iter().enumerate() {
                let (sine, cosine) = phase.sin_cos();
                (residual[2 * index], residual[2 * index + 1]) = (amplitude * sine, amplitude * cosine);
            }
        }
    }
}
