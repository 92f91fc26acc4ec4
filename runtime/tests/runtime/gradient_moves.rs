//! More cases for finite differences: the ops that pad, resample, gather and scatter.

use regraft_graph::{Expr, Op, OpKind, Operand, Tensor};

use crate::gradient_cases::{Case, case, ints, op};

const CUBE: &[&[usize]] = &[&[2, 3, 4]];

fn indices<'b>(beside: Expr<'b>, shape: &[usize], numbers: &[i64]) -> Expr<'b> {
    Tensor::new(shape, numbers.to_vec()).unwrap().beside(beside)
}

fn resampling() -> Vec<Case> {
    let resize = |mode| Op::new(OpKind::Resize).with("mode", mode);
    let crop = resize("linear").with("coordinate_transformation_mode", "tf_crop_and_resize");
    let resizes = [resize("nearest"), resize("linear"), resize("cubic").with("antialias", true), crop];
    let resized = |resize: Op| {
        case(CUBE, move |x| {
            let window = Tensor::vector([0f32, 0.2, -0.3, 1.0, 0.9, 1.0]).beside(x[0]);
            x[0].builder().op(resize.clone(), [Some(x[0]), Some(window), None, Some(ints(x[0], &[2, 7, 3]))])
        })
    };
    let padded = |mode| {
        case(&[&[3, 4], &[]], move |x| {
            let pad = Op::new(OpKind::Pad).with("mode", mode);
            x[0].builder().op(pad, [x[0], ints(x[0], &[2, -1, 1, 2]), x[1]])
        })
    };
    let mut cases = Vec::from(resizes.map(resized));
    cases.extend(["constant", "reflect", "edge", "wrap"].map(padded));
    cases.push(case(CUBE, |x| x[0].apply_with(OpKind::Upsample, Tensor::vector([1f32, 2.0, 1.5]))));
    for mode in ["DCR", "CRD"] {
        let blocks = |kind| op(Op::new(kind).with("blocksize", 2).with("mode", mode), &[&[2, 8, 2, 4]]);
        cases.extend([OpKind::DepthToSpace, OpKind::SpaceToDepth].map(blocks));
    }
    cases
}

fn scatters() -> Vec<Case> {
    let cases = ["none", "add", "mul", "max", "min", "mean"].into_iter().flat_map(|how| {
        // Only a reduction may write to a place twice.
        let third = if how == "none" { 1 } else { 0 };
        let scatter = move |kind| Op::new(kind).with("reduction", how);
        [
            case(&[&[3, 2], &[3, 1]], move |x| {
                let places = indices(x[0], &[3, 1], &[0, -1, third]);
                x[0].builder().op(scatter(OpKind::ScatterElements), [x[0], places, x[1]])
            }),
            case(&[&[4, 2], &[3, 2]], move |x| {
                let places = indices(x[0], &[3, 1], &[0, -1, third]);
                x[0].builder().op(scatter(OpKind::ScatterND), [x[0], places, x[1]])
            }),
        ]
    });
    cases.collect()
}

pub fn cases() -> Vec<Case> {
    use OpKind::*;
    let mut cases = vec![
        case(CUBE, |x| x[0].apply_with(Tile, ints(x[0], &[2, 1, 3]))),
        case(CUBE, |x| x[0].apply_with(Op::new(Trilu).with("upper", false), Tensor::scalar(1i64))),
        case(CUBE, |x| {
            x[0].apply_with(
                Op::new(GatherElements).with("axis", 1),
                indices(x[0], &[1, 2, 2], &[2, 0, -1, 1]),
            )
        }),
        case(CUBE, |x| {
            x[0].apply_with(
                Op::new(GatherND).with("batch_dims", 1),
                indices(x[0], &[2, 2, 1], &[2, -1, 0, 1]),
            )
        }),
        case(CUBE, |x| {
            x[0].builder().op_with_outputs(Op::new(TopK).with("axis", 1), [x[0], ints(x[0], &[2])], 2)[0]
        }),
        case(CUBE, |x| {
            let parts = x[0].builder().op_with_outputs(
                Op::new(Split).with("axis", -1),
                [x[0], ints(x[0], &[1, 1, 2])],
                3,
            );
            parts[0] * parts[2]
        }),
        case(&[&[2]], |x| x[0].builder().op(OneHot, [ints(x[0], &[0, -1, 7]), ints(x[0], &[3]), x[0]])),
        case(&[&[], &[], &[]], |x| x[0].builder().op(Range, [x[0], x[1] + 9.0, x[2] + 2.0])),
    ];
    for flag in ["exclusive", "reverse"] {
        cases.push(case(CUBE, move |x| {
            x[0].apply_with(Op::new(CumSum).with(flag, true), Tensor::scalar(1i64))
        }));
    }
    cases.into_iter().chain(resampling()).chain(scatters()).collect()
}
