//! An ablation of an automatically selected recipe, and the cost of its selection.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Map, json};
use subspace_datasets::published::Split;
use subspace_ensemble::{Angles, Ensemble};
use subspace_pipeline::{Context, Recipe, SetRecipe, Steps};
use subspace_report::Table;

use super::sets::Evaluation;
use crate::run::Run;

/// Measures the row `name`, and without a `--method` filter also the selected recipe with each component removed.
pub(super) fn measure_with_ablation(
    run: &mut Run,
    name: &str,
    recipe: &SetRecipe,
    split: &Split,
) -> Result<()> {
    let timed_fit = |recipe: &SetRecipe| {
        let start = Instant::now();
        anyhow::Ok((recipe.fit(&split.train, &Context::default())?, start.elapsed().as_secs_f64()))
    };
    let mut search = None;
    run.measure(name, |_| {
        let (model, seconds) = timed_fit(recipe)?;
        if let Recipe::Sets(selected) = model.recipe() {
            search = Some((selected.clone(), seconds));
        }
        Evaluation::from_model(model, &split.test)?.to_measurement()
    })?;
    let Some((selected, seconds)) = search.filter(|_| run.runs_all_methods()) else { return Ok(()) };
    let cost = seconds / timed_fit(&selected)?.1;

    let (mut rows, mut fields) = (Vec::new(), Map::new());
    for (component, recipe) in ablated_recipes(&selected).filter(|(_, recipe)| *recipe != selected) {
        let accuracy = 100.0 * Evaluation::new(recipe, split)?.accuracy()?;
        rows.push([component.to_owned(), format!("{accuracy:.2}")]);
        fields.insert(component.to_owned(), accuracy.into());
    }
    let caption = format!("{name}: ablation. The search cost {cost:.1} fits of the selected recipe");
    run.add_figure(Table::new(caption, ["without", "accuracy %"]).rows(rows));
    run.annotate(name, "ingredients", json!({ "without": fields, "cost in fits": cost }));
    Ok(())
}

fn ablated_recipes(recipe: &SetRecipe) -> impl Iterator<Item = (&'static str, SetRecipe)> {
    let (steps, method) = (recipe.steps, recipe.method.clone().unwrap_or_default());
    let with_steps = |steps| SetRecipe { steps, ..recipe.clone() };
    let with_method =
        |method| SetRecipe { method: recipe.method.as_ref().and(Some(method)), ..recipe.clone() };
    [
        ("kernel", with_steps(Steps { kernel: None, ..steps })),
        ("stacked frames", with_steps(Steps { stack: None, ..steps })),
        ("centring", with_steps(Steps { centre: None, ..steps })),
        ("time index", with_steps(Steps { time_index: None, ..steps })),
        ("within-class whitening", with_steps(Steps { within_class: None, ..steps })),
        ("whitening", with_method(Ensemble { weightings: Vec::new(), ..method.clone() })),
        ("large references", with_method(Ensemble { reference_size: method.query_size, ..method.clone() })),
        ("angles after the first", with_method(method.similarity(Angles::First(1)))),
    ]
    .into_iter()
}
