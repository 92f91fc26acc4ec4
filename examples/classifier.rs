//! A classifier made ready to serve: an open batch, its normalisation in front, a Softmax behind, and new names.

use regraft::{Builder, DType, Fact, Graph, Interpreter, Tensor, dims};

/// Like many exports, it takes one normalised image, and has that 1 written into a Reshape.
fn exported() -> regraft::Result<Graph> {
    let b = Builder::with_opset(11);
    let rows = b.input("input.1", Fact::new(DType::F32, [1, 3, 4, 4])).reshape(&[1, 48]);
    b.output("495", rows.matmul(Tensor::from_fn(&[48, 10], |i| (i as f32).sin() / 8.0)));
    Ok(b.finish()?)
}

fn main() -> regraft::Result<()> {
    let mut model = exported()?;
    model.rename("input.1", "image")?;
    model.rename("495", "logits")?;
    // This runs the result at two sizes of the batch, and fails if they do not bear it out.
    let (model, _) = regraft::open_axes(&model, &[("image", 0, "batch")])?;

    let b = Builder::new();
    let pixels = b.input("pixels", Fact::new(DType::U8, dims!["batch", 4, 4, 3]));
    let normalised = (pixels.cast(DType::F32) / 255.0 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225];
    let outputs = b.scope("net", || b.call(&model, [("image", normalised.transpose(&[0, 3, 1, 2]))]));
    b.output("probabilities", outputs["logits"].softmax());
    let served = b.finish()?;
    println!("{served}");

    let photos = Tensor::from_fn(&[3, 4, 4, 3], |i| (i * 7) as u8);
    let results = Interpreter::new(&served).run(&[("pixels".into(), photos)].into())?;
    assert_eq!(results["probabilities"].shape(), [3, 10]);
    for row in results["probabilities"].as_slice::<f32>()?.chunks(10) {
        assert!((row.iter().sum::<f32>() - 1.0).abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn runs() -> regraft::Result<()> {
    main()
}
