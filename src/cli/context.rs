//! The steps that commands are made of.

use std::path::Path;

use regraft_passes::{Pipeline, Unchecked};
use serde_json::json;

use super::args::{Files, JobArgs};
use super::destination::check_page;
use super::options::{Common, refuse_unused};
use super::{Host, print};
use crate::{
    Budget, Data, Error, Graph, Interpreter, Job, NoteKind, Plain, Recipe, Report, Result, Step, Summary,
    Tensors, nan,
};

/// What every command has at hand.
pub struct Context<'a, H> {
    pub common: &'a Common,
    pub host: &'a H,
}

impl<H: Host> Context<'_, H> {
    pub fn load(&self, path: &Path) -> Result<Graph> {
        self.common.shaped(self.host.load(path)?)
    }

    /// Loads a model, and warns of a NaN in it.
    pub fn load_checked(&self, path: &Path) -> Result<Graph> {
        self.load(path).inspect(|graph| self.warn(path, nan::in_parameters(graph)))
    }

    fn warn(&self, path: &Path, fault: Option<Error>) {
        if let Some(fault) = fault {
            let path = path.display().to_string();
            self.host.warn(&NoteKind::Nan.warns(format!("{path}: {fault}.")).about(path));
        }
    }

    /// Reads the inputs of one run, and warns of a NaN in them.
    fn feeds(&self, path: &Path, data: &Data, graph: &Graph) -> Result<Tensors> {
        let feeds = data.feeds(graph)?;
        self.warn(path, feeds.iter().find_map(|(name, tensor)| nan::in_tensor(name, tensor)));
        Ok(feeds)
    }

    /// Runs `recipe` with the data that `feed` gives its job.
    pub fn job(&self, args: &JobArgs, recipe: Recipe, feed: impl FnOnce(Job) -> Result<Job>) -> Result<()> {
        let (JobArgs { files, print_recipe }, recipe) = (args, self.common.add_to(recipe));
        let text = print_recipe.then(|| recipe.to_ron()).transpose()?;
        let (metric, limits_drop) = (self.host.metric(), matches!(recipe.budget, Some(Budget::MaxDrop(_))));
        refuse_unused(&[("the metric", metric.is_some() && !limits_drop)], "used with --max-drop")?;
        let mut job = feed(Job::new(recipe).sensitivity(files.page.is_some()))?.observer(self.host);
        if let Some(metric) = metric {
            job = job.metric(metric);
        }
        let model = self.host.load(&files.model)?;
        let Some(out) = files.out() else {
            self.dry_run(&job.steps(&model)?, text);
            return Ok(());
        };
        self.host.check_destination(out)?;
        files.page.as_deref().map(check_page).transpose()?;
        let (graph, report) = job.run(&model)?;
        self.host.save(&graph, out)?;
        if let Some(page) = &files.page {
            report.save_html(&graph, &title(&files.model, out), page)?;
        }
        if text.is_some() || self.common.quiet {
            report.warnings().for_each(|note| self.host.warn(note));
        }
        match text {
            Some(text) => {
                let mut json = json!(report);
                json["recipe"] = text.as_str().into();
                self.host.answer(&json, || text);
            }
            None => self.host.summary(out, &report, || print::report(&report)),
        }
        Ok(())
    }

    /// Shows the steps, or the recipe if that was asked for.
    fn dry_run(&self, steps: &[Step], recipe: Option<String>) {
        let mut json = json!({ "steps": steps });
        if let Some(recipe) = &recipe {
            json["recipe"] = recipe.as_str().into();
        }
        self.host.answer(&json, || recipe.unwrap_or_else(|| print::steps(steps)));
    }

    pub fn rewrite(&self, files: &Files, pipeline: Pipeline<Unchecked>) -> Result<()> {
        let model = self.load_checked(&files.model)?;
        model.validate()?;
        let Some(out) = files.out() else {
            self.dry_run(&pipeline.steps(), None);
            return Ok(());
        };
        files.page.as_deref().map(check_page).transpose()?;
        let mut graph = model.copy();
        let log = pipeline.run(&mut graph, &mut Unchecked)?;
        self.host.save(&graph, out)?;
        if let Some(page) = &files.page {
            Report::of_passes(&model, &graph, log.clone()).save_html(
                &graph,
                &title(&files.model, out),
                page,
            )?;
        }
        self.host.summary(out, &log, || print::log(&log));
        Ok(())
    }

    pub fn inspect(&self, model: &Path, listing: bool) -> Result<()> {
        let graph = self.load_checked(model)?;
        let (summary, listing) = (Summary::of(&graph), listing.then(|| graph.to_string()));
        let mut json = json!(summary);
        if let Some(listing) = &listing {
            json["listing"] = listing.as_str().into();
        }
        self.host.answer(&json, || format!("{}\n{}", print::summary(&summary), listing.unwrap_or_default()));
        Ok(())
    }

    pub fn run(
        &self,
        model: &Path,
        inputs: &Path,
        out: &Path,
        chosen: &[String],
        grads: &[String],
    ) -> Result<()> {
        let (mut graph, data) = (self.load_checked(model)?, self.host.open(inputs)?);
        let mut feeds = self.feeds(inputs, &data, &graph)?;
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

    pub fn inputs(&self, graph: &Graph, path: Option<&Path>, batch: usize) -> Result<Tensors> {
        Ok(match path {
            Some(path) => self.feeds(path, &self.host.open(path)?, graph)?,
            None => crate::random_inputs(graph, batch, self.common.seed())?,
        })
    }
}

/// The gradients that `data` gives for outputs, by the outputs' names.
pub fn upstream(graph: &Graph, data: &Data) -> Result<Tensors> {
    let mut gradients = Tensors::new();
    for output in graph.outputs() {
        if let Some(gradient) = data.array(&format!("{}.grad", output.name))? {
            gradients.insert(output.name.to_owned(), gradient.cast(output.value.fact().dtype())?);
        }
    }
    Ok(gradients)
}

fn title(model: &Path, out: &Path) -> String {
    let [model, out] = [model, out].map(|path| path.file_name().unwrap_or_default().display());
    format!("{model} → {out}")
}
