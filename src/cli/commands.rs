//! Each command, as calls of the library.

use std::path::Path;

use crate::{
    Budget, Data, Graph, Interpreter, Job, Log, Plain, Pruning, Recipe, Report, Result, Scheme, Summary,
    Tensors, Tolerance, passes,
};
use serde_json::json;

use super::args::{Command, Files, JobArgs, Pass, ReportArgs, SchemeName};
use super::options::{Common, refuse_unused};
use super::{Host, print};
use crate::files::check_page;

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
            context.job(job, recipe, |job| Ok(inputs.into_iter().fold(job, Job::inputs)))?;
        }
        Command::Prune { job, pruning, data } => {
            let recipe = data.add_to(pruning.add_to(Recipe::default().optimize(false))?)?;
            context.job(job, recipe, |job| data.feed(job, host))?;
        }
        Command::Quantize { job, quantizing, data } => {
            context
                .job(job, data.add_to(quantizing.add_to(quantizing_recipe()))?, |job| data.feed(job, host))?;
        }
        Command::Rewrite { files, passes, report, scheme, steps, pruning, quantizing } => {
            let scheme = quantizing.scheme(match scheme {
                SchemeName::Onnxruntime => Scheme::onnxruntime(),
                SchemeName::Contrib => Scheme::contrib(),
            });
            let pruning = pruning.pruning(None)?;
            let prunes = passes.iter().any(|pass| matches!(pass, Pass::InsertMasks | Pass::RemoveChannels));
            let unused = [("a flag of pruning", pruning.is_some() && !prunes)];
            refuse_unused(&unused, "used with the pass insert-masks or remove-channels")?;
            let pruning = steps.iter().copied().fold(pruning.unwrap_or_default(), Pruning::over);
            context.rewrite(files, report, passes, &pruning, &scheme)?;
        }
        Command::Convert { files } => {
            host.save(&context.load(&files.model)?, &files.out)?;
            host.summary(&files.out, &json!({ "written": files.out.to_string_lossy() }), String::new);
        }
        Command::Inspect { model, listing } => context.inspect(model, *listing)?,
        Command::Run { model, inputs, out, outputs, grads } => {
            context.run(model, inputs, out, outputs, grads)?
        }
        Command::Compare { a, b, inputs, grad, atol, rtol } => {
            let (a, b) = (context.load(a)?, context.load(b)?);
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
            let graph = context.load(model)?;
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
                true => crate::time_training(&graph, &inputs, qat.then(Scheme::default))?,
                false => crate::time_inference(&graph, &inputs)?,
            };
            host.answer(&timing, || print::timing(&timing));
        }
    }
    Ok(true)
}

fn title(files: &Files) -> String {
    let [model, out] = [&files.model, &files.out].map(|path| path.file_name().unwrap_or_default().display());
    format!("{model} → {out}")
}

fn quantizing_recipe() -> Recipe {
    Recipe::default().quantize(Scheme::default())
}

/// What every command has at hand.
struct Context<'a, H> {
    common: &'a Common,
    host: &'a H,
}

impl<H: Host> Context<'_, H> {
    fn load(&self, path: &Path) -> Result<Graph> {
        self.common.shaped(self.host.load(path)?)
    }

    /// Runs `recipe` with the data that `feed` gives its job.
    fn job(&self, args: &JobArgs, recipe: Recipe, feed: impl FnOnce(Job) -> Result<Job>) -> Result<()> {
        let (JobArgs { files, print_recipe, report: ReportArgs { page } }, recipe) =
            (args, self.common.add_to(recipe));
        let text = print_recipe.then(|| recipe.to_ron()).transpose()?;
        let (metric, limits_drop) = (self.host.metric(), matches!(recipe.budget, Some(Budget::MaxDrop(_))));
        refuse_unused(&[("the metric", metric.is_some() && !limits_drop)], "used with --max-drop")?;
        let (job, model) = (feed(Job::new(recipe))?, self.host.load(&files.model)?);
        self.host.check_destination(&files.out)?;
        page.as_deref().map(check_page).transpose()?;
        let (graph, report) = metric.into_iter().fold(job, Job::metric).observer(self.host).run(&model)?;
        self.host.save(&graph, &files.out)?;
        page.as_ref().map(|page| report.save_html(&graph, &title(files), page)).transpose()?;
        match text {
            Some(text) => {
                let mut json = json!(report);
                json["recipe"] = text.as_str().into();
                self.host.answer(&json, || text);
            }
            None => self.host.summary(&files.out, &report, || print::report(&report)),
        }
        Ok(())
    }

    fn rewrite(
        &self,
        files: &Files,
        report: &ReportArgs,
        chosen: &[Pass],
        pruning: &Pruning,
        scheme: &Scheme,
    ) -> Result<()> {
        report.page.as_deref().map(check_page).transpose()?;
        let model = self.load(&files.model)?;
        let (mut graph, mut log) = (model.copy(), Log::default());
        graph.validate()?;
        for pass in chosen {
            log.extend(match pass {
                Pass::Simplify => passes::simplify(&mut graph),
                Pass::TrainMode => passes::train_mode(&mut graph),
                Pass::RemoveChannels => passes::remove_channels(&mut graph, pruning),
                Pass::InsertMasks => passes::insert_masks(&mut graph, pruning),
                Pass::FoldBatchNorms => passes::fold_batch_norms(&mut graph),
                Pass::InsertFakeQuant => passes::insert_fake_quant(&mut graph, scheme),
                Pass::Finalize => passes::finalize(&mut graph),
            }?);
        }
        self.host.save(&graph, &files.out)?;
        if let Some(page) = &report.page {
            Report::of_passes(&model, &graph, log.clone()).save_html(&graph, &title(files), page)?;
        }
        self.host.summary(&files.out, &log, || print::log(&log));
        Ok(())
    }

    fn inspect(&self, model: &Path, listing: bool) -> Result<()> {
        let graph = self.load(model)?;
        let (summary, listing) = (Summary::of(&graph), listing.then(|| graph.to_string()));
        let mut json = json!(summary);
        if let Some(listing) = &listing {
            json["listing"] = listing.as_str().into();
        }
        self.host.answer(&json, || format!("{}\n{}", print::summary(&summary), listing.unwrap_or_default()));
        Ok(())
    }

    fn run(
        &self,
        model: &Path,
        inputs: &Path,
        out: &Path,
        chosen: &[String],
        grads: &[String],
    ) -> Result<()> {
        let (mut graph, data) = (self.load(model)?, self.host.open(inputs)?);
        let mut feeds = data.feeds(&graph)?;
        let outputs = || graph.outputs().map(|output| output.name.to_owned());
        let mut names: Vec<String> = if chosen.is_empty() { outputs().collect() } else { chosen.to_vec() };
        if !grads.is_empty() {
            let floats: Vec<_> = graph
                .outputs()
                .filter(|output| output.value.fact().dtype().is_float())
                .map(|output| output.name)
                .collect();
            feeds.extend(
                upstream(&graph, &data)?.into_iter().map(|(name, seed)| (format!("{name}.seed"), seed)),
            );
            names.extend(grads.iter().map(|name| format!("{name}.grad")));
            graph = crate::gradients(&graph, &floats, grads)?;
        }
        let results = Interpreter::new(&graph).fetch(&feeds, &names)?;
        self.host.save_arrays(&results, out)?;
        let shapes: serde_json::Map<_, _> =
            results.iter().map(|(name, tensor)| (name.clone(), json!(tensor.shape()))).collect();
        self.host.summary(out, &json!({ "written": out.to_string_lossy(), "shapes": shapes }), || {
            let lines = results.iter().map(|(name, tensor)| format!("{}: {tensor:?}\n", Plain(name)));
            lines.collect()
        });
        Ok(())
    }

    fn inputs(&self, graph: &Graph, path: Option<&Path>, batch: usize) -> Result<Tensors> {
        Ok(match path {
            Some(path) => self.host.open(path)?.feeds(graph)?,
            None => crate::random_inputs(graph, batch, self.common.seed())?,
        })
    }
}

/// The gradients that `data` gives for outputs, by the outputs' names.
fn upstream(graph: &Graph, data: &Data) -> Result<Tensors> {
    let mut gradients = Tensors::new();
    for output in graph.outputs() {
        if let Some(gradient) = data.array(&format!("{}.grad", output.name))? {
            gradients.insert(output.name.to_owned(), gradient.cast(output.value.fact().dtype())?);
        }
    }
    Ok(gradients)
}
