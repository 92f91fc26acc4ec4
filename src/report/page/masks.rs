//! Pictures of where the zeros of pruned weights lie.

use regraft_passes::Layer;

use super::html::Html;
use crate::report::figures::percent;
use crate::summary::stored_weights;
use crate::{Graph, Tensor};

/// How much of a weight is drawn: enough to show a pattern, and little enough to keep the page small.
const ROWS: usize = 32;
const COLUMNS: usize = 64;
const MOST_PICTURES: usize = 48;

/// Rounding alone makes some zeros.
const LEAST_SPARSITY: f64 = 0.1;

pub(super) fn pictures(graph: &Graph) -> Html {
    let pictures = stored_weights(graph).filter_map(|(layer, tensor)| picture(&layer, &tensor?));
    let pictures = Html::join(pictures.take(MOST_PICTURES)).within("div class=\"masks\"");
    let legend = format!("Up to {ROWS} outputs down and {COLUMNS} inputs across. A blank is a zero.");
    if pictures.is_empty() { pictures } else { Html::text(&legend).within("p") + pictures }
}

fn picture(layer: &Layer, weight: &Tensor) -> Option<Html> {
    let sparsity = Some(weight.count_zeros().ok()? as f64 / weight.len() as f64)
        .filter(|&zeros| zeros >= LEAST_SPARSITY)?;
    // A weight behind a Transpose is stored in another shape, and drawn as it is stored.
    let shape = weight.shape();
    let (down, across) = if shape == layer.shape { (layer.output_axis, layer.input_axis) } else { (0, 1) };
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let taps = stride(down.max(across).min(shape.len().checked_sub(1)?));
    let (rows, inputs) = (shape[down].min(ROWS), *shape.get(across)?);
    let columns = (inputs * taps).min(COLUMNS);
    let position = |at: usize| {
        at / columns * stride(down) + at % columns % inputs * stride(across) + at % columns / inputs
    };
    let corner =
        weight.take(&[rows, columns], &(0..rows * columns).map(position).collect::<Vec<_>>()).ok()?;

    let mut path = String::new();
    for (y, row) in corner.to_floats().ok()?.chunks(columns).enumerate() {
        let mut x = 0;
        for run in row.chunk_by(|a, b| (*a == 0.0) == (*b == 0.0)) {
            path.extend((run[0] != 0.0).then(|| format!("M{x} {y}.5h{}", run.len())));
            x += run.len();
        }
    }
    let svg = format!(
        "<svg viewBox=\"0 0 {COLUMNS} {rows}\" role=\"img\"><rect width=\"{columns}\" height=\"{rows}\"/><path d=\"{path}\"/></svg>"
    );
    let caption = Html::text(&format!("{}, {} zeros", layer.weight_name(), percent(sparsity)));
    Some((Html::raw(svg) + caption.within("figcaption")).within("figure"))
}
