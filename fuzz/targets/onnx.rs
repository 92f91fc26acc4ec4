//! Whatever reads as ONNX can be listed, drawn, written and read again.

#![no_main]

use regraft::onnx::{from_bytes, to_bytes};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(graph) = from_bytes(bytes.to_vec()) else { return };
    graph.validate().expect("what was read is valid");
    let _ = (graph.to_string(), graph.to_dot());
    if let Ok(written) = to_bytes(&graph) {
        from_bytes(written).expect("what was written can be read");
    }
});
