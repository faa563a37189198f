use hsnet::{Bank, Branch, NetworkParams, Stage};
use subspace_core::metrics::Roc;
use subspace_datasets::published::{Split, bundled};
use subspace_frame_features::Preparation;
use subspace_pipeline::{Context, Error, PairRecipe, Sample};

fn load_fashion_mnist() -> (Split, PairRecipe) {
    let network = NetworkParams::new(vec![Branch::new(vec![Stage::new(Bank::Pca, 4, 5); 2])]);
    let recipe = PairRecipe {
        images: 300,
        dimension: 40,
        network,
        preparation: Preparation::default(),
        ..PairRecipe::default()
    };
    (bundled::fashion_mnist(&super::get_fixture("")).unwrap(), recipe)
}

#[test]
fn within_class_whitening_lowers_the_equal_error_rate() {
    let (Split { train, test }, recipe) = load_fashion_mnist();
    let pairs: Vec<_> =
        (0..test.len()).step_by(7).flat_map(|a| (0..a).step_by(7).map(move |b| (a, b))).collect();
    let error_rate = |recipe: &PairRecipe| {
        let context = Context::default();
        let scores = recipe.fit(&train, &context).unwrap().verify(&test, &pairs, &context).unwrap();
        let select_scores = |same| -> Vec<_> {
            let selected =
                pairs.iter().zip(&scores).filter(|&(&(a, b), _)| (test[a].label == test[b].label) == same);
            selected.map(|(_, &score)| score).collect()
        };
        Roc::new(&select_scores(true), &select_scores(false)).unwrap().equal_error_rate()
    };
    let (with, without) =
        (error_rate(&recipe), error_rate(&PairRecipe { within_class_ridge: f64::INFINITY, ..recipe }));
    assert!(with < 0.2 && with < without - 0.05, "{with} and {without}");
}

#[test]
fn within_class_whitening_requires_labels() {
    let (split, recipe) = load_fashion_mnist();
    let samples: Vec<_> =
        split.train.into_iter().take(20).map(|sample| Sample { label: None, ..sample }).collect();
    let context = Context::default();
    assert!(matches!(recipe.fit(&samples, &context), Err(Error::NoWithinClassVariation)));
    let model = PairRecipe { within_class_ridge: f64::INFINITY, ..recipe }.fit(&samples, &context).unwrap();
    assert!((model.verify(&samples, &[(3, 3)], &context).unwrap()[0] - 1.0).abs() < 1e-5);
    assert!(model.verify(&samples, &[(3, 20)], &context).is_err());
}
