//! Builds a Conv and a batch norm, folds a copy, and compares the two.

use regraft::{Builder, ConvOptions, DType, Fact, Tensor, Tolerance, dims, passes};

fn main() -> regraft::Result<()> {
    let b = Builder::new();
    let image = b.input("image", Fact::new(DType::F32, dims!["batch", 3, 32, 32]));
    let features = b.scope("stem", || {
        let weight = b.constant(Tensor::from_fn(&[8, 3, 3, 3], |i| (i as f32).sin())).named("weight");
        let statistics = ["gamma", "beta", "mean", "variance"]
            .map(|name| b.constant(Tensor::from_fn(&[8], |i| 0.5 + i as f32 / 8.0)).named(name));
        image.conv(weight, None, ConvOptions::same()).batch_norm(statistics, 1e-5).named("norm").relu()
    });
    b.output("features", features);
    let original = b.finish()?;

    let mut folded = original.copy();
    passes::fold_batch_norms(&mut folded)?;
    println!("{original}\n{folded}");

    let inputs = regraft::random_inputs(&original, 4, 0)?;
    let comparison = regraft::compare(&original, &folded, &inputs, Tolerance::default())?;
    println!("{}", comparison.outputs[0]);
    assert!(comparison.agrees());
    Ok(())
}
