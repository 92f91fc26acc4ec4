//! The commands `edit` and `diff`.

use clap::Args;
use serde::Deserialize;
use serde_json::json;

use super::settings::{DynamicAxis, Renaming};
use super::{Answer, Context};
use crate::proof::not_checked;
use crate::report::text;
use crate::{
    Change, Check, DType, Difference, Error, Graph, GraphError, Interpreter, Log, Note, NoteKind, Report,
};
use crate::{Result, RunError, Tensors, Tolerance, Value, random_inputs};

#[derive(Args, Deserialize)]
pub struct EditSettings {
    /// Cut the model so that this value is an input (repeatable)
    #[arg(long, value_name = "NAME")]
    inputs: Vec<String>,
    /// Cut the model so that these values are its outputs (repeatable)
    #[arg(long, value_name = "NAME")]
    outputs: Vec<String>,
    /// Make this value an output too (repeatable)
    #[arg(long, value_name = "NAME")]
    add_output: Vec<String>,
    /// Rename an input, an output or another value, after any cut (repeatable)
    #[arg(long, value_name = "OLD=NEW")]
    rename: Vec<Renaming>,
    /// Open an axis that the export fixed, as in image:0=batch (repeatable)
    #[arg(long, value_name = "INPUT:AXIS=SYMBOL")]
    dynamic_axis: Vec<DynamicAxis>,
    /// Make constants of the inputs that have a stored value
    #[arg(long)]
    freeze_weights: bool,
}

impl Context<'_> {
    pub fn edit(&self, model: &Graph, settings: &EditSettings) -> Result<(Graph, Answer)> {
        let (mut graph, mut log) = (model.copy(), Log::default());
        let mut notes = settings.apply(&mut graph, &mut log)?;
        let mut checks = Vec::new();
        match same_values(model, &graph, self.general.seed())? {
            Ok(check) => checks.push(check),
            Err(cause) if settings.dynamic_axis.is_empty() => notes.push(not_checked(&cause)),
            Err(_) => {}
        }
        if !settings.dynamic_axis.is_empty() {
            let report;
            (graph, report) = crate::open_axes(&graph, &settings.axes(&graph))?;
            log.extend(report.log);
            checks.extend(report.checks);
            notes.extend(report.findings);
        }
        let report = Report { checks, ..Report::of_passes(model, &graph, log, notes) };
        self.warn_of(report.warnings().cloned());
        let infos = report.findings.iter().filter(|note| !note.is_warning());
        let text =
            [text::interface(&report.after), text::lines(report.remarks()), text::lines(infos)].concat();
        Ok((graph, Answer::new(&report, text)))
    }
}

impl EditSettings {
    /// Makes the edits that leave every value as it is.
    fn apply(&self, graph: &mut Graph, log: &mut Log) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        if self.freeze_weights {
            log.fired("freeze-weight", graph.freeze_weights()?);
            if log.changes() == 0 {
                notes.push(NoteKind::NoEffect.warns("no input has a stored value, so none was frozen."));
            }
        }
        let unread: Vec<_> = graph.inputs().filter(|input| input.uses() == 0).map(Value::id).collect();
        let mut outputs = self.outputs.clone();
        if outputs.is_empty() {
            outputs.extend(graph.outputs().map(|output| output.name.to_owned()));
        }
        outputs.extend(self.add_output.iter().cloned());
        self.inputs.iter().try_for_each(|name| has_type(graph.value_named(name)?))?;
        graph.set_outputs(&outputs)?;
        if let Some(name) = self.inputs.iter().find(|name| graph.value_named(name).is_err()) {
            return Err(
                GraphError::Format(format!("no output needs `{name}`, so it cannot be an input")).into()
            );
        }
        if !self.inputs.is_empty() {
            *graph = graph.extract(&self.inputs, &outputs)?;
        }
        for input in graph.inputs().filter(|input| input.uses() == 0 && !unread.contains(&input.id())) {
            let message =
                format!("no output depends on the input `{}`, which must still be fed.", input.name());
            notes.push(NoteKind::NoEffect.warns(message).about(input.name()));
        }
        self.rename.iter().try_for_each(|Renaming((old, new))| graph.rename(old, new))?;
        log.fired("rename", self.rename.len());
        graph.validate()?;
        Ok(notes)
    }

    /// An input that was renamed may go by either name.
    fn axes(&self, graph: &Graph) -> Vec<(&str, usize, &str)> {
        let renamings = || self.rename.iter().map(|Renaming(names)| names);
        let axes = self.dynamic_axis.iter().map(|DynamicAxis((input, axis, symbol))| {
            let renamed = renamings().find(|(old, _)| old == input && graph.input_named(input).is_err());
            (renamed.map_or(input, |(_, new)| new).as_str(), *axis, symbol.as_str())
        });
        axes.collect()
    }
}

/// A file must declare the type of each input.
fn has_type(value: Value) -> Result<()> {
    if value.fact().dtype() != DType::Unknown {
        return Ok(());
    }
    Err(GraphError::Format(format!("the type of `{}` is not known, so it cannot be an input", value.name()))
        .into())
}

/// Feeds `edited` what `model` computes where it was cut, and compares the outputs. Values go by their ids.
/// The inner error says why the model does not run.
fn same_values(model: &Graph, edited: &Graph, seed: u64) -> Result<Result<Check, RunError>> {
    let inputs = edited.inputs().filter(|input| input.stored().is_none()).map(|input| (input.name(), input));
    let outputs = edited.outputs().map(|output| (output.name, output.value));
    let with_old_name = |(name, value): (_, Value)| Ok((name, model.value(value.id())?.name()));
    let inputs = inputs.map(with_old_name).collect::<Result<Vec<(&str, _)>>>()?;
    let outputs = outputs.map(with_old_name).collect::<Result<Vec<_>>>()?;

    let names = Vec::from_iter(inputs.iter().chain(&outputs).map(|&(_, old)| old));
    let run = random_inputs(model, 2, seed).and_then(|feeds| Interpreter::new(model).fetch(&feeds, &names));
    let want = match run {
        Ok(want) => want,
        Err(cause) => return Ok(Err(cause)),
    };
    let feeds: Tensors = inputs.iter().map(|&(new, old)| (new.to_owned(), want[old].clone())).collect();
    let got = Interpreter::new(edited).run(&feeds)?;
    let difference =
        |&(new, old): &(&str, &str)| Difference::between(new, &want[old], &got[new], Tolerance::rounding());
    let differences: Vec<_> = outputs.iter().map(difference).collect();
    match differences.iter().find(|difference| !difference.agrees) {
        Some(first) => Err(Error::Mismatch { culprit: "the edit".into(), first: first.clone() }),
        None => Ok(Ok(Check::of("edit", &differences))),
    }
}

/// Also returns whether the two are the same.
pub fn diff(a: &Graph, b: &Graph) -> (Answer, bool) {
    let diff = crate::diff(a, b);
    let those = |in_a: bool, in_b: bool| {
        let is_such = |change: &&Change| (change.before.is_some(), change.after.is_some()) == (in_a, in_b);
        Vec::from_iter(diff.changes.iter().filter(is_such))
    };
    let (added, removed, changed) = (those(false, true), those(true, false), those(true, true));
    let json = json!({ "equal": diff.is_empty(), "added": added, "removed": removed, "changed": changed });
    let text = if diff.is_empty() {
        "The graphs are the same.".into()
    } else {
        format!("{diff}{} added, {} removed, {} changed.", added.len(), removed.len(), changed.len())
    };
    (Answer::new(&json, text), diff.is_empty())
}
