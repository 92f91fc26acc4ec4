//! Running and comparing a batch at a time, where that gives what one run on all samples would.

use std::collections::HashSet;

use regraft_runtime::check_numbers;
use regraft_train::{for_each_batch, without_filling};

use crate::{
    Batch, Comparison, Data, Difference, Graph, Interpreter, Observer, OpKind, Result, Samples, Tensor,
    Tensors, Tolerance,
};

/// How many samples are run together to see whether they affect each other.
const SAMPLES_TO_TRY: usize = 4;

/// The samples in `data`, if each of `graphs` can compute these values a batch at a time.
pub fn of(data: &Data, graphs: &[&Graph], names: &[String]) -> Option<Samples> {
    // A fixed batch suits an open one too.
    let samples =
        graphs.iter().filter_map(|graph| data.batched_feeds(graph)).max_by_key(Samples::fixed_batch)?;
    let is_small = samples.fixed_batch().is_none() && samples.len() <= SAMPLES_TO_TRY;
    (!is_small && graphs.iter().all(|graph| keeps_samples_apart(graph, names, &samples))).then_some(samples)
}

/// Whether each of these values has a row for each sample, which no other sample affects.
fn keeps_samples_apart(graph: &Graph, names: &[String], samples: &Samples) -> bool {
    !pools_the_batch(graph) && same_alone(&Interpreter::new(graph), names, samples).unwrap_or(false)
}

/// Whether some float of a fixed size comes from an open batch, as a dynamic range does. A few samples may not show that.
fn pools_the_batch(graph: &Graph) -> bool {
    let batched = graph.inputs().filter(|input| input.fact().sizes().is_none());
    let mut flowing: HashSet<_> = batched.map(|input| input.id()).collect();
    for node in graph.nodes().filter(|node| !matches!(node.kind(), OpKind::Shape | OpKind::Size)) {
        if node.inputs().flatten().any(|input| flowing.contains(&input.id())) {
            for output in node.outputs().flatten() {
                if output.fact().dtype().is_float() && output.fact().sizes().is_some() {
                    return true;
                }
                flowing.insert(output.id());
            }
        }
    }
    false
}

/// Whether a few samples, spread over the data, each give alone what they give together.
fn same_alone(interpreter: &Interpreter, names: &[String], samples: &Samples) -> Option<bool> {
    let count = SAMPLES_TO_TRY.min(samples.fixed_batch().unwrap_or(usize::MAX)).min(samples.len());
    let few = samples.select(&Vec::from_iter((0..count).map(|index| index * samples.len() / count)));
    let run = |batch: Batch| {
        let (values, rows) =
            (interpreter.fetch(&batch.inputs, names).ok()?, few.fixed_batch().unwrap_or(batch.len));
        let has_rows = |value: &Tensor| value.shape().first() == Some(&rows) && value.dtype().bits() >= 8;
        values.values().all(has_rows).then_some(values)
    };
    let together = run(few.batches(count).next()?.ok()?)?;
    for index in 0..count {
        let alone = run(few.select(&[index]).batches(1).next()?.ok()?)?;
        for name in names {
            let (want, got) = (row(&together[name], index)?, row(&alone[name], 0)?);
            if !Difference::between(name, &want, &got, Tolerance::rounding()).agrees {
                return Some(false);
            }
        }
    }
    Some(true)
}

fn row(tensor: &Tensor, index: usize) -> Option<Tensor> {
    let len = tensor.len() / tensor.shape()[0];
    tensor.take(&tensor.shape()[1..], &Vec::from_iter(index * len..(index + 1) * len)).ok()
}

/// The values of these names for all samples. None if their rows turn out to differ in shape from batch to batch.
pub fn run(
    graph: &Graph,
    names: &[String],
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Option<Tensors>> {
    let (interpreter, mut parts) = (Interpreter::new(graph), vec![Vec::new(); names.len()]);
    for_each_batch(samples, "running", observer, |batch| {
        let values = interpreter.fetch(&batch.inputs, names)?;
        for (name, parts) in names.iter().zip(&mut parts) {
            parts.push(without_filling(&values[name], &batch)?);
        }
        Ok(())
    })?;
    Ok(names
        .iter()
        .zip(parts)
        .map(|(name, parts)| Some((name.clone(), joined(parts, samples.len())?)))
        .collect())
}

fn joined(parts: Vec<Tensor>, rows: usize) -> Option<Tensor> {
    let (dtype, sample) = (parts.first()?.dtype(), parts.first()?.shape().get(1..)?.to_vec());
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.bytes().len()).sum());
    for part in parts {
        if part.shape().get(1..) != Some(&sample) {
            return None;
        }
        bytes.extend_from_slice(part.bytes());
    }
    Tensor::from_bytes(dtype, &[&[rows], &sample[..]].concat(), bytes.into()).ok()
}

/// As [`compare`](crate::compare), for two graphs whose outputs have these names.
pub fn compare(
    [a, b]: [&Graph; 2],
    names: &[String],
    samples: &Samples,
    tolerance: Tolerance,
    observer: &dyn Observer,
) -> Result<Comparison> {
    let (reference, other) = (Interpreter::new(a), Interpreter::new(b));
    let (mut outputs, mut differing, mut mostly_nan) = (Vec::<Difference>::new(), None, 0);
    for_each_batch(samples, "comparing", observer, |batch| {
        let (want, got) = (reference.run(&batch.inputs)?, other.run(&batch.inputs)?);
        for (index, name) in names.iter().enumerate() {
            let (want, got) = (without_filling(&want[name], &batch)?, without_filling(&got[name], &batch)?);
            let difference = Difference::between(name, &want, &got, tolerance);
            if !difference.agrees {
                differing.get_or_insert_with(|| batch.inputs.clone());
            }
            match outputs.get_mut(index) {
                Some(so_far) => *so_far = so_far.joined(&difference),
                None => outputs.push(difference),
            }
        }
        mostly_nan += if check_numbers(want.values()).is_ok() { 0 } else { batch.len };
        Ok(())
    })?;
    let first = match differing {
        Some(inputs) => crate::compare(a, b, &inputs, tolerance)?.first,
        None if 2 * mostly_nan > samples.len() => return Err(crate::RunError::MostlyNan.into()),
        None => None,
    };
    Ok(Comparison::new(outputs, first))
}
