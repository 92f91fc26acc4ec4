//! The tuned kernels of sequence models, and a few rarer ones, against the plain ones.

use regraft_graph::{DType, Fact, Op, OpKind, Tensor};

use crate::samples::{build, check, input, weight};

#[test]
fn attention() {
    for (rows, keys, mask) in [(1, 7, None), (5, 3, Some(vec![2, 1, 1, 3])), (70, 1100, Some(vec![70, 1100]))]
    {
        for divides in [false, true] {
            check(&build(|b| {
                let scores = input(b, "q", &[2, 3, rows, 4]).matmul(input(b, "k", &[2, 3, 4, keys]));
                let scores = if divides { scores / 3.0 } else { scores };
                let scores = mask.as_ref().map_or(scores, |shape| input(b, "mask", shape) + scores);
                scores.softmax().matmul(input(b, "v", &[2, 3, keys, 5]))
            }));
        }
    }
}

#[test]
fn attention_whose_heads_share_keys_and_values() {
    for (rows, keys) in [(1, 65), (3, 7)] {
        check(&build(|b| {
            let repeated = |name| {
                let copies = Tensor::vector([2, 2, 3, keys as i64, 16]);
                let own = input(b, name, &[2, 2, 1, keys, 16]).apply_with(OpKind::Expand, copies);
                own.reshape(&[2, 6, keys as i64, 16])
            };
            let scores = input(b, "q", &[2, 6, rows, 16]).matmul(repeated("k").transpose(&[0, 1, 3, 2]));
            (scores + input(b, "mask", &[6, rows, keys])).softmax().matmul(repeated("v"))
        }));
    }
}

#[test]
fn recurrent_layers() {
    for (kind, gates) in [(OpKind::LSTM, 4), (OpKind::GRU, 3)] {
        for (direction, ways) in [("forward", 1), ("reverse", 1), ("bidirectional", 2)] {
            let op = Op::new(kind.clone()).with("hidden_size", 9).with("direction", direction);
            let op = if gates == 3 { op.with("linear_before_reset", 1) } else { op };
            check(&build(|b| {
                let weights = [5, 9].map(|inputs| weight(b, &[ways, gates * 9, inputs]));
                let (x, bias) = (input(b, "x", &[6, 3, 5]), weight(b, &[ways, 2 * gates * 9]));
                let inputs = [
                    Some(x),
                    Some(weights[0]),
                    Some(weights[1]),
                    Some(bias),
                    None,
                    Some(input(b, "h", &[ways, 3, 9])),
                ];
                let results = b.op_with_outputs(op.clone(), inputs, gates - 1);
                results[1..].iter().fold(results[0], |sum, &state| sum + state)
            }));
        }
    }
}

#[test]
fn einsums() {
    let size = |label: char| usize::from(label as u8 - b'a') + 2;
    for equation in
        ["abcd,abed->abce", "abc,cd->dab", "acb,dbc->ad", "a,b->ba", "ab,ab->", "aab,bc->c", "abc,cd->d"]
    {
        let shapes = Vec::from_iter(
            equation.split([',', '-']).take(2).map(|own| Vec::from_iter(own.chars().map(size))),
        );
        let op = Op::new(OpKind::Einsum).with("equation", equation);
        check(&build(|b| b.op(op, [input(b, "x", &shapes[0]), input(b, "z", &shapes[1])])));
    }
}

#[test]
fn choices() {
    for [condition, first, second] in [[&[2, 1, 3][..], &[], &[2, 4, 3]], [&[], &[5], &[2, 1]]] {
        check(&build(|b| {
            let holds = b.input("holds", Fact::new(DType::Bool, condition.iter().copied()));
            holds.select(input(b, "x", first), input(b, "z", second))
        }));
    }
}

#[test]
fn interpolation() {
    for mode in ["linear", "cubic"] {
        for sizes in [[2i64, 3, 90, 110], [2, 3, 4, 20], [2, 3, 7, 3]] {
            for source in [crate::tuned::Source::Input, crate::tuned::Source::ChannelsLast] {
                check(&build(|b| {
                    let (x, sizes) =
                        (source.operand(b, "x", &[2, 3, 7, 9]), b.constant(Tensor::vector(sizes)));
                    b.op(Op::new(OpKind::Resize).with("mode", mode), [Some(x), None, None, Some(sizes)])
                }));
            }
        }
    }
}

#[test]
fn a_convolution_of_integers_is_exact_beyond_what_floats_hold() {
    for (channels, groups) in [(70, 1), (64, 2), (6, 6)] {
        let graph = build(|b| {
            let levels = |shape: &[usize]| b.constant(Tensor::from_fn(shape, |at| 255 - (at * at % 7) as u8));
            let op = Op::new(OpKind::ConvInteger).with("pads", [1; 4]).with("group", groups as i64);
            b.op(
                op,
                [
                    levels(&[2, channels, 5, 4]),
                    levels(&[6, channels / groups, 3, 3]),
                    b.constant(Tensor::scalar(3u8)),
                ],
            )
        });
        let [plain, tuned] = [regraft_runtime::Interpreter::plain, regraft_runtime::Interpreter::new];
        assert_eq!(
            plain(&graph).run(&Default::default()).unwrap(),
            tuned(&graph).run(&Default::default()).unwrap()
        );
    }
}
