//! What becomes of a training graph's state: in the evaluation graph, in `finalize`, and in a file.

use std::collections::BTreeSet;
use std::iter::repeat;

use regraft_graph::{Graph, OpKind};
use regraft_passes::collections::{RANGES, TRAINABLE};
use regraft_passes::{
    GraphOptions, Scheme, create_eval_graph, create_training_graph, eval_mode, finalize, insert_fake_quant,
    train_mode,
};
use regraft_runtime::{Difference, State, Tolerance, compare, random_inputs};

use crate::check::count;
use crate::samples::{build, conv, fixture, input, map, normalised_network, state_after};

fn schemes() -> impl Iterator<Item = Scheme> {
    let schemes =
        [Scheme::onnxruntime(), Scheme::contrib(), Scheme::contrib().per_channel(true).quant_delay(9)];
    schemes.into_iter().flat_map(|scheme| [scheme.clone(), scheme.weight_bits(4).activation_bits(4)])
}

/// Changes every variable, as training would, and stores the result in `graph`.
fn train(graph: &mut Graph) -> State {
    let mut state = state_after(graph, 3);
    for name in graph.collection(TRAINABLE).chain(graph.collection(RANGES)).map(|value| value.name()) {
        state.set(name, map(state.get(name).unwrap(), |_, x| x * 0.9));
    }
    state.store_in(graph).unwrap();
    state
}

/// A training graph after some steps, and the evaluation graph with its state.
fn trained_pair(model: &Graph, scheme: &Scheme) -> [Graph; 2] {
    let options = GraphOptions::default().scheme(scheme.clone()).bessel(true);
    let [mut training, mut evaluation] =
        [create_training_graph, create_eval_graph].map(|create| create(model, &options, &[]).unwrap().0);
    let state = train(&mut training);
    state.store_in(&mut evaluation).unwrap();
    let missing: Vec<_> = evaluation.variables().filter(|value| state.get(value.name()).is_none()).collect();
    assert_eq!((missing, evaluation.updates().count()), (Vec::new(), 0), "{scheme:?}");
    [training, evaluation]
}

fn difference(a: &Graph, b: &Graph) -> Difference {
    compare(a, b, &random_inputs(a, 1, 9).unwrap(), Tolerance::rounding()).unwrap().outputs.remove(0)
}

fn finalized(graph: &Graph) -> Graph {
    let mut graph = graph.copy();
    finalize(&mut graph).unwrap();
    let left = [OpKind::Switch, OpKind::ScaleShift, OpKind::FakeQuant].map(|kind| count(&graph, kind));
    assert_eq!((left, graph.variables().count()), ([0; 3], 0));
    graph
}

#[test]
fn state_moves_to_the_evaluation_graph_by_name() {
    for scheme in schemes() {
        let [mut training, evaluation] = trained_pair(&normalised_network(), &scheme);
        eval_mode(&mut training).unwrap();
        let difference = difference(&training, &evaluation);
        assert!(difference.agrees, "{scheme:?}: {difference}");
    }
}

/// The names of each quantizer's input and range.
fn quantized(graph: &Graph) -> BTreeSet<Vec<&str>> {
    let quantizers = graph.nodes().filter(|node| *node.kind() == OpKind::FakeQuant);
    quantizers.map(|node| node.inputs().flatten().map(|input| input.name()).collect()).collect()
}

#[test]
fn both_graphs_keep_each_range_under_the_same_name() {
    // A real export has named nodes, an open batch, and parameters that are stored once for two layers.
    let exported = regraft_onnx::load(fixture("../../examples/fashion/model.onnx")).unwrap();
    // At 4 bits, `hidden` has a quantizer for the layer that is last and another for the one that is not.
    let forked = build(|b| {
        let hidden = conv(input(b, &[2, 3, 4, 4]), "stem", 4).relu().named("hidden");
        conv(hidden, "side", 2) + conv(conv(hidden, "middle", 4), "last", 2)
    });
    let models = [normalised_network(), exported, forked];
    for (model, scheme) in models.iter().flat_map(|model| repeat(model).zip(schemes())) {
        let [mut training, evaluation] = trained_pair(model, &scheme);
        eval_mode(&mut training).unwrap();
        assert_eq!(quantized(&training), quantized(&evaluation), "{scheme:?}");
    }
}

/// Only biases are rounded anew, which moves a few activations by one of their 255 steps.
const ROUNDED_BIASES_DB: f64 = 40.0;

#[test]
fn a_folded_training_graph_is_finalized_to_its_evaluation_graph() {
    for scheme in schemes() {
        let [training, evaluation] = trained_pair(&normalised_network(), &scheme);
        let [ours, theirs] = [&training, &evaluation].map(finalized);
        let (between, simulated) = (difference(&theirs, &ours), difference(&evaluation, &ours));
        assert!(
            between.agrees && simulated.sqnr_db > ROUNDED_BIASES_DB,
            "{scheme:?}: {between}, {simulated}"
        );
        assert_eq!(ours.nodes().len(), theirs.nodes().len(), "{ours}\n{theirs}");
    }
}

#[test]
fn batch_norms_that_trained_unfolded_are_folded_at_the_end() {
    for bits in [8, 4] {
        let mut graph = normalised_network();
        train_mode(&mut graph).unwrap();
        insert_fake_quant(&mut graph, &Scheme::onnxruntime().weight_bits(bits).activation_bits(bits))
            .unwrap();
        train(&mut graph);
        let finalized = finalized(&graph);
        eval_mode(&mut graph).unwrap();
        let difference = difference(&graph, &finalized);
        assert!(difference.sqnr_db > ROUNDED_BIASES_DB, "{bits} bits: {difference}");
        assert_eq!([&graph, &finalized].map(|graph| count(graph, OpKind::BatchNormalization)), [3, 0]);
    }
}

#[test]
fn a_training_graph_goes_on_training_after_a_trip_through_ron() {
    for scheme in schemes() {
        let [mut graph, _] = trained_pair(&normalised_network(), &scheme);
        let mut read = Graph::from_ron(&graph.to_ron().unwrap()).unwrap();
        assert_eq!(read.to_string(), graph.to_string());
        assert_eq!(train(&mut read), train(&mut graph), "{scheme:?}");
    }
}
