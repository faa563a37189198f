//! The network with a linear SVM on top.

use std::ops::ControlFlow;

use ndarray::{Array1, Array2, ArrayView1};
use serde::{Deserialize, Serialize};
use subspace_linear_svm::{Features, LinearSvm, SvmParams};

use crate::{AsImage, ByteFeatures, Error, Network, NetworkParams, Preset, Result};

/// The number of images whose features are in memory during prediction.
const BATCH_SIZE: usize = 256;

/// Hyperparameters of a [`Classifier`]. A [`Preset`] converts into them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassifierParams {
    /// The feature extractor.
    pub network: NetworkParams,
    /// The SVM on its features.
    pub svm: SvmParams,
}

impl From<Preset> for ClassifierParams {
    fn from(preset: Preset) -> Self {
        Self { network: preset.network(), svm: preset.svm() }
    }
}

impl ClassifierParams {
    /// Learns from images of one size whose labels are class indices from 0.
    /// Their features are held in memory, at one byte each.
    pub fn fit(&self, images: &[impl AsImage], labels: &[usize]) -> Result<Classifier> {
        self.fit_partly_labelled(images, &labels.iter().copied().map(Some).collect::<Vec<_>>())
    }

    /// Like [`Self::fit`], with optional labels. PCA banks learn from those too.
    pub fn fit_partly_labelled(
        &self,
        images: &[impl AsImage],
        labels: &[Option<usize>],
    ) -> Result<Classifier> {
        if labels.len() != images.len() {
            return Err(Error::LabelCount { images: images.len(), labels: labels.len() });
        }
        let network = self.network.fit(images, labels)?;
        let labelled =
            images.iter().zip(labels).filter_map(|(image, &label)| Some((image.as_image(), label?)));
        let (images, labels): (Vec<_>, Vec<_>) = labelled.unzip();
        let features = network.extract_bytes(&images)?;
        let svm = self.svm.train(&features.view()?, &labels, &mut |_| ControlFlow::Continue(()))?;
        Ok(Classifier { network, svm })
    }
}

/// A trained image classifier.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "UncheckedClassifier")]
pub struct Classifier {
    network: Network,
    svm: LinearSvm,
}

#[derive(Deserialize)]
struct UncheckedClassifier {
    network: Network,
    svm: LinearSvm,
}

impl TryFrom<UncheckedClassifier> for Classifier {
    type Error = Error;

    fn try_from(UncheckedClassifier { network, svm }: UncheckedClassifier) -> Result<Self> {
        Self::new(network, svm)
    }
}

impl Classifier {
    /// Combines a network and an SVM that was trained on its features.
    pub fn new(network: Network, svm: LinearSvm) -> Result<Self> {
        let (found, expected) = (svm.weights().ncols(), network.feature_count());
        if found != expected {
            return Err(Error::Incomplete { what: "weights per class", found, expected });
        }
        Ok(Self { network, svm })
    }

    /// The feature extractor.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The SVM, which also reports whether training converged.
    pub fn svm(&self) -> &LinearSvm {
        &self.svm
    }

    /// The SVM's scores, images × classes.
    pub fn scores(&self, images: &[impl AsImage]) -> Result<Array2<f32>> {
        let mut scores = Array2::zeros((0, self.svm.biases().len()));
        self.for_each_batch(images, |features| {
            scores
                .append(ndarray::Axis(0), self.svm.decision_function(features)?.view())
                .expect("one column per class");
            Ok(())
        })?;
        Ok(scores)
    }

    /// The class of each image.
    pub fn predict(&self, images: &[impl AsImage]) -> Result<Array1<usize>> {
        let mut classes = Vec::with_capacity(images.len());
        self.for_each_batch(images, |features| {
            classes.extend(self.svm.classify(features)?);
            Ok(())
        })?;
        Ok(classes.into())
    }

    fn for_each_batch(
        &self,
        images: &[impl AsImage],
        mut visit: impl FnMut(&Features) -> Result<()>,
    ) -> Result<()> {
        // Checked first, so that an error gives the image's index in the whole slice.
        let images = crate::image::borrow_images(images);
        crate::image::check_images(&images, self.network.shape())?;
        images.chunks(BATCH_SIZE).try_for_each(|batch| visit(&self.network.extract_bytes(batch)?.view()?))
    }
}

impl ByteFeatures {
    /// A view of the rows as SVM input.
    pub fn view(&self) -> Result<Features<'_>> {
        Ok(Features::bytes(self.bytes.view(), ArrayView1::from(&self.scales))?)
    }
}
