//! Timing a model.

use std::time::{Duration, Instant};

use regraft_runtime::Profile;
use regraft_train::{Goal, Trainer};
use serde::Serialize;

use crate::report::figures::percent;
use crate::report::text::table;
use crate::{Data, Error, Graph, Interpreter, Job, Recipe, Result, Scheme, Tensor, Tensors, Training};

const WARM_UP: Duration = Duration::from_millis(200);
const MEASURE: Duration = Duration::from_secs(1);
const FEWEST_RUNS: usize = 5;

/// How long one run takes, after warm-up.
#[derive(Serialize)]
pub struct Timing {
    /// The median, in milliseconds.
    pub median_ms: f64,
    /// The fastest run, in milliseconds.
    pub min_ms: f64,
    /// How many runs were timed.
    pub runs: usize,
    /// Where the time goes, slowest first.
    pub ops: Vec<OpTime>,
}

/// The time that all nodes of one op take in a run.
#[derive(Serialize)]
pub struct OpTime {
    /// The op.
    pub op: String,
    /// The mean, in milliseconds.
    pub ms: f64,
}

impl Timing {
    pub fn text(&self) -> String {
        let Self { median_ms, min_ms, runs, ops } = self;
        let total: f64 = ops.iter().map(|time| time.ms).sum();
        let rows =
            ops.iter().map(|time| [time.op.clone(), format!("{:.3}", time.ms), percent(time.ms / total)]);
        let table = table(["op", "ms", "share"], rows);
        format!("median {median_ms:.3} ms, fastest {min_ms:.3} ms, {runs} runs\n\n{table}")
    }
}

/// Runs `graph` on `inputs` for about a second.
pub fn time_inference(graph: &Graph, inputs: &Tensors) -> Result<Timing> {
    let interpreter = Interpreter::new(graph);
    time(|profile| Ok(interpreter.with().profile(profile).run(inputs).map(drop)?))
}

/// Runs whole training steps for about a second: forward, backward and the optimizer.
///
/// The batch is `inputs` with made-up labels. With a scheme, the steps are quantization-aware.
pub fn time_training(graph: &Graph, inputs: &Tensors, scheme: Option<Scheme>) -> Result<Timing> {
    let rows = inputs.values().find_map(|input| input.shape().first().copied()).unwrap_or(1);
    let labels = ("labels".to_owned(), Tensor::from_fn(&[rows], |row| row as i64 % 2));
    let data = Data::from_arrays(inputs.clone().into_iter().chain([labels]));
    let samples = data.samples(graph)?;
    let training = Training::default().epochs(100_000).batch_size(rows).learning_rate(1e-6);
    let mut recipe = Recipe::default().verify(false).train(training.clone());
    if let Some(scheme) = scheme {
        recipe = recipe.quantize(scheme);
    }
    let job = Job::new(recipe).data(data.clone()).validation(data);
    let trainable = job.training_graph(graph, training.steps(&samples).1)?;
    let mut trainer = Trainer::new(&trainable, graph, &samples, &training, Goal::Adapt)?;
    let batches = samples.batches(rows).collect::<Result<Vec<_>, _>>()?;
    time(|profile| Ok(trainer.profiled_step(&batches[..1], profile).map(drop)?))
}

fn time(mut run: impl FnMut(&mut Profile) -> Result<()>) -> Result<Timing> {
    let mut repeat = |length: Duration, fewest: usize| {
        let (started, mut profile, mut times) = (Instant::now(), Profile::default(), Vec::new());
        while times.len() < fewest || started.elapsed() < length {
            let start = Instant::now();
            run(&mut profile)?;
            times.push(milliseconds(start.elapsed()));
        }
        Ok::<_, Error>((times, profile))
    };
    repeat(WARM_UP, 2)?;
    let (mut times, profile) = repeat(MEASURE, FEWEST_RUNS)?;
    times.sort_by(f64::total_cmp);
    let runs = times.len();
    let ops = profile
        .by_op()
        .into_iter()
        .map(|(op, time)| OpTime { op: op.to_owned(), ms: milliseconds(time) / runs as f64 });
    Ok(Timing { median_ms: times[runs / 2], min_ms: times[0], runs, ops: ops.collect() })
}

fn milliseconds(time: Duration) -> f64 {
    1e3 * time.as_secs_f64()
}
