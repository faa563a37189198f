//! The calibration in a model file.

use ndarray::{Array2, Ix2};
use serde::{Deserialize, Serialize};
use subspace_core::Angles;

use super::tensors::{TensorReader, TensorRef, TensorWriter};
use crate::{
    calibration::{Calibration, Population, SoftmaxScale, Trial},
    error::{Error, Result},
    head::{Head, ScoreRange},
};

/// Trials of format 1 are trusted for queries of this many frames, or of as many as the score has angles.
const MIN_FORMAT_1_FRAMES: usize = 5;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum CalibrationRecord {
    Format2 {
        trials: Vec<TrialsRecord>,
        scales: Vec<SoftmaxScale>,
        trained_classes: usize,
        min_frames: usize,
        size_offset: f32,
    },
    /// Log-odds of impostors, without their frame counts.
    Format1 { pairs: TailRecord, nearest: TailRecord, references: usize, leads: TailRecord },
}

#[derive(Serialize, Deserialize)]
pub(super) struct TrialsRecord {
    population: Population,
    scores: TensorRef,
    /// For each score: its cluster, frame count and reference count.
    keys: TensorRef,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TailRecord {
    values: TensorRef,
    /// The number of classes, or of pairs of classes, that gave the values.
    trials: usize,
}

pub(super) fn save_calibration(
    calibration: &Calibration,
    tensors: &mut TensorWriter,
) -> Result<CalibrationRecord> {
    let mut records = Vec::new();
    for (index, (&population, trials)) in calibration.trials.iter().enumerate() {
        let scores: Vec<_> = trials.iter().map(|trial| trial.score).collect();
        let keys: Vec<_> = trials
            .iter()
            .flat_map(|trial| [trial.cluster, trial.frame_count, trial.reference_count])
            .collect();
        records.push(TrialsRecord {
            population,
            scores: tensors.add_values(
                format!("calibration.{index}.scores"),
                &[trials.len()],
                scores.into(),
            )?,
            keys: tensors.add_values(format!("calibration.{index}.keys"), &[trials.len(), 3], keys.into())?,
        });
    }
    Ok(CalibrationRecord::Format2 {
        trials: records,
        scales: calibration.scales.clone(),
        trained_classes: calibration.trained_class_count,
        min_frames: calibration.min_frame_count,
        size_offset: calibration.size_offset,
    })
}

/// `head` is that of the same file.
pub(super) fn load_calibration(
    record: CalibrationRecord,
    head: Option<&Head>,
    tensors: &TensorReader,
) -> Result<Calibration> {
    match record {
        CalibrationRecord::Format2 { trials: records, scales, trained_classes, min_frames, size_offset } => {
            let is_valid = |level: &SoftmaxScale| {
                [level.frame_count, level.scale].iter().all(|value| (1e-9..1e12).contains(value))
            };
            if !scales.iter().all(is_valid)
                || !scales.is_sorted_by_key(|level| level.frame_count)
                || !(0.0..=1.0).contains(&size_offset)
            {
                return Err(Error::InvalidModel(
                    "`scales` or `size_offset` is out of range or out of order".to_owned(),
                ));
            }
            let trials = records.iter().map(|record| Ok((record.population, load_trials(record, tensors)?)));
            let trials = trials.collect::<Result<_>>()?;
            Ok(Calibration {
                trials,
                scales,
                trained_class_count: trained_classes,
                min_frame_count: min_frames,
                size_offset,
            })
        }
        CalibrationRecord::Format1 { pairs, nearest, references, leads } => {
            tensors.read_vec::<f32>(&leads.values)?;
            let Some(Head::Subspace(head)) = head else {
                return Err(Error::InvalidModel(
                    "a calibration of format 1 needs the subspace head".to_owned(),
                ));
            };
            let angle_count = match head.0.method().angles {
                Angles::First(count) => count,
                Angles::All => usize::MAX,
            };
            // Even the first angle depends on whether a query has several frames.
            let min_frame_count = angle_count.clamp(2, MIN_FORMAT_1_FRAMES);
            let reference_count = u32::try_from(references / nearest.trials.max(1)).unwrap_or(u32::MAX);
            let trials = [
                (Population::ImpostorPair, migrate_tail(&pairs, min_frame_count, 1, tensors)?),
                (
                    Population::ImpostorOfTrained,
                    migrate_tail(&nearest, min_frame_count, reference_count, tensors)?,
                ),
            ];
            Ok(Calibration {
                trials: trials.into(),
                trained_class_count: head.0.labels().len(),
                min_frame_count,
                ..Calibration::default()
            })
        }
    }
}

fn load_trials(record: &TrialsRecord, tensors: &TensorReader) -> Result<Vec<Trial>> {
    let (scores, keys): (_, Array2<u32>) =
        (tensors.read_vec(&record.scores)?, tensors.read::<_, Ix2>(&record.keys)?);
    if keys.dim() != (scores.len(), 3)
        || !keys.column(1).iter().is_sorted()
        || keys.column(1).iter().any(|&count| count == 0)
    {
        return Err(Error::InvalidModel(format!(
            "the keys of {} trials have the shape {:?}, or invalid frame counts",
            scores.len(),
            keys.shape()
        )));
    }
    let trials = scores.into_iter().zip(keys.outer_iter());
    Ok(trials
        .map(|(score, key)| Trial { score, cluster: key[0], frame_count: key[1], reference_count: key[2] })
        .collect())
}

/// The values are sorted and their classes are lost, so neighbours share a cluster. That is the worst case.
fn migrate_tail(
    record: &TailRecord,
    frame_count: usize,
    reference_count: u32,
    tensors: &TensorReader,
) -> Result<Vec<Trial>> {
    let values: Vec<f32> = tensors.read_vec(&record.values)?;
    let cluster_count = record.trials.min(values.len());
    let create = |(index, &log_odds): (usize, &f32)| Trial {
        score: ScoreRange::Unit.to_score(log_odds.into()),
        cluster: (index * cluster_count / values.len()) as u32,
        frame_count: frame_count as u32,
        reference_count,
    };
    Ok(values.iter().enumerate().map(create).collect())
}
