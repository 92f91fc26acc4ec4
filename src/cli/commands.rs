//! Each command, as calls of the library.

use serde_json::json;

use super::args::{Command, SchemeName};
use super::context::{Context, upstream};
use super::options::{Common, refuse_unused};
use super::passes::{self, Pass};
use super::{Host, print, timing};
use crate::{Job, Pruning, Recipe, Result, Scheme, Tolerance};

/// Returns whether the command's check held.
pub fn run(command: &Command, common: &Common, host: &impl Host) -> Result<bool> {
    let context = Context { common, host };
    match command {
        Command::Compress { job, recipe, pruning, quantizing, data } => {
            let recipe = recipe.as_ref().map_or_else(|| Ok(quantizing_recipe()), Recipe::load)?;
            let recipe = data.add_to(quantizing.add_to(pruning.add_to(recipe)?))?;
            context.job(job, recipe, |job| data.feed(job, host))?;
        }
        Command::Optimize { job, inputs, no_verify, opset, skip_rules } => {
            let recipe = opset.iter().copied().fold(Recipe::default().verify(!no_verify), Recipe::opset);
            let recipe = skip_rules.iter().fold(recipe, |recipe, name| recipe.skip_rule(name));
            let inputs = inputs.as_ref().map(|path| host.open(path)).transpose()?;
            context.job(job, recipe, |job| Ok(inputs.into_iter().fold(job, Job::check_inputs)))?;
        }
        Command::Prune { job, pruning, data } => {
            let recipe = data.add_to(pruning.add_to(Recipe::default().optimize(false))?)?;
            context.job(job, recipe, |job| data.feed(job, host))?;
        }
        Command::Quantize { job, quantizing, data } => {
            context
                .job(job, data.add_to(quantizing.add_to(quantizing_recipe()))?, |job| data.feed(job, host))?;
        }
        Command::Rewrite { files, passes, scheme, steps, pruning, quantizing } => {
            let scheme = quantizing.scheme(match scheme {
                SchemeName::Onnxruntime => Scheme::onnxruntime(),
                SchemeName::Contrib => Scheme::contrib(),
            });
            let pruning = pruning.pruning(None)?;
            let cuts = passes.contains(&Pass::RemoveChannels);
            let prunes = cuts || passes.contains(&Pass::InsertMasks);
            let unused = [("a flag of pruning", pruning.is_some() && !prunes)];
            refuse_unused(&unused, "used with the pass insert-masks or remove-channels")?;
            let pruning = steps.iter().copied().fold(pruning.unwrap_or_default(), Pruning::total_steps);
            let share = pruning.removes_channels();
            refuse_unused(&[("--channels", share && !cuts)], "used with the pass remove-channels")?;
            refuse_unused(&[("the pass remove-channels", cuts && !share)], "used with --channels above 0")?;
            context.rewrite(files, passes::pipeline(passes, &pruning, &scheme))?;
        }
        Command::Convert { model, out } => {
            host.save(&context.load(model)?, out)?;
            host.summary(out, &json!({ "written": out.to_string_lossy() }), String::new);
        }
        Command::Inspect { model, listing } => context.inspect(model, *listing)?,
        Command::Run { model, inputs, out, outputs, grads } => {
            context.run(model, inputs, out, outputs, grads)?
        }
        Command::Compare { a, b, inputs, grad, atol, rtol } => {
            let (a, b) = (context.load_checked(a)?, context.load_checked(b)?);
            let tolerance = Tolerance::default().atol(*atol).rtol(*rtol);
            let feeds = context.inputs(&a, inputs.as_deref(), 2)?;
            let comparison = if *grad {
                let upstream = inputs.as_ref().map(|path| upstream(&a, &host.open(path)?)).transpose()?;
                crate::compare_gradients(
                    &a,
                    &b,
                    &feeds,
                    &upstream.unwrap_or_default(),
                    common.seed(),
                    tolerance,
                )?
            } else {
                crate::compare(&a, &b, &feeds, tolerance)?
            };
            let json = json!({ "equal": comparison.agrees(), "outputs": comparison.outputs, "first": comparison.first });
            host.answer(&json, || print::comparison(&comparison));
            return Ok(comparison.agrees());
        }
        Command::Eval { model, data, images } => {
            let graph = context.load_checked(model)?;
            let accuracy =
                crate::evaluate(&graph, &images.prepare(host.open(data)?)?.samples(&graph)?, host)?;
            host.answer(&accuracy, || format!("top-1 {:.2}% on {} samples", accuracy.top1, accuracy.samples));
        }
        Command::Bench { model, inputs, train, qat, batch_size } => {
            let graph = context.load(model)?;
            let trains = *train || *qat;
            let batch = batch_size.map_or(if trains { 128 } else { 1 }, usize::from);
            let inputs = context.inputs(&graph, inputs.as_deref(), batch)?;
            let timing = match trains {
                true => timing::time_training(&graph, &inputs, qat.then(Scheme::default))?,
                false => timing::time_inference(&graph, &inputs)?,
            };
            host.answer(&timing, || print::timing(&timing));
        }
    }
    Ok(true)
}

fn quantizing_recipe() -> Recipe {
    Recipe::default().quantize(Scheme::default())
}
