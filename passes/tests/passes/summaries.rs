//! Summaries, and the wide-and-deep network that uses them.

use regraft_graph::{Builder, Combiner, DType, Dim, Expr, Fact, Graph, Nested, Tensor, zero_fraction};
use regraft_passes::collections::TRAIN;
use regraft_passes::{activate_dropout, finalize, summaries};
use regraft_runtime::{Initializer, Interpreter, State, Tensors, gradients};
use regraft_train::Summaries;
use serde_json::{Value, json as to_json};

use crate::check::Expect::Fires;
use crate::check::{check, tensor};
use crate::golden::{assert_close, entries, list, number, tensor_of};
use crate::samples::{build, input, json, residual_network};

struct Lists<'a>(&'a Value);

impl Nested<Tensor> for Lists<'_> {
    fn leaves(&self) -> Vec<Tensor> {
        match self.0 {
            Value::Array(lists) => lists.iter().map(Lists).collect::<Vec<_>>().leaves(),
            tensor => vec![tensor_of(tensor)],
        }
    }
}

/// By the op, on inputs whose sizes only the run knows.
fn zero_fraction_at_run_time(tensors: &[Tensor]) -> Option<f32> {
    let feeds: Tensors = tensors.iter().enumerate().map(|(i, x)| (i.to_string(), x.clone())).collect();
    let b = Builder::new();
    let open =
        |(name, x): (&String, &Tensor)| b.input(name, Fact::new(x.dtype(), vec![Dim::Unknown; x.rank()]));
    b.output("y", b.zero_fraction(&feeds.iter().map(open).collect::<Vec<_>>()));
    Some(Interpreter::new(&b.finish().ok()?).run(&feeds).unwrap()["y"].item().unwrap() as f32)
}

#[test]
fn zero_fraction_is_tensorflows_as_a_function_and_as_an_op() {
    let golden = json("zero_fraction.json");
    for case in list(&golden["cases"]).iter().chain(list(&golden["nested"])) {
        let lists = Lists(case.get("input").unwrap_or(&case["variables"]));
        let text = |fraction: f32| fraction.to_string();
        let want = case.get("fraction").map(|want| text(number(want) as f32));
        assert_eq!(zero_fraction(&lists).ok().map(text), want, "{}", case["name"]);
        assert_eq!(zero_fraction_at_run_time(&lists.leaves()).map(text), want, "{}", case["name"]);
    }
}

#[test]
fn zero_fraction_counts_exactly_beyond_what_an_f32_holds() {
    for case in list(&json("zero_fraction.json")["large"]) {
        let mut elements = vec![1i8; number(&case["size"]) as usize];
        elements[..number(&case["zeros"]) as usize].fill(0);
        assert_eq!(
            zero_fraction_at_run_time(&[Tensor::vector(elements)]),
            Some(number(&case["fraction"]) as f32)
        );
    }
}

#[test]
fn histograms_are_tensorflows() {
    let golden = json("summaries.json");
    let of = |values: Tensor| {
        Summaries::of(&[("h".into(), values)].into()).map(|mut all| all.histograms.remove(0).1)
    };
    let numbers = |value: &Value| list(value).iter().map(number).collect::<Vec<_>>();
    let close = |(got, want): (&f64, f64)| (got - want).abs() <= 1e-12 * want.abs();
    for case in list(&golden["histograms"]) {
        let histogram = of(tensor_of(&case["input"]));
        assert_eq!(histogram.is_err(), case.get("error").is_some(), "{}", case["name"]);
        let Ok(h) = histogram else { continue };
        let want = ["min", "max", "num", "sum", "sum_squares"].map(|field| number(&case[field]));
        assert!([h.min, h.max, h.num, h.sum, h.sum_squares].iter().zip(want).all(close), "{h:?}");
        assert_eq!([h.bucket_limit, h.bucket], ["bucket_limit", "bucket"].map(|field| numbers(&case[field])));
    }
    let edges = numbers(&golden["bucket_edges"]);
    let between =
        Tensor::vector(edges.windows(2).map(|pair| pair[0] / 2.0 + pair[1] / 2.0).collect::<Vec<_>>());
    assert_eq!(of(between).unwrap().bucket_limit, edges);
}

fn tags(summarize: impl FnOnce(Expr)) -> Value {
    let graph = build(|b| {
        let x = input(b, &[1]);
        summarize(x);
        x
    });
    to_json!(Summaries::tags(&graph))
}

#[test]
fn tags_are_tensorflows() {
    let golden = json("summaries.json");
    for case in list(&golden["tag_cleaning"]) {
        let names = list(&case["names"]).iter().map(|name| name.as_str().unwrap());
        assert_eq!(tags(|x| names.for_each(|name| summaries::scalar(name, x))), case["tags"]);
    }
    assert_eq!(tags(|x| summaries::hidden_layer("dnn/hiddenlayer_0", x)), golden["tags"]["hidden_layer"]);
    assert_eq!(tags(|x| summaries::zero_fraction("t", x)), golden["tags"]["slim_default"]);
    assert_eq!(tags(|x| summaries::zero_fraction("p/n", x)), golden["tags"]["slim_named"]);
}

#[test]
fn layers_get_summaries_which_finalize_takes_away() {
    let network = residual_network();
    let mut graph =
        check("summarize_layers", &network, summaries::summarize_layers, Fires("summarize-layer"));
    let squares: f64 = tensor(&graph, "fc.weight").to_floats().unwrap().iter().map(|x| x * x).sum();
    assert_close(&tensor(&graph, "fc.weight/weight_norm"), &squares.sqrt().into(), 1e-6, "the norm");
    finalize(&mut graph).unwrap();
    assert_eq!(graph.to_string(), network.to_string());
}

/// Rows of any length as a matrix of three columns.
fn padded(rows: &Value, padding: f64, dtype: DType) -> Tensor {
    let at = |i: usize| rows[i / 3].get(i % 3).map_or(padding, number);
    Tensor::from_fn(&[list(rows).len(), 3], at).cast(dtype).unwrap()
}

fn lookup(case: &Value, table: Tensor) -> Graph {
    let combiner = match case["combiner"].as_str() {
        Some("sum") => Combiner::Sum,
        Some("sqrtn") => Combiner::SqrtN,
        _ => Combiner::Mean,
    };
    build(|b| {
        let weights =
            case["weights"].is_array().then(|| b.constant(padded(&case["weights"], 7.0, table.dtype())));
        let ids = b.constant(padded(&case["ids"], -1.0, DType::I64));
        b.variable("table", table).embedding_lookup_sparse(ids, weights, combiner)
    })
}

#[test]
fn lookups_are_tensorflows_but_give_zero_for_every_empty_row() {
    for case in list(&json("wide_deep.json")["lookups"]) {
        let got = tensor(&lookup(case, tensor_of(&case["table"])), "y").to_floats().unwrap();
        let mut want = tensor_of(&case["output"]).to_floats().unwrap();
        want.resize(want.len() / 4 * 5, 0.0);
        let close =
            |(got, want): (&f64, f64)| if want.is_nan() { *got == 0.0 } else { (got - want).abs() <= 1e-5 };
        assert!(got.len() == want.len() && got.iter().zip(want).all(close), "{got:?} for {case}");
    }
}

#[test]
fn a_lookups_gradient_is_what_each_element_of_the_table_adds() {
    for case in list(&json("wide_deep.json")["lookups"]) {
        let table = tensor_of(&case["table"]).cast(DType::F64).unwrap();
        let gradient =
            tensor(&gradients(&lookup(case, table.clone()), &["y"], &["table"]).unwrap(), "table.grad");
        for (at, got) in gradient.to_floats().unwrap().into_iter().enumerate() {
            let unit = Tensor::from_fn(table.shape(), |i| f64::from(i == at));
            let want: f64 = tensor(&lookup(case, unit), "y").to_floats().unwrap().iter().sum();
            assert!((got - want).abs() < 1e-12, "{got} is not {want} in {case}");
        }
    }
}

#[test]
fn an_id_outside_the_table_is_an_error() {
    for id in [-2, 4] {
        let graph = lookup(&to_json!({ "ids": [[id]] }), Tensor::vector([1f32; 4]));
        let error = Interpreter::new(&graph).run(&Tensors::new()).unwrap_err().to_string();
        assert!(error.contains("is outside an axis of 4"), "{error}");
    }
}

#[test]
fn wide_and_deep_is_tensorflows() {
    let golden = &json("wide_deep.json")["network"];
    let (b, initial) = (Builder::new(), |name: &str| tensor_of(&golden["variables"][name]));
    let summarized = |scope: &str, y| {
        b.scope(scope, || summaries::hidden_layer(scope, y));
        b.output(scope, y);
    };
    let [table, bias] = ["wide_model/table", "wide_model/bias"].map(|name| b.variable(name, initial(name)));
    let ids = b.constant(padded(&golden["ids"], -1.0, DType::I64));
    summarized("wide_model", table.embedding_lookup_sparse(ids, None, Combiner::Sum) + bias);
    let mut x = b.constant(tensor_of(&golden["x"]));
    for layer in ["hidden_1", "hidden_2", "hidden_3", "logits"] {
        let scope = format!("deep_model/dnn_{layer}");
        let [kernel, bias] = ["kernel", "bias"].map(|name| initial(&format!("{scope}/dense/{name}")));
        x = b.scope(&scope, || x.dense(kernel, bias));
        x = if layer == "logits" { x } else { x.relu().dropout(0.9) };
        summarized(&scope, x);
    }
    let graph = b.finish().unwrap();

    assert!(entries(&golden["variables"]).all(|(name, _)| graph.value_named(name).is_ok()));
    entries(&golden["outputs"])
        .for_each(|(name, want)| assert_close(&tensor(&graph, name), want, 1e-5, name));
    assert_eq!(Summaries::tags(&graph).len(), entries(&golden["summaries"]).count());
    for (tag, want) in entries(&golden["summaries"]) {
        match tensor(&graph, tag) {
            values if want == "histogram" => assert_eq!(values.rank(), 1),
            scalar => assert_close(&scalar, want, 1e-5, tag),
        }
    }
}

#[test]
fn dropout_follows_its_seed_and_step_and_ends_with_training() {
    let ones = Tensor::vector(vec![1f32; 4000]);
    let model = build(|b| b.variable("x", ones.clone()).dropout(0.75));
    let two_steps = |seed| {
        let mut graph = model.copy();
        activate_dropout(&mut graph, seed).unwrap();
        let (interpreter, mut state) =
            (Interpreter::new(&gradients(&graph, &["y"], &["x"]).unwrap()), State::default());
        finalize(&mut graph).unwrap();
        assert_eq!(tensor(&graph, "y"), ones);
        [(); 2].map(|()| interpreter.with().state(&mut state, &[TRAIN]).run(&Tensors::new()).unwrap())
    };
    let [first, second] = two_steps(0);
    assert_eq!(first["y"], first["x.grad"]);
    assert!(first["y"].as_slice::<f32>().unwrap().iter().all(|x| [0.0, 4.0].contains(x)));
    assert!((zero_fraction(&first["y"]).unwrap() - 0.75).abs() < 0.03);
    assert!(first != second && two_steps(0)[1] == second && !two_steps(1).contains(&second));
}

#[test]
fn initializers_have_their_spread_and_bounds() {
    let mut random = Initializer::new(0);
    let drawn = [
        random.glorot_uniform(&[100, 50]),
        random.normal(&[5000], 2.0),
        random.truncated_normal(&[5000], 1.0),
    ];
    for (tensor, (deviation, bound)) in
        drawn.iter().zip([(0.2 / 3f64.sqrt(), 0.2), (2.0, f64::MAX), (0.88, 2.0)])
    {
        let values = tensor.to_floats().unwrap();
        let spread = (values.iter().map(|x| x * x).sum::<f64>() / 5000.0).sqrt();
        assert!(
            (spread / deviation - 1.0).abs() < 0.05 && values.iter().all(|x| x.abs() <= bound),
            "{spread}"
        );
    }
}
