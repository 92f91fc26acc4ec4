//! The options of `create_training_graph` and `create_eval_graph`, and what they return.

use regraft_graph::ops::FakeQuant;
use regraft_graph::{Graph, Node, OpKind, Tensor};
use regraft_passes::collections::TRAIN;
use regraft_passes::{
    Error, GraphOptions, Layer, Part, Result, Scheme, create_eval_graph, create_training_graph,
};
use regraft_runtime::{Interpreter, State, Tolerance, compare, random_inputs};

use crate::check::count;
use crate::samples::{golden, normalised_network, state_after};

type Create = fn(&Graph, &GraphOptions, &[Part]) -> Result<(Graph, Vec<Part>)>;

const BOTH: [Create; 2] = [create_training_graph, create_eval_graph];

fn schemes() -> [Scheme; 3] {
    [
        Scheme::onnxruntime(),
        Scheme::onnxruntime().weight_bits(4).activation_bits(4),
        Scheme::contrib().quant_delay(3),
    ]
}

fn created(create: Create, graph: &Graph, scheme: Scheme) -> Graph {
    create(graph, &GraphOptions::default().scheme(scheme), &[]).unwrap().0
}

fn quantizers(graph: &Graph) -> impl Iterator<Item = Node<'_>> {
    graph.nodes().filter(|node| *node.kind() == OpKind::FakeQuant)
}

#[test]
fn the_input_stays_untouched_and_a_second_rewrite_adds_nothing() {
    let model = normalised_network();
    let before = model.to_ron().unwrap();
    for (create, scheme) in BOTH.into_iter().flat_map(|create| schemes().map(|scheme| (create, scheme))) {
        let once = created(create, &model, scheme.clone());
        once.validate().unwrap();
        assert_eq!((count(&once, OpKind::BatchNormalization), model.to_ron().unwrap()), (0, before.clone()));
        assert_eq!(created(create, &once, scheme).to_string(), once.to_string());
    }
}

#[test]
fn a_counterpart_is_the_namesake_before_any_quantizer() {
    let model = normalised_network();
    let names = ["x", "head/relu", "body/stem/norm", "fc.weight", "head/relu"];
    let mut parts: Vec<Part> =
        names.iter().map(|name| model.value_named(name).unwrap().id().into()).collect();
    parts.extend(["head/relu", "head/norm"].map(|name| Part::from(model.node_named(name).unwrap().id())));
    for create in BOTH {
        let (graph, found) =
            create(&model, &GraphOptions::default().scheme(Scheme::contrib()), &parts).unwrap();
        let value = |name: &str| graph.value_named(name).unwrap();
        let nodes = ["head/relu", "head/norm"].map(|name| Part::Node(value(name).producer().unwrap().id()));
        assert_eq!(found, [&names.map(|name| Part::Value(value(name).id()))[..], &nodes].concat());
        assert_eq!(*value("head/relu").producer().unwrap().kind(), OpKind::Relu);
    }
}

#[test]
fn asking_for_an_unfolded_output_changes_no_quantizer() {
    let model = normalised_network();
    let (part, inputs) =
        (model.value_named("body/stem/conv").unwrap().id(), random_inputs(&model, 1, 0).unwrap());
    let unfolded = |graph: &Graph| Interpreter::new(graph).fetch(&inputs, &["body/stem/conv"]).unwrap();
    for create in BOTH {
        let (graph, _) =
            create(&model, &GraphOptions::default().scheme(Scheme::contrib()), &[part.into()]).unwrap();
        let unasked = created(create, &model, Scheme::contrib());
        assert_eq!(quantizers(&graph).count(), quantizers(&unasked).count());
        assert_eq!(unfolded(&graph), unfolded(&model));
    }
}

#[test]
fn a_part_of_another_graph_is_an_error() {
    let (model, other) = (normalised_network(), normalised_network());
    let foreign: [Part; 2] =
        [other.value_named("x").unwrap().id().into(), other.node_named("y").unwrap().id().into()];
    for (create, part) in BOTH.into_iter().flat_map(|create| foreign.map(|part| (create, part))) {
        let error = create(&model, &GraphOptions::default(), &[part]).unwrap_err();
        assert!(matches!(error, Error::Graph(regraft_graph::Error::StaleId)), "{error}");
    }
}

#[test]
fn new_nodes_get_the_device_that_the_caller_gives() {
    let model = normalised_network();
    let by_kind = |node: Node| (*node.kind() == OpKind::FakeQuant).then(|| "npu".to_owned());
    for create in BOTH {
        let [named, placed] =
            [GraphOptions::default().device("gpu"), GraphOptions::default().device_with(by_kind)]
                .map(|options| create(&model, &options, &[]).unwrap().0);
        for node in named.nodes() {
            assert_eq!(node.device(), model.node(node.id()).is_err().then_some("gpu"), "{node:?}");
        }
        assert_eq!(named.node_named("head/relu").unwrap().device(), None);
        assert_eq!(quantizers(&named).next().unwrap().device(), Some("gpu"));
        assert!(placed.nodes().all(|node| node.device() == by_kind(node).as_deref()));
    }
}

#[test]
fn batch_norms_freeze_at_step_five_million_unless_told_otherwise() {
    for (options, step, moves) in [
        (GraphOptions::default(), 4_999_999i64, true),
        (GraphOptions::default(), 5_000_000, false),
        (GraphOptions::default().freeze_batch_norm_delay(None), 5_000_000_000, true),
        (GraphOptions::default().freeze_batch_norm_delay(Some(1)), 1, false),
    ] {
        let (graph, _) = create_training_graph(&normalised_network(), &options, &[]).unwrap();
        let mut state = State::of(&graph);
        state.set("quantization_step", Tensor::scalar(step - 1));
        let inputs = random_inputs(&graph, 1, 0).unwrap();
        Interpreter::new(&graph).with().state(&mut state, &[TRAIN]).run(&inputs).unwrap();
        assert_eq!(
            state.get("head/mean").unwrap() != State::of(&graph).get("head/mean").unwrap(),
            moves,
            "{step}"
        );
    }
}

#[test]
fn until_the_delay_a_quantizer_only_tracks_its_range() {
    let model = normalised_network();
    let float = created(create_training_graph, &model, Scheme::contrib().keep_float("."));
    for (delay, float_steps) in [(0, 0), (1, 0), (2, 1), (4, 3)] {
        let graph = created(create_training_graph, &model, Scheme::contrib().quant_delay(delay));
        for done in 0..5 {
            let (mut resumed, state) = (graph.copy(), state_after(&graph, done));
            state.store_in(&mut resumed).unwrap();
            let comparison =
                compare(&float, &resumed, &random_inputs(&model, 1, 9).unwrap(), Tolerance::rounding());
            assert_eq!(comparison.unwrap().agrees(), done < float_steps, "delay {delay}, {done} steps done");
            assert_eq!(state.get("head/relu/max") == Some(&Tensor::scalar(6f32)), done == 0);
        }
    }
}

#[test]
fn a_scope_limits_quantizers_to_the_nodes_under_it() {
    for create in BOTH {
        let graph = created(create, &normalised_network(), Scheme::contrib().scope("body/stem"));
        let mut quantized: Vec<_> = quantizers(&graph).map(|node| node.input(0).unwrap().name()).collect();
        quantized.sort_unstable();
        assert_eq!(quantized, ["body/stem/conv.weight/folded", "body/stem/relu"]);

        let options = GraphOptions::default().scheme(Scheme::contrib().scope("bod"));
        let error = create(&normalised_network(), &options, &[]).unwrap_err();
        assert!(matches!(error, Error::UnusedPattern(_)), "{error}");
    }
}

#[test]
fn a_folded_layer_answers_to_the_name_of_its_node() {
    let (model, _) = golden("qat/fused");
    for create in BOTH {
        let graph = created(create, &model, Scheme::contrib().keep_float("conv_node"));
        let quantized = Layer::all(&graph).filter(|layer| layer.quantizer().is_some());
        assert_eq!(quantized.map(|layer| layer.node.label()).collect::<Vec<_>>(), ["dw_node", "logits_node"]);
    }
}

#[test]
fn weights_can_have_a_range_for_each_output_channel() {
    let graph = created(create_training_graph, &normalised_network(), Scheme::contrib().per_channel(true));
    let state = state_after(&graph, 1);
    for (weight, axis, channels) in [
        ("head/conv.weight/folded", Some(0), &[4][..]),
        ("fc.weight", Some(1), &[5]),
        ("head/relu", None, &[]),
    ] {
        let quantizer = quantizers(&graph).find(|node| node.input(0).unwrap().name() == weight).unwrap();
        let range = state.get(&format!("{weight}/max")).unwrap();
        assert_eq!((quantizer.view::<FakeQuant>().unwrap().axis, range.shape()), (axis, channels));
    }
}

/// Otherwise the statistics would be those of another input than the one that they normalise.
#[test]
fn batch_statistics_come_from_the_quantized_input_and_the_float_weight() {
    for scheme in schemes() {
        let graph = created(create_training_graph, &normalised_network(), scheme);
        let twins: Vec<_> =
            Layer::all(&graph).filter(|layer| layer.weight_name() == "head/conv.weight").collect();
        let [unfolded, folded] = &twins[..] else { panic!("{twins:?}") };
        assert_eq!(unfolded.input, folded.input);
        assert_eq!([unfolded, folded].iter().filter(|layer| layer.quantizer().is_some()).count(), 1);
    }
}
