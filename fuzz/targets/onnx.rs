//! Whatever reads as ONNX can be listed, drawn, written and read again.

#![no_main]

use regraft::onnx::{from_bytes, to_bytes};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(graph) = from_bytes(bytes.to_vec()) else { return };
    let _ = (graph.to_string(), graph.to_dot());
    if let Ok(written) = to_bytes(&graph) {
        let again = from_bytes(written).expect("what was written can be read");
        assert_eq!(graph.validate().is_ok(), again.validate().is_ok(), "only one of the two is valid");
    }
});
