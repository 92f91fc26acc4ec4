//! The fold of a batch norm into the layer before it, written as a user's rule, with its snapshot test.

use regraft::ops::BatchNorm;
use regraft::{
    Builder, ConvOptions, DType, Fact, Graph, Layer, Node, Outcome, Patch, Rule, Skip, Tensor, dims,
};

/// `Layer` stands for a Conv, a ConvTranspose, a Gemm or a MatMul, and its weight may be masked or trainable.
fn fold(node: Node, patch: &Patch) -> Outcome {
    let norm: BatchNorm = node.view()?;
    let layer = Layer::sole_producer(node, node.input(0).ok_or(Skip::NoMatch)?)?;
    if norm.training || layer.channel_axis() != Some(1) {
        return Err(Skip::because("it does not scale the layer's channels by fixed statistics"));
    }
    let parameter = |slot| patch.input_of(node, slot).map(|value| value.cast(layer.working_type()));
    let [gamma, beta, mean, variance] = [parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?];

    // Ops of constants are computed at once, so these add no nodes.
    let scale = gamma / (variance + norm.epsilon).sqrt();
    let bias = layer.effective_bias(patch).map_or(-mean, |bias| bias - mean) * scale + beta;
    patch.replace_outputs(node, [layer.rebuild(patch, layer.scaled_weight(patch, scale)?, Some(bias))?]);
    Ok(())
}

fn model() -> regraft::Result<Graph> {
    let b = Builder::new();
    let image = b.input("image", Fact::new(DType::F32, dims!["batch", 3, 8, 8]));
    let weight = b.constant(Tensor::from_fn(&[4, 3, 3, 3], |i| (i as f32).sin())).named("conv.weight");
    let statistics = ["gamma", "beta", "mean", "variance"]
        .map(|name| b.constant(Tensor::from_fn(&[4], |i| 0.5 + i as f32 / 4.0)).named(name));
    let product = image.conv(weight, None, ConvOptions::same()).named("conv");
    b.output("features", product.batch_norm(statistics, 1e-5).named("normalised").relu());
    Ok(b.finish()?)
}

fn main() -> regraft::Result<()> {
    let model = model()?;
    // `check` fails unless the rule fires and the outputs stay the same.
    let folded = regraft::check(&model, &[Rule::new("fold", fold)])?;
    print!("{}", regraft::diff(&model, &folded));
    Ok(())
}

#[test]
fn the_batch_norm_goes_into_the_conv() -> regraft::Result<()> {
    insta::assert_snapshot!(regraft::check(&model()?, &[Rule::new("fold", fold)])?.listing_with_weights());
    main()
}
