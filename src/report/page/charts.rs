//! Bars and curves.

use super::html::Html;
use crate::report::figures::percent;
use crate::{Epoch, LayerReport};

const MOST_BARS: usize = 16;

/// The size of a curve's plotting area.
const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 130.0;

/// Each layer's share of the damage, the worst first.
pub(super) fn sensitivity(layers: &[LayerReport]) -> Html {
    let shares = layers
        .iter()
        .filter_map(|layer| Some((layer.damage.filter(|share| share.is_finite())?, &layer.name)));
    let mut shares: Vec<_> = shares.collect();
    shares.sort_by(|a, b| b.0.total_cmp(&a.0));
    let bars = shares.iter().take(MOST_BARS).map(|&(share, name)| {
        let width = 85.0 * share / shares[0].0.max(f64::MIN_POSITIVE);
        let bar = format!("<dd><i style=\"width:{width:.1}%\"></i>{}</dd>", percent(share));
        Html::text(name).within("dt") + Html::raw(bar)
    });
    let bars = Html::join(bars).within("dl class=\"bars\"");
    let legend = "Each layer's share of the noise in the outputs, from quantizing one layer at a time.";
    if bars.is_empty() { bars } else { Html::text(legend).within("p") + bars }
}

pub(super) fn training(epochs: &[Epoch]) -> Html {
    let parts = (0..).zip(epochs).flat_map(|(done, epoch): (u32, _)| {
        let length = epoch.losses.len() as f64;
        (1..)
            .zip(&epoch.losses)
            .map(move |(part, &loss): (u32, _)| (f64::from(done) + f64::from(part) / length, loss))
    });
    let measured = |figure: fn(&Epoch) -> Option<f64>| {
        (1..)
            .zip(epochs)
            .filter_map(|(done, epoch): (u32, _)| Some((f64::from(done), figure(epoch)?)))
            .collect()
    };
    let curves = [
        ("loss", parts.collect()),
        ("top-1 on held-out samples, %", measured(|epoch| epoch.top1)),
        ("agreement with the original, %", measured(|epoch| epoch.agreement)),
    ];
    Html::join(curves.map(|(title, points)| curve(title, points, epochs.len())))
        .within("div class=\"beside\"")
}

fn curve(title: &str, points: Vec<(f64, f64)>, epochs: usize) -> Html {
    let heights = || points.iter().map(|&(_, y)| y);
    let Some((low, high)) = heights().reduce(f64::min).zip(heights().reduce(f64::max)) else {
        return Html::default();
    };
    let height = |y: f64| if high > low { HEIGHT * (high - y) / (high - low) } else { HEIGHT / 2.0 };
    let places: Vec<_> = points.iter().map(|&(x, y)| (WIDTH * x / epochs as f64, height(y))).collect();
    let line: String = places.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    let marked = if places.len() <= epochs { &places[..] } else { &[] };
    let dots: String =
        marked.iter().map(|(x, y)| format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\"/>")).collect();
    let digits = if high < 10.0 { 3 } else { 1 };
    let label = |y: f64| format!("<text x=\"-6\" y=\"{:.1}\">{y:.digits$}</text>", height(y) + 4.0);
    let svg = format!(
        "<svg class=\"curve\" viewBox=\"-48 -8 {} {}\" role=\"img\"><path d=\"M0 0V{HEIGHT}H{WIDTH}\"/>\
         <polyline points=\"{line}\"/>{dots}{}{}<text x=\"{WIDTH}\" y=\"{}\">epoch {epochs}</text></svg>",
        WIDTH + 56.0,
        HEIGHT + 28.0,
        label(low),
        label(high),
        HEIGHT + 16.0,
    );
    (Html::raw(svg) + Html::text(title).within("figcaption")).within("figure")
}
