//! How much the outputs would move without each channel.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use regraft_graph::{OpKind, Tensor};
use regraft_passes::Channels;
use regraft_runtime::{Interpreter, gradients};

use crate::data::Samples;
use crate::loss::input_of;
use crate::{Observer, Progress, Result, shuffled};

/// Each batch gives one term of the estimate, so they are small.
const BATCH: usize = 4;

/// The number of samples times the number of weights that is spent.
const EFFORT: usize = 1 << 30;
const FEWEST_SAMPLES: usize = 64;
const MOST_SAMPLES: usize = 1024;
/// So small that the magnitudes only order the channels that the samples never wake.
const TIE_BREAK: f64 = 1e-30;

/// For each channel, the squared change of the outputs that its removal causes to first order.
///
/// The outputs are weighted by random signs. The square of that sum's gradient then estimates the squared
/// length of the change, with one backward pass and without labels.
pub fn channel_scores(
    channels: &Channels,
    samples: &Samples,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Vec<f64>> {
    let graph = channels.graph();
    let floats = graph.outputs().map(|output| output.value).filter(|output| output.fact().dtype().is_float());
    let outputs: Vec<_> =
        floats.map(|output| input_of(OpKind::Softmax, output).unwrap_or(output).name()).collect();
    let mut weights: Vec<_> = channels.readers().map(|layer| layer.weight.name()).collect();
    weights.sort_unstable();
    weights.dedup();
    let (forward, backward) =
        (Interpreter::new(graph), Interpreter::new(&gradients(graph, &outputs, &weights)?));
    let size: usize = channels.readers().map(|layer| layer.shape.iter().product::<usize>()).sum();
    let samples = shuffled(samples, (EFFORT / size.max(1)).clamp(FEWEST_SAMPLES, MOST_SAMPLES), seed);

    let mut scores: Vec<_> = channels.magnitudes()?.into_iter().map(|size| size * TIE_BREAK).collect();
    let (mut rng, mut done) = (Xoshiro256PlusPlus::seed_from_u64(seed), 0);
    for batch in samples.batches(BATCH) {
        let batch = batch?;
        let mut feeds = batch.inputs;
        for (name, output) in forward.fetch(&feeds, &outputs)? {
            let signs = Tensor::from_fn(output.shape(), |_| if rng.random() { 1f32 } else { -1.0 });
            feeds.insert(format!("{name}.seed"), signs.cast(output.dtype())?);
        }
        let names: Vec<_> = weights.iter().map(|name| format!("{name}.grad")).collect();
        let found = backward.fetch(&feeds, &names)?;
        let effects = channels.effects(|weight| &found[&format!("{}.grad", weight.name())])?;
        scores.iter_mut().zip(effects).for_each(|(score, effect)| *score += effect * effect);
        done += batch.len;
        Progress::new("scoring channels", done, samples.len()).report(observer)?;
    }
    Ok(scores)
}
