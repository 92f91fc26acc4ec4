//! Figures as people read them, in the terminal and on the page.

pub use regraft_graph::text::{MOST_NAMED, some_of};

use crate::{Report, Summary};

pub fn figures(summary: &Summary) -> [(&'static str, String); 6] {
    let sizes = || {
        summary
            .weights
            .iter()
            .map(|weight| (weight.shape.iter().product::<usize>() as f64, weight.bits as f64))
    };
    let bits = sizes().map(|(size, bits)| size * bits).sum::<f64>()
        / sizes().map(|(size, _)| size).sum::<f64>().max(1.0);
    [
        ("size", bytes(summary.bytes as f64)),
        ("nodes", summary.nodes.to_string()),
        ("parameters", count(summary.parameters as u64)),
        ("MACs", summary.macs.map_or("?".into(), count)),
        ("sparsity", percent(summary.sparsity)),
        ("weight bits", format!("{:.1}", bits.abs())),
    ]
}

/// The rows of the table that has the model before and after.
pub fn overview(report: &Report) -> Vec<[String; 3]> {
    let pairs = figures(&report.before).into_iter().zip(figures(&report.after));
    let mut rows: Vec<_> =
        pairs.map(|((name, before), (_, after))| [name.to_owned(), before, after]).collect();
    if let Some(fidelity) = report.fidelity {
        if let Some((before, after)) = fidelity.top1_before.zip(fidelity.top1) {
            rows.push(["top-1".into(), format!("{before:.2}%"), format!("{after:.2}%")]);
        }
        if let Some((before, after)) = fidelity.perplexity_before.zip(fidelity.perplexity) {
            rows.push(["perplexity".into(), format!("{before:.2}"), format!("{after:.2}")]);
        }
        rows.extend(fidelity.kl.map(|kl| ["KL".into(), String::new(), nats(kl)]));
        rows.extend(
            fidelity.agreement.map(|share| ["agreement".into(), String::new(), format!("{share:.2}%")]),
        );
        rows.push(["SQNR".into(), String::new(), decibels(fidelity.sqnr_db)]);
        // The worst of several is named.
        let compared =
            report.outputs.iter().filter(|output| report.outputs.len() > 1 && !output.sqnr_db.is_nan());
        if let Some(worst) = compared.min_by(|a, b| a.sqnr_db.total_cmp(&b.sqnr_db)) {
            rows.push([format!("SQNR of {worst}"), String::new(), decibels(worst.sqnr_db)]);
        }
    }
    rows
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn bytes(number: f64) -> String {
    scaled(number, ["B", "kB", "MB", "GB"])
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn decibels(ratio: f64) -> String {
    match ratio {
        f64::INFINITY => "equal".into(),
        _ if ratio.is_nan() => "?".into(),
        _ => format!("{ratio:.1} dB"),
    }
}

pub fn nats(divergence: f64) -> String {
    format!("{divergence:.4} nats")
}

pub fn count(number: u64) -> String {
    scaled(number as f64, ["", "k", "M", "G"]).trim_end().to_owned()
}

fn scaled(number: f64, units: [&str; 4]) -> String {
    let power = (1..units.len()).rfind(|&power| number >= 1000f64.powi(power as i32)).unwrap_or(0);
    format!("{:.*} {}", usize::from(power > 0), number / 1000f64.powi(power as i32), units[power])
}

pub const WIDTHS_HEAD: [&str; 4] = ["group", "keeps", "of", "share"];

pub fn width(crate::Width { layer, heads, before, after, .. }: &crate::Width) -> [String; 4] {
    let all = counted(*before, if *heads { "head" } else { "channel" });
    [layer.clone(), after.to_string(), all, percent(*after as f64 / *before as f64)]
}
