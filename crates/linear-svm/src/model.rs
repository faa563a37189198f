//! The trained model.

use linfa::dataset::Records;
use linfa::traits::PredictInplace;
use ndarray::{Array1, Array2, ArrayBase, ArrayView1, ArrayView2, Axis, Data, Ix2, concatenate};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::tiles::{self, BLOCK_ROWS, Block, RowSet, TILE_COLUMNS, TileRow};
use crate::{Error, Features, Result};

/// The solver's convergence status.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    /// Whether every class met the stopping criterion.
    pub converged: bool,
    /// The number of passes over the rows; 0 for linfa-svm.
    pub epochs: usize,
    /// The largest duality gap of any class, relative to its objective; `None` for linfa-svm.
    pub gap: Option<f64>,
}

/// A one-vs-rest linear classifier: one weight vector and bias per class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct LinearSvm {
    weights: Array2<f32>,
    biases: Array1<f32>,
    convergence: Convergence,
}

#[derive(Deserialize)]
struct Unchecked {
    weights: Array2<f32>,
    biases: Array1<f32>,
    convergence: Convergence,
}

impl TryFrom<Unchecked> for LinearSvm {
    type Error = Error;

    fn try_from(Unchecked { weights, biases, convergence }: Unchecked) -> Result<Self> {
        Self::from_parts(weights, biases, convergence)
    }
}

impl LinearSvm {
    /// A classifier with these weights (classes × features) and biases.
    pub fn from_parts(weights: Array2<f32>, biases: Array1<f32>, convergence: Convergence) -> Result<Self> {
        let (class_count, feature_count) = weights.dim();
        if class_count < 2 || feature_count == 0 {
            let reason = format!("`weights` is {class_count} × {feature_count}, expected at least 2 × 1");
            return Err(Error::InvalidModel(reason));
        }
        if biases.len() != class_count {
            return Err(Error::InvalidModel(format!(
                "found {} biases, expected {class_count}",
                biases.len()
            )));
        }
        let finite = weights.fold(true, |all, x| all & x.is_finite()) && biases.iter().all(|x| x.is_finite());
        if !finite {
            return Err(Error::InvalidModel("`weights` or `biases` contains NaN or infinity".into()));
        }
        Ok(Self { weights, biases, convergence })
    }

    pub(crate) fn from_binary_models(
        mut weights: Array2<f32>,
        mut biases: Array1<f32>,
        convergence: Convergence,
    ) -> Result<Self> {
        if biases.len() == 1 {
            weights = concatenate![Axis(0), -&weights, weights];
            biases = concatenate![Axis(0), -&biases, biases];
        }
        Self::from_parts(weights, biases, convergence)
    }

    /// The weights, classes × features.
    pub fn weights(&self) -> ArrayView2<'_, f32> {
        self.weights.view()
    }

    /// The bias of each class.
    pub fn biases(&self) -> ArrayView1<'_, f32> {
        self.biases.view()
    }

    /// The convergence status of training. An unconverged model is usable, but not optimal.
    pub fn convergence(&self) -> Convergence {
        self.convergence
    }

    /// The scores, rows × classes. A class's margins are at 1 and −1.
    pub fn decision_function(&self, features: &Features) -> Result<Array2<f32>> {
        let (classes, feature_count) = self.weights.dim();
        if features.nfeatures() != feature_count {
            return Err(Error::Dimension { found: features.nfeatures(), expected: feature_count });
        }
        let mut weights = Vec::with_capacity(classes * feature_count.div_ceil(TILE_COLUMNS));
        for tile in self.weights.axis_chunks_iter(Axis(1), TILE_COLUMNS) {
            weights.extend(tile.outer_iter().map(TileRow::padded));
        }
        let origin = vec![TileRow::ZERO; feature_count.div_ceil(TILE_COLUMNS)];
        let mut scores = Array2::zeros((features.nsamples(), classes));
        scores.axis_chunks_iter_mut(Axis(0), BLOCK_ROWS).into_par_iter().enumerate().for_each(
            |(index, mut scores)| {
                let all = vec![RowSet::first(scores.nrows()); classes];
                let block = Block::new(all, |slot| features.row(index * BLOCK_ROWS + slot));
                let mut products = vec![[0.0; BLOCK_ROWS]; classes];
                tiles::multiply(&block, 0..origin.len(), &origin, &weights, &mut products);
                for ((slot, class), score) in scores.indexed_iter_mut() {
                    *score = products[class][slot] + self.biases[class];
                }
            },
        );
        match scores.outer_iter().position(|row| row.iter().any(|score| !score.is_finite())) {
            Some(row) => Err(Error::NotFinite { row }),
            None => Ok(scores),
        }
    }

    /// The class with the highest score for each row. Ties go to the lower class index.
    pub fn classify(&self, features: &Features) -> Result<Array1<usize>> {
        let argmax =
            |row: ArrayView1<f32>| (0..row.len()).fold(0, |max, i| if row[i] > row[max] { i } else { max });
        Ok(self.decision_function(features)?.outer_iter().map(argmax).collect())
    }
}

/// linfa's trait cannot return an error, so this panics where [`LinearSvm::classify`] would return one.
impl PredictInplace<Features<'_>, Array1<usize>> for LinearSvm {
    fn predict_inplace(&self, features: &Features, labels: &mut Array1<usize>) {
        *labels = self.classify(features).unwrap_or_else(|error| panic!("{error}"));
    }

    fn default_target(&self, features: &Features) -> Array1<usize> {
        Array1::zeros(features.nsamples())
    }
}

/// linfa's trait cannot return an error, so this panics where [`LinearSvm::classify`] would return one.
impl<D: Data<Elem = f32>> PredictInplace<ArrayBase<D, Ix2>, Array1<usize>> for LinearSvm {
    fn predict_inplace(&self, rows: &ArrayBase<D, Ix2>, labels: &mut Array1<usize>) {
        self.predict_inplace(&Features::floats(rows.view()), labels);
    }

    fn default_target(&self, rows: &ArrayBase<D, Ix2>) -> Array1<usize> {
        Array1::zeros(rows.nrows())
    }
}
