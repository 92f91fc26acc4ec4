//! The training loop.

use std::time::{Duration, Instant};

use regraft_graph::Graph;
use regraft_runtime::State;
use serde::Serialize;

use crate::checkpoint::Checkpoint;
use crate::data::Samples;
use crate::statistics::{self, estimate_statistics};
use crate::summaries::Logger;
use crate::{Goal, Observer, Progress, Result, Silent, Trainer, Training, fidelity, shuffled};

/// In how many parts an epoch's loss is also given.
const PARTS: usize = 20;

/// The least time between checkpoints within an epoch, and that as a multiple of the time that saving takes.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
const CHECKPOINT_RATIO: u32 = 20;

/// How one epoch went.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Epoch {
    /// The mean loss of its steps.
    pub loss: f64,
    /// The same for each of up to 20 parts of it, in order.
    pub losses: Vec<f64>,
    /// Top-1 in percent on the validation samples, if they have labels.
    pub top1: Option<f64>,
    /// In percent, how often the model agrees with its teacher on the validation samples.
    pub agreement: Option<f64>,
}

impl Epoch {
    fn add(&mut self, loss: f64, steps_before: usize, steps_in_part: usize) {
        let part = steps_before / steps_in_part;
        self.losses.resize(part + 1, self.loss);
        self.losses[part] += (loss - self.losses[part]) / (steps_before % steps_in_part + 1) as f64;
        self.loss += (loss - self.loss) / (steps_before + 1) as f64;
    }
}

/// Fine-tunes a training graph, and stores what it learned as the initial tensors of its variables.
///
/// The loss is cross-entropy if there are labels and the first output holds class scores. Otherwise the graph
/// learns to give the outputs of `teacher`. After each epoch, the finalized graph is measured on `validation`.
/// That only informs: the result is always that of the last step.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact, Tensor, dims};
/// # use regraft_passes as passes;
/// # use regraft_train::{Silent, Training, data::Data, train};
/// let b = Builder::new();
/// let x = b.input("x", Fact::new(DType::F32, dims!["batch", 2]));
/// b.output("scores", x.matmul(Tensor::from_fn(&[2, 2], |i| i as f32)));
/// let model = b.finish()?;
/// let arrays = [("x", Tensor::new(&[2, 2], vec![1f32, 0.0, 0.0, 1.0])?), ("labels", Tensor::vector([0i64, 1]))];
/// let samples = Data::from_arrays(arrays).samples(&model)?;
///
/// let mut graph = model.copy();
/// passes::make_trainable(&mut graph)?;
/// let epochs = train(&mut graph, &model, &samples, None, &Training::default().epochs(10), &Silent)?;
/// assert!(epochs[9].loss < epochs[0].loss);
/// passes::finalize(&mut graph)?;
/// # Ok::<(), regraft_train::Error>(())
/// ```
pub fn train(
    graph: &mut Graph,
    teacher: &Graph,
    samples: &Samples,
    validation: Option<&Samples>,
    settings: &Training,
    observer: &dyn Observer,
) -> Result<Vec<Epoch>> {
    train_for(Goal::Adapt, graph, teacher, samples, validation, settings, observer)
}

/// As [`train`], with a goal.
pub fn train_for(
    goal: Goal,
    graph: &mut Graph,
    teacher: &Graph,
    samples: &Samples,
    validation: Option<&Samples>,
    settings: &Training,
    observer: &dyn Observer,
) -> Result<Vec<Epoch>> {
    let mut trainer = Trainer::new(graph, teacher, samples, settings, goal)?;
    let checkpoint = Checkpoint::new(graph, teacher, samples, settings)?;
    let mut epochs = checkpoint.restore(&mut trainer)?;
    let mut logger = Logger::new(graph, settings, observer)?;
    let (batch_size, batches_per_step) = (settings.batch(samples), settings.batches_per_step(samples));
    let (step_size, (steps_each, steps)) = (batch_size * batches_per_step, settings.steps(samples));
    let in_order = |epoch: usize| {
        shuffled(samples, steps_each * step_size, settings.seed.wrapping_add(1 + epoch as u64))
    };

    let mut next_save = Instant::now() + CHECKPOINT_INTERVAL;
    while trainer.step < steps {
        let (epoch, done) = (trainer.step / steps_each, trainer.step % steps_each);
        epochs.resize(epoch + 1, Epoch::default());
        let order = in_order(epoch);
        let rest = order.select(&(done * step_size..order.len()).collect::<Vec<_>>());
        let mut rest = rest.batches(batch_size);
        for count in done + 1..=steps_each {
            let batches = rest.by_ref().take(batches_per_step).collect::<Result<Vec<_>, _>>()?;
            let loss = trainer.step(&batches)?;
            epochs[epoch].add(f64::from(loss), count - 1, steps_each.div_ceil(PARTS));
            let ends_epoch = count == steps_each;
            if trainer.step == steps {
                let batches = order.batches(batch_size).take(statistics::BATCHES);
                estimate_statistics(graph, &mut trainer.state, batches)?;
            }
            if let Some(samples) = validation.filter(|_| ends_epoch) {
                let measured = fidelity(teacher, &finalized(graph, &trainer.state)?, samples, &Silent)?;
                (epochs[epoch].top1, epochs[epoch].agreement) = (measured.top1, measured.agreement);
            }
            if let Some(logger) = &mut logger {
                logger.log(&mut trainer, &batches[0], loss, ends_epoch.then_some(&epochs[epoch]))?;
            }
            if ends_epoch || Instant::now() >= next_save {
                let started = Instant::now();
                checkpoint.save(&trainer, &epochs)?;
                next_save = Instant::now() + CHECKPOINT_INTERVAL.max(CHECKPOINT_RATIO * started.elapsed());
            }
            let note = note(&epochs, settings.epochs);
            Progress { note: &note, ..Progress::new("training", trainer.step, steps) }.report(observer)?;
        }
    }
    trainer.state.store_in(graph)?;
    Ok(epochs)
}

fn finalized(graph: &Graph, state: &State) -> Result<Graph> {
    let mut graph = graph.copy();
    state.store_in(&mut graph)?;
    regraft_passes::finalize(&mut graph)?;
    Ok(graph)
}

fn note(epochs: &[Epoch], total: usize) -> String {
    let loss = epochs.last().map_or(0.0, |epoch| epoch.loss);
    let measured = epochs.iter().rev().find_map(|epoch| match (epoch.top1, epoch.agreement?) {
        (Some(top1), _) => Some(format!(", top-1 {top1:.1}%")),
        (None, agreement) => Some(format!(", agreement {agreement:.1}%")),
    });
    format!("epoch {}/{total}, loss {loss:.4}{}", epochs.len(), measured.unwrap_or_default())
}
