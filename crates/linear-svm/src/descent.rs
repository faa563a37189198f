//! Dual coordinate descent for the squared hinge loss (Hsieh et al., ICML 2008), a block of rows at a time.
//!
//! One pass over a block's columns computes its margins for all classes. The block's Gram matrix keeps those
//! margins exact during its sequential coordinate updates, and a second pass applies all the updates to the
//! weights. The iterates equal those of plain coordinate descent, but the passes over the features are shared
//! between classes and parallelized over columns.

use std::ops::{ControlFlow, Range};

use linfa::dataset::Records;
use ndarray::{Array1, Array2};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::params::Problem;
use crate::tiles::{self, BLOCK_ROWS, Block, PerRow, RowSet, TILE_COLUMNS, TileRow};
use crate::{Convergence, Error, Features, LinearSvm, Result, SvmParams};

/// Centring removes the component common to all histograms, which would slow convergence tenfold. The mean of this
/// many random rows is as effective as the full mean.
const MEAN_SAMPLE_SIZE: usize = 1024;
/// The bias is the weight of a constant feature, whose square is this fraction of the mean squared norm of the
/// centred rows.
const BIAS_SCALE: f64 = 0.1;

pub(crate) fn solve<'a>(
    problem: &'a Problem<'a>,
    params: &SvmParams,
    progress: &mut dyn FnMut(Convergence) -> ControlFlow<()>,
) -> Result<LinearSvm> {
    let mut descent = CoordinateDescent::new(problem, params.seed);
    let mut convergence = Convergence { converged: false, epochs: 0, gap: None };
    while !convergence.converged && convergence.epochs < params.max_epochs {
        // Run inside the thread pool, so that the many short parallel steps do not each wake the calling thread.
        rayon::scope(|_| descent.run_epoch())?;
        convergence.epochs += 1;
        for binary in &mut descent.binary_problems {
            binary.end_epoch(convergence.epochs, params.tolerance);
        }
        convergence.converged = descent.binary_problems.iter().all(|binary| binary.converged);
        convergence.gap = descent.binary_problems.iter().map(|binary| binary.relative_gap).reduce(f64::max);
        if progress(convergence).is_break() {
            return Err(Error::Cancelled);
        }
    }
    descent.into_model(convergence)
}

/// A fixed range of columns: the unit of parallel work, independent of the thread count.
struct Stripe {
    tiles: Range<usize>,
    centre: Vec<TileRow>,
    weights: Vec<TileRow>,
    products: Vec<PerRow>,
}

impl Stripe {
    /// Returns the stripe, and the sum of squared deviations of the `sample` rows from their mean in its columns.
    fn new(features: &Features, sample: &[usize], tiles: Range<usize>, problem_count: usize) -> (Self, f64) {
        let mut sums = vec![[0.0_f64; TILE_COLUMNS]; tiles.len()];
        let mut squares = [0.0_f64; TILE_COLUMNS];
        let mut tile_row = TileRow::ZERO;
        for &index in sample {
            let row = features.row(index);
            for (tile, sums) in tiles.clone().zip(&mut sums) {
                tiles::expand_row(&row, tile, &TileRow::ZERO, &mut tile_row);
                for ((sum, square), &value) in sums.iter_mut().zip(&mut squares).zip(&tile_row.0) {
                    *sum += f64::from(value);
                    *square += f64::from(value).powi(2);
                }
            }
        }
        let count = sample.len() as f64;
        let scatter =
            squares.iter().sum::<f64>() - sums.iter().flatten().map(|sum| sum * sum / count).sum::<f64>();
        let centre = sums.iter().map(|sums| TileRow(sums.map(|sum| (sum / count) as f32))).collect();
        (
            Self {
                weights: vec![TileRow::ZERO; tiles.len() * problem_count],
                tiles,
                centre,
                products: Vec::new(),
            },
            scatter,
        )
    }
}

/// The one-vs-rest dual problem of one class. Rows are in shuffled order.
struct BinaryProblem {
    class: usize,
    alphas: Vec<f64>,
    /// The shrinking heuristic: rows far outside the margin are skipped until the next full epoch.
    shrunk: Vec<bool>,
    shrink_margin: f64,
    bias: f64,
    dual_objective: f64,
    statistics: EpochStatistics,
    relative_gap: f64,
    converged: bool,
}

/// The statistics of one binary problem over one epoch.
#[derive(Default)]
struct EpochStatistics {
    skipped_rows: bool,
    gap: f64,
    squared_gradients: f64,
    steps: usize,
}

/// The inputs of one coordinate update.
struct Coordinate {
    position: usize,
    sign: f64,
    cost: f64,
    score: f64,
    squared_norm: f64,
}

impl BinaryProblem {
    fn new(class: usize, rows: usize) -> Self {
        Self {
            class,
            alphas: vec![0.0; rows],
            shrunk: vec![false; rows],
            shrink_margin: f64::INFINITY,
            bias: 0.0,
            dual_objective: 0.0,
            statistics: EpochStatistics::default(),
            relative_gap: 1.0,
            converged: false,
        }
    }

    /// Minimises over one coordinate, and returns the coefficient with which its row is added to the weights.
    fn step(&mut self, Coordinate { position, sign, cost, score, squared_norm }: Coordinate) -> f64 {
        let alpha = self.alphas[position];
        let excess = sign * score - 1.0;
        if alpha == 0.0 && excess >= 0.0 {
            self.shrunk[position] = excess > self.shrink_margin;
            return 0.0;
        }
        let ridge = 0.5 / cost;
        let (gradient, curvature) = (excess + ridge * alpha, squared_norm + ridge);
        let change = (-gradient / curvature).max(-alpha);
        self.alphas[position] += change;
        self.dual_objective -= change * (gradient + 0.5 * curvature * change);
        // The duality gap is a sum over rows of the loss, its conjugate and their coupling.
        self.statistics.gap += cost * excess.min(0.0).powi(2) + alpha * (0.5 * ridge * alpha + excess);
        self.statistics.squared_gradients += (change * curvature).powi(2);
        self.statistics.steps += 1;
        sign * change
    }

    fn end_epoch(&mut self, epochs: usize, tolerance: f64) {
        if self.converged {
            return;
        }
        let statistics = std::mem::take(&mut self.statistics);
        self.relative_gap = statistics.gap / (self.dual_objective + statistics.gap).max(f64::MIN_POSITIVE);
        self.shrink_margin = 2.0 * (statistics.squared_gradients / statistics.steps.max(1) as f64).sqrt();
        let within_tolerance = self.relative_gap <= tolerance;
        // The gap is valid only if the epoch visited every row.
        self.converged = within_tolerance && !statistics.skipped_rows;
        if within_tolerance || (epochs >= 8 && epochs.is_power_of_two()) {
            self.shrunk.fill(false);
        }
        self.statistics.skipped_rows = self.shrunk.contains(&true);
    }

    fn active_rows(&self, positions: Range<usize>) -> RowSet {
        let mut set = RowSet::default();
        if !self.converged {
            (0..positions.len())
                .filter(|slot| !self.shrunk[positions.start + slot])
                .for_each(|slot| set.push(slot, 0.0));
        }
        set
    }
}

struct CoordinateDescent<'a> {
    problem: &'a Problem<'a>,
    /// The row at each position. Consecutive positions form the blocks, which stay fixed so that their Gram
    /// matrices are computed once.
    order: Vec<usize>,
    grams: Vec<Option<[PerRow; BLOCK_ROWS]>>,
    stripes: Vec<Stripe>,
    binary_problems: Vec<BinaryProblem>,
    squared_bias_feature: f64,
    rng: ChaCha8Rng,
}

impl<'a> CoordinateDescent<'a> {
    fn new(problem: &'a Problem<'a>, seed: u64) -> Self {
        let (rows, tiles) =
            (problem.features.nsamples(), problem.features.nfeatures().div_ceil(TILE_COLUMNS));
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut order: Vec<usize> = (0..rows).collect();
        order.shuffle(&mut rng);
        let binary_problems: Vec<_> =
            problem.positive_classes().map(|class| BinaryProblem::new(class, rows)).collect();
        let sample = &order[..rows.min(MEAN_SAMPLE_SIZE)];
        // A power of two divides evenly among typical core counts.
        let count = 1 << (tiles / 12).clamp(1, 16).ilog2();
        let (stripes, scatters): (Vec<_>, Vec<f64>) = (0..count)
            .into_par_iter()
            .map(|i| {
                Stripe::new(
                    problem.features,
                    sample,
                    i * tiles / count..(i + 1) * tiles / count,
                    binary_problems.len(),
                )
            })
            .unzip();
        let variance = scatters.iter().sum::<f64>() / sample.len() as f64;
        let squared_bias_feature = if variance > 0.0 { BIAS_SCALE * variance } else { 1.0 };
        let grams = vec![None; rows.div_ceil(BLOCK_ROWS)];
        Self { problem, order, grams, stripes, binary_problems, squared_bias_feature, rng }
    }

    fn run_epoch(&mut self) -> Result<()> {
        let mut blocks: Vec<usize> = (0..self.grams.len()).collect();
        blocks.shuffle(&mut self.rng);
        let mut steps = Block::default();
        for index in blocks {
            let positions = index * BLOCK_ROWS..self.order.len().min((index + 1) * BLOCK_ROWS);
            let active =
                self.binary_problems.iter().map(|binary| binary.active_rows(positions.clone())).collect();
            let block = self.load_block(index, active);
            if block.is_empty() {
                continue;
            }
            let mut products = self.update_and_multiply(&steps, &block, self.grams[index].is_none());
            if let Ok(gram) = <[PerRow; BLOCK_ROWS]>::try_from(products.split_off(self.binary_problems.len()))
            {
                if let Some(slot) = (0..BLOCK_ROWS).find(|&slot| !gram[slot][slot].is_finite()) {
                    return Err(Error::NotFinite { row: self.order[positions.start + slot] });
                }
                self.grams[index] =
                    Some(std::array::from_fn(|i| std::array::from_fn(|j| gram[i.max(j)][i.min(j)])));
            }
            let updates = self.step_block(index, &block, &products);
            steps = self.load_block(index, updates);
        }
        self.update_and_multiply(&steps, &Block::default(), false);
        Ok(())
    }

    fn load_block(&self, index: usize, classes: Vec<RowSet>) -> Block<'a> {
        let features = self.problem.features;
        Block::new(classes, |slot| features.row(self.order[index * BLOCK_ROWS + slot]))
    }

    /// Applies the previous block's `steps`, then multiplies `next` by the weights and, if `with_gram`, by itself.
    fn update_and_multiply(&mut self, steps: &Block, next: &Block, with_gram: bool) -> Vec<PerRow> {
        let mut total =
            vec![[0.0; BLOCK_ROWS]; self.binary_problems.len() + if with_gram { BLOCK_ROWS } else { 0 }];
        self.stripes.par_iter_mut().for_each(|Stripe { tiles, centre, weights, products }| {
            products.clone_from(&total);
            tiles::add_rows(steps, tiles.clone(), centre, weights);
            tiles::multiply(next, tiles.clone(), centre, weights, products);
        });
        for stripe in &self.stripes {
            let parts = stripe.products.as_flattened();
            total.as_flattened_mut().iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        }
        total
    }

    fn step_block(&mut self, index: usize, block: &Block, products: &[PerRow]) -> Vec<RowSet> {
        let gram = self.grams[index].as_ref().expect("the first visit to a block stores its Gram matrix");
        let mut slots: [u8; BLOCK_ROWS] = std::array::from_fn(|slot| slot as u8);
        slots.shuffle(&mut self.rng);
        let mut updates = vec![RowSet::default(); self.binary_problems.len()];
        for (((binary, active), products), updates) in
            self.binary_problems.iter_mut().zip(block.classes()).zip(products).zip(&mut updates)
        {
            let mut products = *products;
            for slot in slots.into_iter().filter(|slot| active.rows().contains(slot)).map(usize::from) {
                let position = index * BLOCK_ROWS + slot;
                let row = self.order[position];
                let coefficient = binary.step(Coordinate {
                    position,
                    sign: if self.problem.labels[row] == binary.class { 1.0 } else { -1.0 },
                    cost: self.problem.costs[row],
                    score: f64::from(products[slot]) + binary.bias,
                    squared_norm: f64::from(gram[slot][slot]) + self.squared_bias_feature,
                });
                if coefficient != 0.0 {
                    binary.bias += coefficient * self.squared_bias_feature;
                    products.iter_mut().zip(gram[slot]).for_each(|(sum, x)| *sum += coefficient as f32 * x);
                    updates.push(slot, coefficient as f32);
                }
            }
        }
        updates
    }

    fn into_model(self, convergence: Convergence) -> Result<LinearSvm> {
        let count = self.binary_problems.len();
        let mut weights = Array2::zeros((count, self.problem.features.nfeatures()));
        let mut biases = Array1::zeros(count);
        for (index, mut row) in weights.outer_iter_mut().enumerate() {
            let tile_rows =
                self.stripes.iter().flat_map(|stripe| stripe.weights.iter().skip(index).step_by(count));
            let centre =
                self.stripes.iter().flat_map(|stripe| &stripe.centre).flat_map(|tile_row| &tile_row.0);
            row.iter_mut().zip(tile_rows.flat_map(|tile_row| &tile_row.0)).for_each(|(to, from)| *to = *from);
            let shift: f64 = row.iter().zip(centre).map(|(&w, &x)| f64::from(w) * f64::from(x)).sum();
            biases[index] = (self.binary_problems[index].bias - shift) as f32;
        }
        LinearSvm::from_binary_models(weights, biases, convergence)
    }
}
