//! Gathering trials: from folds of the training data, from enrolled classes, and from a user's validation data.

use std::collections::HashSet;

use ndarray::{Array1, Array2, s};

use super::{
    Calibration, HeldOutScores, MIN_IMPOSTOR_CLASSES, Population, is_enrolled,
    probability::{fit_scales, select_size_offset},
    probes::{Excerpt, FrameLayout, Probe, Source, list_probes, merge_probes},
    recorder::{Recorder, Role},
    to_cluster,
};
use crate::{
    context::Context,
    error::{Result, skip_infeasible},
    frames::{Crop, LabelledFrames, append_crops, find_non_zero_rows, is_all_zero},
    head::{Head, HeadParams, LabelledSummary, compute_size_deficits},
    labels::group_indices,
    parallel::try_map_indices,
    selection::{Folds, Grouping, Part, Split},
    transform::{Steps, Transforms},
};

/// Each population gets about this many trials at each query size, and at least this many of each class.
const TRIAL_COUNT: usize = 400;
const MIN_CLASS_TRIALS: usize = 3;
/// An enrolled class gives at most this many, since more classes may follow.
const MAX_ENROLLED_CLASS_TRIALS: usize = 16;
/// The fewer classes a fold lacks, the closer its scores are to the final model's.
const CLASS_FOLD_COUNT: usize = 8;
/// At most this many classes give trials.
const MAX_HELD_OUT_CLASSES: usize = 200;

/// Encoded samples, whose classes run from 0 without a gap.
pub(crate) struct CalibrationData<'a> {
    pub sets: Vec<LabelledFrames<'a>>,
    pub grouping: Grouping,
    /// For each set, its frame count and excerpts if the encoder pools frames.
    pub pooled: Vec<Option<(usize, &'a [Excerpt])>>,
    pub crops: &'a [Crop],
    pub layout: FrameLayout,
    pub seed: u64,
}

impl CalibrationData<'_> {
    fn count_classes(&self) -> usize {
        self.sets.iter().map(|set| set.class + 1).max().unwrap_or(0)
    }

    fn count_class_trials(&self) -> usize {
        TRIAL_COUNT.div_ceil(self.count_classes().max(1)).max(MIN_CLASS_TRIALS)
    }

    fn create_source(&self, index: usize, frames: Array2<f32>) -> Source<'_> {
        let unit = 2 * self.grouping.duplicates[index];
        let (frame_count, excerpts) =
            self.pooled[index].unwrap_or_else(|| (find_non_zero_rows(&frames).len(), &[]));
        Source { class: self.sets[index].class, unit, frames, frame_count, excerpts }
    }

    /// The probes of classes that a head has no reference of.
    fn list_impostor_probes(&self, classes: &[usize], count: usize) -> Result<Vec<Probe>> {
        let members = group_indices(self.sets.iter().map(|set| set.class));
        let mut sources = Vec::new();
        for &class in classes {
            for &index in members[class].iter().take(count) {
                let frames = self.sets[index].frames;
                let halves = [s![..frames.nrows() / 2, ..], s![frames.nrows() / 2.., ..]]
                    .map(|half| frames.slice(half));
                // The halves of a class's only sample give it genuine pairs, and are merged again below.
                if members[class].len() == 1 && !halves.into_iter().any(is_all_zero) {
                    let [first, second] = halves.map(|half| self.create_source(index, half.to_owned()));
                    sources.extend([first, Source { unit: second.unit + 1, ..second }]);
                } else {
                    sources.push(self.create_source(index, frames.clone()));
                }
            }
        }
        let mut probes = list_probes(&sources, count, self.layout);
        if self.layout != FrameLayout::Single && self.pooled.iter().all(Option::is_none) {
            probes.extend(merge_probes(&probes)?);
        }
        Ok(probes)
    }

    /// The training parts of each fold of the samples, and the probes of the parts that it holds out.
    fn split_samples(&self, count: usize) -> Result<Vec<(Vec<Part>, Vec<Probe>)>> {
        let splits = Folds::new(&self.sets, &self.grouping, self.seed)?.split_all();
        let count = count.div_ceil(splits.len().max(1));
        let max_length =
            splits.iter().flat_map(|split| &split.queries).map(|part| part.frames.nrows()).max().unwrap_or(0);
        let to_probes = |Split { training, queries }| {
            let sources = queries.into_iter().filter(|part| part.class < MAX_HELD_OUT_CLASSES).map(|part| {
                let is_run = part.frames.nrows() < self.sets[part.index].frames.nrows();
                let source = self.create_source(part.index, part.frames);
                // Only large sets have long held-out runs, and they also have the best references. So that a small
                // class counts for long queries too, its run stands for a query of up to its reference's size.
                let frame_count =
                    if is_run { max_length.min(2 * source.frame_count) } else { source.frame_count };
                Source { frame_count, ..source }
            });
            (training, list_probes(&Vec::from_iter(sources), count, self.layout))
        };
        Ok(splits.into_iter().map(to_probes).collect())
    }
}

/// Transforms `sets`, and summarizes their classes.
fn summarize(
    sets: &[LabelledFrames],
    transforms: &Transforms,
    params: &HeadParams,
    context: &Context,
) -> Result<(Vec<LabelledSummary>, usize)> {
    let frames = transforms.apply_all(&Vec::from_iter(sets.iter().map(|set| set.frames)), context.backend)?;
    let sets: Vec<_> = sets.iter().zip(&frames).map(|(set, frames)| set.with_frames(frames)).collect();
    Ok((params.summarize(&sets, context.backend)?, frames[0].ncols()))
}

/// Refits the transforms and the head on folds of the training data.
struct FoldTrainer<'a> {
    data: &'a CalibrationData<'a>,
    steps: &'a Steps,
    params: HeadParams,
    clusters: Vec<u32>,
    has_classes: bool,
    context: &'a Context<'a>,
}

impl<'a> FoldTrainer<'a> {
    /// `has_sample` selects the samples whose crops are added to `sets`.
    fn fit_transforms<'b>(
        &self,
        mut sets: Vec<LabelledFrames<'b>>,
        has_sample: &dyn Fn(usize) -> bool,
    ) -> Result<Transforms>
    where
        'a: 'b,
    {
        append_crops(&mut sets, &self.data.sets, self.data.crops, has_sample);
        self.steps.fit(&sets, self.context.backend)
    }

    fn fit_head(
        &self,
        classes: Vec<LabelledSummary>,
        feature_count: usize,
        size_offset: f32,
    ) -> Result<Head> {
        let mut head = match self.has_classes {
            true => self.context.run_nested(|context| self.params.fit(classes, feature_count, context))?,
            false => self.params.fit_without_classes(&[], feature_count, self.context.backend)?,
        };
        head.set_size_offset(size_offset);
        Ok(head)
    }

    fn score_held_out_samples(&self, training: &[Part], probes: Vec<Probe>) -> Result<Vec<HeldOutScores>> {
        let indices: HashSet<_> = training.iter().map(|part| part.index).collect();
        let training: Vec<_> = training.iter().map(Part::view).collect();
        let transforms = self.fit_transforms(training.clone(), &|index| indices.contains(&index))?;
        let (classes, feature_count) = summarize(&training, &transforms, &self.params, self.context)?;
        let head = self.fit_head(classes, feature_count, 0.0)?;
        Recorder::new(probes, &self.clusters, &transforms, &head, self.context.backend)?
            .score_known(&head, &Some)
    }

    fn record_held_out_classes(&self, held_out: &[usize], size_offset: f32) -> Result<Calibration> {
        let (data, backend) = (self.data, self.context.backend);
        let known: Vec<_> = data.sets.iter().filter(|set| !held_out.contains(&set.class)).copied().collect();
        let transforms = self.fit_transforms(known, &|index| !held_out.contains(&data.sets[index].class))?;
        let (classes, feature_count) = summarize(&data.sets, &transforms, &self.params, self.context)?;
        let (unseen, known): (Vec<_>, Vec<_>) =
            classes.into_iter().enumerate().partition(|class| held_out.contains(&class.0));
        let head =
            self.fit_head(known.into_iter().map(|class| class.1).collect(), feature_count, size_offset)?;
        let probes = data.list_impostor_probes(held_out, data.count_class_trials())?;
        let mut recorder = Recorder::new(probes, &self.clusters, &transforms, &head, backend)?;
        recorder.record_unseen_classes(&head, head.labels().len(), &unseen)?;
        recorder.record_pairs(&head, &|_| true)?;
        Ok(recorder.calibration)
    }
}

/// The classes that each fold holds out: at least two where two remain, so that unknown classes can be paired.
fn list_class_folds(class_count: usize) -> Vec<Vec<usize>> {
    let min_size = if class_count < 4 { 1 } else { 2 };
    let size = class_count.div_ceil(CLASS_FOLD_COUNT).clamp(min_size, MAX_HELD_OUT_CLASSES);
    let starts = (0..class_count.min(MAX_HELD_OUT_CLASSES)).step_by(size).filter(|_| class_count > 1);
    starts.map(|start| (start..start + size).map(|class| class % class_count).collect()).collect()
}

/// The trials of a model with these steps and head, and its held-out scores. Without `has_classes`, its head is left empty.
pub(crate) fn measure_calibration(
    data: &CalibrationData,
    steps: &Steps,
    params: &HeadParams,
    has_classes: bool,
    context: &Context,
) -> Result<(Calibration, Vec<HeldOutScores>)> {
    let clusters = (0..data.count_classes() as u32).collect();
    let trainer =
        FoldTrainer { data, steps, params: params.adapt_to_folds(), clusters, has_classes, context };
    let splits = if has_classes { data.split_samples(data.count_class_trials())? } else { Vec::new() };
    let class_folds = list_class_folds(data.count_classes());
    let progress = context.start_stage("Calibrating", splits.len() + class_folds.len())?;

    let scores = try_map_indices(splits.len(), &|fold| {
        let (training, probes) = &splits[fold];
        let scores = skip_infeasible(trainer.score_held_out_samples(training, probes.clone()))?;
        progress.advance(1).map(|()| scores.unwrap_or_default())
    })?;
    let (mut calibration, mut scores) = (Calibration::default(), scores.concat());
    let class_sizes = group_indices(data.sets.iter().map(|set| set.class)).iter().map(Vec::len).collect();
    calibration.record_training_scores(&mut scores, params, class_sizes);

    let folds = try_map_indices(class_folds.len(), &|fold| {
        let trials =
            skip_infeasible(trainer.record_held_out_classes(&class_folds[fold], calibration.size_offset))?;
        progress.advance(1).map(|()| trials)
    })?;
    folds.into_iter().flatten().for_each(|trials| calibration.merge(trials));
    Ok((calibration, scores))
}

impl Calibration {
    /// Sets the size offset, the genuine trials and the probabilities. The scores receive the size offset.
    pub(crate) fn record_training_scores(
        &mut self,
        queries: &mut [HeldOutScores],
        params: &HeadParams,
        class_sizes: Array1<usize>,
    ) {
        if params.has_size_offset() {
            let deficits = compute_size_deficits(class_sizes.mapv(|size| size as u32).view(), None);
            self.size_offset = select_size_offset(queries, &deficits);
            queries.iter_mut().for_each(|query| query.scores.scaled_add(self.size_offset, &deficits));
        }
        self.trials.remove(&Population::GenuineTrained);
        self.record_genuine(queries, usize::MAX);
        self.refit_scales(queries.to_vec());
    }

    /// Keeps the softmax factors if no query has two classes to choose from.
    fn refit_scales(&mut self, queries: Vec<HeldOutScores>) {
        let scales = fit_scales(queries);
        if !scales.is_empty() {
            self.scales = scales;
        }
    }

    /// Adds the trials of new classes, which `head` does not have yet. `classes` has those of `data`, in order.
    pub(crate) fn record_enrollment(
        &mut self,
        data: &CalibrationData,
        classes: &[LabelledSummary],
        transforms: &Transforms,
        head: &Head,
        context: &Context,
    ) -> Result<()> {
        let clusters: Vec<_> = classes.iter().map(|(label, _)| to_cluster(label)).collect();
        let (count, backend) = (data.count_class_trials().min(MAX_ENROLLED_CLASS_TRIALS), context.backend);
        let probes = data.list_impostor_probes(&Vec::from_iter(0..classes.len()), count)?;
        let mut recorder = Recorder::new(probes, &clusters, transforms, head, backend)?;
        let numbered: Vec<_> = classes.iter().cloned().enumerate().collect();
        recorder.record_unseen_classes(head, self.trained_class_count, &numbered)?;
        recorder.record_pairs(head, &|_| true)?;
        self.merge(recorder.calibration);
        // The classes that the training folds enrolled only stood in for these.
        if let Some(trials) = self.trials.get_mut(&Population::ImpostorOfEnrolled) {
            let clusters: HashSet<_> =
                trials.iter().map(|trial| trial.cluster).filter(|&cluster| is_enrolled(cluster)).collect();
            trials.retain(|trial| clusters.len() < MIN_IMPOSTOR_CLASSES || is_enrolled(trial.cluster));
        }

        let (first_column, mut queries) = (head.labels().len(), Vec::new());
        for (training, probes) in data.split_samples(count)? {
            let training: Vec<_> = training.iter().map(Part::view).collect();
            let summaries =
                summarize(&training, transforms, &head.params(), context)?.0.into_iter().zip(classes);
            let mut head = head.clone();
            head.enroll(summaries.map(|(part, (label, _))| (label.clone(), part.1)).collect(), backend)?;
            let recorder = Recorder::new(probes, &clusters, transforms, &head, backend)?;
            queries.extend(recorder.score_known(&head, &|class| Some(first_column + class))?);
        }
        self.record_genuine(&queries, 0);
        // With most classes enrolled, the training classes say little about the probabilities.
        if classes.len() > first_column || self.scales.is_empty() {
            self.refit_scales(queries);
        }
        Ok(())
    }

    /// Replaces the trials of each population that validation data has. `columns` has each class's index in `head`.
    pub(crate) fn record_validation(
        &mut self,
        data: &CalibrationData,
        columns: &[Option<usize>],
        transforms: &Transforms,
        head: &Head,
        context: &Context,
    ) -> Result<()> {
        // A directory of unknown samples need not be one class. With few of them, each sample counts as a class.
        let has_unknown_classes =
            columns.iter().filter(|column| column.is_none()).count() >= MIN_IMPOSTOR_CLASSES;
        let (mut columns, mut sources) = (columns.to_vec(), Vec::new());
        let known_count = columns.len();
        for (index, set) in data.sets.iter().enumerate() {
            let mut source = data.create_source(index, set.frames.clone());
            if columns[set.class].is_none() && !has_unknown_classes {
                source.class = columns.len();
                columns.push(None);
            }
            sources.push(source);
        }
        let clusters: Vec<_> = (0..columns.len() as u32).collect();
        let count =
            (4 * TRIAL_COUNT).div_ceil(columns.len()).max(MIN_CLASS_TRIALS).max(data.count_class_trials());
        let mut recorder = Recorder::new(
            list_probes(&sources, count, data.layout),
            &clusters,
            transforms,
            head,
            context.backend,
        )?;
        let populations = [Population::ImpostorOfTrained, Population::ImpostorOfEnrolled];
        recorder.record_impostors(head, self.trained_class_count, &populations, &|class| {
            columns[class].map_or(Role::Unknown, |_| Role::Ignored)
        })?;
        if known_count >= MIN_IMPOSTOR_CLASSES && head.check_verifiable().is_ok() {
            recorder.record_pairs(head, &|class| class < known_count)?;
        }
        let queries = recorder.score_known(head, &|class| columns[class])?;
        let mut measured = recorder.calibration;
        measured.record_genuine(&queries, self.trained_class_count);
        self.refit_scales(queries);
        // Trials of format 1 do not say at which frame counts they hold, so they do not mix with new ones.
        if self.min_frame_count > 0 && measured.count_impostor_classes() > 0 {
            self.min_frame_count = 0;
            self.trials.remove(&Population::ImpostorPair);
        }
        self.trials.retain(|population, _| !measured.trials.contains_key(population));
        self.merge(measured);
        Ok(())
    }
}
