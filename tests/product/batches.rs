//! Going through samples a batch at a time gives what one large batch gives.

use regraft::{Builder, DType, Expr, Fact, Graph, Interpreter, Tensor, Tensors, Tolerance, compare};

use crate::sandbox::{Sandbox, number};
use crate::tiny::{dense, model, noise};

fn layer(x: Expr<'_>) -> Expr<'_> {
    dense(x, "a", [8, 3])
}

/// A sandbox with 203 samples in `x.npz`, and one layer as `open.onnx` and, with a batch of 4, as `fixed.onnx`.
fn sandbox() -> Sandbox {
    let (b, sandbox) = (Builder::new(), Sandbox::with_images(1));
    b.output("y", layer(b.input("x", Fact::new(DType::F32, [4, 8]))));
    regraft::save(&b.finish().unwrap(), sandbox.path("fixed.onnx")).unwrap();
    regraft::save(&model(DType::F32, &[8], layer), sandbox.path("open.onnx")).unwrap();
    sandbox.save_arrays(
        "x.npz",
        [("x", noise(&[203, 8], 1)), ("labels", Tensor::from_fn(&[203], |i| i as i64 % 3))],
    );
    sandbox
}

fn inputs() -> Tensors {
    Tensors::from([("x".into(), noise(&[203, 8], 1))])
}

fn largest_error(a: &Tensor, b: &Tensor) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.to_floats().unwrap().iter().zip(b.to_floats().unwrap()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[test]
fn run_gives_the_same_whether_or_not_samples_affect_each_other() {
    let sandbox = sandbox();
    let centred = model(DType::F32, &[8], |x| layer(x - x.mean(&[0])));
    regraft::save(&centred, sandbox.path("centred.onnx")).unwrap();
    for (file, reference) in [("open", "open"), ("fixed", "open"), ("centred", "centred")] {
        sandbox.text(&format!("run {file}.onnx --inputs x.npz -o y.npz"));
        let want = Interpreter::new(&sandbox.load(&format!("{reference}.onnx"))).run(&inputs()).unwrap();
        assert!(largest_error(&sandbox.array("y.npz", "y"), &want["y"]) < 1e-6, "{file}");
    }
}

#[test]
fn compare_sums_up_all_batches() {
    let (sandbox, other) = (sandbox(), model(DType::F32, &[8], |x| layer(x).tanh()));
    regraft::save(&other, sandbox.path("other.onnx")).unwrap();
    let want =
        &compare(&sandbox.load("open.onnx"), &other, &inputs(), Tolerance::default()).unwrap().outputs[0];
    for file in ["open", "fixed"] {
        let finished = sandbox.run(&format!("compare {file}.onnx other.onnx --inputs x.npz --json"));
        let answer = serde_json::from_str(&finished.stdout).unwrap();
        assert!((number(&answer, "/outputs/0/sqnr_db") - want.sqnr_db).abs() < 1e-3, "{answer}");
        assert!((number(&answer, "/outputs/0/max_error") - want.max_error).abs() < 1e-6, "{answer}");
        assert_eq!((finished.code, &answer["first"]["name"]), (1, &"y".into()));
    }
    assert_eq!(sandbox.json("compare open.onnx fixed.onnx --inputs x.npz")["equal"], true);
}

#[test]
fn a_fixed_batch_accumulates_the_gradients_of_the_batch_size_that_is_asked_for() {
    let sandbox = sandbox();
    let weight = |graph: Graph| {
        graph.values().find_map(|value| value.constant().filter(|x| x.rank() == 2).cloned()).unwrap()
    };
    sandbox.write("r.ron", "(version: 1, training: (epochs: 3, optimizer: Sgd, learning_rate: 0.1))");
    let train = |file: &str, flags: &str| {
        sandbox.text(&format!("compress {file}.onnx --recipe r.ron --data x.npz -o o.onnx {flags}"));
        weight(sandbox.load("o.onnx"))
    };
    for (fixed, open) in [("", 4), ("--batch-size 32", 32), ("--batch-size 128", 128)] {
        let error = largest_error(&train("fixed", fixed), &train("open", &format!("--batch-size {open}")));
        assert!(error < 1e-5, "{open}: {error}");
    }
    let said = sandbox.warnings("compress fixed.onnx --recipe r.ron --data x.npz --batch-size 10 -o o.onnx");
    assert!(said.contains("is 8 and not 10"), "{said}");
}
