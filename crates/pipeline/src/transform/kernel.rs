//! The kernel map. Its landmarks are training frames, so it records their classes and can forget one.

use serde::{Deserialize, Serialize};
use subspace_frame_features::KernelMap;
use subspace_linalg_backend::Backend;

use crate::error::{Error, Result};

/// The landmarks of a removed class are replaced by means of this many of them.
const CLASS_GROUP_SIZE: usize = 4;
/// If the landmarks' classes are unknown, all are replaced, so more of them must remain.
const UNKNOWN_GROUP_SIZE: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub map: KernelMap,
    /// `None` for a model of format 1, which did not record them.
    pub sources: Option<LandmarkSources>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LandmarkSources {
    /// An index into `labels` for each of the first landmarks. The others are not training frames.
    pub classes: Vec<usize>,
    /// `None` for unlabelled samples and removed classes.
    pub labels: Vec<Option<String>>,
}

impl Kernel {
    pub(crate) fn validate(&self) -> Result<()> {
        let found = self.sources.as_ref().map_or(0, |sources| sources.classes.len());
        let expected = self.map.state().landmarks.nrows();
        if found > expected {
            return Err(Error::InvalidModel(format!(
                "the kernel has {found} landmark classes, expected at most {expected}"
            )));
        }
        Ok(())
    }

    /// Replaces every landmark that is, or may be, a frame of this class.
    pub(crate) fn forget_class(&mut self, label: &str, backend: Backend<f32>) -> Result<()> {
        let Some(sources) = &mut self.sources else {
            let all = Vec::from_iter(0..self.map.state().landmarks.nrows());
            self.map = self.map.merge_landmarks(&all, UNKNOWN_GROUP_SIZE, backend)?;
            self.sources = Some(LandmarkSources::default());
            return Ok(());
        };
        let Some(class) = sources.labels.iter().position(|known| known.as_deref() == Some(label)) else {
            return Ok(());
        };
        let indices: Vec<_> =
            (0..sources.classes.len()).filter(|&index| sources.classes[index] == class).collect();
        if !indices.is_empty() {
            self.map = self.map.merge_landmarks(&indices, CLASS_GROUP_SIZE, backend)?;
        }
        sources.classes.retain(|&other| other != class);
        sources.labels[class] = None;
        Ok(())
    }
}
