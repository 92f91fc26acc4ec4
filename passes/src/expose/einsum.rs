//! Einsum as MatMul, for which runtimes have integer kernels.

use regraft_graph::ops::Einsum;
use regraft_graph::{Expr, Graph, Log, Node, OpKind, Skip};

use crate::{Layer, Result, rewrite_once};

/// Makes a MatMul of each Einsum that multiplies every row of its input by one weight, with the Transposes and Reshapes
/// that this takes.
pub fn einsums_to_matmuls(graph: &mut Graph) -> Result<Log> {
    rewrite_once(graph, "einsum-to-matmul", |node, patch| {
        let Product { layer, input, weight, output, rows, summed, columns } =
            Product::of(node).ok_or(Skip::NoMatch)?;
        let sizes = |labels: &[i64]| {
            Vec::from_iter(places(labels, &weight).iter().map(|&axis| layer.shape[axis as usize] as i64))
        };
        let [depth, width] = [&summed, &columns].map(|labels| sizes(labels).iter().product::<i64>());
        let with_rows = |last: &[i64]| [&vec![0; rows.len()], last].concat();

        let matrix = arranged(patch.value(layer.weight), &weight, &[&*summed, &columns].concat());
        let mut x = arranged(patch.value(layer.input), &input, &[&*rows, &summed].concat());
        if summed.len() > 1 {
            x = x.reshape(&with_rows(&[depth]));
        }
        let matrix = if weight.len() > 2 { matrix.reshape(&[depth, width]) } else { matrix };
        let matrix =
            if matrix.id() == layer.weight.id() { matrix } else { matrix.named(layer.weight_name()) };
        let mut y = patch.rebuild(node, OpKind::MatMul.into(), [x, matrix]);
        if columns.len() > 1 {
            y = y.reshape(&with_rows(&sizes(&columns)));
        }
        patch.replace(layer.output, arranged(y, &[&*rows, &columns].concat(), &output));
        Ok(())
    })
}

/// The labels of an Einsum's axes, and the three kinds that they fall into.
struct Product<'g> {
    layer: Layer<'g>,
    input: Vec<i64>,
    weight: Vec<i64>,
    output: Vec<i64>,
    rows: Vec<i64>,
    summed: Vec<i64>,
    columns: Vec<i64>,
}

impl<'g> Product<'g> {
    fn of(node: Node<'g>) -> Option<Self> {
        let Einsum { mut inputs, output, .. } = node.view().ok()?;
        let layer = Layer::within(node).ok()?.pop()?;
        let (weight, input) = (inputs.remove(layer.weight_slot()), inputs.pop()?);
        let (summed, rows): (Vec<_>, Vec<_>) = input.iter().partition(|label| weight.contains(label));
        let columns: Vec<_> = output.iter().copied().filter(|label| !input.contains(label)).collect();

        let is_arrangement = |parts: [&[i64]; 2], labels: &[i64]| {
            let mut found = places(&parts.concat(), labels);
            found.sort_unstable();
            parts.concat().len() == labels.len() && found.into_iter().eq(0..labels.len() as i64)
        };
        // An Einsum would also broadcast an axis that it sums over.
        let dims = layer.input.fact().shape()?;
        let broadcasts =
            places(&summed, &input).iter().zip(places(&summed, &weight)).any(|(&ours, theirs)| {
                dims[ours as usize].size().is_some_and(|size| size != layer.shape[theirs as usize])
            });
        let is_plain =
            is_arrangement([&summed, &columns], &weight) && is_arrangement([&rows, &columns], &output);
        (is_plain && !broadcasts).then_some(Self { layer, input, weight, output, rows, summed, columns })
    }
}

/// The axis of each of the `wanted` labels that is among `labels`.
fn places(wanted: &[i64], labels: &[i64]) -> Vec<i64> {
    wanted.iter().filter_map(|label| Some(labels.iter().position(|own| own == label)? as i64)).collect()
}

/// `x`, whose axes have these `labels`, with them in the `wanted` order.
fn arranged<'p>(x: Expr<'p>, labels: &[i64], wanted: &[i64]) -> Expr<'p> {
    if labels == wanted { x } else { x.transpose(&places(wanted, labels)) }
}
