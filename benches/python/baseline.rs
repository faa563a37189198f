//! The Rust side of `overhead.py`. For each input line `CALL DATA COUNT REPEATS`, it repeats that call on the first
//! `COUNT` samples, and prints the mean time in seconds. The files are in the current directory.

use std::{collections::HashMap, hint::black_box, io, time::Instant};

use anyhow::{Context as _, Result, bail};
use subspace_core::{Angles, Gallery, Scorer};
use subspace_pipeline::{
    Context, Frames, Image, Model, Sample,
    ndarray::{Array1, Array3, Axis, s},
};

fn main() -> Result<()> {
    let read = |name: &str| ndarray_npy::read_npy::<_, Array3<f32>>(format!("{name}.npy"));
    let (sets, bases) = (read("sets")?, read("bases")?);
    let images = ndarray_npy::read_npy::<_, Array3<u8>>("images.npy")?.insert_axis(Axis(3));
    let (mut models, mut labels) = (HashMap::new(), HashMap::new());
    for name in ["sets", "images"] {
        models.insert(name, Model::load(format!("{name}.model"))?);
        labels.insert(name, ndarray_npy::read_npy::<_, Array1<i64>>(format!("{name}-labels.npy"))?);
    }
    let context = Context::default();
    for line in io::stdin().lines() {
        let line = line?;
        let [call, data, count, repeats] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("invalid line {line:?}, expected CALL DATA COUNT REPEATS")
        };
        let (count, model): (usize, _) =
            (count.parse()?, models.get(data).context("DATA must be sets or images")?);
        let set = |i| Sample::new("", Frames::Vectors(sets.index_axis(Axis(0), i).into()));
        let image = |i| Image::Bytes(images.index_axis(Axis(0), i).into());
        let sample = |i| if data == "sets" { set(i) } else { Sample::new("", image(i)) };
        // Python receives arrays, so the conversion to samples is timed here too.
        let samples = || Vec::from_iter((0..count).map(sample));
        let labelled = || {
            Vec::from_iter(
                samples()
                    .into_iter()
                    .zip(&labels[data])
                    .map(|(sample, label)| sample.labelled(label.to_string())),
            )
        };
        let all_images = || Sample::new("", Frames::Images((0..count).map(image).collect()));
        let (repeats, start): (u32, _) = (repeats.parse()?, Instant::now());
        for _ in 0..repeats {
            match call {
                "fit" => drop(black_box(model.recipe().fit(&labelled(), &context)?)),
                "predict" => drop(black_box(model.predict(&samples(), 1, &context)?)),
                "class_scores" => drop(black_box(model.scores(&samples(), &context)?)),
                "transform" => drop(black_box(model.extract(&all_images(), &context)?)),
                "verify" => {
                    let pairs = Vec::from_iter((0..count / 2).zip(count / 2..));
                    black_box(model.verify(&samples(), &pairs, &context)?);
                }
                "pairwise_similarity" => {
                    let gallery = || Gallery::from_bases(bases.slice(s![..count, .., ..]));
                    black_box(Scorer::new(Angles::First(1)).all_pairs(&gallery()?, &gallery()?)?);
                }
                _ => bail!("unknown call {call:?}"),
            }
        }
        println!("{}", start.elapsed().as_secs_f64() / f64::from(repeats));
    }
    Ok(())
}
