//! Any file is refused, or read as IDX, `.npy`, `.npz` or safetensors.

#![no_main]

use regraft::{Builder, DType, Data, Fact, dims};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    std::fs::write(&file, bytes).expect("it has room");
    let Ok(data) = Data::open(&file) else { return };
    for name in ["images", "image", "array", "labels"] {
        let _ = data.array(name);
    }
    let b = Builder::new();
    b.output("y", b.input("image", Fact::new(DType::F32, dims!["batch", 1, "height", "width"])));
    let graph = b.finish().expect("the graph is valid");
    let _ = data.feeds(&graph);
    let _ = data.samples(&graph).map(|samples| samples.batches(3).take(4).count());
});
