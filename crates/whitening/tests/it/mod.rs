use ndarray::{Array2, array};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_core::{Angles, Scorer, Subspace};
use subspace_whitening::{Band, EigenspectrumModel, Error, Real, Spectrum, Weighting};

fn random_subspaces(count: usize, rank: usize, dimension: usize, seed: u64) -> Vec<Subspace<f64>> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut random_basis = || Array2::from_shape_simple_fn((rank, dimension), || rng.random_range(-0.5..1.0));
    (0..count).map(|_| subspace_from_rows(random_basis())).collect()
}

fn subspace_from_rows(rows: Array2<f64>) -> Subspace<f64> {
    Subspace::from_orthonormal(f64::faer().orthonormalize(rows.view())).unwrap()
}

fn score_pair(a: &Subspace<f64>, b: &Subspace<f64>) -> f64 {
    Scorer::new(Angles::First(2)).pair(a, b).unwrap()
}

/// The dense `dimension × dimension` transform, computed from an explicit G.
fn naive_transform(classes: &[Subspace<f64>], weight: impl Fn(usize, f64, f64) -> f64) -> Array2<f64> {
    let projectors = classes.iter().map(|class| class.basis().t().dot(&class.basis()));
    let g = projectors.reduce(|sum, projector| sum + projector).unwrap() / classes.len() as f64;
    let mut eigen = f64::faer().eigh(g.view()).unwrap();
    for (k, mut row) in eigen.vectors.rows_mut().into_iter().enumerate() {
        row *= weight(k + 1, eigen.values[k].max(0.0), eigen.values[0]);
    }
    eigen.vectors
}

#[test]
fn every_weighting_matches_its_dense_matrix() {
    fn band(first: usize, last: usize) -> impl Fn(usize, f64, f64) -> f64 {
        move |k, value, _| if (first..=last).contains(&k) && value > 1e-10 { value.powf(-0.5) } else { 0.0 }
    }
    type Weight<'a> = &'a dyn Fn(usize, f64, f64) -> f64;
    let cases: [(_, Weight); 6] = [
        (Weighting::Difference { drop: 2 }, &|k, value, _| f64::from(k > 2 && value > 1e-10)),
        (Weighting::Band(Band::ALL), &band(1, 99)),
        (Weighting::Band(Band::up_to(9).unwrap()), &band(1, 9)),
        (Weighting::Band(Band::starting_at(3).unwrap()), &band(3, 99)),
        (Weighting::Band(Band::new(2, 500).unwrap()), &band(2, 99)),
        (Weighting::Ridge(0.01), &|_, value, largest| (value + 0.01 * largest).powf(-0.5)),
    ];
    // G has a null space only at the larger dimension. 70 queries span more than one batch.
    for (seed, dimension) in [(1, 12), (2, 40)] {
        let (classes, queries) =
            (random_subspaces(5, 3, dimension, seed), random_subspaces(70, 3, dimension, 9));
        let spectrum = Spectrum::of(&classes, f64::faer()).unwrap();
        assert_eq!(spectrum.values().len(), dimension.min(15));
        for (weighting, weight) in cases {
            let fast = spectrum.transform(weighting).unwrap().apply(&queries, f64::faer()).unwrap();
            let matrix = naive_transform(&classes, weight);
            let naive: Vec<_> =
                queries.iter().map(|query| subspace_from_rows(query.basis().dot(&matrix.t()))).collect();
            for i in 1..queries.len() {
                let (found, expected) = (score_pair(&fast[0], &fast[i]), score_pair(&naive[0], &naive[i]));
                assert!((found - expected).abs() < 1e-9, "{weighting}: found {found}, expected {expected}");
            }
        }
    }
}

#[test]
fn band_drops_and_ridge_keeps_the_null_space() {
    let all = f64::faer().orthonormalize(random_subspaces(1, 4, 8, 3)[0].basis());
    let combine = |weights: Array2<f64>| subspace_from_rows(weights.dot(&all));
    let classes = [combine(array![[1.0, 0.0, 0.0, 0.0]]), combine(array![[1.0, 1.0, 0.0, 0.0]])];
    let queries =
        [combine(array![[0.0, 0.0, 1.0, 0.0]]), combine(array![[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0]])];
    let spectrum = Spectrum::of(&classes, f64::faer()).unwrap();
    let ranks = |weighting| -> Vec<_> {
        let mapped = spectrum.transform(weighting).unwrap().apply(&queries, f64::faer()).unwrap();
        mapped.iter().map(Subspace::rank).collect()
    };
    assert_eq!(ranks(Weighting::Band(Band::ALL)), [0, 1]);
    assert_eq!(ranks(Weighting::Ridge(0.01)), [1, 2]);
}

#[test]
fn the_eigenspectrum_model_passes_through_both_points() {
    let spectrum = Spectrum::of(&random_subspaces(6, 3, 30, 4), f64::faer()).unwrap();
    let model = EigenspectrumModel::fit(&spectrum, 8).unwrap();
    assert!((model.value(1) - spectrum.values()[0]).abs() < 1e-12);
    assert!((model.value(8) - spectrum.values()[7]).abs() < 1e-12);
    assert!((1..20).all(|k| model.ratio(k) < model.ratio(k + 1) && model.ratio(k) < 1.0));
    for split in [0, 1, 19] {
        assert!(matches!(EigenspectrumModel::fit(&spectrum, split), Err(Error::Split { rank: 18, .. })));
    }
}

#[test]
fn invalid_input_returns_typed_errors() {
    let mut classes = random_subspaces(2, 2, 9, 5);
    let spectrum = Spectrum::of(&classes, f64::faer()).unwrap();
    for weighting in [Weighting::Band(Band::new(5, 8).unwrap()), Weighting::Difference { drop: 4 }] {
        assert!(matches!(spectrum.transform(weighting), Err(Error::ExceedsRank { first: 5, rank: 4 })));
    }
    for ridge in [0.0, -1.0, f64::NAN] {
        assert!(matches!(spectrum.transform(Weighting::Ridge(ridge)), Err(Error::Ridge(_))));
    }
    assert!(Band::new(0, 3).is_err() && Band::new(4, 3).is_err());
    assert!(serde_json::from_str::<Band>(r#"{"first": 0}"#).is_err());
    assert!(matches!(Spectrum::<f64>::of([], f64::faer()), Err(Error::NoSubspaces)));
    classes.extend(random_subspaces(1, 2, 8, 6));
    assert!(matches!(
        Spectrum::of(&classes, f64::faer()),
        Err(Error::Dimension { index: 2, found: 8, expected: 9 })
    ));
}
