//! The linear head: class imbalance, enrollment and verification.

use std::ops::Range;

use subspace_pipeline::*;

use super::{compute_accuracy, create_sample, generate_noise};

/// Vectors of more dimensions than there are samples, and than the head's sketch has.
fn generate_vectors(classes: Range<usize>, indices: Range<u64>) -> Vec<Sample<'static>> {
    let generate = |(class, index): (usize, u64)| {
        let noise = |stream: u64| generate_noise(1, 5000, ((class as u64) << 16) + stream);
        // A few strong directions vary within every class, as lighting does.
        let nuisance = generate_noise(1, 4, ((class as u64) << 16) + index + 9000).dot(&generate_noise(
            4,
            5000,
            1 << 40,
        ));
        create_sample(class, noise(0) * 0.23 + noise(index + 1) + nuisance * 0.7 + 0.5)
    };
    classes.flat_map(|class| indices.clone().map(move |index| (class, index))).map(generate).collect()
}

fn fit(samples: &[Sample]) -> Model {
    Recipe::from_toml("kind = 'sets'\nsvm.c = 32").unwrap().fit(samples, &Context::default()).unwrap()
}

#[test]
fn a_small_class_is_predicted() {
    let model = fit(&[generate_vectors(0..2, 0..60), generate_vectors(2..3, 0..4)].concat());
    let recalls = [0..2, 2..3].map(|classes| compute_accuracy(&model, &generate_vectors(classes, 100..130)));
    assert!(recalls.iter().all(|&recall| recall > 0.8), "{recalls:?}");
}

#[test]
fn enrolled_classes_are_about_as_accurate_as_a_refit() {
    let (test, context) = (generate_vectors(0..6, 100..120), Context::default());
    let refit = compute_accuracy(&fit(&generate_vectors(0..6, 0..6)), &test);
    let mut model = fit(&generate_vectors(0..3, 0..6));
    for class in 3..6 {
        model.enroll(&generate_vectors(class..class + 1, 0..6), &context).unwrap();
    }
    let enrolled = compute_accuracy(&model, &test);
    assert!(refit > 0.6 && enrolled > refit - 0.05, "{enrolled} against {refit}");

    let before = model.scores(&test[..3], &context).unwrap();
    model.remove("0005").unwrap();
    assert_eq!(model.scores(&test[..3], &context).unwrap(), before.slice(ndarray::s![.., ..5]));

    let mut model = fit(&generate_vectors(0..6, 0..6));
    model.remove("0002").unwrap();
    model.enroll(&generate_vectors(2..3, 6..12), &context).unwrap();
    let replaced = compute_accuracy(&model, &test);
    assert!(replaced > refit - 0.05, "{replaced} against {refit}");
}
