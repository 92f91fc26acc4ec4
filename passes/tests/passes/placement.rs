//! Where `Scheme::contrib` puts quantizers, against TensorFlow.

use std::collections::BTreeMap;

use regraft_graph::ops::FakeQuant;
use regraft_graph::{Builder, ConvOptions, Expr, Graph, Op, OpKind};
use regraft_passes::{GraphOptions, Scheme, create_eval_graph, create_training_graph};
use serde_json::Value;

use crate::check::tensor;
use crate::samples::{build, input, json, norm, weight};

/// What a quantizer is on (`weight` or `output`), of which node, its role, its narrowness and its first range.
type Quantizer = (String, String, String, bool, [f64; 2]);

fn text(json: &Value) -> &str {
    json.as_str().unwrap()
}

fn node<'b>(b: &'b Builder, op: &str, name: &str, inputs: &[Expr<'b>]) -> Expr<'b> {
    let (x, same) = (inputs[0], ConvOptions::same());
    let width = x.fact().shape().unwrap()[1].size().unwrap();
    let kernel = |shape: &[usize]| weight(b, &format!("{name}.weight"), shape);
    let bias = || weight(b, &format!("{name}.bias"), &[3]);
    let pool = |kind| x.apply(Op::new(kind).with("kernel_shape", [3, 3]).with("pads", [1; 4]));
    match op {
        "Conv" => x.conv(kernel(&[3, 3, 1, 1]), None, same),
        "ConvBias" => x.conv(kernel(&[3, 3, 1, 1]), Some(bias()), same),
        "MaskedConvBias" => {
            let masked =
                kernel(&[3, 3, 1, 1]).apply_with(OpKind::ApplyMask, weight(b, "mask", &[3, 3, 1, 1]));
            x.conv(masked.named(&format!("{name}.weight/masked")), Some(bias()), same)
        }
        "Depthwise" => x.conv(kernel(&[3, 1, 3, 3]), None, same.groups(3)),
        "MatMul" => x.matmul(kernel(&[width, 3])),
        "Gemm" => b.op(OpKind::Gemm, [x, kernel(&[width, 3]), bias()]),
        "BatchNorm" => norm(x),
        "Relu6" => x.clip(0.0, 6.0),
        "MaxPool" => pool(OpKind::MaxPool),
        "AvgPool" => pool(OpKind::AveragePool),
        "Concat" => b.op(Op::new(OpKind::Concat).with("axis", 1), inputs.iter().copied()),
        _ => b.op(OpKind::parse("", op), inputs.iter().copied()),
    }
}

fn model(nodes: &[Value]) -> Graph {
    build(|b| {
        let mut values = BTreeMap::from([("x", input(b, &[2, 3, 4, 4]))]);
        for each in nodes {
            let inputs: Vec<_> =
                each["inputs"].as_array().unwrap().iter().map(|name| values[text(name)]).collect();
            let name = text(&each["name"]);
            values.insert(name, node(b, text(&each["op"]), name, &inputs).named(name));
        }
        values[text(&nodes.last().unwrap()["name"])]
    })
}

fn placed(graph: &Graph) -> Vec<Quantizer> {
    let quantizers = graph.nodes().filter_map(|node| {
        let (settings, value) = (node.view::<FakeQuant>().ok()?, node.input(0)?.name());
        let (on, owner) =
            value.split_once(".weight").map_or(("output", value), |(layer, _)| ("weight", layer));
        let role = node.output(0)?.name().rsplit('/').next()?;
        let range = ["min", "max"].map(|end| tensor(graph, &format!("{value}/{end}")).item().unwrap());
        Some((on.into(), owner.into(), role.into(), settings.narrow_range, range))
    });
    sorted(quantizers)
}

fn expected(quantizers: &Value) -> Vec<Quantizer> {
    sorted(quantizers.as_array().unwrap().iter().map(|each| {
        let [on, node, role] = ["on", "node", "role"].map(|key| text(&each[key]).to_owned());
        (on, node, role, each["narrow_range"] == true, [0, 1].map(|end| each["init"][end].as_f64().unwrap()))
    }))
}

fn sorted(quantizers: impl Iterator<Item = Quantizer>) -> Vec<Quantizer> {
    let mut quantizers: Vec<_> = quantizers.collect();
    quantizers.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
    quantizers
}

#[test]
fn quantizers_go_where_tensorflow_puts_them() {
    let (file, options) = (json("placement.json"), GraphOptions::default().scheme(Scheme::contrib()));
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 29);
    for case in cases {
        let (name, model) = (text(&case["name"]), model(case["nodes"].as_array().unwrap()));
        // TensorFlow fails to fold across a bias. Here the bias makes no difference.
        let like = name.replace("conv_bias_bn_relu", "conv_bn_relu");
        let like = cases.iter().find(|other| other["name"] == like).unwrap();
        let graphs = [create_training_graph, create_eval_graph].map(|create| create(&model, &options, &[]));
        for (mode, created) in ["training", "eval"].into_iter().zip(graphs) {
            let (graph, _) = created.unwrap();
            assert_eq!(placed(&graph), expected(&like[mode]), "{name}, {mode}\n{graph}");
            let output = graph.outputs().next().unwrap().value;
            assert_eq!(output.consumers().count(), 0, "{name}, {mode}: the output misses its quantizer");
        }
    }
}
