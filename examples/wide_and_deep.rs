//! Builds a wide-and-deep classifier, and trains it from scratch while pruning it.
//!
//! `cargo run --release --example wide_and_deep -- [LOGDIR]` writes its summaries there for TensorBoard.

use std::ops::ControlFlow;

use regraft::collections::TRAINABLE;
use regraft::{
    Builder, Combiner, DType, Data, Expr, Fact, Graph, Initializer, Observer, Op, OpKind, Progress, Pruning,
    Result, Silent, State, Summaries, Tensor, Training, dims, passes, summaries,
};

const FEATURES: usize = 8;
const VOCABULARY: usize = 50;
const MOST_IDS: usize = 3;
const DROPOUT: f32 = 0.5;
const SAMPLES: usize = 8192;
const BATCH: usize = 128;
const EPOCHS: usize = 8;

fn main() -> Result<()> {
    let mut random = Initializer::new(0);
    let model = network(&mut random)?;
    let effects = random.normal(&[VOCABULARY], 1.0).to_floats()?;
    let samples = generate(SAMPLES, &effects, &mut random)?.samples(&model)?;
    let held_out = generate(2048, &effects, &mut random)?.samples(&model)?;

    let mut graph = model.copy();
    let steps = EPOCHS * SAMPLES / BATCH;
    passes::insert_masks(
        &mut graph,
        &Pruning::default().sparsity(0.8).skip("logits").total_steps(steps as u64),
    )?;
    passes::make_trainable(&mut graph)?;
    passes::activate_dropout(&mut graph, 0)?;

    let training = Training::default().epochs(EPOCHS).batch_size(BATCH).learning_rate(0.01);
    let training = std::env::args_os().nth(1).into_iter().fold(training, Training::logdir);
    regraft::train(&mut graph, &model, &samples, Some(&held_out), &training.show_summaries(steps), &Printer)?;
    for (mask, sparsity) in regraft::weight_sparsity(&graph, &State::default())? {
        println!("{mask} is {:.0}% zeros", 100.0 * sparsity);
    }

    passes::finalize(&mut graph)?;
    let [before, after] = [&model, &graph].map(|graph| regraft::evaluate(graph, &held_out, &Silent));
    println!("top-1 went from {:.1}% to {:.1}%", before?.top1, after?.top1);
    Ok(())
}

fn network(random: &mut Initializer) -> Result<Graph> {
    let b = Builder::new();
    let ids = b.input("ids", Fact::new(DType::I64, dims!["batch", MOST_IDS]));
    let features = b.input("features", Fact::new(DType::F32, dims!["batch", FEATURES]));
    let wide = b.scope("wide_model", || wide(ids, random));
    summaries::hidden_layer("wide_model", wide);
    let logit = wide + b.scope("deep_model", || deep(features, random));
    // A softmax over 0 and the logit is its sigmoid.
    b.output("scores", b.op(Op::new(OpKind::Concat).with("axis", 1), [logit * 0.0, logit]));
    Ok(b.finish()?)
}

/// Learns what each id adds.
fn wide<'b>(ids: Expr<'b>, random: &mut Initializer) -> Expr<'b> {
    let b = ids.builder();
    let table = b.variable("table", random.truncated_normal(&[VOCABULARY], 1.0));
    let bias = b.variable("bias", random.normal(&[1], 1.0));
    [table, bias].into_iter().for_each(|variable| b.collect(TRAINABLE, variable));
    (table.embedding_lookup_sparse(ids, None, Combiner::Sum) + bias).reshape(&[-1, 1])
}

/// Learns how the features act together.
fn deep<'b>(mut x: Expr<'b>, random: &mut Initializer) -> Expr<'b> {
    let (b, mut inputs) = (x.builder(), FEATURES);
    for (name, units) in [("dnn_hidden_1", 1024), ("dnn_hidden_2", 512), ("dnn_hidden_3", 256)] {
        let (kernel, bias) = (random.glorot_uniform(&[inputs, units]), Tensor::vector(vec![0f32; units]));
        x = b.scope(name, || x.dense(kernel, bias).relu().dropout(DROPOUT));
        summaries::hidden_layer(name, x);
        inputs = units;
    }
    let (kernel, bias) = (random.glorot_uniform(&[inputs, 1]), random.glorot_uniform(&[1]));
    let logit = b.scope("dnn_logits", || x.dense(kernel, bias));
    summaries::hidden_layer("dnn_logits", logit);
    logit
}

/// Samples whose label needs both halves: the effects of one to three ids, and a product of two features.
fn generate(count: usize, effects: &[f64], random: &mut Initializer) -> Result<Data> {
    let features = random.normal(&[count, FEATURES], 1.0);
    let draws = random.normal(&[count, MOST_IDS], 1e4).to_floats()?;
    let id =
        |i: usize| (i % MOST_IDS <= i / MOST_IDS % MOST_IDS).then(|| draws[i].abs() as usize % VOCABULARY);
    let x = features.to_floats()?;
    let labels = Tensor::from_fn(&[count], |row| {
        let wide: f64 =
            (0..MOST_IDS).filter_map(|place| id(row * MOST_IDS + place)).map(|id| effects[id]).sum();
        i64::from(wide + 2.0 * x[row * FEATURES] * x[row * FEATURES + 1] > 0.0)
    });
    let ids = Tensor::from_fn(&[count, MOST_IDS], |i| id(i).map_or(-1, |id| id as i64));
    let arrays = [("ids", ids), ("features", features), ("labels", labels)];
    Ok(Data::from_arrays(arrays.map(|(name, tensor)| (name.to_owned(), tensor))))
}

struct Printer;

impl Observer for Printer {
    fn observe(&self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn summaries(&self, step: u64, summaries: &Summaries) {
        println!("After step {step}:\n{summaries}");
    }
}
