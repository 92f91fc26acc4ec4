//! Whatever reads as a graph or a recipe in RON can be written and read again.

#![no_main]

use regraft::{Graph, Recipe};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(written) = Graph::from_ron(text).and_then(|graph| graph.to_ron()) {
        let graph = Graph::from_ron(&written).expect("the graph that was written can be read");
        let _ = (graph.to_string(), regraft::onnx::to_bytes(&graph));
    }
    if let Ok(written) = text.parse::<Recipe>().and_then(|recipe| recipe.to_ron()) {
        let _ = written.parse::<Recipe>().expect("the recipe that was written can be read");
    }
});
