//! Tuned kernels that work on each element alone.

use regraft_graph::OpKind;
use regraft_graph::ops::{Activation, Clip, Gelu, View};
use regraft_kernels::{self as kernels, Binary, Operation, Term, Unary};

use super::{CallSite, Layout, Tuned, kernel};

pub(super) fn unary(site: &CallSite) -> Option<Tuned> {
    let call = site.call;
    let op = match call.op.kind() {
        OpKind::Neg => Unary::Neg,
        OpKind::Abs => Unary::Abs,
        OpKind::Sqrt => Unary::Sqrt,
        OpKind::Reciprocal => Unary::Reciprocal,
        OpKind::Gelu if Gelu::of(call).ok()?.tanh => Unary::GeluTanh,
        OpKind::Gelu => Unary::Gelu,
        OpKind::Pow if site.input(0)? == site.shape => match call.tensor(1).ok()?.item().ok()? {
            1.0 => Unary::Clamp(f32::NEG_INFINITY, f32::INFINITY),
            2.0 => Unary::Square,
            3.0 => Unary::Cube,
            _ => return None,
        },
        OpKind::Exp => Unary::Exp,
        OpKind::Sigmoid => Unary::Sigmoid,
        OpKind::Tanh => Unary::Tanh,
        OpKind::Erf => Unary::Erf,
        OpKind::HardSwish => Unary::HardSwish,
        OpKind::LeakyRelu => Unary::LeakyRelu(Activation::of(call).ok()?.alpha),
        OpKind::HardSigmoid => {
            Activation::of(call).map(|gate| Unary::HardSigmoid(gate.alpha, gate.beta)).ok()?
        }
        OpKind::Relu | OpKind::Clip => {
            let bounds = Clip::of(call).ok().filter(|bounds| bounds.min <= bounds.max)?;
            Unary::Clamp(bounds.min as f32, bounds.max as f32)
        }
        _ => return None,
    };
    Some(formula(vec![Operation::Unary(op)], site.layouts[0], site.len()).cheap())
}

/// The kernel for `operations`, whose inputs all have `len` elements.
pub(crate) fn formula(operations: Vec<Operation>, layout: Layout, len: usize) -> Tuned {
    let own = operations.clone();
    Tuned { operations, ..Tuned::new(layout, move |x, _, out| kernels::formula(&own, x, out)).in_parts(len) }
}

/// Rounds input 0 to the nearest f16.
pub(crate) fn to_half(site: &CallSite) -> Option<Tuned> {
    site.input(0).map(|_| formula(vec![Operation::Unary(Unary::Half)], site.layouts[0], site.len()).cheap())
}

pub(super) fn binary(site: &CallSite) -> Option<Tuned> {
    let op = match site.call.op.kind() {
        _ if site.call.inputs.len() != 2 => return None,
        OpKind::Add => Binary::Add,
        OpKind::Sub => Binary::Sub,
        OpKind::Div => Binary::Div,
        OpKind::Min => Binary::Min,
        OpKind::Max => Binary::Max,
        _ => Binary::Mul,
    };
    let rank = site.shape.len();
    let shapes = [site.input(0)?, site.input(1)?];
    let padded = shapes.each_ref().map(|shape| [&vec![1; rank - shape.len()], shape.as_slice()].concat());
    // An operand of lower rank has its channels on another axis, so it cannot be converted.
    let convertible = (0..2).all(|slot| shapes[slot].len() == rank || !Layout::matters(&padded[slot]));
    let layout = match convertible && site.layouts.contains(&Layout::ChannelsLast) {
        true => Layout::ChannelsLast,
        false => Layout::Plain,
    };
    let reads = [0, 1].map(|slot| (slot, if shapes[slot].len() == rank { layout } else { Layout::Plain }));
    let number = |slot| Some(Term::Number(site.call.tensor(slot).ok()?.item().ok()? as f32));
    let single = match [0, 1].map(|slot| shapes[slot] == site.shape) {
        [true, true] => Some((Operation::Binary(op, Term::Input(1)), &reads[..])),
        [true, false] => number(1).map(|term| (Operation::Binary(op, term), &reads[..1])),
        [false, true] => number(0).map(|term| (Operation::Swapped(op, term), &reads[1..])),
        [false, false] => None,
    };
    if let Some((operation, reads)) = single {
        return Some(formula(vec![operation], layout, site.len()).reading(reads.iter().copied()));
    }
    let plain = [0, 1].map(|slot| layout == Layout::Plain || !Layout::matters(&padded[slot]));
    let shapes = padded.map(|shape| layout.arrange(&shape));
    // A small operand that is the same all along the first axes is a setting, so that the other can be cut.
    let setting = (0..2).find(|&slot| {
        let [own, other] = [&shapes[slot], &shapes[1 - slot]];
        let repeats =
            own.iter().zip(other).find(|&(&own, &other)| own * other > 1).is_some_and(|(&own, _)| own == 1);
        repeats && plain[slot] && own.iter().product::<usize>() <= site.len() / 8
    });
    let pair = Pair::new(op, shapes, setting);
    let parts = pair.parts;
    let tuned = match setting {
        None => Tuned::new(layout, move |x, _, out| pair.run([x[0], x[1]], out)).reading(reads),
        Some(slot) => Tuned::prepared(layout, vec![slot], move |settings| {
            let (pair, fixed) = (pair.clone(), settings[0].to_vec());
            Ok(kernel(move |x, _, out| {
                pair.run(if slot == 0 { [&fixed, x[0]] } else { [x[0], &fixed] }, out)
            }))
        })
        .reading([reads[1 - slot]]),
    };
    Some(tuned.in_parts(parts))
}

/// Two operands whose first axes are merged into `parts`, as far as each varies along them, or is a setting
/// and does not.
#[derive(Clone)]
struct Pair {
    op: Binary,
    parts: usize,
    rest: [Vec<usize>; 2],
}

impl Pair {
    fn new(op: Binary, shapes: [Vec<usize>; 2], setting: Option<usize>) -> Self {
        let merges =
            |axis: usize| setting.map_or(shapes[0][axis] == shapes[1][axis], |slot| shapes[slot][axis] == 1);
        let merged = (0..shapes[0].len()).take_while(|&axis| merges(axis)).count();
        let parts = (0..merged).map(|axis| shapes[0][axis].max(shapes[1][axis])).product();
        Self { op, parts, rest: shapes.map(|shape| shape[merged..].to_vec()) }
    }

    fn run(&self, x: [&[f32]; 2], out: &mut [f32]) {
        let [a, b] = [0, 1]
            .map(|n| [&[x[n].len() / self.rest[n].iter().product::<usize>()], &self.rest[n][..]].concat());
        kernels::binary(self.op, x[0], &a, x[1], &b, out);
    }
}

/// An Expand, as a product with ones along the axes that grow.
pub(super) fn expand(site: &CallSite) -> Option<Tuned> {
    let own = site.input(0)?;
    let padded = [vec![1; site.shape.len() - own.len()], own].concat();
    // One value for each channel is the gradient of a global pooling, which goes on into a convolution.
    let by_channel = padded.len() > 2 && padded[1] > 1 && !Layout::matters(&padded);
    let layout = if by_channel { Layout::ChannelsLast } else { Layout::Plain };
    let grown: Vec<_> = site.shape.iter().zip(&padded).map(|(to, from)| to / from).collect();
    let ones = vec![1.0; grown.iter().product()];
    let pair = Pair::new(Binary::Mul, [padded, grown].map(|shape| layout.arrange(&shape)), Some(1));
    let parts = pair.parts;
    let tuned = Tuned::new(layout, move |x, _, out| pair.run([x[0], &ones], out));
    Some(tuned.reading([(0, Layout::Plain)]).in_parts(parts))
}
