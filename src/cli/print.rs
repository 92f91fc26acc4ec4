//! Results as text for people.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Comparison, Epoch, Log, Plain, Report, Summary, Timing};

use super::layers::{kernels, sensitivity};

/// How many nodes are named beside a reason that they share.
pub const MOST_NAMED: usize = 3;

pub fn written(path: &Path) -> String {
    format!("Wrote {}\n", Plain(&path.to_string_lossy()))
}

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
        let zeros = weight.zeros.map_or("?".into(), percent);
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

fn figures(summary: &Summary) -> [(&'static str, String); 6] {
    let sizes = || {
        summary
            .weights
            .iter()
            .map(|weight| (weight.shape.iter().product::<usize>() as f64, weight.bits as f64))
    };
    let bits = sizes().map(|(size, bits)| size * bits).sum::<f64>()
        / sizes().map(|(size, _)| size).sum::<f64>().max(1.0);
    [
        ("size", scaled(summary.bytes as f64, ["B", "kB", "MB", "GB"])),
        ("nodes", summary.nodes.to_string()),
        ("parameters", count(summary.parameters as u64)),
        ("MACs", summary.macs.map_or("?".into(), count)),
        ("sparsity", percent(summary.sparsity)),
        ("weight bits", format!("{:.1}", bits.abs())),
    ]
}

pub fn report(report: &Report) -> String {
    let pairs = figures(&report.before).into_iter().zip(figures(&report.after));
    let mut rows: Vec<_> =
        pairs.map(|((name, before), (_, after))| [name.to_owned(), before, after]).collect();
    let mut lines = Vec::new();
    if let Some(fidelity) = report.fidelity {
        if let Some((before, after)) = fidelity.top1_before.zip(fidelity.top1) {
            rows.push(["top-1".into(), format!("{before:.2}%"), format!("{after:.2}%")]);
        }
        rows.extend(
            fidelity.agreement.map(|share| ["agreement".into(), String::new(), format!("{share:.2}%")]),
        );
        rows.push(["SQNR".into(), String::new(), decibels(fidelity.sqnr_db)]);
        lines.push(format!("Measured on {} samples.", fidelity.samples));
    }
    if let Some(verdict) = &report.verdict {
        let raised = match &*verdict.raised {
            [] => String::new(),
            raised => format!(" Left at a higher precision: {}.", raised.join(", ")),
        };
        lines.push(format!("The budget is met: {verdict}.{raised}"));
    }
    lines.extend(kernels(&report.layers));
    let checks: Vec<_> =
        report.checks.iter().map(|check| format!("{} ({})", check.step, decibels(check.sqnr_db))).collect();
    if !checks.is_empty() {
        lines.push(format!("Checked by running: {}.", checks.join(", ")));
    }
    let lines: String = lines.iter().chain(&report.notes).map(|line| format!("{}\n", Plain(line))).collect();
    format!(
        "{}{}{}\n{lines}{}",
        epochs(&report.epochs),
        sensitivity(&report.layers),
        table(["", "before", "after"], rows),
        skipped(&report.log)
    )
}

pub fn some_of(names: &[&str], most: usize) -> String {
    match names.split_at(names.len().min(most)) {
        (named, []) => named.join(", "),
        (named, others) => format!("{} and {} more", named.join(", "), others.len()),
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
    (if applied.is_empty() { "Nothing changed.\n".into() } else { applied }) + &skipped(log)
}

fn skipped(log: &Log) -> String {
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for skipped in &log.skipped {
        groups.entry((&skipped.rule, &skipped.reason)).or_default().push(&skipped.node);
    }
    let lines = groups.into_iter().map(|((rule, reason), nodes)| {
        // A batch norm that stays costs time in every run, so each is named.
        let most = if rule == "fold-batch-norm" { usize::MAX } else { MOST_NAMED };
        format!("{}\n", Plain(&format!("{rule} skipped {}: {reason}.", some_of(&nodes, most))))
    });
    lines.collect()
}

pub fn comparison(comparison: &Comparison) -> String {
    let outputs = comparison.outputs.iter().map(ToString::to_string);
    let verdict = match &comparison.first {
        Some(first) => format!("The models differ, first at {first}"),
        None => "The models agree.".into(),
    };
    outputs.chain([verdict]).map(|line| format!("{}\n", Plain(&line))).collect()
}

pub fn timing(timing: &Timing) -> String {
    let total: f64 = timing.ops.iter().map(|time| time.ms).sum();
    let rows =
        timing.ops.iter().map(|time| [time.op.clone(), format!("{:.3}", time.ms), percent(time.ms / total)]);
    let Timing { median_ms, min_ms, runs, .. } = timing;
    format!(
        "median {median_ms:.3} ms, fastest {min_ms:.3} ms, {runs} runs\n\n{}",
        table(["op", "ms", "share"], rows)
    )
}

/// The first column is aligned to the left, and the others to the right.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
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

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn decibels(ratio: f64) -> String {
    if ratio == f64::INFINITY { "equal".into() } else { format!("{ratio:.1} dB") }
}

fn count(number: u64) -> String {
    scaled(number as f64, ["", "k", "M", "G"]).trim_end().to_owned()
}

fn scaled(number: f64, units: [&str; 4]) -> String {
    let power = (1..units.len()).rfind(|&power| number >= 1000f64.powi(power as i32)).unwrap_or(0);
    format!("{:.*} {}", usize::from(power > 0), number / 1000f64.powi(power as i32), units[power])
}
