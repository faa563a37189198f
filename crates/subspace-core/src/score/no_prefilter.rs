//! A stub of the 8-bit prefilter for other architectures than x86-64, where a search scores every tile in full.

use std::ops::Range;

use super::{Scorer, Space};
use crate::{Real, Result};

pub(super) struct Prefilter<'a, F>(std::convert::Infallible, std::marker::PhantomData<&'a F>);

impl<'a, F: Real> Prefilter<'a, F> {
    pub(super) fn is_applicable(_: &Scorer<F>, _: &[Space<F>]) -> bool {
        false
    }

    pub(super) fn new(_: &Scorer<F>, _: &'a [Space<F>], _: Range<usize>) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(super) fn find_candidates(&self, _: Range<usize>, _: &[F]) -> Result<Option<Vec<[usize; 2]>>> {
        match self.0 {}
    }
}
