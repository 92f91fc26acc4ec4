//! `edit` and `diff`, and opening axes.

use regraft::{Builder, DType, Expr, Fact, Graph, Interpreter, Op, OpKind, Tensor, Tolerance};

use crate::sandbox::Sandbox;

fn graph(shape: &[usize], body: impl for<'b> Fn(Expr<'b>) -> Expr<'b>) -> Graph {
    let b = Builder::new();
    b.output("y", body(b.input("x", Fact::new(DType::F32, shape.iter().copied()))));
    b.finish().unwrap()
}

fn waves(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |i| (i as f32).sin())
}

/// A class token, and two heads that share an axis with the batch, as an export for `batch` samples has them.
fn attention(batch: usize) -> Graph {
    graph(&[batch, 3, 4], |x| {
        let (b, n) = (x.builder(), batch as i64);
        let token = b.constant(Tensor::from_fn(&[batch, 1, 4], |i| (i % 4) as f32));
        let tokens = b.op(Op::new(OpKind::Concat).with("axis", 1), [token, x]);
        let heads = tokens.reshape(&[n, 4, 2, 2]).transpose(&[0, 2, 1, 3]).reshape(&[n * 2, 4, 2]);
        let mixed = heads.matmul(heads.transpose(&[0, 2, 1])).softmax().matmul(heads);
        let rows = mixed.reshape(&[n, 2, 4, 2]).transpose(&[0, 2, 1, 3]).reshape(&[n * 4, 4]);
        rows.matmul(waves(&[4, 5])).reshape(&[n, 4, 5])
    })
}

#[test]
fn an_opened_batch_gives_what_an_export_for_that_size_gives() {
    for exported in [1, 2] {
        let (opened, report) = regraft::open_axes(&attention(exported), &[("x", 0, "batch")]).unwrap();
        assert_eq!(report.checks.len(), 2);
        let inputs = [("x".into(), waves(&[5, 3, 4]))].into();
        assert!(regraft::compare(&attention(5), &opened, &inputs, Tolerance::default()).unwrap().agrees());
    }
}

#[test]
fn a_batch_follows_a_transpose_that_was_optimized_into_a_reshape() {
    for (exported, axis, perm, target) in
        [(&[3, 1, 4][..], 1, &[1, 0, 2][..], [1, 3, 4]), (&[3, 2, 1, 4], 2, &[0, 2, 1, 3], [3, 1, 8])]
    {
        let (opened, _) =
            regraft::open_axes(&graph(exported, |x| x.reshape(&target)), &[("x", axis, "batch")]).unwrap();
        let shape = Vec::from_iter(exported.iter().map(|&size| if size == 1 { 5 } else { size }));
        let target = target.map(|size| if size == 1 { 5 } else { size });
        let want = graph(&shape, |x| x.transpose(perm).reshape(&target));
        let inputs = [("x".into(), waves(&shape))].into();
        assert!(regraft::compare(&want, &opened, &inputs, Tolerance::default()).unwrap().agrees());
    }
}

#[test]
fn a_later_axis_of_size_one_that_mixes_gets_a_warning() {
    let (_, report) = regraft::open_axes(&graph(&[3, 1], |x| x.softmax()), &[("x", 1, "n")]).unwrap();
    assert!(report.warnings().any(|note| note.to_string().contains("wrong for a batch")));
}

#[test]
fn a_fixed_shape_reaches_what_the_outputs_declare() {
    let sandbox = Sandbox::with_images(4);
    sandbox.text("edit model.onnx -o fixed.onnx --shape image=1x1x28x28");
    assert!(sandbox.text("inspect fixed.onnx").contains("logits: f32[1, 10]"));
}

#[test]
fn an_axis_that_cannot_be_opened_names_its_node() {
    let shifted = graph(&[2, 3], |x| (x + waves(&[2, 3])).named("shifted").relu());
    let projected = graph(&[1, 3], |x| x.matmul(waves(&[3, 2])).named("projected").relu());
    for (model, axis, node) in [(shifted, 0, "`shifted`"), (projected, 1, "`projected`")] {
        let error = regraft::open_axes(&model, &[("x", axis, "n")]).unwrap_err().to_string();
        assert!(error.contains(node), "{error}");
    }
}

#[test]
fn the_halves_of_a_cut_model_make_the_whole() {
    let sandbox = Sandbox::with_images(4);
    let model = sandbox.load("model.onnx");
    let rows = model.nodes().last().unwrap().input(0).unwrap().name();
    sandbox.text(&format!("edit model.onnx -o body.onnx --outputs {rows} --rename {rows}=features"));
    sandbox.text(&format!("edit model.onnx -o head.onnx --inputs {rows} --rename {rows}=features"));

    let run = |graph: &Graph, inputs| Interpreter::new(graph).run(inputs).unwrap();
    let inputs = regraft::random_inputs(&model, 2, 0).unwrap();
    let features = run(&sandbox.load("body.onnx"), &inputs);
    assert_eq!(run(&sandbox.load("head.onnx"), &features), run(&model, &inputs));
}

#[test]
fn bad_edits_name_their_cause_and_write_nothing() {
    let sandbox = Sandbox::with_images(4);
    for (flags, words) in [
        ("--rename imgae=x", "`imgae`"),
        ("--rename image=logits", "`logits`"),
        ("--outputs nothing", "`nothing`"),
        ("--inputs logits --outputs image", "no output needs"),
        ("--dynamic-axis image:4=n", "one that the input has"),
        ("--dynamic-axis image=n", "INPUT:AXIS=SYMBOL"),
    ] {
        let finished = sandbox.run(&format!("edit model.onnx -o out.onnx {flags}"));
        assert!(finished.code == 2 && finished.stderr.contains(words), "{flags}: {}", finished.stderr);
        assert!(!sandbox.path("out.onnx").exists());
    }
    assert!(sandbox.warnings("edit model.onnx -o out.onnx --freeze-weights").contains("none was frozen"));
}

#[test]
fn diff_sees_changed_weights_and_no_change_of_format() {
    let sandbox = Sandbox::with_images(4);
    sandbox.text("convert model.onnx -o same.ron");
    assert_eq!(sandbox.json("diff model.onnx same.ron")["equal"], true);

    let before =
        graph(&[2], |x| (x * x.builder().constant([1f32, 2.0]).named("scale")).named("scaled").relu());
    let after =
        graph(&[2], |x| (x * x.builder().constant([1f32, 3.0]).named("scale")).named("scaled").tanh());
    regraft::save(&before, sandbox.path("before.onnx")).unwrap();
    regraft::save(&after, sandbox.path("after.onnx")).unwrap();
    let finished = sandbox.run("diff before.onnx after.onnx");
    assert_eq!(finished.code, 1);
    insta::assert_snapshot!(finished.stdout);
}
