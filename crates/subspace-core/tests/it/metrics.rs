use ndarray::array;

use subspace_core::metrics::*;
use subspace_core::splits::assign_folds;

#[test]
fn classification_metrics_match_known_values() {
    assert_eq!(accuracy(&[0, 1, 1, 2], &[0, 1, 2, 2]).unwrap(), 0.75);
    assert_eq!(confusion_matrix(&[0, 1, 1], &[0, 0, 1], 2).unwrap(), array![[1, 1], [0, 1]]);
    let scores = array![[0.5, 0.5, 0.1], [0.1, 0.2, 0.3]];
    assert_eq!([1, 2, 3].map(|k| top_k_accuracy(scores.view(), &[1, 0], k).unwrap()), [0.0, 0.5, 1.0]);
    assert_eq!(mean_and_std(&[1.0, 3.0, 5.0]).unwrap(), (3.0, 2.0));
    assert!(accuracy::<u8>(&[], &[]).is_err() && confusion_matrix(&[2], &[0], 2).is_err());
}

#[test]
fn roc_metrics_match_known_values() {
    let roc = Roc::new(&[0.875, 0.75, 0.625, 0.25], &[0.5, 0.25, 0.125, 0.0]).unwrap();
    assert_eq!(roc.equal_error_rate(), 0.25);
    assert_eq!([0.0, 0.3, 0.5].map(|rate| roc.true_accept_rate_at(rate)), [0.75, 0.75, 1.0]);
    assert_eq!([0.0, 0.3].map(|rate| roc.threshold_at(rate)), [0.625, 0.5]);
    assert_eq!(roc.most_accurate_threshold(), 0.5625);

    let tied = Roc::new(&[1.0f32; 3], &[1.0; 5]).unwrap();
    assert!(tied.equal_error_rate() == 0.5 && tied.threshold_at(0.1) > 1.0);
    assert_eq!(Roc::new(&[2.0], &[1.0]).unwrap().equal_error_rate(), 0.0);
    assert!(Roc::new(&[f32::NAN], &[1.0]).is_err() && Roc::new(&[1.0], &[]).is_err());
}

#[test]
fn folds_are_stratified_and_do_not_split_groups() {
    let labels: Vec<usize> = (0..60).map(|i| i % 4).collect();
    let ungrouped = assign_folds(&labels, None, 5, 1).unwrap();
    assert!(
        confusion_matrix(&ungrouped, &labels, 5)
            .unwrap()
            .rows()
            .into_iter()
            .take(4)
            .flatten()
            .all(|&count| count == 3)
    );
    assert_ne!(ungrouped, assign_folds(&labels, None, 5, 2).unwrap());

    let groups: Vec<usize> = (0..60).map(|i| i / 10).collect();
    let grouped = assign_folds(&labels, Some(&groups), 3, 1).unwrap();
    assert!(grouped.chunks(10).all(|group| group.iter().all(|&fold| fold == group[0])));
    assert!((0..3).all(|fold| grouped.iter().filter(|&&other| other == fold).count() == 20));
    assert!(assign_folds(&labels, Some(&groups), 7, 1).is_err());
}
