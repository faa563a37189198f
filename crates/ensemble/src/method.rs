//! The hyperparameters of a method, and fitting.

use std::{collections::BTreeMap, num::NonZeroUsize};

use ndarray::{ArrayBase, Data, Ix2};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use subspace_whitening::Spectrum;

use crate::{
    Angles, Backend, Bagging, Band, Class, ClassBuilder, Error, Members, Model, Real, Result, Size,
    Weighting, error::collect_in_order,
};

/// The granularity of the reference subspaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum References {
    /// One subspace per class, fitted on all its frames.
    #[default]
    PerClass,
    /// One subspace per training set. A class's score is the maximum over its references.
    PerSet,
}

/// A mutual subspace method. The default is MSM.
///
/// Every member fits one transform for each weighting, and the score is the weighted mean of the
/// similarities under all transforms (eq. 25).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ensemble {
    /// The weightings of the eigenvectors of G. If empty, subspaces are not transformed.
    pub weightings: Vec<Weighting>,
    /// The classes on which each member is fitted.
    pub members: Members,
    /// One weight per transform, in member-major order; uniform if empty. They are normalized to sum to 1.
    pub weights: Vec<f64>,
    /// The number of canonical angles that the similarity averages (eq. 5).
    pub angles: Angles,
    /// Whether there is one reference per class or per set.
    pub references: References,
    /// The size of the class subspaces that make up G, N_p.
    pub training_size: Size,
    /// The size of a reference subspace.
    pub reference_size: Size,
    /// The size of a query's subspace.
    pub query_size: Size,
    /// The dimension to which both subspaces are truncated in verification. `None` disables truncation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pair_dimension: Option<NonZeroUsize>,
}

impl Default for Ensemble {
    fn default() -> Self {
        Self {
            weightings: Vec::new(),
            members: Members::All,
            weights: Vec::new(),
            angles: Angles::First(1),
            references: References::PerClass,
            training_size: Size::Dimension(20),
            reference_size: Size::Dimension(5),
            query_size: Size::Dimension(5),
            pair_dimension: None,
        }
    }
}

impl Ensemble {
    /// Checks the hyperparameters that do not depend on the data.
    pub fn validate(&self) -> Result<()> {
        for size in [self.training_size, self.reference_size, self.query_size] {
            size.validate()?;
        }
        self.angles.validate()?;
        self.weightings.iter().try_for_each(Weighting::validate)?;
        self.members.validate()
    }

    /// The mutual subspace method.
    pub fn msm() -> Self {
        Self::default()
    }

    /// Constrained MSM, which excludes the `drop` leading eigenvectors of G.
    pub fn cmsm(drop: usize) -> Self {
        Self::weighted([Weighting::Difference { drop }])
    }

    /// Multiple constrained MSM.
    pub fn mcmsm(drop: usize) -> Self {
        Self::cmsm(drop).members(Bagging::default())
    }

    /// Whitened MSM.
    pub fn wmsm() -> Self {
        Self::pwmsm(Band::ALL)
    }

    /// Multiple whitened MSM.
    pub fn mwmsm() -> Self {
        Self::mpwmsm(Band::ALL)
    }

    /// Pseudo-whitened MSM.
    pub fn pwmsm(band: Band) -> Self {
        Self::weighted([Weighting::Band(band)])
    }

    /// Multiple pseudo-whitened MSM.
    pub fn mpwmsm(band: Band) -> Self {
        Self::pwmsm(band).members(Bagging::default())
    }

    /// Any list of weightings, such as one ridge or several bands.
    pub fn weighted(weightings: impl Into<Vec<Weighting>>) -> Self {
        Self { weightings: weightings.into(), ..Self::default() }
    }

    /// Sets the classes on which each member is fitted.
    pub fn members(self, members: impl Into<Members>) -> Self {
        Self { members: members.into(), ..self }
    }

    /// Sets the number of angles that the similarity averages.
    pub fn similarity(self, angles: Angles) -> Self {
        Self { angles, ..self }
    }

    /// Sets the dimensions of the training subspaces, and of the references and queries.
    pub fn dimensions(self, training: usize, sets: usize) -> Self {
        let sets = Size::Dimension(sets);
        Self { training_size: Size::Dimension(training), reference_size: sets, query_size: sets, ..self }
    }

    /// Fits on `sets` (one frame per row) with one label per set. A class may have any number of sets.
    pub fn fit<F: Real, L: Ord + Clone>(
        &self,
        sets: &[ArrayBase<impl Data<Elem = F> + Sync, Ix2>],
        labels: &[L],
    ) -> Result<Model<F, L>> {
        self.fit_with(sets, labels, None, F::faer())
    }

    /// As [`Ensemble::fit`], on any backend, and with the group of each set for [`Members::Groups`].
    pub fn fit_with<F: Real, L: Ord + Clone>(
        &self,
        sets: &[ArrayBase<impl Data<Elem = F> + Sync, Ix2>],
        labels: &[L],
        groups: Option<&[usize]>,
        backend: Backend<F>,
    ) -> Result<Model<F, L>> {
        for (found, what) in [(labels.len(), "labels"), (groups.map_or(sets.len(), <[_]>::len), "groups")] {
            if found != sets.len() {
                return Err(Error::Count { sets: sets.len(), found, what });
            }
        }
        if let Some(index) = sets.iter().position(|set| set.ncols() != sets[0].ncols()) {
            return Err(
                Error::Dimension { found: sets[index].ncols(), expected: sets[0].ncols() }.in_set(index)
            );
        }
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for (index, label) in labels.iter().enumerate() {
            by_label.entry(label).or_default().push(index);
        }
        let (labels, indices): (Vec<_>, Vec<_>) = by_label.into_iter().unzip();
        let classes = collect_in_order(indices.par_iter().map(|indices| {
            let mut class = ClassBuilder::new(self, backend);
            for &i in indices {
                class
                    .push(sets[i].view(), groups.map(|groups| groups[i]))
                    .map_err(|error| error.in_set(i))?;
            }
            class.finish()
        }))?;
        self.fit_classes(labels.into_iter().cloned().zip(classes).collect(), backend)
    }

    /// Fits on classes built by a [`ClassBuilder`] with the same hyperparameters, and enrolls them.
    pub fn fit_classes<F: Real, L: Ord + Clone>(
        &self,
        classes: Vec<(L, Class<F>)>,
        backend: Backend<F>,
    ) -> Result<Model<F, L>> {
        if classes.len() < 2 {
            return Err(Error::TooFewClasses(classes.len()));
        }
        let mut model = self.fit_transforms(classes.iter().map(|(_, class)| class), backend)?;
        model.enroll_classes(classes, backend)?;
        Ok(model)
    }

    /// Fits only the transforms. The model can verify pairs, and has no classes until they are enrolled.
    pub fn fit_transforms<'a, F: Real, L>(
        &self,
        classes: impl IntoIterator<Item = &'a Class<F>>,
        backend: Backend<F>,
    ) -> Result<Model<F, L>> {
        let classes: Vec<_> = classes.into_iter().collect();
        let feature_count = classes.first().ok_or(Error::TooFewClasses(0))?.feature_count();
        self.apply_weightings(feature_count, &self.compute_spectra(classes, backend)?)
    }

    /// The first step of [`Ensemble::fit_transforms`]: each member's spectrum. Empty if there are no weightings.
    ///
    /// This is the expensive step. Methods with equal `members` and `training_size` can share its result.
    pub fn compute_spectra<'a, F: Real>(
        &self,
        classes: impl IntoIterator<Item = &'a Class<F>>,
        backend: Backend<F>,
    ) -> Result<Vec<Spectrum<F>>> {
        if self.weightings.is_empty() {
            return Ok(Vec::new());
        }
        let members = self.members.select_subspaces(&classes.into_iter().collect::<Vec<_>>())?;
        collect_in_order(members.into_par_iter().map(|subspaces| Ok(Spectrum::of(subspaces, backend)?)))
    }

    /// The second step of [`Ensemble::fit_transforms`]: builds the transforms for frames of `feature_count`
    /// features.
    pub fn apply_weightings<F: Real, L>(
        &self,
        feature_count: usize,
        spectra: &[Spectrum<F>],
    ) -> Result<Model<F, L>> {
        if self.weightings.is_empty() {
            return Model::new(self.clone(), feature_count, vec![None], Vec::new());
        }
        let mut transforms = Vec::new();
        for spectrum in spectra {
            for &weighting in &self.weightings {
                transforms.push(Some(spectrum.transform(weighting)?));
            }
        }
        let values = spectra.iter().map(|spectrum| spectrum.values().to_owned());
        Model::new(self.clone(), feature_count, transforms, values.collect())
    }
}
