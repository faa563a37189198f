use ndarray::{Array1, Axis, array, concatenate};

use super::*;
use subspace_core::{Error, Size, SubspaceParams, principal_axes};

/// More values than a `FrameStream` buffers, so that it has to accumulate the autocorrelation matrix.
const OVERFLOWING_VALUE_COUNT: usize = (1 << 22) + 1;

/// Repeats `frames` until the result has at least `value_count` values.
fn repeat_frames<F: Real>(frames: &Array2<F>, value_count: usize) -> Array2<F> {
    let repeat_count = value_count.div_ceil(frames.len());
    let values = frames.as_slice().unwrap().repeat(repeat_count);
    Array2::from_shape_vec((repeat_count * frames.nrows(), frames.ncols()), values).unwrap()
}

fn projection_matrix<F: Real>(basis: ArrayView2<F>) -> Array2<f64> {
    let basis = basis.mapv(F::to_double);
    basis.t().dot(&basis)
}

fn assert_orthonormal<F: Real>(basis: ArrayView2<F>) {
    let error =
        max_abs_difference(projection_matrix(basis.t()).view(), Array2::<f64>::eye(basis.nrows()).view());
    assert!(error < 30.0 * F::epsilon().to_double(), "{:?}: {error}", basis.dim());
}

fn matrix_with_singular_values(
    rng: &mut ChaCha8Rng,
    values: &[f64],
    rows: usize,
    columns: usize,
) -> Array2<f64> {
    let left = random_basis(rng, values.len(), rows).reversed_axes() * Array1::from(values.to_vec());
    left.dot(&random_basis(rng, values.len(), columns))
}

fn fit_subspace<F: Real>(frames: &Array2<f64>, size: Size) -> Subspace<F> {
    SubspaceParams::new(size).fit(frames.mapv(F::of).view()).unwrap()
}

fn check_axes<F: Real>(rows: &Array2<f64>, values: &[f64], max_components: usize, tolerance: f64) {
    let axes = principal_axes(rows.mapv(F::of).view(), max_components, F::faer()).unwrap();
    assert_eq!(
        axes.values.len(),
        max_components.min(values.len()),
        "{:?}, {max_components} of {values:?}",
        rows.dim()
    );
    assert_orthonormal(axes.vectors.view());
    let (vectors, backend) = (axes.vectors.mapv(F::to_double), f64::faer());
    let mapped = backend.product(backend.product(vectors.view(), rows.t()).view(), rows.view());
    for (index, (found, value)) in axes.values.iter().zip(values).enumerate() {
        let residual = &mapped.row(index) - &vectors.row(index) * (value * value);
        assert!(
            residual.dot(&residual).sqrt() < tolerance,
            "{:?}, {max_components} of {values:?}",
            rows.dim()
        );
        assert!((found.to_double() / (value * value) - 1.0).abs() < 1e-2);
    }
}

#[test]
fn principal_axes_are_eigenvectors_at_the_true_rank() {
    let rng = &mut seeded_rng(0);
    let spectra: [Vec<f64>; 5] = [
        vec![1.0],
        vec![1.0; 30],
        (0..30).map(|i| 0.9f64.powi(i / 4)).collect(),
        (0..30).map(|i| 1.0 - 1e-6 * f64::from(i)).collect(),
        (0..9).map(|i| 0.3f64.powi(i)).collect(),
    ];
    for values in &spectra {
        for (rows, columns) in [(30, 31), (67, 200), (150, 48), (33, 5000), (5000, 33)] {
            let rows = matrix_with_singular_values(rng, values, rows, columns);
            for max_components in [1, 7, 15, 40] {
                check_axes::<f32>(&rows, values, max_components, 1e-5);
                check_axes::<f64>(&rows, values, max_components, 1e-12);
            }
        }
    }
}

/// These sizes take the Lanczos iteration, and fall back from it for a low rank or a flat spectrum.
#[test]
fn few_axes_of_a_large_matrix_are_its_leading_eigenvectors() {
    let (rng, backend) = (&mut seeded_rng(1), f64::faer());
    let spectra: [Vec<f64>; 4] = [
        (0..60).map(|i| 0.9f64.powi(i)).collect(),
        (0..60).map(|i| 0.7f64.powi(i / 7)).collect(),
        (0..200).map(|i| 1.0 - 1e-5 * f64::from(i * i)).collect(),
        vec![1.0, 0.5],
    ];
    for values in &spectra {
        let left = random_basis(rng, values.len(), 520).reversed_axes() * Array1::from(values.to_vec());
        let rows = backend.product(left.view(), random_basis(rng, values.len(), 530).view());
        check_axes::<f32>(&rows, values, 5, 1e-5);
        // `fit` scales each frame, and only `f32` iterates.
        let single = fit_subspace::<f32>(&rows, Size::Dimension(7)).basis().mapv(f64::from);
        let double = fit_subspace::<f64>(&rows, Size::Dimension(7));
        let overlap = backend.product(single.view(), double.basis().t()).pow2().sum();
        assert!(
            (overlap - double.rank() as f64).abs() < 1e-3,
            "{overlap} for {} singular values",
            values.len()
        );
    }
}

#[test]
fn fit_matches_eigh_of_the_normalized_autocorrelation() {
    let rng = &mut seeded_rng(1);
    for (rows, columns) in [(3, 9), (40, 100), (100, 20), (9000, 12)] {
        let frames =
            random_matrix(rng, rows, columns) * random_matrix(rng, 1, columns) * random_matrix(rng, rows, 1);
        let normalized = &frames / &frames.map_axis(Axis(1), |row| row.dot(&row).sqrt()).insert_axis(Axis(1));
        let expected = projection_matrix(
            f64::faer().eigh(normalized.t().dot(&normalized).view()).unwrap().vectors.slice(s![..3, ..]),
        );
        let zeros = Array2::zeros((2, columns));
        let mut variants = vec![
            &frames * 1e-6,
            &frames * 1e6,
            &frames * 1e-30,
            &frames * 1e30,
            concatenate![Axis(0), frames, zeros, frames, frames],
            frames.t().as_standard_layout().into_owned().reversed_axes(),
        ];
        if rows > 1000 {
            // Zero frames make `fit` use a stream.
            let with_zeros = concatenate![Axis(0), frames, zeros].as_standard_layout().into_owned();
            variants.push(repeat_frames(&with_zeros, 2 * OVERFLOWING_VALUE_COUNT));
        }
        for frames in &variants {
            let (single, double) = (
                fit_subspace::<f32>(frames, Size::Dimension(3)),
                fit_subspace::<f64>(frames, Size::Dimension(3)),
            );
            assert!(max_abs_difference(projection_matrix(single.basis()).view(), expected.view()) < 1e-4);
            assert!(max_abs_difference(projection_matrix(double.basis()).view(), expected.view()) < 1e-11);
        }
    }
}

#[test]
fn fit_is_independent_of_batching_and_thread_count() {
    let frames = (random_matrix(&mut seeded_rng(2), 10_000, 60) * random_matrix(&mut seeded_rng(3), 1, 60))
        .mapv(|x| x as f32);
    let frames = repeat_frames(&frames, 2 * OVERFLOWING_VALUE_COUNT);
    let params = SubspaceParams::new(Size::Dimension(4));
    let unstreamed = run_with_threads(1, || params.fit(frames.view()).unwrap());
    assert_eq!(unstreamed, run_with_threads(3, || params.fit(frames.view()).unwrap()));
    let streamed = [77, 3000].map(|rows| {
        let mut stream = params.stream(60);
        frames.axis_chunks_iter(Axis(0), rows).for_each(|batch| stream.push(batch).unwrap());
        stream.finish().unwrap()
    });
    assert_eq!(streamed[0], streamed[1]);
    assert!(max_abs_difference(streamed[0].basis(), unstreamed.basis()) < 1e-4);

    let (mut first, mut second) = (params.stream(60), params.stream(60));
    first.push(frames.slice(s![..100, ..])).unwrap();
    second.push(frames.slice(s![100.., ..])).unwrap();
    first.merge(second).unwrap();
    assert!(max_abs_difference(first.finish().unwrap().basis(), streamed[0].basis()) < 1e-5);
}

#[test]
fn energy_size_selects_the_smallest_sufficient_dimension() {
    let frames = Array2::<f64>::eye(5).select(Axis(0), &[0, 0, 0, 0, 0, 1, 1, 1, 2, 3]);
    let ranks = [0.1, 0.5, 0.51, 0.8, 0.85, 1.0]
        .map(|fraction| fit_subspace::<f32>(&frames, Size::Energy(fraction)).rank());
    assert_eq!(ranks, [1, 1, 2, 2, 3, 4]);
}

#[test]
fn span_drops_small_directions_and_stays_orthonormal() {
    let rng = &mut seeded_rng(4);
    let cases: [(&[f64], f32, usize); 5] = [
        (&[3.0, 2.0, 1.0, 1.0], 0.01, 4),
        (&[1.0, 0.1, 0.01, 0.005], 0.0, 4),
        (&[1.0, 0.5, 0.4, 0.1], 0.2, 3),
        (&[1.0, 1e-4], 0.0, 2),
        (&[1e-7, 1e-7], 1e-4, 0),
    ];
    for (values, tolerance, rank) in cases {
        let vectors = matrix_with_singular_values(rng, values, 4, 50);
        let span = Subspace::span(vectors.mapv(|x| x as f32).view(), tolerance, f32::faer()).unwrap();
        assert_eq!(span.rank(), rank);
        assert_orthonormal(span.basis());
        let expected =
            projection_matrix(f64::faer().svd(vectors.view()).unwrap().right.slice(s![..rank, ..]));
        assert!(max_abs_difference(projection_matrix(span.basis()).view(), expected.view()) < 1e-3);
    }
    for shape in [(0, 5), (3, 5), (3, 0)] {
        assert_eq!(Subspace::span(Array2::zeros(shape).view(), 0.0, f32::faer()).unwrap().rank(), 0);
    }
    assert_eq!(Subspace::span(random_matrix(rng, 9, 4).view(), 0.0, f64::faer()).unwrap().rank(), 4);
}

#[test]
fn invalid_sets_return_typed_errors() {
    let params = SubspaceParams::<f32>::new(Size::Dimension(2));
    let (valid, non_finite) = (array![[1.0, 2.0]], array![[1.0, 2.0], [f32::NAN, 0.0]]);
    assert!(matches!(params.fit(Array2::zeros((0, 3)).view()), Err(Error::EmptySet { rows: 0, columns: 3 })));
    assert!(matches!(params.fit(Array2::zeros((3, 0)).view()), Err(Error::EmptySet { rows: 3, columns: 0 })));
    assert!(matches!(params.fit(Array2::zeros((2, 3)).view()), Err(Error::NoDirection)));
    assert!(matches!(params.fit(non_finite.view()), Err(Error::NotFinite { row: 1, column: 0, .. })));
    assert!(matches!(
        principal_axes(non_finite.view(), 1, f32::faer()),
        Err(Error::NotFinite { row: 1, .. })
    ));
    assert!(matches!(
        Subspace::span(non_finite.view(), 0.0, f32::faer()),
        Err(Error::NotFinite { row: 1, .. })
    ));
    assert!(matches!(params.fit_all(&[valid.view(), valid.t()]), Err(Error::InSet { index: 1, .. })));
    assert!(matches!(Subspace::from_orthonormal(valid.clone()), Err(Error::NotOrthonormal { .. })));
    for size in [Size::Dimension(0), Size::Energy(0.0), Size::Energy(1.5), Size::Energy(f64::NAN)] {
        assert!(matches!(SubspaceParams::new(size).fit(valid.view()), Err(Error::Parameter { .. })));
    }
}
