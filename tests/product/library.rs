//! What programs do with the parts: surgery, calls, and rules of their own in a job.

use regraft::pattern::{any, op_with_more, weight};
use regraft::{Builder, DType, Data, Fact, Graph, Interpreter, Job, Layer, NoteKind, OpKind, Pruning};
use regraft::{Recipe, Rule, Skip, Tensor, Tolerance, dims, ops::Conv, passes};

use crate::sandbox::{Sandbox, in_project};

fn example() -> Graph {
    regraft::load(in_project("examples/fashion/model.onnx")).unwrap()
}

fn clip_after_convs(limit: f64) -> Rule<'static> {
    let rule = Rule::new("clip", move |node, patch| {
        node.view::<Conv>()?;
        let output = node.output(0).ok_or(Skip::NoMatch)?;
        patch.insert_after(output, patch.value(output).clip(-limit, limit));
        Ok(())
    });
    rule.once()
}

#[test]
fn weights_are_found_and_replaced_behind_their_masks() {
    let mut masked = example();
    passes::insert_masks(&mut masked, &Pruning::default().sparsity(0.5)).unwrap();
    let conv =
        op_with_more(OpKind::Conv, [any("x"), weight("w")]).whose("one group", |conv: Conv| conv.groups == 1);
    assert_eq!(masked.nodes().filter(|&node| conv.matches(node).is_ok()).count(), 9);

    let layer = Layer::all(&masked).nth(1).unwrap();
    let name = layer.weight_name().to_owned();
    let (mut changed, ones) = (masked.copy(), Tensor::from_fn(&layer.shape, |_| 1f32));
    passes::rewrite(&mut changed, &[replacing(name.clone(), ones.clone())]).unwrap();
    let changes = regraft::diff(&masked, &changed).changes;
    assert_eq!(Vec::from_iter(changes.iter().map(|change| &change.name)), [&name]);
    assert_eq!(changed.value_named(&name).unwrap().stored(), Some(&ones));
}

fn replacing(name: String, tensor: Tensor) -> Rule<'static> {
    let rule = Rule::new("replace", move |node, patch| match Layer::of(node)? {
        layer if layer.weight_name() == name => layer.replace_weight(patch, tensor.clone()),
        _ => Err(Skip::NoMatch),
    });
    rule.once()
}

#[test]
fn a_job_checks_an_exact_rule_and_measures_a_lossy_one() {
    let data = Sandbox::with_images(32);
    let job = |rule| Job::new(Recipe::default()).rules([rule]);
    let error = job(clip_after_convs(0.1)).run(&example()).unwrap_err().to_string();
    assert!(error.contains("the rule `clip` at"), "{error}");

    let lossy = || job(clip_after_convs(0.1).lossy());
    let (_, report) =
        lossy().validation(Data::open(data.path("images.npz")).unwrap()).run(&example()).unwrap();
    assert_eq!(report.log.applied["clip"], 9);
    assert!(report.fidelity.unwrap().sqnr_db < 20.0);
    let (_, report) = lossy().run(&example()).unwrap();
    assert!(report.findings.iter().any(|note| note.kind == NoteKind::NotMeasured));
}

#[test]
fn a_check_takes_inputs_and_a_tolerance() {
    let b = Builder::new();
    b.output("y", b.input("x", Fact::new(DType::F32, [2])).tanh());
    let graph = b.finish().unwrap();
    let linear =
        [Rule::replacing("linear", any("x").apply(OpKind::Tanh), |found, patch| Ok(patch.value(found["x"])))];
    let inputs = [("x".into(), [0.1f32, -0.2].into())].into();
    let within =
        |atol| regraft::check_with(&graph, &linear, &inputs, Tolerance::default().atol(atol)).is_ok();
    assert!(within(1e-2) && !within(1e-3));
}

#[test]
fn surgery_infers_shapes_again_or_changes_nothing() {
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, [1, 2]));
    b.output(
        "y",
        x.matmul(b.constant(Tensor::from_fn(&[2, 3], |i| i as f32)).named("w")).named("product").relu(),
    );
    let mut graph = b.finish().unwrap();

    let before = graph.copy();
    assert!(graph.set_constant("w", Tensor::from_fn(&[4, 3], |_| 0f32)).is_err());
    assert!(graph.set_input_fact("x", Fact::new(DType::I64, [1, 2])).is_err());
    assert!(regraft::diff(&before, &graph).is_empty());

    graph.set_constant("w", Tensor::from_fn(&[2, 5], |i| (i % 2) as f32)).unwrap();
    graph.set_input_fact("x", Fact::new(DType::F32, dims!["n", 2])).unwrap();
    graph.add_output("product").unwrap();
    graph.remove_output("y").unwrap();
    graph.rename("product", "scores").unwrap();
    insta::assert_snapshot!(graph.listing_with_weights());
}

/// Opset 11, with an If whose branches read a value from outside.
const BRANCHING: &str = "tests/fixtures/branching.onnx";

#[test]
fn a_model_with_subgraphs_and_an_older_opset_is_called_twice() {
    let model = regraft::load(in_project(BRANCHING)).unwrap();
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, [2, 2, 2]));
    let first = b.scope("first", || b.call(&model, [("x", x)]));
    b.output("y", b.scope("second", || b.call(&model, [("x", first["y"] - 0.5)]))["y"]);
    let twice = regraft::onnx::from_bytes(regraft::onnx::to_bytes(&b.finish().unwrap()).unwrap()).unwrap();
    assert_eq!(twice.opset(), 18);

    let run = |graph: &Graph, x: Tensor| {
        Interpreter::new(graph).run(&[("x".into(), x)].into()).unwrap()["y"].clone()
    };
    for sign in [1.0, -1.0] {
        let x = Tensor::from_fn(&[2, 2, 2], |i| sign * i as f32);
        let between = run(&model, x.clone()).into_array::<f32>().unwrap() - 0.5;
        let [want, got] = [run(&model, between.into()), run(&twice, x)];
        assert!(regraft::Difference::between("y", &want, &got, Tolerance::default()).agrees);
    }
}

#[test]
fn a_call_that_does_not_fit_is_refused() {
    let model = regraft::load(in_project(BRANCHING)).unwrap();
    for (name, shape, words) in [("z", [2, 2, 2], "`z`"), ("x", [2, 2, 3], "`x`")] {
        let b = Builder::new();
        b.output("y", b.call(&model, [(name, b.input("in", Fact::new(DType::F32, shape)))])["y"]);
        let error = b.finish().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
