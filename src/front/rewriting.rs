//! The commands that make a new model: the jobs, and `rewrite`.

use std::path::{Path, PathBuf};

use clap::Args;
use regraft_graph::file;
use regraft_passes::Unchecked;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::overwriting::is_same;
use super::settings::PassSettings;
use super::{Answer, Context, Sources, print};
use crate::files::refusal;
use crate::job::idle;
use crate::report::text;
use crate::{Graph, Job, Note, Report, Result};

/// Where the results go.
#[derive(Args, Deserialize)]
pub struct Outputs {
    /// Where to write the result: .onnx, .ron, .dot or .txt
    #[arg(short, long, value_name = "OUT", required_unless_present = "dry_run")]
    #[serde(skip)]
    out: Option<PathBuf>,
    /// Print the steps and what each promises, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Also write a page with the layers, their masks and sensitivity, and the training curves
    #[arg(long, value_name = "R.html")]
    report: Option<PathBuf>,
}

#[derive(Args, Deserialize)]
pub struct JobOutputs {
    #[command(flatten)]
    pub files: Outputs,
    /// Print the run's recipe in place of its summary; `compress --recipe` repeats the run from it
    #[arg(long)]
    pub print_recipe: bool,
}

pub struct Rewritten {
    /// In a dry run, the model as it came.
    pub graph: Graph,
    pub answer: Answer,
    /// The answer's text without the warnings.
    pub brief: String,
    pub warnings: Vec<Note>,
}

impl JobOutputs {
    /// Runs `job` on the model of this `name`.
    pub fn run(&self, mut job: Job, model: &Graph, name: &Path) -> Result<Rewritten> {
        let recipe = self.print_recipe.then(|| job.recipe.to_ron()).transpose()?;
        let origin = job.recipe.origin.clone();
        if self.files.dry_run {
            let (steps, mut warnings) = job.plan(model).map_err(|error| origin.blame(error))?;
            warnings.retain(Note::is_warning);
            let answer = answer(&json!({ "steps": steps }), print::steps(&steps), recipe);
            return Ok(Rewritten { graph: model.copy(), brief: answer.text.clone(), answer, warnings });
        }
        let sources = Sources { model: name, others: job.files() };
        self.files.check(&sources)?;
        job.is_quiet &= self.files.report.is_none();
        let job = job.sensitivity(self.files.report.is_some());
        let (graph, report) = job.run(model).map_err(|error| origin.blame(error))?;
        self.files.write(&graph, &sources, || report.clone())?;

        let mut answer = answer(&report, text::report(&report), recipe);
        let brief = answer.text.clone();
        if !self.print_recipe {
            answer.text += &text::lines(report.warnings());
        }
        Ok(Rewritten { graph, answer, brief, warnings: report.warnings().cloned().collect() })
    }
}

/// A recipe that was asked for joins the JSON, and takes the place of the text.
fn answer(json: &impl Serialize, text: String, recipe: Option<String>) -> Answer {
    let Some(recipe) = recipe else { return Answer::new(json, text) };
    let mut json = json!(json);
    json["recipe"] = recipe.as_str().into();
    Answer::new(&json, recipe)
}

impl Outputs {
    /// Runs single passes on the model of this `name`.
    pub fn run(
        &self,
        settings: &PassSettings,
        model: &Graph,
        name: &Path,
        context: &Context,
    ) -> Result<(Graph, Answer)> {
        let (passes, mut warnings) = (settings.pipeline()?, settings.warnings(model)?);
        let (mut graph, steps) = (model.copy(), passes.steps());
        graph.validate()?;
        if self.dry_run {
            context.warn_of(warnings);
            return Ok((graph, Answer::new(&json!({ "steps": steps }), print::steps(&steps))));
        }
        let sources = Sources { model: name, others: Vec::new() };
        self.check(&sources)?;
        let log = passes.run(&mut graph, &mut Unchecked)?;
        warnings.extend(idle::in_log(&log));
        self.write(&graph, &sources, || Report::of_passes(model, &graph, log.clone(), warnings.clone()))?;
        context.warn_of(warnings);
        Ok((graph, Answer::new(&log, print::log(&log))))
    }

    /// The file that the model goes to; none in a dry run.
    pub fn out(&self) -> Option<&Path> {
        self.out.as_deref().filter(|_| !self.dry_run)
    }

    /// Finds out before long work whether its results can be written.
    fn check(&self, sources: &Sources) -> Result<()> {
        if let Some(out) = &self.out {
            sources.spare_from_model(out)?;
        }
        // Insisting on the extension keeps a slip from overwriting a model with a page.
        if let Some(page) = &self.report
            && !matches!(
                page.extension().unwrap_or_default().to_ascii_lowercase().to_str(),
                Some("html" | "htm")
            )
        {
            return Err(refusal(page, "the extension must be .html"));
        }
        if let Some(page) = &self.report {
            sources.spare_all(page)?;
            if self.out.as_ref().is_some_and(|out| is_same(out, page)) {
                return Err(refusal(page, "it is the file that the model is written to"));
            }
        }
        for path in self.out.iter().chain(&self.report) {
            file::Staged::new(path, |_| Ok(())).map(drop).map_err(|error| refusal(path, error))?;
        }
        Ok(())
    }

    fn write(&self, graph: &Graph, sources: &Sources, report: impl FnOnce() -> Report) -> Result<()> {
        if let Some(out) = &self.out {
            sources.save(graph, out)?;
        }
        if let Some(page) = &self.report {
            let names = [sources.model, self.out().unwrap_or("result".as_ref())];
            let [before, after] = names.map(|path| path.file_name().unwrap_or_default().display());
            report().save_html(graph, &format!("{before} → {after}"), page)?;
        }
        Ok(())
    }
}
