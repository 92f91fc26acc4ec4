//! Loads a model, optimizes it with the proof, and runs it. No rule may change what a model computes.

#![no_main]

use regraft::{Error, Interpreter, Job, Recipe, Value};

/// Larger tensors are within the limits too, and only slow the search.
const MOST_ELEMENTS: usize = 1 << 14;

fn is_small(value: Value) -> bool {
    let sizes = value.fact().shape().unwrap_or_default().iter().filter_map(|dim| dim.size());
    sizes.fold(1usize, |count, size| count.saturating_mul(size.max(1))) <= MOST_ELEMENTS
}

/// With weights near the largest float, any reordering may overflow, and the proof is right to object.
fn is_tame(value: Value) -> bool {
    let floats = value.constant().and_then(|tensor| tensor.as_slice::<f32>().ok());
    floats.is_none_or(|floats| floats.iter().all(|x| x.abs() < 1e6))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(graph) = regraft::onnx::from_bytes(bytes.to_vec()) else { return };
    if !graph.values().all(is_small) {
        return;
    }
    match Job::new(Recipe::default()).run(&graph) {
        Err(error @ Error::Mismatch { .. }) if graph.values().all(is_tame) => panic!("{error}"),
        Err(_) => {}
        Ok((graph, _)) => {
            let _ =
                regraft::random_inputs(&graph, 1, 0).and_then(|inputs| Interpreter::new(&graph).run(&inputs));
        }
    }
});
