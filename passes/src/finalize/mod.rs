//! From a graph with masks, variables and fake quantization to one that any ONNX runtime takes.

mod bias;
mod expand;
mod look_up;
mod qdq;

use regraft_graph::{Graph, Log, Node, Op, OpKind, Outcome, Patch, Rule, ScopeId, Skip, Source, Value};
use regraft_runtime::{Interpreter, Tensors, evaluate};

use crate::collections::{SUMMARIES, TRAINABLE};
use crate::fold::fold_frozen_shift;
use crate::training::eval_mode;
use crate::{Error, Onnxruntime, Result, Scheme, Target, apply_rules, raise_opset, rewrite_once, rules};

/// Makes variables constants, bakes masks into weights, and turns FakeQuant into QuantizeLinear and
/// DequantizeLinear, with integer weights and biases. Updates and collections go.
///
/// A training graph is first made to compute as in evaluation. In a quantized graph, batch norms that are
/// left are folded. The opset is raised as far as the integer types need. After an error the graph is as it was.
pub fn finalize(graph: &mut Graph) -> Result<Log> {
    finalize_for(graph, None, &rules())
}

/// As [`finalize`], for the `scheme` that the graph was quantized to, if any, and with no exact rewrites but `rules`.
pub fn finalize_for(graph: &mut Graph, scheme: Option<&Scheme>, rules: &[Rule]) -> Result<Log> {
    let target = scheme.map_or(&Onnxruntime as &dyn Target, Scheme::target);
    let mut plain = graph.copy();
    let mut log = Log::default();
    eval_mode(&mut plain)?;
    note_placeholders(&plain, &mut log);
    log.fired("freeze-variable", freeze_variables(&mut plain)?);
    compute_static_inputs(&mut plain, OpKind::ApplyMask)?;
    log.extend(rewrite_once(&mut plain, "bake-mask", bake_mask)?);

    // A graph that was only pruned keeps its nodes.
    if plain.nodes().any(|node| is_own(node) || (scheme.is_some() && node.kind().is_quantizer())) {
        rewrite_once(&mut plain, "remove-stop-gradient", remove_stop_gradient)?;
        compute_static_inputs(&mut plain, OpKind::FakeQuant)?;
        log.applied.extend(apply_rules(&mut plain, rules)?.applied);
        // ONNX has neither Switch nor ScaleShift, so they must go whichever rules are turned off.
        compute_static_inputs(&mut plain, OpKind::Switch)?;
        rewrite_once(&mut plain, "resolve-switch", resolve_switch)?;
        compute_static_inputs(&mut plain, OpKind::ScaleShift)?;
        log.extend(rewrite_once(&mut plain, "fold-frozen-shift", fold_frozen_shift)?);
        let opset = plain.nodes().filter_map(|node| qdq::opset(node, target)).max();
        log.extend(raise_opset(&mut plain, opset.unwrap_or_default())?);
        // Weights first: a bias's scale needs that of the input, which is still a FakeQuant then.
        log.extend(rewrite_once(&mut plain, "store-integer-weight", |node, patch| {
            qdq::store_weight(node, patch, target)
        })?);
        log.extend(rewrite_once(&mut plain, "quantize-activation", |node, patch| {
            qdq::quantize_activation(node, patch, target)
        })?);
        look_up::look_up_first(&mut plain, scheme.is_none_or(|own| !own.standard_ops).then_some(target))?;
        expand::spell_out_dequantizers(&mut plain)?;
        log.extend(target.shield(&mut plain)?);
    }
    if let Some(node) = plain.nodes().find(|&node| is_own(node)) {
        let skipped = log.skipped.iter().find(|skipped| skipped.node == node.label());
        let cause =
            skipped.map_or_else(|| format!("ONNX has no {}", node.kind()), |skipped| skipped.reason.clone());
        return Err(Error::Finalize { node: node.label().to_owned(), cause });
    }
    *graph = plain;
    Ok(log)
}

/// Says so if no range was ever set. A single one may equal its placeholder, as that of a Relu6 does.
fn note_placeholders(graph: &Graph, log: &mut Log) {
    let end = |node: Node, slot| {
        node.input(slot).filter(|end| end.source() == Source::Variable)?.stored()?.item().ok()
    };
    let quantizers = graph.nodes().filter(|node| *node.kind() == OpKind::FakeQuant);
    let ranges: Vec<_> = quantizers.filter_map(|node| Some((node, end(node, 1)?, end(node, 2)?))).collect();
    if ranges.iter().all(|&(_, min, max)| [-6.0, 0.0].contains(&min) && max == 6.0) {
        for (node, ..) in ranges {
            log.skip(
                "calibrate",
                node.label(),
                "the range is still a placeholder, so the model may be far off",
            );
        }
    }
}

fn is_own(node: Node) -> bool {
    node.kind().domain() == OpKind::OWN_DOMAIN && !node.kind().is_foreign()
}

/// Makes constants of the variables, and returns how many there were.
pub fn freeze_variables(graph: &mut Graph) -> Result<usize> {
    // What only training needed, such as summaries, goes with its collection.
    let trained = graph.collection(TRAINABLE).chain(graph.collection(SUMMARIES)).next().is_some();
    for collection in graph.collections().map(str::to_owned).collect::<Vec<_>>() {
        graph.remove_collection(&collection);
    }
    if trained {
        graph.remove_dead_code();
    }
    let patch = Patch::new(graph);
    let stored = graph.variables().filter_map(|variable| Some((variable, variable.stored()?.clone())));
    let count = stored.map(|(variable, tensor)| patch.replace(variable, patch.constant(tensor))).count();
    graph.apply(patch)?;
    Ok(count)
}

/// Makes constants of the weights and ranges that such nodes read, also where that adds floats for now.
fn compute_static_inputs(graph: &mut Graph, kind: OpKind) -> Result<()> {
    let nodes = graph.nodes().filter(|node| *node.kind() == kind && node.scope() == ScopeId::MAIN);
    let inputs = nodes.flat_map(Node::inputs).flatten();
    let names: Vec<_> =
        inputs.filter(|&input| input.constant().is_none() && input.is_static()).map(Value::name).collect();
    if names.is_empty() {
        return Ok(());
    }
    let patch = Patch::new(graph);
    for (name, tensor) in Interpreter::new(graph).fetch(&Tensors::new(), &names)? {
        patch.replace(graph.value_named(&name)?, patch.constant(tensor));
    }
    Ok(graph.apply(patch)?)
}

fn remove_stop_gradient(node: Node, patch: &Patch) -> Outcome {
    let output = node.output(0).filter(|_| *node.kind() == OpKind::StopGradient).ok_or(Skip::NoMatch)?;
    patch.replace(output, patch.input_of(node, 0)?);
    Ok(())
}

fn resolve_switch(node: Node, patch: &Patch) -> Outcome {
    let output = node.output(0).filter(|_| *node.kind() == OpKind::Switch).ok_or(Skip::NoMatch)?;
    let slot = if node.call().tensor(0)?.item()? == 0.0 { 2 } else { 1 };
    patch.replace(output, patch.input_of(node, slot)?);
    Ok(())
}

/// The masked weight takes the weight's place, under its name, and in its Constant node if it has one.
fn bake_mask(node: Node, patch: &Patch) -> Outcome {
    let (OpKind::ApplyMask, Some(weight), Some(output)) = (node.kind(), node.input(0), node.output(0)) else {
        return Err(Skip::NoMatch);
    };
    if !node.inputs().flatten().all(|input| input.constant().is_some()) {
        patch.redefine(node, OpKind::Mul.into(), patch.inputs_of(node));
        return Ok(());
    }
    let masked = evaluate(&node.call())?.remove(0);
    match weight.producer().filter(|holder| *holder.kind() == OpKind::Constant && weight.uses() == 1) {
        Some(holder) => {
            patch.redefine(holder, Op::new(OpKind::Constant).with("value", masked), patch.inputs_of(holder));
            patch.replace(output, patch.value(weight));
        }
        None => patch.replace(output, patch.constant(masked).named(weight.name())),
    }
    Ok(())
}
