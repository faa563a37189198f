//! The subspace head's fast evaluator.
//!
//! Every subspace of a fold is fitted once, at its largest dimension. Smaller ones are its leading basis vectors,
//! and weightings share a spectrum, so a candidate costs little more than its scoring.

use std::sync::Mutex;

use ndarray::{Array2, ArrayView2, s};
use subspace_core::{Size, Subspace, SubspaceParams};
use subspace_ensemble::{Class, Ensemble, Members, References, Spectrum};
use subspace_linalg_backend::Backend;

use crate::{
    error::Result,
    frames::{LabelledFrames, concatenate_rows},
    labels::group_indices,
    parallel::try_map,
};

/// A class subspace is fitted to at most this many frames.
const MAX_CLASS_FRAMES: usize = 256;
/// The largest dimensions that are evaluated, for a class and for one set.
pub(super) const MAX_CLASS_DIMENSION: usize = 64;
pub(super) const MAX_SET_DIMENSION: usize = 25;

/// The hyperparameters that G depends on.
type SpectrumKey = (Size, Members);

pub(super) struct SubspaceCache {
    pub classes: Vec<Subspace<f32>>,
    /// For each class; empty unless sets are held out whole.
    sets: Vec<Vec<Subspace<f32>>>,
    pub queries: Vec<Subspace<f32>>,
    spectra: Mutex<Vec<(SpectrumKey, Vec<Spectrum<f32>>)>>,
}

impl SubspaceCache {
    pub(super) fn fit(
        training: &[LabelledFrames],
        queries: &[Array2<f32>],
        has_whole_sets: bool,
        backend: Backend<f32>,
    ) -> Result<Self> {
        let fit = |frames: ArrayView2<f32>, dimension| -> Result<_> {
            Ok(SubspaceParams::new(Size::Dimension(dimension)).backend(backend).fit(frames)?)
        };
        let classes = try_map(&group_indices(training.iter().map(|set| set.class)), |members| {
            let sets = members.iter().map(|&index| training[index].frames);
            let frames = concatenate_rows(sets.clone())?;
            let stride = frames.nrows().div_ceil(MAX_CLASS_FRAMES);
            let set_subspaces = sets.filter(|_| has_whole_sets).map(|set| fit(set.view(), MAX_SET_DIMENSION));
            Ok((
                fit(frames.slice(s![..;stride, ..]), MAX_CLASS_DIMENSION)?,
                set_subspaces.collect::<Result<_>>()?,
            ))
        })?;
        let queries = try_map(queries, |frames| fit(frames.view(), MAX_SET_DIMENSION))?;
        let (classes, sets) = classes.into_iter().unzip();
        Ok(Self { classes, sets, queries, spectra: Mutex::default() })
    }

    pub(super) fn feature_count(&self) -> usize {
        self.classes[0].ambient_dimension()
    }

    /// The scores, queries × classes.
    pub(super) fn score(&self, method: &Ensemble, backend: Backend<f32>) -> Result<Array2<f32>> {
        let truncate = |subspace: &Subspace<f32>, size| subspace.truncated(get_dimension(size));
        // The final subspaces may reach ranks that a fold's frames do not, so the check is on the dimensions.
        let (query, reference) = (get_dimension(method.query_size), get_dimension(method.reference_size));
        if query + reference > self.feature_count() {
            return Err(subspace_ensemble::Error::Saturated {
                dimension: self.feature_count(),
                query,
                reference,
            }
            .into());
        }
        let mut classes = Vec::new();
        for (index, (class, sets)) in self.classes.iter().zip(&self.sets).enumerate() {
            let references =
                if method.references == References::PerSet { sets } else { std::slice::from_ref(class) };
            let references = references.iter().map(|reference| truncate(reference, method.reference_size));
            classes.push((
                index.to_string(),
                Class::new(truncate(class, method.training_size), references.collect()),
            ));
        }

        // Each fold has its own cache and is scored by one task, so the lock is never contended.
        let mut spectra = self.spectra.lock().expect("no task panics with the lock");
        let key = (method.training_size, method.members);
        if !method.weightings.is_empty() && spectra.iter().all(|(cached, _)| *cached != key) {
            spectra.push((
                key,
                method.compute_spectra(Vec::from_iter(classes.iter().map(|(_, class)| class)), backend)?,
            ));
        }
        let spectra =
            spectra.iter().find(|(cached, _)| *cached == key).map_or(&[][..], |(_, spectra)| spectra);
        let mut model = method.apply_weightings(self.feature_count(), spectra)?;
        model.enroll_classes(classes, backend)?;
        let queries: Vec<_> = self.queries.iter().map(|query| truncate(query, method.query_size)).collect();
        Ok(model.score_subspaces(&queries, backend)?)
    }
}

/// The search evaluates only sizes that are dimensions.
pub(super) fn get_dimension(size: Size) -> usize {
    match size {
        Size::Dimension(dimension) => dimension,
        Size::Energy(_) => MAX_CLASS_DIMENSION,
    }
}
