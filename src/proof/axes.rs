//! Opening axes, and showing by runs at two sizes that the result is right.

use regraft_graph::ops::Class;

use super::reference::differences;
use super::stacking::Stack;
use crate::{Check, Difference, Error, Graph, Interpreter, Node, Note, NoteKind, OpKind, PassError, Report};
use crate::{Result, RunError, Tensors, random_inputs};

/// How many times its old size an axis has in the second run.
const GROWTH: usize = 3;

/// A copy of `model` in which each `(input, axis, symbol)` has that symbol as its size.
///
/// Sizes that the export wrote into Reshape, Expand, Slice and Resize follow, and so do constants that repeat along
/// the axis. The copy must give the model's outputs at the old size. At three times that size it must run, and
/// a batch must give what its samples give apart. If not, the error names the node.
///
/// ```
/// # use regraft::{Builder, DType, Fact};
/// let b = Builder::new();
/// b.output("y", b.input("x", Fact::new(DType::F32, [1, 4, 2])).reshape(&[1, 8]));
/// let (opened, _report) = regraft::open_axes(&b.finish()?, &[("x", 0, "batch")])?;
/// assert_eq!(opened.value_named("y")?.fact().to_string(), "f32[batch, 8]");
/// # Ok::<(), regraft::Error>(())
/// ```
pub fn open_axes(model: &Graph, axes: &[(&str, usize, &str)]) -> Result<(Graph, Report)> {
    let mut opened = model.copy();
    let log = regraft_passes::open_axes(&mut opened, axes)?;
    let mut proof =
        Proof { model, opened: &opened, is_mended: log.changes() > 0, checks: Vec::new(), notes: Vec::new() };
    match proof.run(axes) {
        Err(Error::Run(error)) if error.is_unsupported() => proof.notes.push(not_checked(&error)),
        outcome => outcome?,
    }
    let report = Report { checks: proof.checks, ..Report::of_passes(model, &opened, log, proof.notes) };
    Ok((opened, report))
}

pub(crate) fn not_checked(cause: &RunError) -> Note {
    let hint =
        if cause.is_unsupported() { "" } else { " Its inputs were made up; fixing their shapes may help." };
    NoteKind::NotChecked.warns(format!("the result was not checked by running it: {cause}.{hint}"))
}

struct Proof<'g> {
    model: &'g Graph,
    opened: &'g Graph,
    /// Whether any node had to change.
    is_mended: bool,
    checks: Vec<Check>,
    notes: Vec<Note>,
}

impl Proof<'_> {
    fn run(&mut self, axes: &[(&str, usize, &str)]) -> Result<()> {
        let inputs = random_inputs(self.model, 2, 0)?;
        let want = match Interpreter::new(self.model).run(&inputs) {
            Ok(outputs) => outputs,
            Err(error) => {
                self.notes.push(not_checked(&error));
                return Ok(());
            }
        };
        let found = differences(self.opened, &want, &Interpreter::new(self.opened).run(&inputs)?);
        if let Some(first) = found.iter().find(|difference| !difference.agrees) {
            return Err(Error::Mismatch { culprit: "opening the axis".into(), first: first.clone() });
        }
        self.checks.push(Check::of("the old size", &found));

        let mut symbols: Vec<_> = axes.iter().map(|&(.., symbol)| symbol).collect();
        symbols.sort_unstable();
        symbols.dedup();
        symbols.into_iter().try_for_each(|symbol| self.grow(symbol, &inputs))
    }

    /// Runs several inputs, joined along the axes that are named `symbol`.
    fn grow(&mut self, symbol: &str, first: &Tensors) -> Result<()> {
        let stack = Stack::new(self.model, self.opened, symbol, first, GROWTH)?;
        let step = format!("{GROWTH} times the `{symbol}`");
        let found = match stack.outputs() {
            Err(RunError::Graph(crate::GraphError::Node { node, cause, .. })) => {
                return Err(PassError::fixed_size(&node, format!("at {step}, {cause}")).into());
            }
            found => found?,
        };
        if found.iter().all(|difference| difference.agrees) {
            self.checks.push(Check::of(&step, &found));
            return Ok(());
        }
        if stack.is_first_axis() {
            return self.blame(symbol, &stack, found);
        }
        // Along a sequence or an image, the parts are meant to affect each other. But a size of 1 suggests a batch.
        self.notes.push(match stack.was_one() {
            true => NoteKind::MixedSamples.warns(format!(
                "the parts along `{symbol}` give other results together than apart. \
                 That is right for a sequence or an image, and wrong for a batch."
            )),
            false => NoteKind::NotChecked
                .says(format!("It runs at {step}, where there is nothing to compare with.")),
        });
        Ok(())
    }

    fn blame(&mut self, symbol: &str, stack: &Stack, found: Vec<Difference>) -> Result<()> {
        let first = found.into_iter().find(|difference| !difference.agrees);
        let output = first.and_then(|first| self.opened.value_named(&first.name).ok()?.producer());
        let Some(node) = stack.first_mixing()?.or(output) else { return Ok(()) };
        // An axis of size 1 could be anywhere in a shape, so mending may have put it in the wrong place.
        if picks(node)
            || (self.is_mended && stack.was_one() && !matches!(node.kind(), OpKind::LSTM | OpKind::GRU))
        {
            return Err(PassError::fixed_size(
                node.label(),
                "samples give other results together than apart",
            )
            .into());
        }
        let message =
            format!("the samples along `{symbol}` affect each other, first at node `{}`.", node.label());
        self.notes.push(NoteKind::MixedSamples.warns(message).about(node.label()));
        Ok(())
    }
}

/// Whether the node chooses elements by their index, which may be the old size's.
fn picks(node: Node) -> bool {
    use OpKind::{Gather, GatherElements, GatherND, ScatterElements, ScatterND, Split};
    node.kind().class() == Class::Move
        || matches!(node.kind(), Gather | GatherElements | GatherND | ScatterElements | ScatterND | Split)
}
