//! Training through linfa-svm, which solves one binary problem on a dense kernel.

use std::ops::ControlFlow;

use linfa::dataset::{DatasetBase, Records};
use linfa::traits::Fit;
use linfa_svm::Svm;
use ndarray::{Array1, Array2, ArrayView1, Axis, s};
use rayon::prelude::*;

use crate::params::Problem;
use crate::tiles::{self, TILE_COLUMNS, TileRow};
use crate::{Convergence, Error, Features, LinearSvm, Result};

const MAX_GIGABYTES: f64 = 4.0;
const MAX_HOURS: f64 = 1.0;
/// The approximate throughput of linfa's linear kernel computation.
const PRODUCTS_PER_SECOND: f64 = 2e9;
/// LIBSVM's default bound on the violation of the optimality conditions.
const KKT_TOLERANCE: f64 = 1e-3;

pub(crate) fn solve(
    problem: &Problem,
    progress: &mut dyn FnMut(Convergence) -> ControlFlow<()>,
) -> Result<LinearSvm> {
    let (rows, feature_count) = (problem.features.nsamples(), problem.features.nfeatures());
    let classes = problem.positive_classes();
    check_resource_limits(rows, feature_count, classes.len())?;
    let records = if feature_count <= rows {
        iter_column_tiles(problem.features)
            .fold(Array2::zeros((rows, 0)), |left, right| ndarray::concatenate![Axis(1), left, right])
    } else {
        reduce_isometrically(problem.features)
    };
    let models: Vec<_> =
        classes.into_par_iter().map(|class| fit_class(problem, &records, class)).collect::<Result<_>>()?;

    let alphas = Array2::from_shape_fn((models.len(), rows), |(class, row)| models[class].alpha[row]);
    let mut weights = Array2::zeros((models.len(), feature_count));
    for (mut weights, columns) in
        weights.axis_chunks_iter_mut(Axis(1), TILE_COLUMNS).zip(iter_column_tiles(problem.features))
    {
        weights.assign(&alphas.dot(&columns).mapv(|weight| weight as f32));
    }
    let biases = models.iter().map(|model| -model.rho as f32).collect();
    // linfa-svm exposes its exit reason only through `Display`.
    let converged = models.iter().all(|model| !model.to_string().starts_with("Reached maximal"));
    let convergence = Convergence { converged, epochs: 0, gap: None };
    if progress(convergence).is_break() {
        return Err(Error::Cancelled);
    }
    LinearSvm::from_binary_models(weights, biases, convergence)
}

fn check_resource_limits(rows: usize, feature_count: usize, model_count: usize) -> Result<()> {
    let entries = (rows as f64).powi(2);
    let gigabytes = entries * 8.0 * (2 + model_count.min(rayon::current_num_threads())) as f64 / 1e9;
    let hours = entries * (model_count * rows.min(feature_count)) as f64 / PRODUCTS_PER_SECOND / 3600.0;
    if gigabytes > MAX_GIGABYTES || hours > MAX_HOURS {
        return Err(Error::KernelTooLarge { rows, gigabytes, hours });
    }
    Ok(())
}

fn fit_class(problem: &Problem, records: &Array2<f64>, class: usize) -> Result<Svm<f64, bool>> {
    let targets: Array1<bool> = problem.labels.iter().map(|&label| label == class).collect();
    // linfa-svm has one C for the positive and one for the negative class.
    let mean_cost = |side: bool| {
        let costs: Vec<f64> =
            problem.costs.iter().zip(&targets).filter(|(_, t)| **t == side).map(|(c, _)| *c).collect();
        costs.iter().sum::<f64>() / costs.len() as f64
    };
    let params =
        Svm::<f64, bool>::params().pos_neg_weights(mean_cost(true), mean_cost(false)).eps(KKT_TOLERANCE);
    Ok(params.fit(&DatasetBase::new(records.view(), targets.view()))?)
}

/// The features as dense matrices, a tile of columns at a time.
fn iter_column_tiles<'a>(features: &'a Features) -> impl Iterator<Item = Array2<f64>> + 'a {
    let rows: Vec<_> = (0..features.nsamples()).map(|index| features.row(index)).collect();
    (0..features.nfeatures().div_ceil(TILE_COLUMNS)).map(move |tile| {
        let column_count = TILE_COLUMNS.min(features.nfeatures() - tile * TILE_COLUMNS);
        let mut columns = Array2::zeros((rows.len(), column_count));
        let mut tile_row = TileRow::ZERO;
        for (row, mut out) in rows.iter().zip(columns.outer_iter_mut()) {
            tiles::expand_row(row, tile, &TileRow::ZERO, &mut tile_row);
            out.zip_mut_with(&ArrayView1::from(&tile_row.0[..column_count]), |to, &from| {
                *to = f64::from(from)
            });
        }
        columns
    })
}

/// Maps the n rows to n dimensions with the same inner products: the Cholesky factor of their Gram matrix. The
/// problem is unchanged, and the kernel that linfa recomputes for each class becomes much cheaper.
fn reduce_isometrically(features: &Features) -> Array2<f64> {
    let rows = features.nsamples();
    let mut gram = Array2::zeros((rows, rows));
    for columns in iter_column_tiles(features) {
        ndarray::linalg::general_mat_mul(1.0, &columns, &columns.t(), 1.0, &mut gram);
    }
    let mut factor = Array2::<f64>::zeros((rows, rows));
    for i in 0..rows {
        for j in 0..=i {
            let residual = gram[[i, j]] - factor.slice(s![i, ..j]).dot(&factor.slice(s![j, ..j]));
            // A row that is linearly dependent on the previous rows adds no dimension.
            if j == i && residual > 1e-10 * gram[[i, i]] {
                factor[[i, i]] = residual.sqrt();
            } else if j < i && factor[[j, j]] > 0.0 {
                factor[[i, j]] = residual / factor[[j, j]];
            }
        }
    }
    factor
}
