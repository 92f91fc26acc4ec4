//! Seeded random graphs, which every pass must keep valid and equal, and every format must give back.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regraft::{
    Builder, ConvOptions, DType, Expr, Fact, Graph, Log, Op, OpKind, PassError, Pruning, Tensor, Tolerance,
    dims, onnx, passes,
};

/// Which op to add, which two earlier values it reads, and what its constants are made from.
type Step = (u8, usize, usize, u8);

/// Every value is [batch, 4, 4, 4], so that a rule which mistakes an axis still gives a valid graph.
fn grown<'b>(x: Expr<'b>, other: Expr<'b>, choice: u8, salt: u8) -> Expr<'b> {
    let (b, pick) = (x.builder(), usize::from(salt));
    let filled = |shape: &[usize], centre: f32, spread: f32| {
        b.constant(Tensor::from_fn(shape, |i| centre + spread * ((i * 7 + pick % 5) as f32).sin()))
    };
    let listed = |x: Expr<'b>, op: Op, lists: &[&[i64]]| {
        b.op(op, [x].into_iter().chain(lists.iter().map(|&list| b.constant(Tensor::vector(list)))))
    };
    let operand =
        || filled([&[][..], &[4], &[4, 1, 1], &[1, 4, 1, 1], &[4, 1]][pick % 5], 1.0, [0.0, 0.5][pick % 2]);
    let size = |axis: i64| x.shape().apply_with(OpKind::Gather, Tensor::scalar(axis)).unsqueeze(&[0]);
    let concat = |axis: i64, parts: [Expr<'b>; 2]| b.op(Op::new(OpKind::Concat).with("axis", axis), parts);
    let axis = 1 + i64::from(salt % 3);
    let bias = (pick % 2 == 0).then(|| filled(&[4], 0.0, 0.5));
    match choice {
        0 => x.relu(),
        1 => x.tanh(),
        2 => x + other,
        3 => x * other.sigmoid(),
        4 | 5 => x * operand(),
        6 => x / operand(),
        7 => operand() + x,
        8 => x - operand(),
        9 | 10 => x.batch_norm([1.0, 0.0, 0.0, 1.5].map(|centre| filled(&[4], centre, 0.5)), 1e-3),
        11 => x.conv(filled(&[4, 4, 3, 3], 0.0, 0.2), bias, ConvOptions::default().padding(1)),
        12 => x.conv(filled(&[4, 2, 1, 1], 0.0, 0.7), bias, ConvOptions::default().groups(2)),
        13 => listed(x, OpKind::Pad.into(), &[&[0, 0, 1, 2, 0, 0, 1, 0]]).conv(
            filled(&[4, 4, 3, 3], 0.0, 0.2),
            bias,
            ConvOptions::default(),
        ),
        14 => x.matmul(filled(&[4, 4], 0.0, 0.5)),
        15 => (x.apply(OpKind::Flatten).matmul(filled(&[64, 64], 0.0, 0.1)) + filled(&[64], 0.0, 0.5))
            .reshape(&[0, 4, 4, 4]),
        16 => x.transpose([&[0, 2, 3, 1], &[0, 3, 1, 2], &[0, 1, 3, 2], &[0, 1, 2, 3]][pick % 4]),
        17 => x.reshape(&[-1, 16]).apply_with(
            OpKind::Reshape,
            concat(0, [size(0), concat(0, [size(axis), b.constant(Tensor::vector([4i64, 4]))])]),
        ),
        18 => listed(
            listed(concat(axis, [x, other]), OpKind::Slice.into(), &[&[1], &[7], &[axis]]),
            OpKind::Slice.into(),
            &[&[1], &[5], &[axis]],
        ),
        19 => x.cast(DType::F64).cast(DType::F32).apply(OpKind::Identity).apply(OpKind::Dropout),
        20 => x * (x + 3.0).clip(0.0, 6.0) / 6.0,
        21 => x * 0.5 * ((x / std::f64::consts::SQRT_2).apply(OpKind::Erf) + 1.0),
        22 => x.reduce(OpKind::ReduceMax, &[axis], true).apply_with(OpKind::Expand, other.shape()),
        _ => {
            let centered = x - x.reduce(OpKind::ReduceMean, &[axis], true);
            centered / ((centered * centered).reduce(OpKind::ReduceMean, &[axis], true) + 0.1).sqrt()
        }
    }
}

fn graph(opset: i64, steps: &[Step]) -> Graph {
    let b = Builder::with_opset(opset);
    let mut values = vec![b.input("x", Fact::new(DType::F32, dims!["batch", 4, 4, 4]))];
    for &(choice, near, far, salt) in steps {
        let back = |distance: usize| values[values.len() - 1 - distance % values.len()];
        values.push(grown(back(near.saturating_sub(5)), back(far), choice, salt));
    }
    b.output("y", values[steps.len()]);
    b.output("inner", values[steps[0].2 % steps.len()]);
    b.finish().unwrap()
}

type Pass = fn(&mut Graph) -> Result<Log, PassError>;

const PASSES: [(&str, Pass); 6] = [
    ("simplify", passes::simplify),
    ("optimize", passes::optimize),
    ("fold_batch_norms", passes::fold_batch_norms),
    ("raise_opset", |graph| passes::raise_opset(graph, 21)),
    ("make_trainable", passes::make_trainable),
    ("masks", |graph| passes::insert_masks(graph, &Pruning::default()).and_then(|_| passes::finalize(graph))),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn passes_keep_the_numbers_and_files_keep_the_graph(
        opset in prop::sample::select(&[11i64, 13, 17, 20][..]),
        steps in prop::collection::vec((0..24u8, 0..8usize, 0..16usize, any::<u8>()), 1..14),
    ) {
        let original = graph(opset, &steps);
        let (inputs, folder) = (regraft::random_inputs(&original, 3, 0)?, tempfile::tempdir()?);
        for (name, pass) in PASSES {
            let mut result = original.copy();
            pass(&mut result)?;
            result.validate()?;
            regraft::save(&result, folder.path().join("graph.ron"))?;
            let mut reread = regraft::load(folder.path().join("graph.ron"))?;
            prop_assert_eq!(reread.to_string(), result.to_string(), "{}", name);
            if reread.variables().count() == 0 {
                let bytes = onnx::to_bytes(&reread)?;
                reread = onnx::from_bytes(bytes.clone())?;
                prop_assert!(onnx::to_bytes(&reread)? == bytes, "{}", name);
            }
            let comparison = regraft::compare(&original, &reread, &inputs, Tolerance::rounding())?;
            prop_assert!(comparison.agrees(), "{}: {:?}\n{}\n{}", name, comparison, original, result);
        }
    }
}
