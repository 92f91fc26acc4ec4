//! Each command: it opens the files that it names, has the library do the work, and shows the answer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::args::{Command, DataArgs, JobArgs};
use super::console::Console;
use super::timing;
use crate::front::settings::{JobKind, JobSettings};
use crate::front::{self, Answer, Context, Sources};
use crate::{Data, Job, Plain, Result, Scheme};

/// The size of an open batch when `bench` times training.
const TRAINING_BATCH: usize = 128;

/// Returns whether the command's check held.
pub fn run(command: Command, context: &Context, console: &Console) -> Result<bool> {
    let load = |path: &Path| context.checked(&path.to_string_lossy(), crate::load(path)?);
    let new_job = |settings: JobSettings| settings.recipe(&context.general).map(Job::new);
    match command {
        Command::Compress { job, recipe, pruning, quantizing, budget, training, data } => {
            let kind = JobKind::Quantize;
            let settings =
                JobSettings { kind, recipe, pruning, quantizing, budget, training, ..Default::default() };
            run_job(feed(new_job(settings)?, &data, &job.model)?, &job, console)?;
        }
        Command::Optimize { job: args, inputs, optimizing } => {
            let mut job = new_job(JobSettings { kind: JobKind::Optimize, optimizing, ..Default::default() })?;
            if let Some(inputs) = inputs {
                job = job.check_inputs(Data::open(inputs)?);
            }
            run_job(job, &args, console)?;
        }
        Command::Prune { job, pruning, budget, training, data } => {
            let settings =
                JobSettings { kind: JobKind::Prune, pruning, budget, training, ..Default::default() };
            run_job(feed(new_job(settings)?, &data, &job.model)?, &job, console)?;
        }
        Command::Quantize { job, quantizing, budget, training, data } => {
            let settings =
                JobSettings { kind: JobKind::Quantize, quantizing, budget, training, ..Default::default() };
            run_job(feed(new_job(settings)?, &data, &job.model)?, &job, console)?;
        }
        Command::Cast { job, casting, budget, data } => {
            let settings = JobSettings { kind: JobKind::Cast, casting, budget, ..Default::default() };
            run_job(feed(new_job(settings)?, &data, &job.model)?, &job, console)?;
        }
        Command::Rewrite { model, outputs, passes } => {
            let (_, answer) = outputs.run(&passes, &load(&model)?, &model, context)?;
            console.summary(outputs.out(), answer);
        }
        Command::Edit { model, out, settings } => {
            let sources = Sources { model: &model, others: Vec::new() };
            sources.spare_from_model(&out)?;
            let (graph, answer) = context.edit(&load(&model)?, &settings)?;
            sources.save(&graph, &out)?;
            console.summary(Some(&out), answer);
        }
        Command::Convert { model, out } => {
            let graph = context.general.shaped(crate::load(&model)?)?;
            Sources { model: &model, others: Vec::new() }.save(&graph, &out)?;
            let json = json!({ "written": out.to_string_lossy() });
            console.summary(Some(&out), Answer::new(&json, String::new()));
        }
        Command::Inspect { model, listing } => console.answer(front::inspect(&load(&model)?, listing)),
        Command::Run { model, inputs, out, settings } => {
            let (graph, inputs) = (load(&model)?, Data::open(inputs)?);
            Sources { model: &model, others: inputs.files() }.spare_all(&out)?;
            let results = context.run(graph, &inputs, settings)?;
            crate::save_npz(&out, &results)?;
            let shapes: BTreeMap<_, _> =
                results.iter().map(|(name, tensor)| (name, tensor.shape())).collect();
            let json = json!({ "written": out.to_string_lossy(), "shapes": shapes });
            let lines = results.iter().map(|(name, tensor)| format!("{}: {tensor:?}\n", Plain(name)));
            console.summary(Some(&out), Answer::new(&json, lines.collect()));
        }
        Command::Compare { a, b, inputs, settings } => {
            let (a, b) = (load(&a)?, load(&b)?);
            let (answer, equal) = context.compare(&a, &b, open(&inputs)?.as_ref(), settings)?;
            console.answer(answer);
            return Ok(equal);
        }
        Command::Diff { a, b } => {
            let (answer, equal) = front::diff(&load(&a)?, &load(&b)?);
            console.answer(answer);
            return Ok(equal);
        }
        Command::Eval { model, data, settings } => {
            console.answer(
                context.evaluate(&load(&model)?, settings.prepare(Data::open(data)?, Some(&model))?)?,
            );
        }
        Command::Bench { model, inputs, train, qat, batch_size } => {
            let (graph, trains) = (context.general.shaped(crate::load(model)?)?, train || qat);
            let batch = batch_size.map_or(if trains { TRAINING_BATCH } else { 1 }, usize::from);
            let inputs = context.feeds(&graph, open(&inputs)?.as_ref(), batch, false)?;
            let timing = match trains {
                true => timing::time_training(&graph, &inputs, qat.then(Scheme::default))?,
                false => timing::time_inference(&graph, &inputs)?,
            };
            console.answer(Answer::new(&timing, timing.text()));
        }
    }
    Ok(true)
}

fn open(path: &Option<PathBuf>) -> Result<Option<Data>> {
    Ok(path.as_ref().map(Data::open).transpose()?)
}

fn feed<'a>(job: Job<'a>, args: &DataArgs, model: &Path) -> Result<Job<'a>> {
    args.settings.feed(job, [open(&args.data)?, open(&args.validate)?], Some(model))
}

fn run_job<'a>(job: Job<'a>, JobArgs { model, outputs }: &JobArgs, console: &'a Console) -> Result<()> {
    let (mut job, graph) = (job.observer(console), crate::load(model)?);
    job.is_quiet = console.hides_summaries();
    let mut result = outputs.run(job, &graph, model)?;
    // The process ends next, and freeing a large graph takes a twentieth of optimizing it.
    std::mem::forget((graph, result.graph));
    result.warnings.iter().for_each(|note| console.warn(note));
    if console.shows_both_streams() {
        result.answer.text = result.brief;
    }
    console.summary(outputs.files.out().filter(|_| !outputs.print_recipe), result.answer);
    Ok(())
}
