//! Any hparams string is refused, or prunes a small layer.

#![no_main]

use regraft::{Builder, DType, Fact, Pruning, Tensor, passes};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let pruning = Pruning::default().hparams(text);
    let b = Builder::new();
    let weight = b.constant(Tensor::from_fn(&[6, 4], |i| (i as f32).sin())).named("weight");
    b.output("y", b.input("x", Fact::new(DType::F32, [1, 6])).matmul(weight));
    let graph = b.finish().expect("the layer is valid");
    for pruning in [pruning.clone().total_steps(10), pruning] {
        let mut graph = graph.copy();
        let _ = passes::insert_masks(&mut graph, &pruning).and_then(|_| passes::finalize(&mut graph));
    }
});
