//! More plain kernels against values that can be worked out on paper: those that rearrange, search and recur.

use regraft_graph::{Attr, Tensor};

use crate::plain::{check, ints, op, ramp, row, run};
use crate::samples::floats;

fn matrix(shape: &[usize], elements: &[i64]) -> Tensor {
    Tensor::new(shape, elements.to_vec()).unwrap()
}

#[test]
fn padding_and_regrouping() {
    let pad = |mode, pads: &[i64], want: &[f32]| {
        (op("Pad").with("mode", mode), vec![ramp(&[3]), ints(pads)], row(want))
    };
    let blocks = |mode| op("DepthToSpace").with("blocksize", 2).with("mode", mode);
    check([
        pad("reflect", &[3, 1], &[2.0, 3.0, 2.0, 1.0, 2.0, 3.0, 2.0]),
        pad("edge", &[-1, 2], &[2.0, 3.0, 3.0, 3.0]),
        pad("wrap", &[1, 1], &[3.0, 1.0, 2.0, 3.0, 1.0]),
        (op("Pad"), vec![ints(&[]), ints(&[1, 1]), Tensor::scalar(7i64)], ints(&[7, 7])),
        (op("Tile"), vec![ramp(&[2, 1]), ints(&[1, 2])], floats(&[2, 2], &[1.0, 1.0, 2.0, 2.0])),
        (op("Trilu"), vec![ramp(&[2, 2])], floats(&[2, 2], &[1.0, 2.0, 0.0, 4.0])),
        (blocks("CRD"), vec![ramp(&[1, 8, 1, 1])], ramp(&[1, 2, 2, 2])),
        (
            blocks("DCR"),
            vec![ramp(&[1, 8, 1, 1])],
            floats(&[1, 2, 2, 2], &[1.0, 3.0, 5.0, 7.0, 2.0, 4.0, 6.0, 8.0]),
        ),
        (op("Range"), [5i64, 0, -2].map(Tensor::scalar).into(), ints(&[5, 3, 1])),
    ]);
}

#[test]
fn resizing() {
    let resize = |mode, mapping, scale: f32, want: &[f32]| {
        let op = op("Resize").with("mode", mode).with("coordinate_transformation_mode", mapping);
        (op, vec![ramp(&[2]), row(&[]), row(&[scale])], row(want))
    };
    check([
        resize("nearest", "half_pixel", 2.0, &[1.0, 1.0, 2.0, 2.0]),
        resize("linear", "half_pixel", 2.0, &[1.0, 1.25, 1.75, 2.0]),
        resize("linear", "asymmetric", 2.0, &[1.0, 1.5, 2.0, 2.0]),
        resize("linear", "align_corners", 1.5, &[1.0, 1.5, 2.0]),
        resize("cubic", "half_pixel", 0.5, &[1.5]),
    ]);
}

#[test]
fn gathering_and_scattering() {
    let twice = || vec![ints(&[1, 2]), ints(&[1, -1]), ints(&[-9, 3])];
    check([
        (
            op("GatherElements").with("axis", 1),
            vec![ramp(&[2, 2]), matrix(&[2, 1], &[1, 0])],
            floats(&[2, 1], &[2.0, 3.0]),
        ),
        (op("GatherND"), vec![ramp(&[2, 2]), matrix(&[1, 2], &[-1, 0])], row(&[3.0])),
        (op("ScatterND"), vec![ramp(&[3]), matrix(&[1, 1], &[1]), row(&[9.0])], row(&[1.0, 9.0, 3.0])),
        (op("ScatterElements").with("reduction", "mul"), twice(), ints(&[1, -54])),
        (op("ScatterElements").with("reduction", "mean"), twice(), ints(&[1, -2])),
        (op("OneHot"), vec![ints(&[-1, 2]), ints(&[2]), ints(&[5, 6])], matrix(&[2, 2], &[5, 6, 5, 5])),
    ]);
}

#[test]
fn searching_and_summing() {
    let ties = || vec![row(&[-0.0, -1.0, 0.0])];
    check([
        (op("ArgMax"), ties(), ints(&[0])),
        (op("ArgMax").with("select_last_index", true), ties(), ints(&[2])),
        (op("ArgMin").with("keepdims", false), ties(), Tensor::scalar(1i64)),
        (op("TopK"), vec![ints(&[3, i64::MAX - 1, i64::MAX]), ints(&[2])], ints(&[i64::MAX, i64::MAX - 1])),
        (op("NonZero"), vec![matrix(&[2, 2], &[0, 4, 5, 0])], matrix(&[2, 2], &[0, 1, 1, 0])),
        (
            op("CumSum").with("exclusive", true).with("reverse", true),
            vec![ramp(&[3]), ints(&[0])],
            row(&[5.0, 3.0, 0.0]),
        ),
        (op("ReduceLogSumExp"), vec![row(&[1e4, 1e4])], row(&[1e4 + 2f32.ln()])),
        (op("Einsum").with("equation", "ii"), vec![ramp(&[2, 2])], Tensor::scalar(5f32)),
        (op("Einsum").with("equation", "j,i"), vec![ints(&[1, 2]), ints(&[3])], matrix(&[1, 2], &[3, 6])),
    ]);
}

/// With every weight 1 and Relu for all gates, each step is arithmetic on small whole numbers.
#[test]
fn recurrent_layers() {
    let layer = |name, gates| op(name).with("activations", Attr::Strings(vec!["Relu".into(); gates]));
    let operands = |rows, length: i32| {
        let ones = |shape: &[usize]| Tensor::from_fn(shape, |_| 1f32);
        let no_bias = Tensor::from_fn(&[1, 2 * rows], |_| 0f32);
        vec![ramp(&[2, 1, 1]), ones(&[1, rows, 1]), ones(&[1, rows, 1]), no_bias, Tensor::vector([length])]
    };
    let steps = |hidden: &[f32]| floats(&[2, 1, 1, 1], hidden);
    check([
        (layer("LSTM", 3), operands(4, 2), steps(&[1.0, 36.0])),
        (layer("LSTM", 3).with("direction", "reverse"), operands(4, 2), steps(&[1053.0, 8.0])),
        (layer("LSTM", 3).with("direction", "reverse"), operands(4, 1), steps(&[1.0, 0.0])),
        (layer("GRU", 2), operands(3, 2), steps(&[0.0, -2.0])),
    ]);
}

#[test]
fn bad_values_are_errors() {
    let huge = 1 << 40;
    for (op, operands, cause) in [
        (op("Pad"), vec![ramp(&[1]), ints(&[huge, 0])], "a result as large as"),
        (op("Pad"), vec![ramp(&[1]), ints(&[-2, 0])], "[-1] is no shape"),
        (op("Pad").with("mode", "edge"), vec![ramp(&[0]), ints(&[1, 0])], "nothing to pad with"),
        (op("ReduceSum"), vec![ramp(&[0, 1 << 40])], "a result as large as"),
        (op("Tile"), vec![ramp(&[2]), ints(&[huge])], "a result as large as"),
        (op("Range"), [0, huge, 1].map(Tensor::scalar).into(), "a result as large as"),
        (op("Range"), [0, 1, 0].map(Tensor::scalar::<i64>).into(), "never reaches its limit"),
        (op("OneHot"), vec![ints(&[0]), ints(&[huge]), ramp(&[2])], "a result as large as"),
        (op("Resize"), vec![ramp(&[2]), row(&[]), row(&[1e12])], "a result as large as"),
        (op("Resize"), vec![ramp(&[2]), row(&[]), row(&[f32::NAN])], "are not the scales"),
        (op("TopK"), vec![ramp(&[2]), ints(&[3])], "it takes 3 of 2 elements"),
        (op("GatherND"), vec![ramp(&[2]), ints(&[2])], "index 2 is outside an axis of 2"),
        (op("ScatterElements"), vec![ramp(&[2]), ints(&[-3]), ramp(&[1])], "index -3 is outside"),
    ] {
        let error = run(&op, &operands).unwrap_err().to_string();
        assert!(error.contains("`y`") && error.contains(cause), "{error}");
    }
}
