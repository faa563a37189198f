//! Fallible parallel maps whose result does not depend on the thread count.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::error::Result;

/// Maps on all cores and stops soon after a failure. The error is that of the first failing item.
pub(crate) fn try_map<T: Sync, U: Send>(items: &[T], map: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    try_map_indices(items.len(), &|index| map(&items[index]))
}

/// [`try_map`] over `0..count`.
pub(crate) fn try_map_indices<U: Send>(
    count: usize,
    map: &(dyn Fn(usize) -> Result<U> + Sync),
) -> Result<Vec<U>> {
    let slots: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    try_for_each(count, &|index| {
        let value = map(index)?;
        *slots[index].lock().expect("only this job locks it") = Some(value);
        Ok(())
    })?;
    Ok(slots.into_iter().filter_map(|slot| slot.into_inner().expect("only its job locked it")).collect())
}

/// Not generic, since rayon is slow to compile and would be instantiated for every caller.
fn try_for_each(count: usize, job: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    (0..count).into_par_iter().find_map_first(|index| job(index).err()).map_or(Ok(()), Err)
}
