//! Loads a model, optimizes it with the proof, and runs it. No rule may change what a model computes.

#![no_main]

use regraft::{Error, Interpreter, Job, Recipe, Value};

/// Larger tensors are within the limits too, and only slow the search.
const MOST_ELEMENTS: usize = 1 << 14;

fn is_small(value: Value) -> bool {
    let sizes = value.fact().shape().unwrap_or_default().iter().filter_map(|dim| dim.size());
    sizes.fold(1usize, |count, size| count.saturating_mul(size.max(1))) <= MOST_ELEMENTS
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(graph) = regraft::onnx::from_bytes(bytes.to_vec()) else { return };
    if !graph.values().all(is_small) {
        return;
    }
    match Job::new(Recipe::default()).run(&graph) {
        Err(error @ Error::Mismatch { .. }) => panic!("{error}"),
        Err(_) => {}
        Ok((graph, _)) => {
            let _ =
                regraft::random_inputs(&graph, 1, 0).and_then(|inputs| Interpreter::new(&graph).run(&inputs));
        }
    }
});
