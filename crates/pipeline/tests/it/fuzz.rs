//! Fuzzing of model files whose checksums are right.

use std::cmp::Reverse;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use subspace_pipeline::{Context, Criterion, Model, Sample};

use super::models::fit_models;

#[derive(Clone)]
struct Tensor {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// A file's tensors but the checksums, the widest types first.
fn read_tensors(file: &[u8]) -> Vec<Tensor> {
    let mut tensors = SafeTensors::deserialize(file).unwrap().tensors();
    tensors.retain(|(name, _)| name != "checksums");
    tensors.sort_by_key(|(name, view)| (Reverse(view.dtype().bitsize()), name.clone()));
    let owned = tensors.into_iter().map(|(name, view)| Tensor {
        name,
        dtype: view.dtype(),
        shape: view.shape().into(),
        bytes: view.data().into(),
    });
    owned.collect()
}

/// A model file as `docs/model-format.md` describes it.
fn write_file(tensors: &[Tensor]) -> Vec<u8> {
    const HEADER: usize = 1 << 13;
    const BLOCK: usize = 1 << 18;
    let (mut header, mut data) = (json!({ "__metadata__": { "subspace-model": "2" } }), Vec::new());
    for Tensor { name, dtype, shape, bytes } in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header[name] = json!({ "dtype": dtype, "shape": shape, "data_offsets": offsets });
        data.extend_from_slice(bytes);
    }
    let blocks = (8 + HEADER + data.len()).div_ceil(BLOCK);
    let offsets = [data.len(), data.len() + 4 * blocks];
    header["checksums"] = json!({ "dtype": "U8", "shape": [blocks, 4], "data_offsets": offsets });
    let header = format!("{:HEADER$}", header.to_string());
    let mut file = [&(HEADER as u64).to_le_bytes(), header.as_bytes(), &data].concat();
    file.extend(Vec::from_iter(file.chunks(BLOCK).flat_map(|block| crc32fast::hash(block).to_le_bytes())));
    file
}

/// Lists the pointers into the JSON, with the first three items of each array.
fn collect_pointers(json: &Value, position: String, all: &mut Vec<String>) {
    let items =
        json.as_array().into_iter().flatten().take(3).enumerate().map(|(i, item)| (i.to_string(), item));
    let fields = json.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    items.chain(fields).for_each(|(step, child)| collect_pointers(child, format!("{position}/{step}"), all));
    all.push(position);
}

/// Changes one value somewhere in the JSON.
fn mutate(json: &mut Value, rng: &mut ChaCha8Rng) {
    let mut all = Vec::new();
    collect_pointers(json, String::new(), &mut all);
    let numbers = json!([0, 1, 2, 3, 17, 1000, u32::MAX, u64::MAX, -1, 0.5, 1e-40, 1e38, 1e300, "inf"]);
    match json.pointer_mut(&all[rng.random_range(0..all.len())]).unwrap() {
        Value::Bool(flag) => *flag ^= true,
        Value::Array(items) if rng.random() => items.extend(items.first().cloned()),
        Value::Array(items) => items.truncate(rng.random_range(0..=items.len())),
        value @ (Value::Number(_) | Value::Null) => *value = numbers[rng.random_range(0..14)].clone(),
        value => *value = Value::Null,
    }
}

/// Halves or transposes a tensor, or changes one of its bytes.
fn mutate_tensor(Tensor { name, dtype, shape, bytes }: &mut Tensor, rng: &mut ChaCha8Rng) {
    match rng.random_range(0..3) {
        _ if name == "model.json" => {
            let mut json = serde_json::from_slice(bytes).unwrap();
            mutate(&mut json, rng);
            *bytes = json.to_string().into_bytes();
            *shape = vec![bytes.len()];
        }
        0 => shape.reverse(),
        1 if !bytes.is_empty() => {
            let position = rng.random_range(0..bytes.len());
            bytes[position] = rng.random();
        }
        _ => {
            let axis = rng.random_range(0..shape.len());
            shape[axis] /= rng.random_range(2..40);
            bytes.truncate(shape.iter().product::<usize>() * dtype.bitsize() / 8);
        }
    }
}

/// Whether the file opens. If it does, no use of it may panic or give nonsense.
fn check_mutant(tensors: &[Tensor], samples: &[Sample], case: &str) -> bool {
    let Ok(mut mutant) = Model::from_bytes(&write_file(tensors)) else { return false };
    let context = Context::default();
    if let Ok(scores) = mutant.scores(samples, &context) {
        assert!(scores.iter().all(|score| score.is_finite()), "{case}");
    }
    for candidate in mutant.predict(samples, 2, &context).into_iter().flatten().flatten() {
        assert!(candidate.class < mutant.labels().len(), "{case}");
    }

    let criterion = Criterion::FalseAcceptRate(0.1);
    let thresholds = [mutant.find_pair_threshold(criterion, None), mutant.find_threshold(criterion, Some(3))];
    assert!(thresholds.into_iter().flatten().all(|threshold| !threshold.score.is_nan()), "{case}");
    let _ = mutant.identify(samples, 2, Some(Criterion::FalseRejectRate(0.1)), &context);
    let _ = (mutant.verify(samples, &[(0, 0)], &context), mutant.enroll(samples, &context));
    true
}

#[test]
fn mutants_with_valid_checksums_fail_cleanly_or_work() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    for (model, samples) in fit_models() {
        let (original, mut accepted) = (read_tensors(&model.to_bytes().unwrap()), 0);
        let structure = original.iter().position(|tensor| tensor.name == "model.json").unwrap();
        assert!(
            Model::from_bytes(&write_file(&original)).unwrap().to_bytes().unwrap()
                == model.to_bytes().unwrap()
        );
        for seed in 0..rounds {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let mut tensors = original.clone();
            let chosen = if seed % 3 == 0 { rng.random_range(0..tensors.len()) } else { structure };
            mutate_tensor(&mut tensors[chosen], rng);
            accepted += u64::from(check_mutant(&tensors, &samples, &format!("seed {seed}")));
        }
        assert!(0 < accepted && accepted < rounds);
    }
}

#[test]
fn any_integer_may_be_huge() {
    for (model, samples) in fit_models() {
        let mut tensors = read_tensors(&model.to_bytes().unwrap());
        let structure = tensors.iter().position(|tensor| tensor.name == "model.json").unwrap();
        let (original, mut pointers) =
            (serde_json::from_slice(&tensors[structure].bytes).unwrap(), Vec::new());
        collect_pointers(&original, String::new(), &mut pointers);
        for pointer in pointers.iter().filter(|pointer| original.pointer(pointer).unwrap().is_u64()) {
            let mut json = original.clone();
            *json.pointer_mut(pointer).unwrap() = u64::MAX.into();
            let bytes = json.to_string().into_bytes();
            (tensors[structure].shape, tensors[structure].bytes) = (vec![bytes.len()], bytes);
            let opens = check_mutant(&tensors, &samples, pointer);
            assert!(!(opens && pointer.ends_with("/encoded_dimension")), "{pointer}");
        }
    }
}
