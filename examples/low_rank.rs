//! A lossy rule that splits each large Gemm into two thin ones, run and measured by a job.

use regraft::ndarray::{Array1, Array2, Axis, Ix2};
use regraft::{Builder, DType, Data, Fact, Job, Layer, Node, OpKind, Outcome, Patch, Recipe, Rule, Skip};
use regraft::{Tensor, dims, ops::Gemm};

const RANK: usize = 16;

/// `weight` is about `left · right`. Power iteration finds one strongest direction after another.
fn factors(mut weight: Array2<f32>) -> (Array2<f32>, Array2<f32>) {
    let (mut left, mut right) =
        (Array2::zeros((weight.nrows(), RANK)), Array2::zeros((RANK, weight.ncols())));
    for k in 0..RANK {
        let mut row = Array1::from_shape_fn(weight.ncols(), |i| ((i * i + k) as f32).sin());
        for _ in 0..30 {
            row = weight.dot(&row).dot(&weight);
            row /= row.dot(&row).sqrt().max(f32::MIN_POSITIVE);
        }
        let column = weight.dot(&row);
        left.column_mut(k).assign(&column);
        right.row_mut(k).assign(&row);
        weight -= &(column.insert_axis(Axis(1)) * row);
    }
    (left, right)
}

fn split(node: Node, patch: &Patch) -> Outcome {
    let (gemm, layer): (Gemm, _) = (node.view()?, Layer::of(node)?);
    if gemm.trans_a || layer.shape.iter().any(|&size| size < 4 * RANK) {
        return Err(Skip::because("it is too small to gain, or reads its input transposed"));
    }
    let weight =
        layer.effective_weight()?.into_array()?.into_dimensionality::<Ix2>().map_err(|_| Skip::NoMatch)?;
    let (left, right) = factors(if gemm.trans_b { weight.reversed_axes() } else { weight });
    let thin = patch.op(OpKind::Gemm, [patch.value(layer.input), patch.constant(left)]);
    let inputs = [Some(thin), Some(patch.constant(right)), layer.bias.map(|bias| patch.value(bias))];
    patch.redefine(node, node.op().clone().without("transB"), inputs);
    Ok(())
}

fn main() -> regraft::Result<()> {
    let b = Builder::new();
    let blur = Array2::from_shape_fn((256, 256), |(i, j)| (-((i as f32 - j as f32) / 24.0).powi(2)).exp());
    let x = b.input("x", Fact::new(DType::F32, dims!["batch", 256]));
    b.output("y", b.op(OpKind::Gemm, [x, b.constant(blur)]).relu());
    let data = Data::from_arrays([("x", Tensor::from_fn(&[64, 256], |i| ((i * i) as f32).sin()))]);

    let job = Job::new(Recipe::default()).rules([Rule::new("low-rank", split).lossy()]).validation(data);
    let (_, report) = job.run(&b.finish()?)?;
    println!("{report}");
    assert_eq!(report.after.parameters * 8, report.before.parameters);
    assert!(report.fidelity.is_some_and(|fidelity| fidelity.sqnr_db > 30.0));
    Ok(())
}

#[test]
fn runs() -> regraft::Result<()> {
    main()
}
