//! Scores between bases that the caller has fitted.

use numpy::{
    Element, PyArray2, PyArrayMethods, PyUntypedArray,
    ndarray::{ArrayView3, Axis, Ix3, s},
};
use pyo3::{exceptions::PyTypeError, prelude::*};
use rayon::prelude::*;
use subspace_core::{Angles, Error, Gallery, Real, Scorer};
use subspace_pipeline::{Context, Result};

use crate::{
    input::borrow_array,
    job::{self, JobLength},
};

/// The block sizes between two checks for Ctrl-C: basis vectors of queries, and values of references.
const QUERY_ROWS: usize = 1536;
const REFERENCE_VALUES: usize = 1 << 21;

/// Writes S[angles] of every query and reference to `out`. All three arrays have the same float type.
#[pyfunction]
pub(crate) fn pairwise_similarity(
    queries: &Bound<'_, PyUntypedArray>,
    references: &Bound<'_, PyUntypedArray>,
    angles: Option<usize>,
    out: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let angles = angles.map_or(Angles::All, Angles::First);
    match out.cast::<PyArray2<f32>>() {
        Ok(out) => score_blocks(queries, references, angles, out),
        Err(_) => score_blocks(queries, references, angles, out.cast::<PyArray2<f64>>()?),
    }
}

fn score_blocks<F: Real + Element>(
    queries: &Bound<'_, PyUntypedArray>,
    references: &Bound<'_, PyUntypedArray>,
    angles: Angles,
    out: &Bound<'_, PyArray2<F>>,
) -> PyResult<()> {
    let [queries, references] =
        [queries, references].map(|bases| borrow_array::<F>(bases)?.into_dimensionality::<Ix3>().ok());
    let (queries, references) =
        queries.zip(references).ok_or_else(|| PyTypeError::new_err("the bases differ in type or axes"))?;
    let (py, mut out) = (out.py(), out.try_readwrite()?);
    let mut out = out.as_array_mut();
    let length = JobLength::for_query(queries.dim().0, queries.len() + references.len());
    job::run_as(py, length, |context| {
        let queries = iter_blocks("queries", queries, QUERY_ROWS, context).collect::<Result<Vec<_>>>()?;
        for block in
            iter_blocks("references", references, REFERENCE_VALUES / references.dim().2.max(128), context)
        {
            let (first_reference, references) = block?;
            for (first_query, queries) in &queries {
                job::check_cancelled(context)?;
                let scores = Scorer::new(angles).all_pairs(queries, &references)?;
                let mut block = out.slice_mut(s![
                    *first_query..first_query + queries.len(),
                    first_reference..first_reference + references.len()
                ]);
                let rows = block.outer_iter_mut().into_par_iter().zip(scores.outer_iter()).with_min_len(32);
                rows.for_each(|(mut row, scores)| row.assign(&scores));
            }
        }
        Ok(())
    })
}

/// Galleries of about `rows` basis vectors, each with the index of its first basis.
fn iter_blocks<F: Real>(
    name: &str,
    bases: ArrayView3<F>,
    rows: usize,
    context: &Context,
) -> impl Iterator<Item = Result<(usize, Gallery<F>)>> {
    let (count, length) = (bases.dim().0, (rows / bases.dim().1.max(1)).max(1));
    (0..count).step_by(length).map(move |start| {
        job::check_cancelled(context)?;
        match Gallery::from_bases(bases.slice_axis(Axis(0), (start..count.min(start + length)).into())) {
            Ok(gallery) => Ok((start, gallery)),
            Err(Error::InSet { index, cause }) => Err(subspace_pipeline::Error::Sample {
                name: format!("{name}[{}]", start + index),
                cause: Box::new((*cause).into()),
            }),
            Err(error) => Err(error.into()),
        }
    })
}
