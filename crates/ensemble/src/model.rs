//! The fitted ensemble, with enrollment and removal of classes.

use std::{borrow::Cow, collections::BTreeMap};

use ndarray::{Array1, ArrayBase, Data, Ix2};
use serde::{Deserialize, Serialize};
use subspace_core::Gallery;
use subspace_whitening::Transform;

use crate::{
    Angles, Backend, Class, ClassBuilder, Ensemble, Error, Real, References, Result, Size, Subspace,
};

/// Transforms, and the references of each class in each transform's own coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    try_from = "ModelState<F, L>",
    bound(deserialize = "F: Real + Deserialize<'de>, L: Deserialize<'de>")
)]
pub struct Model<F: Real, L>(pub(crate) ModelState<F, L>);

/// Everything that a [`Model`] holds. `try_into` checks it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "F: Real + Deserialize<'de>, L: Deserialize<'de>"))]
pub struct ModelState<F: Real, L> {
    /// The hyperparameters.
    pub method: Ensemble,
    /// The number of values in a frame.
    #[serde(rename = "width")]
    pub feature_count: usize,
    /// The classes.
    pub labels: Vec<L>,
    /// The index in `labels` of each reference.
    pub classes: Array1<u32>,
    /// The terms of the score.
    pub spaces: Vec<Space<F>>,
    /// The eigenvalues of each member's G.
    pub spectra: Vec<Array1<F>>,
}

/// One term of the score (eq. 25): a weight, a transform and the transformed references.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "F: Real + Deserialize<'de>"))]
pub struct Space<F: Real> {
    /// The weights of all spaces sum to 1.
    pub weight: f64,
    /// `None` for MSM.
    pub transform: Option<Transform<F>>,
    /// In the transform's output coordinates.
    pub references: Gallery<F>,
    /// An upper bound on the rank of the references.
    pub largest_rank: usize,
}

impl<F: Real> Space<F> {
    pub(crate) fn transform_subspaces<'a>(
        &self,
        subspaces: &'a [Subspace<F>],
        backend: Backend<F>,
    ) -> Result<Cow<'a, [Subspace<F>]>> {
        Ok(match &self.transform {
            Some(transform) => transform.apply(subspaces, backend)?.into(),
            None => subspaces.into(),
        })
    }

    /// Two subspaces intersect in at least `query_rank + reference_rank − dimension` dimensions. If that covers
    /// every angle in the score, the score is 1 for any data.
    pub(crate) fn check_not_saturated(
        &self,
        angles: Angles,
        query_rank: usize,
        reference_rank: usize,
    ) -> Result<()> {
        let dimension = self.references.ambient_dimension();
        let query_rank = query_rank.min(dimension);
        let angle_count = match angles {
            Angles::First(count) => count.min(query_rank),
            Angles::All => query_rank,
        };
        if angle_count > 0 && query_rank + reference_rank >= dimension + angle_count {
            return Err(Error::Saturated { dimension, query: query_rank, reference: reference_rank });
        }
        Ok(())
    }

    fn validate(&self, feature_count: usize, reference_count: usize) -> std::result::Result<(), String> {
        let (input, output) = match &self.transform {
            Some(transform) => (transform.input_dimension(), transform.output_dimension()),
            None => (feature_count, feature_count),
        };
        let dimension = self.references.ambient_dimension();
        if input != feature_count {
            return Err(format!("has input dimension {input}, expected {feature_count}"));
        }
        if dimension != output {
            return Err(format!("has references of dimension {dimension}, expected {output}"));
        }
        if self.references.len() != reference_count {
            return Err(format!("has {} references, expected {reference_count}", self.references.len()));
        }
        if self.largest_rank > output {
            return Err(format!("has `largest_rank` {}, expected at most {output}", self.largest_rank));
        }
        if !(0.0..=1.0).contains(&self.weight) {
            return Err(format!("has weight {}, expected 0 to 1", self.weight));
        }
        Ok(())
    }
}

pub(crate) fn largest_rank<F: Real>(subspaces: &[Subspace<F>]) -> usize {
    subspaces.iter().map(Subspace::rank).max().unwrap_or(0)
}

impl<F: Real, L> TryFrom<ModelState<F, L>> for Model<F, L> {
    type Error = Error;

    fn try_from(state: ModelState<F, L>) -> Result<Self> {
        state.validate().map_err(Error::Malformed)?;
        Ok(Self(state))
    }
}

impl<F: Real, L> ModelState<F, L> {
    /// Returns a description of the first inconsistency.
    fn validate(&self) -> std::result::Result<(), String> {
        if self.spaces.is_empty() {
            return Err("`spaces` is empty, expected at least one".into());
        }
        for (index, space) in self.spaces.iter().enumerate() {
            space
                .validate(self.feature_count, self.classes.len())
                .map_err(|reason| format!("`spaces[{index}]` {reason}"))?;
        }
        if !self.classes.is_standard_layout() {
            return Err("`classes` is not contiguous".into());
        }
        let label_count = self.labels.len();
        match self.classes.iter().find(|&&class| class as usize >= label_count) {
            Some(class) => Err(format!("`classes` contains {class}, expected indices below {label_count}")),
            None => Ok(()),
        }
    }
}

impl<F: Real, L> Model<F, L> {
    pub(crate) fn new(
        method: Ensemble,
        feature_count: usize,
        transforms: Vec<Option<Transform<F>>>,
        spectra: Vec<Array1<F>>,
    ) -> Result<Self> {
        let weights =
            if method.weights.is_empty() { vec![1.0; transforms.len()] } else { method.weights.clone() };
        let total: f64 = weights.iter().sum();
        if weights.len() != transforms.len()
            || weights.iter().any(|&weight| weight < 0.0)
            || !total.is_normal()
        {
            return Err(Error::Weights { transforms: transforms.len(), weights });
        }
        let spaces = transforms.into_iter().zip(weights).map(|(transform, weight)| Space {
            weight: weight / total,
            references: Gallery::new(transform.as_ref().map_or(feature_count, Transform::output_dimension)),
            largest_rank: 0,
            transform,
        });
        let spaces = spaces.collect();
        ModelState { method, feature_count, labels: Vec::new(), classes: Array1::zeros(0), spaces, spectra }
            .try_into()
    }

    /// The fitted parts, for a file format.
    pub fn state(&self) -> &ModelState<F, L> {
        &self.0
    }

    /// The hyperparameters that the model was fitted with.
    pub fn method(&self) -> &Ensemble {
        &self.0.method
    }

    /// The number of features per frame.
    pub fn feature_count(&self) -> usize {
        self.0.feature_count
    }

    /// The class labels: the training classes in sorted order, then the enrolled classes in order of enrollment.
    pub fn labels(&self) -> &[L] {
        &self.0.labels
    }

    /// The number of reference subspaces.
    pub fn reference_count(&self) -> usize {
        self.0.classes.len()
    }

    /// An upper bound on the memory used by the references, in bytes.
    pub fn reference_bytes(&self) -> usize {
        let values =
            self.0.spaces.iter().map(|space| space.largest_rank * space.references.ambient_dimension());
        self.reference_count() * values.sum::<usize>() * size_of::<F>()
    }

    /// A model with the same transforms and no classes. It stores one reference per enrolled set, so the sets can
    /// be sharded arbitrarily over several such models.
    pub fn empty_gallery(&self) -> Result<Self> {
        let method = Ensemble { references: References::PerSet, ..self.0.method.clone() };
        let transforms = self.0.spaces.iter().map(|space| space.transform.clone()).collect();
        Self::new(method, self.0.feature_count, transforms, self.0.spectra.clone())
    }

    /// The eigenvalues of each member's G in descending order. Empty if there are no weightings.
    pub fn spectra(&self) -> &[Array1<F>] {
        &self.0.spectra
    }

    pub(crate) fn check_feature_count(&self, found: usize) -> Result<()> {
        if found == self.feature_count() {
            Ok(())
        } else {
            Err(Error::Dimension { found, expected: self.feature_count() })
        }
    }
}

impl<F: Real, L: Ord + Clone> Model<F, L> {
    /// Adds a class, or more references to a known one, without refitting the transforms.
    pub fn enroll(&mut self, label: L, sets: &[ArrayBase<impl Data<Elem = F>, Ix2>]) -> Result<()> {
        let mut class = ClassBuilder::for_enrollment(self.method(), F::faer());
        for (index, set) in sets.iter().enumerate() {
            class.push(set.view(), None).map_err(|error| error.in_set(index))?;
        }
        self.enroll_classes(vec![(label, class.finish()?)], F::faer())
    }

    /// Like [`Model::enroll`], for prebuilt classes. On error the model is unchanged.
    pub fn enroll_classes(&mut self, classes: Vec<(L, Class<F>)>, backend: Backend<F>) -> Result<()> {
        let mut label_indices: BTreeMap<_, _> = self.0.labels.iter().cloned().zip(0..).collect();
        let (mut labels, mut reference_classes, mut references, mut max_set_length) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for (label, class) in classes {
            self.check_feature_count(class.feature_count())?;
            let next = label_indices.len() as u32;
            let class_index = *label_indices.entry(label).or_insert_with_key(|label| {
                labels.push(label.clone());
                next
            });
            reference_classes.extend(class.references.iter().map(|_| class_index));
            references.extend(class.references);
            max_set_length = max_set_length.max(class.longest_set);
        }
        let mut galleries = Vec::new();
        for space in &self.0.spaces {
            let mapped = space.transform_subspaces(&references, backend)?;
            let rank = largest_rank(&mapped);
            let query = match self.0.method.query_size {
                Size::Dimension(dimension) => dimension.min(max_set_length),
                Size::Energy(_) => rank,
            };
            space.check_not_saturated(self.0.method.angles, query, rank)?;
            let mut gallery = space.references.clone();
            mapped.iter().try_for_each(|reference| gallery.push(reference))?;
            galleries.push((gallery, rank));
        }
        for (space, (gallery, rank)) in self.0.spaces.iter_mut().zip(galleries) {
            space.references = gallery;
            space.largest_rank = space.largest_rank.max(rank);
        }
        self.0.labels.extend(labels);
        self.0.classes = self.0.classes.iter().copied().chain(reference_classes).collect();
        Ok(())
    }

    /// Removes a class and its references. The transforms are unchanged.
    pub fn remove(&mut self, label: &L) -> Result<()> {
        let ModelState { labels, classes, spaces, .. } = &mut self.0;
        let removed = labels.iter().position(|other| other == label).ok_or(Error::UnknownClass)?;
        if labels.len() == 1 {
            return Err(Error::LastClass);
        }
        // Modify copies, so that a corrupt block in one space leaves the model unchanged.
        let mut galleries: Vec<_> = spaces.iter().map(|space| space.references.clone()).collect();
        for gallery in &mut galleries {
            gallery.retain(|reference| classes[reference] as usize != removed)?;
        }
        spaces.iter_mut().zip(galleries).for_each(|(space, gallery)| space.references = gallery);
        labels.remove(removed);
        let kept = classes.iter().filter(|&&class| class as usize != removed);
        *classes = kept.map(|&class| class - u32::from(class as usize > removed)).collect();
        Ok(())
    }
}
