//! Selection of the training classes of each ensemble member.

use std::collections::BTreeMap;

use rand::{SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::{Class, Error, Real, Result, Subspace};

/// The classes on which each ensemble member fits its transforms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Members {
    /// One member, fitted on all classes.
    #[default]
    All,
    /// One member per random subset of the classes.
    Bagging(Bagging),
    /// One member per group of training sets, ordered by group index.
    Groups,
}

/// Random subsets of the classes, each sampled without replacement (section 3.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bagging {
    /// The number of members, M.
    pub count: usize,
    /// The number of classes per member, L′. Defaults to two thirds of the classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classes: Option<usize>,
    /// The random seed.
    pub seed: u64,
}

impl Default for Bagging {
    fn default() -> Self {
        Self { count: 10, classes: None, seed: 0 }
    }
}

impl From<Bagging> for Members {
    fn from(bagging: Bagging) -> Self {
        Self::Bagging(bagging)
    }
}

impl Members {
    pub(crate) fn validate(self) -> Result<()> {
        match self {
            Self::Bagging(Bagging { count, .. }) if !(1..=10_000).contains(&count) => {
                let found = count as f64;
                Err(subspace_core::Error::Parameter {
                    name: "the number of members",
                    found,
                    allowed: "1 to 10,000",
                }
                .into())
            }
            _ => Ok(()),
        }
    }

    /// The class subspaces from which each member's G is computed.
    pub(crate) fn select_subspaces<'a, F: Real>(
        self,
        classes: &[&'a Class<F>],
    ) -> Result<Vec<Vec<&'a Subspace<F>>>> {
        match self {
            Self::All => Ok(vec![classes.iter().flat_map(|class| class.training.values()).collect()]),
            Self::Groups => {
                let mut groups = BTreeMap::<_, Vec<_>>::new();
                for (group, subspace) in classes.iter().flat_map(|class| &class.training) {
                    groups.entry(group).or_default().push(subspace);
                }
                Ok(groups.into_values().collect())
            }
            Self::Bagging(Bagging { count, classes: sample_size, seed }) => {
                let available = classes.len();
                let sample_size = sample_size.unwrap_or((2 * available).div_ceil(3));
                self.validate()?;
                if !(1..=available).contains(&sample_size) {
                    return Err(Error::Bagging { classes: sample_size, available });
                }
                let mut rng = ChaCha8Rng::seed_from_u64(seed);
                let samples = (0..count).map(|_| index::sample(&mut rng, available, sample_size));
                Ok(samples
                    .map(|sample| sample.iter().flat_map(|i| classes[i].training.values()).collect())
                    .collect())
            }
        }
    }
}
