//! Exact top-k search in bounded memory.
//!
//! References are processed in rounds of increasing size. Each round prunes against the k-th best scores of the
//! previous rounds, never against another thread's, so the computation is deterministic.

use std::collections::HashSet;
use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;

use super::prefilter::Prefilter;
use super::tile::Workspace;
use super::{Scorer, choose_tile_rows};
use crate::error::{check_count, check_nonzero};
use crate::{Error, Gallery, Real, Result};

/// One search result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Match<F> {
    /// The index of the reference.
    pub index: usize,
    /// Its score against the query.
    pub score: F,
}

/// The queries and references in the coordinates of one ensemble member.
#[derive(Clone, Copy)]
pub struct Space<'a, F> {
    /// The non-negative weight of this space's scores.
    pub weight: F,
    /// The queries, in the same order in every space.
    pub queries: &'a Gallery<F>,
    /// The references, in the same order in every space.
    pub references: &'a Gallery<F>,
}

/// The maximum number of pairs per round for one chunk of queries.
const MAX_PAIRS_PER_ROUND: usize = 1 << 22;

impl<F: Real> Scorer<F> {
    /// The `k` best references for each query, best first. Ties go to the lower index.
    pub fn top_k(
        &self,
        queries: &Gallery<F>,
        references: &Gallery<F>,
        k: usize,
    ) -> Result<Vec<Vec<Match<F>>>> {
        self.search(&[Space { weight: F::one(), queries, references }], None, k)
    }

    /// Like [`top_k`](Self::top_k) for the weighted sum of the scores in several spaces.
    ///
    /// If `groups` gives each reference's class, only the best reference of each class is returned.
    #[inline(never)]
    pub fn search(
        &self,
        spaces: &[Space<F>],
        groups: Option<&[u32]>,
        k: usize,
    ) -> Result<Vec<Vec<Match<F>>>> {
        check_nonzero("the number of matches `k`", k)?;
        let first = spaces.first().ok_or(Error::Missing { what: "spaces" })?;
        for space in spaces {
            self.validate(space.queries.ambient_dimension(), space.references.ambient_dimension())?;
            check_count("queries", first.queries.len(), space.queries.len())?;
            check_count("references", first.references.len(), space.references.len())?;
            if !(space.weight.is_finite() && space.weight >= F::zero()) {
                let found = space.weight.to_double();
                return Err(Error::Parameter {
                    name: "`weight`",
                    found,
                    allowed: "a finite, non-negative number",
                });
            }
        }
        if let Some(groups) = groups {
            check_count("groups", first.references.len(), groups.len())?;
        }
        let queries = spaces.iter().map(|space| space.queries).max_by_key(|gallery| gallery.row_count());
        let references =
            spaces.iter().map(|space| space.references).max_by_key(|gallery| gallery.row_count());
        let (queries, references) =
            (queries.unwrap_or(first.queries), references.unwrap_or(first.references));
        let [mut query_rows, reference_rows] = choose_tile_rows(queries, references);
        if Prefilter::is_applicable(self, spaces) && references.row_count() > 16 * reference_rows {
            // The references are quantized once per query chunk, so larger chunks amortize that cost.
            query_rows *= 4;
        }
        let search = Search {
            scorer: *self,
            spaces,
            groups,
            k,
            tiles: references.chunks(0..references.len(), reference_rows),
        };
        let found = queries
            .chunks(0..queries.len(), query_rows)
            .into_par_iter()
            .map(|chunk| search.search_chunk(chunk));
        Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

struct Search<'a, F: Real> {
    scorer: Scorer<F>,
    spaces: &'a [Space<'a, F>],
    groups: Option<&'a [u32]>,
    k: usize,
    /// The references of each tile.
    tiles: Vec<Range<usize>>,
}

/// A query's index within its chunk, and a match for it.
type QueryMatch<F> = (usize, Match<F>);

impl<F: Real> Search<'_, F> {
    fn search_chunk(&self, queries: Range<usize>) -> Result<Vec<Vec<Match<F>>>> {
        let mut best = vec![Vec::<Match<F>>::new(); queries.len()];
        let mut tiles = &self.tiles[..];
        let mut round_size = 2;
        let mut prefilter = None;
        while let Some(first) = tiles.first() {
            let thresholds: Vec<F> = best
                .iter()
                .map(|best| best.get(self.k - 1).map_or(F::neg_infinity(), |last| last.score))
                .collect();
            if prefilter.is_none()
                && tiles.len() >= 4
                && thresholds.iter().all(|threshold| threshold.is_finite())
            {
                prefilter = Prefilter::new(&self.scorer, self.spaces, queries.clone())?;
            }
            let max_tiles = (MAX_PAIRS_PER_ROUND / (queries.len() * first.len())).max(1);
            let (round, rest) = tiles.split_at(round_size.min(max_tiles).min(tiles.len()));
            let found = self.scorer.map_tiles(round.to_vec(), |workspace, tile| {
                let candidates =
                    prefilter.as_ref().map(|prefilter| prefilter.find_candidates(tile.clone(), &thresholds));
                match candidates.transpose()?.flatten() {
                    Some(pairs) => {
                        self.score_candidates(workspace, [queries.start, tile.start], &pairs, &thresholds)
                    }
                    None => self.score_full_tile(workspace, queries.clone(), tile.clone(), &thresholds),
                }
            });
            for (query, found) in found?.into_iter().flatten() {
                best[query].push(found);
            }
            best.iter_mut().for_each(|best| self.retain_top_k(best));
            (tiles, round_size) = (rest, round.len() * 2);
        }
        Ok(best)
    }

    /// Scores `pairs`, indexed relative to `origin`, and returns those above their query's threshold.
    fn score_candidates(
        &self,
        workspace: &mut Workspace<F>,
        origin: [usize; 2],
        pairs: &[[usize; 2]],
        thresholds: &[F],
    ) -> Result<Vec<QueryMatch<F>>> {
        let unscored = |&[query, reference]: &[usize; 2]| {
            (query, Match { index: origin[1] + reference, score: F::zero() })
        };
        let mut found: Vec<_> = pairs.iter().map(unscored).collect();
        for Space { weight, queries, references } in self.spaces {
            let bases = found.iter().map(|(query, found)| {
                Ok((queries.basis(origin[0] + query)?, references.basis(found.index)?))
            });
            let scores = workspace.score_pairs(&bases.collect::<Result<Vec<_>>>()?);
            found.iter_mut().zip(scores).for_each(|((_, found), score)| found.score += *weight * score);
        }
        found.retain(|(query, found)| found.score > thresholds[*query]);
        Ok(found)
    }

    /// Scores a whole tile, and returns the matches above their query's threshold.
    fn score_full_tile(
        &self,
        workspace: &mut Workspace<F>,
        queries: Range<usize>,
        references: Range<usize>,
        thresholds: &[F],
    ) -> Result<Vec<QueryMatch<F>>> {
        let mut totals = Array2::zeros((queries.len(), references.len()));
        let (mut required, mut scores) = (totals.clone(), totals.clone());
        for (space_index, space) in
            self.spaces.iter().enumerate().filter(|(_, space)| space.weight > F::zero())
        {
            // The score that a pair needs in this space, assuming a score of 1 in all remaining spaces.
            let remaining_weight: F = self.spaces[space_index + 1..].iter().map(|space| space.weight).sum();
            let tolerance = (remaining_weight + space.weight) * F::epsilon().sqrt();
            for ((mut required, totals), &threshold) in
                required.rows_mut().into_iter().zip(totals.rows()).zip(thresholds)
            {
                required.zip_mut_with(&totals, |required, &total| {
                    *required = (threshold - total - remaining_weight - tolerance) / space.weight
                });
            }
            let slices = (space.queries.slice(queries.clone())?, space.references.slice(references.clone())?);
            workspace.score_tile(slices.0, slices.1, required.as_slice(), scores.view_mut());
            totals.scaled_add(space.weight, &scores);
        }
        let mut found = Vec::new();
        for (query, (totals, &threshold)) in totals.rows().into_iter().zip(thresholds).enumerate() {
            let matches = references.clone().zip(totals).filter(|&(_, &score)| score > threshold);
            found.extend(matches.map(|(index, &score)| (query, Match { index, score })));
        }
        Ok(found)
    }

    /// Sorts the matches and keeps the best `k`, each from a different group.
    fn retain_top_k(&self, matches: &mut Vec<Match<F>>) {
        let order = |a: &Match<F>, b: &Match<F>| {
            b.score.to_double().total_cmp(&a.score.to_double()).then(a.index.cmp(&b.index))
        };
        match self.groups {
            None => {
                if matches.len() > self.k {
                    matches.select_nth_unstable_by(self.k, order);
                    matches.truncate(self.k);
                }
                matches.sort_unstable_by(order);
            }
            Some(groups) => {
                // A class's references are usually adjacent, so deduplicating first shortens the sort.
                matches.dedup_by(|next, kept| {
                    let same = groups[next.index] == groups[kept.index];
                    if same && order(next, kept).is_lt() {
                        *kept = *next;
                    }
                    same
                });
                matches.sort_unstable_by(order);
                let mut seen = HashSet::new();
                matches.retain(|found| seen.len() < self.k && seen.insert(groups[found.index]));
            }
        }
        matches.shrink_to_fit();
    }
}
