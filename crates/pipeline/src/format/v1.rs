//! The JSON of format 1, and its migration to format 2. The tensors need no migration.

use serde::Deserialize;
use serde_json::Value;
use subspace_frame_features::{Centre, Colour, Pixels, Preparation, Sketch, Stack, TimeIndex};

use super::calibration::CalibrationRecord;
use super::input::InputRecord;
use super::v2::{
    self, EncoderRecord, HeadRecord, KernelRecord, LinearRecord, NetworkRecord, PcaRecord, PreprocessRecord,
    RecipeRecord, SubspaceRecord, TransformRecord,
};
use crate::{
    model::LabelType,
    recipe::{ImageRecipe, SetRecipe},
    selection::Choice,
};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ModelRecord {
    Sets(Box<SetModelRecord>),
    Images(Box<ImageModelRecord>),
}

#[derive(Deserialize)]
struct SetModelRecord {
    features: FeaturesRecord,
    ensemble: SubspaceRecord,
    #[serde(default)]
    label_type: LabelType,
}

#[derive(Deserialize)]
struct FeaturesRecord {
    recipe: SetRecipe,
    choices: Vec<Choice>,
    calibration: Result<CalibrationRecord, String>,
    reader: ReaderRecord,
    steps: StepsRecord,
}

#[derive(Deserialize)]
struct ReaderRecord {
    width: u32,
    column_names: Vec<String>,
    kind: ReaderKind,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ReaderKind {
    Vectors,
    Histograms {
        preparation: Preparation,
        network: NetworkRecord,
        sketch: Sketch,
    },
    Pixels(Pixels),
    #[cfg(feature = "onnx")]
    Onnx(crate::encoder::Onnx),
}

#[derive(Deserialize)]
struct StepsRecord {
    pca: Option<PcaRecord>,
    centre: Option<Centre>,
    stack: Option<Stack>,
    time_index: Option<TimeIndex>,
    kernel: Option<KernelRecord>,
}

#[derive(Deserialize)]
struct ImageModelRecord {
    network: NetworkRecord,
    classes: Option<LinearRecord>,
    choices: Vec<Choice>,
    #[serde(default)]
    label_type: LabelType,
}

pub(super) fn migrate(mut json: Value) -> serde_json::Result<v2::ModelRecord> {
    replace_infinities(&mut json);
    Ok(match serde_json::from_value(json)? {
        ModelRecord::Sets(model) => migrate_sets(*model),
        ModelRecord::Images(model) => migrate_images(*model)?,
    })
}

/// Format 1 spells an infinite hyperparameter as text. The largest `f32` has the same effect.
fn replace_infinities(json: &mut Value) {
    const TEXT_FIELDS: [&str; 2] = ["model", "value"];
    match json {
        Value::Array(items) => items.iter_mut().for_each(replace_infinities),
        Value::Object(fields) => {
            for (_, value) in fields
                .iter_mut()
                .filter(|(key, value)| !(value.is_string() && TEXT_FIELDS.contains(&key.as_str())))
            {
                match value.as_str() {
                    Some("inf") => *value = f32::MAX.into(),
                    Some("-inf") => *value = f32::MIN.into(),
                    _ => replace_infinities(value),
                }
            }
        }
        _ => {}
    }
}

fn migrate_sets(SetModelRecord { features, ensemble, label_type }: SetModelRecord) -> v2::ModelRecord {
    let FeaturesRecord { recipe, choices, calibration, reader, steps } = features;
    let input = InputRecord::from_feature_names(reader.column_names);
    let (preprocess, encoder) = match reader.kind {
        ReaderKind::Vectors => (PreprocessRecord::Vectors, EncoderRecord::Identity),
        ReaderKind::Histograms { preparation, network, sketch } => (
            PreprocessRecord::Resize { crop: preparation.crop },
            EncoderRecord::HsNet { network, sketch: Some(sketch) },
        ),
        ReaderKind::Pixels(pixels) => (PreprocessRecord::Images, EncoderRecord::Pixels(pixels)),
        #[cfg(feature = "onnx")]
        ReaderKind::Onnx(onnx) => (PreprocessRecord::Images, EncoderRecord::Onnx(onnx)),
    };
    let transforms = [
        steps.pca.map(TransformRecord::Pca),
        steps.centre.map(TransformRecord::Centre),
        steps.stack.map(TransformRecord::Stack),
        steps.time_index.map(TransformRecord::TimeIndex),
        steps.kernel.map(TransformRecord::Kernel),
    ];
    v2::ModelRecord {
        recipe: RecipeRecord::Sets(recipe),
        label_type,
        choices,
        validation: None,
        temporal: None,
        frame_counts: Default::default(),
        input,
        preprocess,
        encoder,
        encoded_dimension: reader.width,
        transforms: transforms.into_iter().flatten().collect(),
        head: Some(HeadRecord::Subspace(ensemble)),
        calibration,
    }
}

/// Format 1 stores no recipe for images, since the network and the SVM imply it.
fn migrate_images(
    ImageModelRecord { network, classes, choices, label_type }: ImageModelRecord,
) -> serde_json::Result<v2::ModelRecord> {
    use serde::de::Error;
    let shape = network.shape;
    let feature_count =
        hsnet::Learner::new(network.params.clone(), shape).and_then(|learner| learner.feature_count());
    let recipe = ImageRecipe {
        size: Some([shape.height, shape.width]),
        colour: Colour::from_channel_count(shape.channels),
        network: Some(network.params.clone()),
        svm: classes.as_ref().map(|head| head.params.clone()),
        ..ImageRecipe::default()
    };
    Ok(v2::ModelRecord {
        recipe: RecipeRecord::Images(recipe),
        label_type,
        choices,
        validation: None,
        temporal: None,
        frame_counts: Default::default(),
        input: InputRecord::default(),
        preprocess: PreprocessRecord::Resize { crop: 1.0 },
        encoder: EncoderRecord::HsNet { network, sketch: None },
        encoded_dimension: feature_count.map_err(Error::custom)?.try_into().map_err(Error::custom)?,
        transforms: Vec::new(),
        head: classes.map(HeadRecord::Linear),
        calibration: Err("format 1 has no calibration for single images".to_owned()),
    })
}
