//! Results as text for people.

use std::collections::BTreeMap;

use regraft_passes::{UNFINISHED_SCHEDULE, UNMATCHED_ENTRY};

use crate::report::figures::{MOST_NAMED, decibels, figures, overview, percent, some_of};
use crate::{Comparison, Epoch, LayerReport, Log, Plain, Report, Skipped, Step, Summaries, Summary, passes};

/// How many of the layers that do the most damage are listed.
const MOST_LISTED: usize = 10;

pub fn summary(summary: &Summary) -> String {
    let ports = [("input", &summary.inputs), ("output", &summary.outputs)];
    let ports = ports
        .iter()
        .flat_map(|(kind, list)| list.iter().map(move |(name, fact)| (*kind, format!("{name}: {fact}"))));
    let ops: Vec<_> = summary.ops.iter().map(|(op, count)| format!("{count} {op}")).collect();
    let figures =
        [("opset", summary.opset.to_string()), ("ops", ops.join(", "))].into_iter().chain(figures(summary));
    let head: String =
        ports.chain(figures).map(|(name, value)| format!("{name:12}{}\n", Plain(&value))).collect();

    let weights = summary.weights.iter().map(|weight| {
        let zeros = weight.sparsity.map_or("?".into(), percent);
        [
            weight.name.clone(),
            weight.op.clone(),
            format!("{:?}", weight.shape),
            zeros,
            weight.bits.to_string(),
        ]
    });
    if summary.weights.is_empty() {
        head
    } else {
        head + "\n" + &table(["weight", "op", "shape", "zeros", "bits"], weights)
    }
}

/// The summary of a job, but for its warnings.
pub fn report(report: &Report) -> String {
    let deeds = lines(report.deeds());
    let notes = report.findings.iter().filter(|note| !note.is_warning());
    // Where rewrites are only a means, a batch norm that stays is all that the user can see of them.
    let rewrites = passes::rules();
    let is_internal =
        |rule: &str| rule != "fold-batch-norm" && rewrites.iter().any(|known| known.name() == rule);
    let is_shown = |rule: &str| match rule {
        "insert-fake-quant" => report.layers.is_empty(),
        _ => report.is_about_rewrites() || !is_internal(rule),
    };
    [
        if deeds.is_empty() { deeds } else { deeds + "\n" },
        epochs(&report.epochs),
        sensitivity(&report.layers),
        table(["", "before", "after"], overview(report)) + "\n",
        lines(report.remarks()),
        skipped(&report.log, is_shown),
        lines(notes),
    ]
    .concat()
}

pub fn lines(lines: impl IntoIterator<Item = impl ToString>) -> String {
    lines.into_iter().map(|line| format!("{}\n", Plain(&line.to_string()))).collect()
}

pub fn steps(steps: &[Step]) -> String {
    table(["step", "promise"], steps.iter().map(|step| [step.name.clone(), step.promise.to_string()]))
}

fn sensitivity(layers: &[LayerReport]) -> String {
    let mut worst: Vec<_> =
        layers.iter().filter_map(|layer| Some((layer, layer.damage?, layer.sqnr_db?))).collect();
    worst.sort_by(|a, b| b.1.total_cmp(&a.1));
    let rows = worst.iter().take(MOST_LISTED).map(|&(layer, damage, sqnr_db)| {
        [
            layer.name.clone(),
            layer.op.clone(),
            percent(damage),
            decibels(sqnr_db),
            layer.weight_bits.to_string(),
        ]
    });
    if worst.is_empty() {
        String::new()
    } else {
        table(["layer", "op", "damage", "alone", "bits"], rows) + "\n"
    }
}

fn epochs(epochs: &[Epoch]) -> String {
    let figure = |figure: Option<f64>| figure.map_or("-".into(), |figure| format!("{figure:.2}%"));
    let rows = (1..).zip(epochs).map(|(number, epoch)| {
        [format!("{number}"), format!("{:.4}", epoch.loss), figure(epoch.top1), figure(epoch.agreement)]
    });
    if epochs.is_empty() {
        String::new()
    } else {
        table(["epoch", "loss", "top-1", "agreement"], rows) + "\n"
    }
}

pub fn log(log: &Log) -> String {
    let applied: String = log.applied.iter().map(|(rule, times)| format!("{times:>5} {rule}\n")).collect();
    (if applied.is_empty() { "Nothing changed.\n".into() } else { applied }) + &skipped(log, |_| true)
}

/// The nodes that each `wanted` rule left alone, with a line for each kind of reason.
fn skipped(log: &Log, wanted: impl Fn(&str) -> bool) -> String {
    let is_warned_of = |rule: &str| [UNFINISHED_SCHEDULE, UNMATCHED_ENTRY].contains(&rule);
    let mut groups: BTreeMap<_, Vec<&Skipped>> = BTreeMap::new();
    for skipped in log.skipped.iter().filter(|skipped| wanted(&skipped.rule) && !is_warned_of(&skipped.rule))
    {
        groups.entry((&skipped.rule, without_particulars(&skipped.reason))).or_default().push(skipped);
    }
    lines(groups.into_values().map(|group| {
        let Skipped { rule, reason, .. } = group[0];
        // A batch norm that stays costs time in every run, so each is named.
        let most = if rule == "fold-batch-norm" { usize::MAX } else { MOST_NAMED };
        let nodes = some_of(&Vec::from_iter(group.iter().map(|skipped| &*skipped.node)), most);
        let others = if group.iter().all(|skipped| skipped.reason == *reason) { "" } else { ", or the like" };
        format!("{rule} skipped {nodes}: {reason}{others}.")
    }))
}

/// A sentence without its numbers, and without the names that it quotes.
fn without_particulars(sentence: &str) -> String {
    sentence.split('`').step_by(2).flat_map(str::chars).filter(|c| !c.is_ascii_digit()).collect()
}

pub fn comparison(comparison: &Comparison) -> String {
    let outputs = comparison.outputs.iter().map(ToString::to_string);
    let verdict = match &comparison.first {
        Some(first) => format!("The models differ, first at {first}"),
        None => "The models agree.".into(),
    };
    lines(outputs.chain([verdict]))
}

pub fn summaries(step: u64, summaries: &Summaries) -> String {
    summaries.to_string().lines().map(|line| format!("step {step}  {}\n", Plain(line))).collect()
}

/// A table whose first column is aligned to the left, and the others to the right.
pub(crate) fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| Plain(&cell).to_string()));
    let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let rest: String = (1..N).map(|i| format!("   {:>1$}", row[i], widths[i].min(200))).collect();
        format!("{:1$}{rest}\n", row[0], widths[0].min(200))
    };
    rows.iter().map(line).collect()
}
