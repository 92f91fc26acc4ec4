use regraft_kernels::{
    Binary, Levels, Operation, Term, Ties, Unary, binary, fake_quant, fake_quant_sums, formula, pass_between,
};

use crate::{check, noise};

/// Values of every size, and the special ones.
fn sweep() -> Vec<f32> {
    let scaled = [1e-20, 1e-3, 1.0, 6.0, 110.0]
        .into_iter()
        .flat_map(|scale| noise(1, 3000).into_iter().map(move |x| x * scale));
    scaled
        .chain([
            0.0,
            -0.0,
            88.7,
            88.8,
            65519.0,
            65520.0,
            f32::MAX,
            f32::MIN,
            f32::INFINITY,
            f32::NEG_INFINITY,
            f32::NAN,
        ])
        .collect()
}

/// The series `2/√π · e^−x² · Σ 2ⁿ x²ⁿ⁺¹ / (2n + 1)!!`, which has no cancellation.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-6.0, 6.0);
    let (sum, _) =
        (1..200).fold((0.0, x), |(sum, term), n| (sum + term, term * 2.0 * x * x / f64::from(2 * n + 1)));
    std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * sum
}

fn plain(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Sqrt => x.sqrt(),
        Unary::Square => x * x,
        Unary::Cube => x * x * x,
        Unary::Reciprocal => 1.0 / x,
        // So far out, the series' rounding error would be all of the result.
        Unary::Gelu if x < -8.0 => x * 0.0,
        Unary::Gelu => x / 2.0 * (1.0 + erf(x / 2f64.sqrt())),
        Unary::GeluTanh => {
            x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3))).tanh())
        }
        Unary::Exp => x.exp(),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Tanh => x.tanh(),
        Unary::Erf => erf(x),
        Unary::Clamp(lo, hi) => x.clamp(lo.into(), hi.into()),
        Unary::LeakyRelu(a) => x * if x < 0.0 { a.into() } else { 1.0 },
        Unary::HardSigmoid(a, b) => (f64::from(a) * x + f64::from(b)).clamp(0.0, 1.0),
        Unary::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        Unary::Half if x.abs() >= 65520.0 => x * f64::INFINITY,
        Unary::Half => {
            let step = (x.abs().log2().floor().max(-14.0) - 10.0).exp2();
            (x / step).round_ties_even() * step
        }
    }
}

#[test]
fn unary_functions() {
    use Unary::*;
    let x = sweep();
    for op in [
        Neg,
        Abs,
        Sqrt,
        Square,
        Cube,
        Reciprocal,
        Gelu,
        GeluTanh,
        Exp,
        Sigmoid,
        Tanh,
        Erf,
        Clamp(0.0, 6.0),
        LeakyRelu(0.1),
        HardSigmoid(0.2, 0.5),
        HardSwish,
        Half,
    ] {
        let expected: Vec<_> = x.iter().map(|&x| plain(op, x.into())).collect();
        check(op, &expected, 5e-7, |out| unary(op, &x, out));
        unary(op, &[], &mut []);
    }
}

#[test]
fn small_results_keep_their_precision() {
    for op in [Unary::Exp, Unary::Sigmoid, Unary::Tanh, Unary::Erf] {
        let x: Vec<_> = sweep().into_iter().filter(|&x| (plain(op, x.into()) as f32).is_normal()).collect();
        check(op, &vec![1.0; x.len()], 1e-6, |out| {
            unary(op, &x, out);
            out.iter_mut().zip(&x).for_each(|(y, &x)| *y /= plain(op, x.into()) as f32);
        });
    }
}

/// The index into a tensor of `shape` that element `i` of its broadcast to `result` reads.
fn source(shape: &[usize], result: &[usize], mut i: usize) -> usize {
    let (mut index, mut step) = (0, 1);
    for (len, full) in shape.iter().rev().zip(result.iter().rev()) {
        index += i % full % len * step;
        (i, step) = (i / full, step * len);
    }
    index
}

#[test]
fn broadcasting() {
    let cases: [[&[usize]; 3]; 10] = [
        [&[], &[], &[]],
        [&[70_001], &[70_001], &[70_001]],
        [&[3, 1000], &[1], &[3, 1000]],
        [&[900, 24], &[24], &[900, 24]],
        [&[3, 5000], &[5000], &[3, 5000]],
        [&[3, 15, 17, 10], &[3, 1, 1, 10], &[3, 15, 17, 10]],
        [&[700, 7], &[700, 1], &[700, 7]],
        [&[5, 1, 31, 1], &[9, 1, 13], &[5, 9, 31, 13]],
        [&[1, 4, 1], &[4, 1], &[1, 4, 1]],
        [&[2, 0, 3], &[1, 3], &[2, 0, 3]],
    ];
    for (a_shape, b_shape, shape) in
        cases.into_iter().flat_map(|[a, b, shape]| [(a, b, shape), (b, a, shape)])
    {
        let (mut a, b) = (noise(1, a_shape.iter().product()), noise(2, b_shape.iter().product()));
        a.iter_mut().skip(2).take(1).for_each(|a| *a = f32::NAN);
        for op in [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Min, Binary::Max] {
            let plain = |a: f32, b: f32| match op {
                _ if a.is_nan() => a,
                Binary::Add => a + b,
                Binary::Sub => a - b,
                Binary::Mul => a * b,
                Binary::Div => a / b,
                Binary::Min => a.min(b),
                Binary::Max => a.max(b),
            };
            let element = |i| plain(a[source(a_shape, shape, i)], b[source(b_shape, shape, i)]).into();
            let expected: Vec<_> = (0..shape.iter().product()).map(element).collect();
            check((op, a_shape, b_shape), &expected, 0.0, |out| binary(op, &a, a_shape, &b, b_shape, out));
        }
    }
}

#[test]
fn gradients_pass_between_inclusive_bounds() {
    let x = [-1.0, 0.0, 3.0, 6.0, 6.5, f32::NAN].repeat(31);
    let expected = [0.0, 2.0, 2.0, 2.0, 0.0, 0.0].repeat(31);
    check("mask", &expected, 0.0, |dx| pass_between(&x, 0.0, 6.0, &vec![2.0; x.len()], dx));
}

#[test]
fn fake_quantization_is_exact() {
    for (scale, rounding) in [0.25, 0.0471].into_iter().flat_map(|s| [(s, Ties::HalfEven), (s, Ties::HalfUp)])
    {
        let grid = Levels { scale, zero_point: 37.0, min: 1.0, max: 255.0, rounding };
        let (lo, hi) = (-36.0 * scale, 218.0 * scale);
        let plain = |x: f32| match rounding {
            Ties::HalfEven => (((x / scale).round_ties_even() + 37.0).clamp(1.0, 255.0) - 37.0) * scale,
            Ties::HalfUp => ((x.clamp(lo, hi) - lo) / scale + 0.5).floor() * scale + lo,
        };
        let mut x: Vec<_> = (-99..500).map(|half| half as f32 * 0.5 * scale).chain(sweep()).collect();
        let expected: Vec<_> = x.iter().map(|&x| plain(x).into()).collect();
        check(grid, &expected, 0.0, |out| fake_quant(&x, grid, out));

        x.retain(|x| !x.is_nan());
        let dy = noise(2, x.len());
        let total =
            |weight: &dyn Fn(f32) -> f32| x.iter().zip(&dy).map(|(&x, &dy)| f64::from(weight(x) * dy)).sum();
        let error =
            |x: f32| if (lo..=hi).contains(&x) { (x / scale).round_ties_even() - x / scale } else { 0.0 };
        let expected = [total(&|x| f32::from(x < lo)), total(&|x| f32::from(x > hi)), total(&error)];
        check(grid, &expected, 1e-4, |out| out.copy_from_slice(&fake_quant_sums(&x, grid, &dy)));
    }
}

fn unary(op: Unary, x: &[f32], out: &mut [f32]) {
    formula(&[Operation::Unary(op)], &[x], out);
}

#[test]
fn formulas() {
    let [x, y] = [1, 2].map(|seed| noise(seed, 70_001));
    let operations = [
        Operation::Swapped(Binary::Sub, Term::Number(3.0)),
        Operation::Swapped(Binary::Div, Term::Input(1)),
        Operation::Unary(Unary::Abs),
        Operation::Binary(Binary::Max, Term::Input(0)),
        Operation::Binary(Binary::Min, Term::Number(0.25)),
        Operation::Binary(Binary::Sub, Term::Input(1)),
        Operation::Binary(Binary::Div, Term::Number(7.0)),
    ];
    let plain = |(&x, &y): (&f32, &f32)| f64::from(((y / (3.0 - x)).abs().max(x).min(0.25) - y) / 7.0);
    check("formula", &Vec::from_iter(x.iter().zip(&y).map(plain)), 0.0, |out| {
        formula(&operations, &[&x, &y], out)
    });
}
