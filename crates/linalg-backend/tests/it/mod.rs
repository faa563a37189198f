//! One suite for faer and for whichever other backend is linked, in both precisions.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_linalg_backend::{
    Backend, Error, Output, Real, linked,
    ndarray::{Array2, ArrayView2, ShapeBuilder, s},
    parallel,
};

const SHAPES: [(usize, usize); 8] = [(0, 3), (3, 0), (1, 1), (1, 9), (9, 1), (7, 33), (33, 7), (140, 150)];

fn random_matrix<F: Real>(rows: usize, columns: usize) -> Array2<F> {
    let mut rng = ChaCha8Rng::seed_from_u64((rows * 1000 + columns) as u64);
    Array2::from_shape_simple_fn((rows, columns), || F::of(rng.random_range(-1.0..1.0)))
}

/// Copies of `matrix` in row-major, column-major, non-contiguous and negative-stride layouts.
fn copy_to_layouts<F: Real>(matrix: &Array2<F>) -> [Array2<F>; 4] {
    let (rows, columns) = matrix.dim();
    let mut all = [
        Array2::zeros((rows, columns)),
        Array2::zeros((rows, columns).f()),
        Array2::zeros((2 * rows, 3 * columns)).slice_move(s![..;2, ..;3]),
        Array2::zeros((rows, columns)).slice_move(s![..;-1, ..;-1]),
    ];
    all.iter_mut().for_each(|copy| copy.assign(matrix));
    all
}

/// The product in `f64` by ndarray, which uses none of the backends.
fn reference_product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>) -> Array2<F> {
    a.mapv(F::to_double).dot(&b.mapv(F::to_double)).mapv(F::of)
}

#[track_caller]
fn assert_close<F: Real>(found: &Array2<F>, expected: &Array2<F>) {
    assert_eq!(found.dim(), expected.dim());
    let tolerance = F::epsilon() * F::of(300.0) * expected.fold(F::zero(), |max, x| max.max(x.abs()));
    for (x, y) in found.iter().zip(expected) {
        assert!((*x - *y).abs() <= tolerance, "found {x}, expected {y}, shape {:?}", found.dim());
    }
}

#[track_caller]
fn assert_orthonormal<F: Real>(rows: &Array2<F>) {
    assert_close(&reference_product(rows.view(), rows.t()), &Array2::eye(rows.nrows()));
}

fn products_match_in_every_layout<F: Real>(backend: Backend<F>) {
    for (m, k) in SHAPES {
        for n in [1, 5] {
            let (a, b, c) = (random_matrix::<F>(m, k), random_matrix(k, n), random_matrix(m, n));
            let expected = reference_product(a.view(), b.view());
            for (a, b) in copy_to_layouts(&a).iter().flat_map(|a| copy_to_layouts(&b).map(|b| (a, b))) {
                for mut out in copy_to_layouts(&c) {
                    backend.gemm(out.view_mut(), Output::Add, a.view(), b.view());
                    assert_close(&out, &(&expected + &c));
                    out.fill(F::nan());
                    backend.gemm(out.view_mut(), Output::Replace, a.view(), b.view());
                    assert_close(&out, &expected);
                }
            }
        }
        for a in copy_to_layouts(&random_matrix::<F>(m, k)) {
            let gram = backend.gram(a.view());
            assert_close(&gram, &reference_product(a.view(), a.t()));
            assert_eq!(gram, gram.t());
        }
    }
}

fn eigh_reconstructs_the_matrix_at_extreme_scales<F: Real>(backend: Backend<F>) {
    for (n, k) in SHAPES {
        for scale in [1e-25, 1.0, 1e25] {
            let a = random_matrix::<F>(n, k);
            for matrix in copy_to_layouts(&(reference_product(a.view(), a.t()) * F::of(scale))) {
                let eigen = backend.eigh(matrix.view()).unwrap();
                assert!(eigen.values.iter().is_sorted_by(|a, b| a >= b));
                assert_orthonormal(&eigen.vectors);
                assert_close(
                    &reference_product((&eigen.vectors.t() * &eigen.values).view(), eigen.vectors.view()),
                    &matrix,
                );
            }
        }
    }
}

fn svd_reconstructs_the_matrix<F: Real>(backend: Backend<F>) {
    for (m, n) in SHAPES {
        for matrix in copy_to_layouts(&random_matrix::<F>(m, n)) {
            let svd = backend.svd(matrix.view()).unwrap();
            assert!(svd.values.iter().is_sorted_by(|a, b| a >= b));
            assert_orthonormal(&svd.left);
            assert_orthonormal(&svd.right);
            assert_close(&reference_product((&svd.left.t() * &svd.values).view(), svd.right.view()), &matrix);
        }
    }
}

fn orthonormalize_preserves_leading_spans<F: Real>(backend: Backend<F>) {
    for (m, n) in SHAPES {
        for rows in copy_to_layouts(&random_matrix::<F>(m, n)) {
            let basis = backend.orthonormalize(rows.view());
            assert_eq!(basis.dim(), (m.min(n), n));
            assert_orthonormal(&basis);
            let mut weights = reference_product(rows.view(), basis.t());
            assert!(weights.diag().iter().all(|&x| x > F::zero()));
            weights.indexed_iter_mut().filter(|((i, j), _)| j > i).for_each(|(_, x)| *x = F::zero());
            assert_close(&reference_product(weights.view(), basis.view()), &rows);
        }
    }
}

fn signs_agree_with_double_precision_faer<F: Real>(backend: Backend<F>) {
    // The eigenvectors of the second-difference matrix are symmetric, so their largest entries tie.
    let matrix = Array2::from_shape_fn((6, 6), |(i, j)| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)]);
    let expected = f64::faer().eigh(matrix.view()).unwrap().vectors.mapv(F::of);
    assert_close(&backend.eigh(matrix.mapv(F::of).view()).unwrap().vectors, &expected);
}

fn non_finite_and_non_square_matrices_are_rejected<F: Real>(backend: Backend<F>) {
    let nan = Array2::from_elem((2, 2), F::nan());
    assert_eq!(backend.eigh(nan.view()), Err(Error::NotFinite { rows: 2, columns: 2 }));
    assert_eq!(backend.svd(nan.view()), Err(Error::NotFinite { rows: 2, columns: 2 }));
    assert_eq!(backend.eigh(random_matrix(2, 3).view()), Err(Error::NotSquare { rows: 2, columns: 3 }));
}

fn parallel_products_are_bit_identical_across_thread_counts<F: Real>(backend: Backend<F>) {
    for (m, k, n) in [(310, 170, 90), (70, 2000, 130)] {
        let (a, b) = (random_matrix::<F>(m, k), random_matrix(k, n));
        let run = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                (parallel::product(backend, a.view(), b.view()), parallel::gram(backend, a.view()))
            })
        };
        let (product, gram) = run(1);
        assert_close(&product, &reference_product(a.view(), b.view()));
        assert_close(&gram, &reference_product(a.view(), a.t()));
        assert_eq!((product, gram), run(3));
    }
}

macro_rules! suite {
    ($($check:ident),*) => {
        mod suite {
            use super::{Real, linked};
            $(#[test]
            fn $check() {
                super::$check(f32::faer());
                super::$check(f64::faer());
                if linked::<f32>().name() != "faer" {
                    super::$check(linked::<f32>());
                    super::$check(linked::<f32>().double());
                }
            })*
        }
    };
}

suite!(
    products_match_in_every_layout,
    eigh_reconstructs_the_matrix_at_extreme_scales,
    svd_reconstructs_the_matrix,
    orthonormalize_preserves_leading_spans,
    signs_agree_with_double_precision_faer,
    non_finite_and_non_square_matrices_are_rejected,
    parallel_products_are_bit_identical_across_thread_counts
);
