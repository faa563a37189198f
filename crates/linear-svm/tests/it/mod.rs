use std::ops::ControlFlow;

use ndarray::{Array1, Array2, ArrayView2, Axis, ShapeBuilder, array};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_linear_svm::linfa::prelude::{DatasetBase, Fit, Predict};
use subspace_linear_svm::{ClassWeights, Error, Features, LinearSvm, Result, Solver, SvmParams};

/// Overlapping classes of bytes, one scale per row, and labels.
fn make_clusters(rows: usize, feature_count: usize, classes: usize) -> (Array2<u8>, Array1<f32>, Vec<usize>) {
    let mut rng = ChaCha8Rng::seed_from_u64(feature_count as u64);
    let centres = Array2::from_shape_simple_fn((classes, feature_count), || rng.random_range(0..60_u8));
    let bytes = Array2::from_shape_fn((rows, feature_count), |(i, j)| {
        centres[[i % classes, j]] + rng.random_range(0..120)
    });
    let scales = Array1::from_shape_simple_fn(rows, || {
        rng.random_range(0.9..1.1) / (50.0 * (feature_count as f32).sqrt())
    });
    (bytes, scales, (0..rows).map(|row| row % classes).collect())
}

fn dequantize(bytes: &Array2<u8>, scales: &Array1<f32>) -> Array2<f32> {
    bytes.mapv(f32::from) * scales.view().insert_axis(Axis(1))
}

fn train(params: &SvmParams, features: &Features, labels: &[usize]) -> Result<LinearSvm> {
    params.train(features, labels, &mut |_| ControlFlow::Continue(()))
}

fn max_abs_difference(a: &Array2<f32>, b: &Array2<f32>) -> f32 {
    (a - b).fold(0.0, |largest, x| x.abs().max(largest))
}

/// The training scores of one class at the primal optimum, by plain gradient descent in double precision.
fn naive_scores(rows: ArrayView2<f32>, signs: &Array1<f64>, c: f64) -> Array1<f64> {
    let rows = rows.mapv(f64::from);
    let centred = &rows - rows.mean_axis(Axis(0)).unwrap();
    let gram = centred.dot(&centred.t());
    let kernel = &gram + 0.1 * gram.diag().mean().unwrap();
    let learning_rate = 1.0 / (1.0 + 2.0 * c * kernel.diag().sum());
    let mut coefficients = Array1::zeros(rows.nrows());
    for _ in 0..3000 {
        let violations = (1.0 - signs * &kernel.dot(&coefficients)).mapv(|x: f64| x.max(0.0));
        coefficients = &coefficients * (1.0 - learning_rate) + violations * signs * (2.0 * c * learning_rate);
    }
    kernel.dot(&coefficients)
}

#[test]
fn descent_finds_the_primal_optimum_at_tile_boundaries() {
    for (rows, feature_count, classes) in [(5, 1, 2), (50, 7, 3), (33, 384, 2), (47, 385, 5), (40, 9500, 3)] {
        let (bytes, scales, labels) = make_clusters(rows, feature_count, classes);
        let features = Features::bytes(bytes.view(), scales.view()).unwrap();
        let model = train(&SvmParams { tolerance: 1e-8, ..SvmParams::new(2.0) }, &features, &labels).unwrap();
        assert!(model.convergence().converged);
        for (class, scores) in model.decision_function(&features).unwrap().columns().into_iter().enumerate() {
            let signs = labels.iter().map(|&label| if label == class { 1.0 } else { -1.0 }).collect();
            let expected = naive_scores(dequantize(&bytes, &scales).view(), &signs, 2.0);
            let error = (scores.mapv(f64::from) - expected).fold(0.0, |largest, x| x.abs().max(largest));
            assert!(error < 2e-3, "{rows} × {feature_count}, class {class}: {error}");
        }
    }
}

#[test]
fn model_is_bit_identical_across_storage_selection_and_threads() {
    let (bytes, scales, labels) = make_clusters(70, 20_000, 4);
    let train_with_threads = |threads, features: &Features| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| train(&SvmParams::default(), features, &labels).unwrap())
    };
    let expected = train_with_threads(1, &Features::bytes(bytes.view(), scales.view()).unwrap());
    let mut column_major = Array2::zeros(bytes.dim().f());
    column_major.assign(&dequantize(&bytes, &scales).slice(ndarray::s![..;-1, ..]));
    let reversed: Vec<usize> = (0..70).rev().collect();
    assert_eq!(
        train_with_threads(3, &Features::floats(column_major.view()).select(&reversed).unwrap()),
        expected
    );
}

#[test]
fn solvers_agree_on_a_hard_margin_problem() {
    // Two balanced classes need almost no bias, which only one of the solvers regularises.
    for feature_count in [40, 900] {
        let (bytes, scales, labels) = make_clusters(60, feature_count, 2);
        let rows = dequantize(&bytes, &scales);
        let dataset = DatasetBase::new(rows.view(), Array1::from(labels.clone()));
        let [descent, smo] = [Solver::DualCoordinateDescent, Solver::LinfaSvm].map(|solver| {
            SvmParams { solver, tolerance: 1e-4, ..SvmParams::new(1e3) }.fit(&dataset).unwrap()
        });
        assert!(descent.convergence().converged && smo.convergence().converged);
        assert_eq!(smo.predict(&rows).to_vec(), labels);
        let [descent, smo] =
            [descent, smo].map(|model| model.decision_function(&Features::floats(rows.view())).unwrap());
        assert!(max_abs_difference(&descent, &smo) < 0.1, "{}", max_abs_difference(&descent, &smo));
    }
}

#[test]
fn classifies_held_out_rows_of_300_classes() {
    let (bytes, scales, labels) = make_clusters(1200, 800, 300);
    let features = Features::bytes(bytes.view(), scales.view()).unwrap();
    let (training, test): (Vec<usize>, Vec<usize>) = (0..1200).partition(|&row| row < 900);
    let model = train(&SvmParams::new(10.0), &features.select(&training).unwrap(), &labels[..900]).unwrap();
    assert_eq!(model.classify(&features.select(&test).unwrap()).unwrap().to_vec(), labels[900..]);
}

#[test]
fn class_and_sample_weights_shift_the_score_of_identical_rows() {
    let rows = Array2::<f32>::ones((4, 2));
    let dataset = DatasetBase::new(rows.view(), array![0, 0, 0, 1]);
    let score = |class_weights, dataset: &DatasetBase<_, _>| {
        let model: LinearSvm =
            SvmParams { class_weights, tolerance: 1e-9, ..SvmParams::default() }.fit(dataset).unwrap();
        model.decision_function(&Features::floats(rows.view())).unwrap()[[0, 1]]
    };
    assert!(score(ClassWeights::Uniform, &dataset) < -0.3);
    assert!(score(ClassWeights::Balanced, &dataset).abs() < 1e-3);
    assert!(score(ClassWeights::Given(vec![1.0, 9.0]), &dataset) > 0.3);
    assert!(score(ClassWeights::Uniform, &dataset.with_weights(array![1.0, 1.0, 1.0, 9.0])) > 0.3);
}

#[test]
fn non_convergence_and_cancellation_are_reported() {
    let (bytes, scales, labels) = make_clusters(200, 5, 3);
    let features = Features::bytes(bytes.view(), scales.view()).unwrap();
    let params = SvmParams { max_epochs: 2, ..SvmParams::new(100.0) };
    let convergence = train(&params, &features, &labels).unwrap().convergence();
    assert!(!convergence.converged && convergence.epochs == 2 && convergence.gap > Some(params.tolerance));
    assert!(matches!(
        params.train(&features, &labels, &mut |_| ControlFlow::Break(())),
        Err(Error::Cancelled)
    ));
}

#[test]
fn invalid_input_returns_typed_errors() {
    let fit = |rows: Array2<f32>, labels: &[usize]| {
        train(&SvmParams::default(), &Features::floats(rows.view()), labels)
    };
    let valid_rows = || array![[0.0], [1.0]];
    assert!(matches!(fit(Array2::zeros((2, 0)), &[0, 1]), Err(Error::Empty { .. })));
    assert!(matches!(fit(valid_rows(), &[0]), Err(Error::Count { found: 1, expected: 2, .. })));
    assert!(matches!(fit(valid_rows(), &[1, 1]), Err(Error::OneClass)));
    assert!(matches!(fit(valid_rows(), &[0, usize::MAX]), Err(Error::EmptyClass { class: 1, .. })));
    assert!(matches!(fit(array![[0.0], [f32::NAN]], &[0, 1]), Err(Error::NotFinite { row: 1 })));
    assert!(matches!(fit(array![[0.0], [1e30]], &[0, 1]), Err(Error::NotFinite { .. })));
    let rows = valid_rows();
    let features = Features::floats(rows.view());
    assert!(matches!(
        train(&SvmParams::new(0.0), &features, &[0, 1]),
        Err(Error::NotPositive { name: "C", .. })
    ));
    let wide = Array2::zeros((1, 3));
    let scores = fit(valid_rows(), &[0, 1]).unwrap().decision_function(&Features::floats(wide.view()));
    assert!(matches!(scores, Err(Error::Dimension { found: 3, expected: 1 })));

    let many = Array2::zeros((50_000, 1));
    let labels: Vec<usize> = (0..50_000).map(|row| row % 2).collect();
    let linfa = SvmParams { solver: Solver::LinfaSvm, ..SvmParams::default() };
    assert!(matches!(
        train(&linfa, &Features::floats(many.view()), &labels),
        Err(Error::KernelTooLarge { .. })
    ));
}

#[test]
fn deserialization_validates_the_bias_count() {
    let rows = array![[0.0], [1.0]];
    let model = train(&SvmParams::default(), &Features::floats(rows.view()), &[0, 1]).unwrap();
    let mut saved = serde_json::to_value(&model).unwrap();
    assert_eq!(serde_json::from_value::<LinearSvm>(saved.clone()).unwrap(), model);
    saved["biases"] = serde_json::to_value(array![0.0, 1.0, 2.0]).unwrap();
    assert!(serde_json::from_value::<LinearSvm>(saved).is_err());
}

#[test]
fn total_cost_caps_c() {
    let rows = ndarray::array![[0.0_f32, 1.0], [0.1, 0.9], [1.0, 0.0], [0.9, 0.2]];
    let model = |c, total_cost| {
        let params = SvmParams { total_cost, ..SvmParams::new(c) };
        train(&params, &Features::floats(rows.view()), &[0, 0, 1, 1]).unwrap()
    };
    assert_eq!(model(10.0, Some(2.0)), model(0.5, None));
    assert_eq!(model(10.0, Some(80.0)), model(10.0, None));
}
