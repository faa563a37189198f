use ndarray::{Array2, Axis};
use subspace_core::splits::{Strata, order_stratified};
use subspace_core::{Real, RidgeValidator};

use super::{max_abs_difference, random_matrix, seeded_rng};

/// Solves `matrix · x = right` for a positive definite matrix, by Gauss-Jordan elimination.
fn solve(mut matrix: Array2<f64>, mut right: Array2<f64>) -> Array2<f64> {
    for pivot in 0..matrix.nrows() {
        let (row, values) =
            (&matrix.row(pivot) / matrix[[pivot, pivot]], &right.row(pivot) / matrix[[pivot, pivot]]);
        for other in 0..matrix.nrows() {
            let factor = matrix[[other, pivot]] - f64::from(other == pivot);
            matrix.row_mut(other).scaled_add(-factor, &row);
            right.row_mut(other).scaled_add(-factor, &values);
        }
    }
    right
}

#[test]
fn held_out_ridge_predictions_equal_those_of_a_refit() {
    let features = random_matrix(&mut seeded_rng(1), 18, 7);
    let kernel = features.dot(&features.t());
    let (classes, groups): (Vec<_>, Vec<_>) = (0..18).map(|index| (index % 3, index / 4)).unzip();
    let validator = RidgeValidator::new(&classes, &groups, f32::faer());
    let found = validator.predict_held_out(kernel.mapv(|value| value as f32).view(), &[0.3]).unwrap();
    for group in 0..5 {
        let (held_out, kept): (Vec<_>, Vec<_>) = (0..18).partition(|&index| groups[index] == group);
        let targets =
            Array2::from_shape_fn((kept.len(), 3), |(row, class)| f64::from(classes[kept[row]] == class));
        let columns = kernel.select(Axis(1), &kept);
        let weights = solve(columns.select(Axis(0), &kept) + Array2::<f64>::eye(kept.len()) * 0.3, targets);
        let expected = columns.select(Axis(0), &held_out).dot(&weights);
        assert!(max_abs_difference(found.select(Axis(0), &held_out).view(), expected.view()) < 1e-4);
    }
}

#[test]
fn every_prefix_of_a_stratified_order_is_balanced() {
    let labels: Vec<_> = (0..90).map(|index| Some(index / 30)).collect();
    let order = order_stratified(&labels, Strata { max_classes: 3, min_per_class: 2 }, 5);
    for length in (6..=90).step_by(3) {
        assert_eq!(order[..length].iter().filter(|&&index| labels[index] == Some(1)).count(), length / 3);
    }
    let mut sorted = order.clone();
    sorted.sort_unstable();
    assert_eq!(sorted, Vec::from_iter(0..90));
    assert_ne!(order, order_stratified(&labels, Strata { max_classes: 3, min_per_class: 2 }, 6));
}
