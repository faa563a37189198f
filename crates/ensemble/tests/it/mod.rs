//! Properties that are tested for every method.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_core::{Scorer, SubspaceParams};
use subspace_ensemble::{
    Angles, Bagging, Band, Ensemble, Error, Members, Model, Real, References, Size, Spectrum, Weighting,
    ndarray::{Array2, Axis, concatenate, s},
};

const FEATURE_COUNT: usize = 48;
type Sets = Vec<Array2<f64>>;

fn random_matrix(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, columns), || rng.random_range(-1.0..1.0))
}

/// Frames near a class-specific three-dimensional subspace, plus an offset common to all classes.
fn make_set(class: usize, frames: usize, seed: u64) -> Array2<f64> {
    let class_part = random_matrix(frames, 3, 1000 * seed + class as u64).dot(&random_matrix(
        3,
        FEATURE_COUNT,
        class as u64,
    ));
    class_part
        + random_matrix(1, FEATURE_COUNT, 999)
        + random_matrix(frames, FEATURE_COUNT, 77 + 1000 * seed + class as u64) * 0.05
}

/// Two sets for each of six classes.
fn make_training_sets() -> (Sets, Vec<usize>) {
    (0..12).map(|i| (make_set(i % 6, 8 + i, 1 + i as u64), i % 6)).unzip()
}

fn make_queries() -> Sets {
    (0..6).map(|class| make_set(class, 6, 50)).collect()
}

fn all_methods() -> Vec<Ensemble> {
    let band = Band::new(2, 22).unwrap();
    let ridge = Ensemble::weighted([Weighting::Ridge(0.01), Weighting::Band(band)]);
    let all = [
        Ensemble::msm(),
        Ensemble::cmsm(1),
        Ensemble::mcmsm(1),
        Ensemble::wmsm(),
        Ensemble::mwmsm(),
        Ensemble::pwmsm(band),
        Ensemble::mpwmsm(band),
        Ensemble { references: References::PerSet, ..ridge },
    ];
    let mut all = all.map(|method| method.dimensions(4, 3).similarity(Angles::First(2))).to_vec();
    all.push(Ensemble { reference_size: Size::Energy(0.9), query_size: Size::Energy(0.9), ..all[1].clone() });
    all
}

fn score_sets(model: &Model<f64, usize>, sets: &[Array2<f64>]) -> Array2<f64> {
    let queries: Vec<_> = sets.iter().map(|set| model.fit_query(set, f64::faer()).unwrap()).collect();
    model.score_subspaces(&queries, f64::faer()).unwrap()
}

#[track_caller]
fn assert_close(found: &Array2<f64>, expected: &Array2<f64>) {
    assert!(
        (found - expected).iter().all(|difference| difference.abs() < 1e-8),
        "found\n{found}\nexpected\n{expected}"
    );
}

#[test]
fn every_method_classifies_and_its_search_agrees_with_its_scores() {
    let (sets, labels) = make_training_sets();
    for method in all_methods() {
        let model = method.fit(&sets, &labels).unwrap();
        assert_eq!(model.predict(&make_queries()).unwrap(), [&0, &1, &2, &3, &4, &5], "{method:?}");
        let mut all = score_sets(&model, &make_queries()).row(2).to_vec();
        let found = model.search(&make_queries()[2], 99).unwrap();
        assert!(found.iter().all(|candidate| (candidate.score - all[candidate.class]).abs() < 1e-9));
        all.sort_by(|a, b| b.total_cmp(a));
        assert!(
            found.len() == 6
                && found.iter().zip(all).all(|(found, score)| (found.score - score).abs() < 1e-9)
        );
    }
}

#[test]
fn scores_are_invariant_to_scale_and_frame_repetition() {
    let (sets, labels) = make_training_sets();
    type Change = fn(&Array2<f64>) -> Array2<f64>;
    let changes: [Change; 3] =
        [|set| set * 1e-6, |set| set * 1e6, |set| concatenate![Axis(0), *set, *set, *set]];
    for method in all_methods() {
        let expected = score_sets(&method.fit(&sets, &labels).unwrap(), &make_queries());
        for change in changes {
            let changed = |sets: &Sets| sets.iter().map(change).collect::<Sets>();
            assert_close(
                &score_sets(&method.fit(&changed(&sets), &labels).unwrap(), &changed(&make_queries())),
                &expected,
            );
        }
    }
}

#[test]
fn groups_and_weights_follow_equation_25() {
    let sets: Sets = (0..6).map(|class| make_set(class, 10, 1)).collect();
    let band = Weighting::Band(Band::new(2, 11).unwrap());
    let method = Ensemble { weights: vec![1.0, 3.0], ..Ensemble::weighted([band]).dimensions(4, 3) };
    let (labels, groups) = ([0, 1, 2, 3, 4, 5], [7, 7, 7, 9, 9, 9]);
    let model = method.members(Members::Groups).fit_with(&sets, &labels, Some(&groups), f64::faer()).unwrap();

    let fit = |sets: &[Array2<f64>], dimension| -> Vec<_> {
        sets.iter()
            .map(|set| SubspaceParams::new(Size::Dimension(dimension)).fit(set.view()).unwrap())
            .collect()
    };
    let member = |part: &[Array2<f64>]| {
        let transform = Spectrum::of(&fit(part, 4), f64::faer()).unwrap().transform(band).unwrap();
        let [q, r] =
            [&make_queries(), &sets].map(|sets| transform.apply(&fit(sets, 3), f64::faer()).unwrap());
        Array2::from_shape_fn((6, 6), |(i, j)| Scorer::new(Angles::First(1)).pair(&q[i], &r[j]).unwrap())
    };
    let expected = member(&sets[..3]) * 0.25 + member(&sets[3..]) * 0.75;
    assert_close(&score_sets(&model, &make_queries()), &expected);
    assert!((model.verify(&make_queries()[1], &sets[4]).unwrap() - expected[[1, 4]]).abs() < 1e-9);
}

#[test]
fn enroll_and_remove_preserve_the_scores_of_other_classes() {
    let (sets, labels) = make_training_sets();
    for method in all_methods() {
        let mut model = method.fit(&sets, &labels).unwrap();
        let before = score_sets(&model, &make_queries());
        model.enroll(40, &[make_set(40, 9, 1)]).unwrap();
        assert_eq!(model.predict(&[make_set(40, 9, 2)]).unwrap(), [&40]);
        model.remove(&0).unwrap();
        assert_eq!(model.labels(), [1, 2, 3, 4, 5, 40]);
        assert_close(
            &score_sets(&model, &make_queries()).slice_move(s![.., ..5]),
            &before.slice_move(s![.., 1..]),
        );
        assert!(matches!(model.remove(&0), Err(Error::UnknownClass)));
    }
}

#[test]
fn a_rank_one_reference_does_not_outscore_the_true_class() {
    let (mut sets, mut labels) = make_training_sets();
    // The frame that all classes share lies close to every query's subspace.
    sets.push(random_matrix(1, FEATURE_COUNT, 999));
    labels.push(6);
    let model = Ensemble::msm().dimensions(4, 4).similarity(Angles::First(3)).fit(&sets, &labels).unwrap();
    assert_eq!(model.predict(&make_queries()).unwrap(), [&0, &1, &2, &3, &4, &5]);
    let (one, many) = (make_set(1, 1, 3), make_set(1, 9, 4));
    assert_eq!(model.verify(&one, &many).unwrap(), model.verify(&many, &one).unwrap());
    assert!(model.verify(&one, &many).unwrap() > 0.9);
}

#[test]
fn serde_round_trip_preserves_scores_and_rejects_a_missing_label() {
    let (sets, labels) = make_training_sets();
    for method in all_methods() {
        let model = method.fit(&sets, &labels).unwrap();
        let mut saved = serde_json::to_value(&model).unwrap();
        let loaded: Model<f64, usize> = serde_json::from_value(saved.clone()).unwrap();
        assert_eq!(score_sets(&loaded, &make_queries()), score_sets(&model, &make_queries()));
        saved["labels"].as_array_mut().unwrap().pop();
        let error = serde_json::from_value::<Model<f64, usize>>(saved).unwrap_err();
        assert_eq!(error.to_string(), "invalid model: `classes` contains 5, expected indices below 5");
    }
}

#[test]
fn invalid_input_returns_typed_errors() {
    let (sets, labels) = make_training_sets();
    let error_with_set = |set: Array2<f64>| {
        let mut sets = sets.clone();
        sets[7] = set;
        Ensemble::wmsm().fit(&sets, &labels).unwrap_err().to_string()
    };
    assert_eq!(
        error_with_set(Array2::zeros((0, FEATURE_COUNT))),
        "set 7: the 0 × 48 set has no frame with a non-zero value"
    );
    assert_eq!(error_with_set(random_matrix(3, 47, 0)), "set 7: the frames have 47 features, expected 48");
    assert!(
        error_with_set(random_matrix(3, FEATURE_COUNT, 0) * f64::NAN)
            .starts_with("set 7: the value at index [0, 0] is NaN")
    );

    let error = |method: Ensemble| method.fit(&sets, &labels).unwrap_err();
    assert!(matches!(error(Ensemble::pwmsm(Band::new(49, 60).unwrap())), Error::Whitening(_)));
    assert!(matches!(
        error(Ensemble::pwmsm(Band::new(1, 9).unwrap())),
        Error::Saturated { dimension: 9, .. }
    ));
    assert!(matches!(error(Ensemble::wmsm().members(Members::Groups)), Error::Set { index: 0, .. }));
    let bagging = Bagging { classes: Some(7), ..Bagging::default() };
    assert!(matches!(error(Ensemble::wmsm().members(bagging)), Error::Bagging { available: 6, .. }));
    assert!(matches!(error(Ensemble { weights: vec![1.0; 2], ..Ensemble::wmsm() }), Error::Weights { .. }));
    for (training, reference) in [(0, 3), (3, 0)] {
        assert!(matches!(error(Ensemble::wmsm().dimensions(training, reference)), Error::Subspace(_)));
    }
    assert!(matches!(Ensemble::msm().fit(&sets, &[0; 12]), Err(Error::TooFewClasses(1))));
    assert!(matches!(Ensemble::msm().fit(&sets, &[0, 1]), Err(Error::Count { sets: 12, found: 2, .. })));
    let model = Ensemble::msm().fit(&sets, &labels).unwrap();
    assert!(matches!(
        model.search(&random_matrix(3, 5, 0), 1),
        Err(Error::Dimension { found: 5, expected: FEATURE_COUNT })
    ));
}
