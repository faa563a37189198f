//! The defaults for a single class, where the model is a novelty detector and there is nothing to select by.
//!
//! An image or a recording scores by its nearest training sample. An unordered set scores by its canonical angles
//! to the span of the training frames.

use subspace_core::{Angles, Size};
use subspace_datasets::Sample;
use subspace_ensemble::Ensemble;
use subspace_frame_features::{KernelParams, Sketch};

use super::{FittedStages, encoder::fit_extractor, temporal};
use crate::{
    context::Context,
    encoder::EncoderParams,
    error::Result,
    extractor::SampleKind,
    head::{CosineParams, HeadParams},
    recipe::{FrameOrder, Hyperparameters},
    subsample::Subsample,
};

const REFERENCE_DIMENSION: usize = 64;
const QUERY_DIMENSION: usize = 5;
/// Fewer features would lie mostly within the span, so they pass through a Gaussian kernel.
const MIN_LINEAR_FEATURES: usize = 8 * REFERENCE_DIMENSION;

/// The stages for a recipe that gives no head.
pub(super) fn fit_novelty_stages(
    mut params: Hyperparameters,
    samples: &[Sample],
    order: &[usize],
    context: &Context,
) -> Result<FittedStages> {
    params.head = Some(HeadParams::Cosine(CosineParams::default()));
    match &params.frame_order {
        FrameOrder::Used(encoder) => {
            return temporal::fit_temporal_stages(&params, encoder, samples, order, context);
        }
        FrameOrder::Undecided if temporal::has_recordings(&params, samples, order, context)? => {
            return temporal::fit_temporal_stages(&params, &Default::default(), samples, order, context);
        }
        _ => {}
    }
    if let EncoderParams::HsNet(hsnet) = &mut params.encoder {
        hsnet.sketch.get_or_insert(Sketch { seed: params.seed, ..Sketch::default() });
    }
    let (extractor, report) = fit_extractor(&mut params, samples, order, context)?;
    let subsample = Subsample::read(&params, samples, order, &extractor, context)?;
    if params.sample_kind == SampleKind::Set && subsample.view().iter().any(|set| set.frames.nrows() > 1) {
        let [reference_size, query_size] = [REFERENCE_DIMENSION, QUERY_DIMENSION].map(Size::Dimension);
        params.head = Some(HeadParams::Subspace(Ensemble {
            reference_size,
            query_size,
            angles: Angles::All,
            ..Ensemble::msm()
        }));
        if extractor.encoded_dimension < MIN_LINEAR_FEATURES {
            params.steps.kernel.get_or_insert(KernelParams { seed: params.seed, ..KernelParams::default() });
        }
    }
    Ok(FittedStages { params, extractor, report, subsample })
}
