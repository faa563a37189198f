use ndarray::Array2;
use subspace_pipeline::*;

/// A set whose frames lie along these axes.
fn create_axis_set(axes: &[usize], label: &str) -> Sample<'static> {
    let frames = Array2::from_shape_fn((axes.len(), 16), |(frame, axis)| f32::from(axes[frame] == axis));
    Sample::new(label, Frames::Vectors(frames.into())).labelled(label)
}

fn create_msm() -> Recipe {
    Recipe::Sets(SetRecipe::preset("msm").unwrap())
}

#[test]
fn unseen_labels_are_excluded_and_an_all_zero_set_counts_as_an_error() {
    let context = Context::default();
    let model =
        create_msm().fit(&[create_axis_set(&[0], "a"), create_axis_set(&[1], "b")], &context).unwrap();
    let samples = [
        create_axis_set(&[0], "a"),
        create_axis_set(&[0], "c"),
        create_axis_set(&[99], "a"),
        create_axis_set(&[1], "a"),
        create_axis_set(&[1], "b"),
    ];
    let evaluation = Evaluation::compute(&model, &samples, &context).unwrap();

    assert_eq!(evaluation.accuracy(), Some(0.5));
    assert_eq!(Vec::from_iter(evaluation.unseen.iter().map(|outcome| outcome.sample)), [1]);
    assert_eq!(Vec::from_iter(evaluation.errors().iter().map(|outcome| outcome.sample)), [3, 2]);
    assert_eq!(evaluation.count_by_class()["a"], ClassCounts { samples: 3, predicted: 1, correct: 1 });
    assert_eq!(evaluation.count_by_class()["b"], ClassCounts { samples: 1, predicted: 2, correct: 1 });
}

#[test]
fn a_group_that_stays_in_one_fold_cannot_be_memorized() {
    // Each subject's sets of a class have an axis of their own, so only a leak gives the correct prediction.
    let create_set = |index: usize| {
        let (class, subject) = (index % 2, index / 10);
        let mut frames = super::generate_noise(1, 8, index as u64) * 0.1;
        frames[[0, 2 * subject + class]] += 1.0;
        super::create_sample(class, frames)
    };
    let ungrouped: Vec<_> = (0..30).map(create_set).collect();
    let grouped: Vec<_> = (0..30).map(|index| create_set(index).grouped((index / 10).to_string())).collect();
    let recipe = Recipe::from_toml("kind = 'sets'\nhead = 'cosine'").unwrap();
    let run = |samples| CrossValidation::run(&recipe, samples, None, &Context::default()).unwrap();
    assert!(run(&ungrouped).pooled.accuracy().unwrap() > 0.95);
    let CrossValidation { pooled, accuracies, .. } = run(&grouped);
    assert_eq!(accuracies.len(), 3);
    assert!(pooled.accuracy().unwrap() < 0.75);
    assert!(
        pooled.scored.iter().all(|outcome| grouped[outcome.sample].label.as_ref() == Some(&outcome.label))
    );
}

#[test]
fn a_class_that_is_one_set_is_split_into_runs_that_share_no_frame() {
    let context = Context::default();
    let samples = [create_axis_set(&[0, 1, 2, 3, 4], "a"), create_axis_set(&[8, 9, 10, 11, 12], "b")];
    let runs = CrossValidation::run(&create_msm(), &samples, Some(2), &context).unwrap().samples;
    let model = create_msm().fit(&samples, &context).unwrap();
    let frames = |sample| model.extract(sample, &context).unwrap();

    assert_eq!(runs.len(), 4);
    assert_eq!(runs[1].name, "a (frames 3 to 5)");
    assert_eq!(
        ndarray::concatenate![ndarray::Axis(0), frames(&runs[0]), frames(&runs[1])],
        frames(&samples[0])
    );
}

#[test]
fn class_metrics_match_their_definitions() {
    let context = Context::default();
    let model =
        create_msm().fit(&[create_axis_set(&[0], "a"), create_axis_set(&[1], "b")], &context).unwrap();
    let samples =
        [(0, "a"), (0, "a"), (1, "a"), (1, "b")].map(|(axis, label)| create_axis_set(&[axis], label));
    let evaluation = Evaluation::compute(&model, &samples, &context).unwrap();
    let found = [evaluation.balanced_accuracy(), evaluation.macro_f1(), evaluation.auroc()];
    for (found, expected) in found.into_iter().zip([5.0 / 6.0, (0.8 + 2.0 / 3.0) / 2.0, 5.0 / 6.0]) {
        assert!((found.unwrap() - expected).abs() < 1e-9, "{found:?}, expected {expected}");
    }
}
