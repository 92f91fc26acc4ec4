//! Builds a Conv and a batch norm, folds a copy, tests a rule on it, and compares the result.

use regraft::pattern::any;
use regraft::{Builder, ConvOptions, DType, Fact, OpKind, Rule, Tensor, Tolerance, dims, passes};

fn main() -> regraft::Result<()> {
    // Build a graph, or load one, and transform a copy.
    let b = Builder::new();
    let image = b.input("image", Fact::new(DType::F32, dims!["batch", 3, 32, 32]));
    let weight = b.constant(Tensor::from_fn(&[8, 3, 3, 3], |i| (i as f32).sin())).named("weight");
    let statistics = ["gamma", "beta", "mean", "variance"]
        .map(|name| b.constant(Tensor::from_fn(&[8], |i| 0.5 + i as f32 / 8.0)).named(name));
    b.output("features", image.conv(weight, None, ConvOptions::same()).batch_norm(statistics, 1e-5).max(0.0));
    let original = b.finish()?;
    let mut folded = original.copy();
    passes::fold_batch_norms(&mut folded)?;

    // Test a rule of your own. `check` runs both graphs, and the listing makes a snapshot.
    let zero_or_more = regraft::pattern::op(OpKind::Max, [any("x"), 0.0.into()]);
    let relu =
        Rule::replacing("max-as-relu", zero_or_more, |found, patch| Ok(patch.value(found["x"]).relu()));
    let rewritten = regraft::check(&folded, &[relu])?;
    println!("{rewritten}");

    // Evaluate it against the original.
    let inputs = regraft::random_inputs(&original, 4, 0)?;
    let comparison = regraft::compare(&original, &rewritten, &inputs, Tolerance::default())?;
    println!("{}", comparison.outputs[0]);
    assert!(comparison.agrees());
    Ok(())
}
