use regraft_kernels::{
    Bits, COLUMNS, Elements, GridSearch, Matrix, Packed, PackedLevels, Part, Quantized, Row, Stored,
    for_each_isa, matmul, transpose,
};

use crate::{check, check_fused, noise};

fn at(matrix: Matrix, row: usize, col: usize) -> f64 {
    matrix.data[if matrix.transposed { col * matrix.rows + row } else { row * matrix.cols + col }].into()
}

#[test]
fn matrix_products() {
    let shapes = [
        (1, 1, 1),
        (1, 300, 100),
        (7, 5, 3),
        (13, 600, 17),
        (301, 33, 81),
        (27, 9, 48),
        (0, 3, 4),
        (3, 0, 4),
        (3, 4, 0),
    ];
    for (m, k, n) in shapes {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            let a = Matrix { data: &noise(1, m * k), rows: m, cols: k, transposed: transposed[0] };
            let b = Matrix { data: &noise(2, k * n), rows: k, cols: n, transposed: transposed[1] };
            let expected: Vec<f64> =
                (0..m * n).map(|i| (0..k).map(|k| at(a, i / n, k) * at(b, k, i % n)).sum()).collect();
            check_fused((m, k, n, transposed), &expected, n, |epilogue, out| {
                matmul(a, &Packed::new(b), epilogue, out)
            });
        }
    }
}

#[test]
#[should_panic]
fn a_product_refuses_unequal_depths() {
    let matrix = Matrix { data: &[0.0; 6], rows: 2, cols: 3, transposed: false };
    matmul(matrix, &Packed::new(matrix), Default::default(), &mut [0.0; 6]);
}

#[test]
fn transposition() {
    for (batch, rows, cols) in [
        (2, 3, 7001),
        (2, 7001, 3),
        (3, 49, 70),
        (2, 1, 5),
        (2, 8, 8),
        (2, 9, 17),
        (1, 300, 200),
        (0, 2, 2),
        (2, 0, 3),
    ] {
        let x = noise(1, batch * rows * cols);
        let source = |i: usize| i / (rows * cols) * rows * cols + i % rows * cols + i / rows % cols;
        let expected: Vec<_> = (0..x.len()).map(|i| x[source(i)].into()).collect();
        check((batch, rows, cols), &expected, 0.0, |out| transpose(batch, rows, cols, &x, out));
    }
}

#[test]
fn parts_of_matrices() {
    for (rows, cols, stride) in [(0usize, 3, 3), (1, 1, 9), (7, 150, 153), (95, 301, 400)] {
        let (data, a) = (noise(1, (rows * stride).saturating_sub(stride - cols)), noise(2, 5 * rows));
        let part = Part { data: &data, rows, cols, stride };
        let product = |i: usize| {
            (0..rows).map(|k| f64::from(a[i / cols * rows + k] * data[k * stride + i % cols])).sum()
        };
        let expected: Vec<f64> = (0..5 * cols).map(product).collect();
        check((rows, cols), &expected, 1e-4, |out| part.multiply(&a, out));
        check((rows, cols), &Vec::from_iter(expected[..cols].iter().map(|x| x + 1.0)), 1e-4, |out| {
            out.fill(1.0);
            part.add_rows(&a[..rows], out);
        });
    }
}

/// Checks products with `stored`, whose lines hold these `floats`, and that it unpacks to those.
fn check_stored(elements: Elements, floats: &[f32], [lines, length]: [usize; 2]) {
    let stored = Stored { elements, lines, length, transposed: false };
    check("unpacking", &Vec::from_iter(floats.iter().map(|&x| x.into())), 0.0, |out| stored.unpack(out));
    for (m, transposed) in [(1, false), (1, true), (9, true), (530, false)] {
        let (k, n) = if transposed { (length, lines) } else { (lines, length) };
        let a = Matrix { data: &noise(1, m * k), rows: m, cols: k, transposed: false };
        let b = Matrix { data: floats, rows: k, cols: n, transposed };
        let expected =
            Vec::from_iter((0..m * n).map(|i| (0..k).map(|k| at(a, i / n, k) * at(b, k, i % n)).sum()));
        check_fused((m, transposed), &expected, n, |epilogue, out| {
            Stored { transposed, ..stored }.multiply(a.data, epilogue, out)
        });
        if let Some(packed) = PackedLevels::new(Stored { transposed, ..stored }).filter(|_| m < 10) {
            check_fused((m, transposed), &expected, n, |epilogue, out| {
                packed.multiply(a.data, epilogue, out)
            });
        }
    }
}

#[test]
fn products_with_stored_floats() {
    let floats = noise(2, 19 * 71);
    check_stored(Elements::F32(&Vec::from_iter(floats.iter().map(|x| x.to_le_bytes()))), &floats, [19, 71]);

    let halves = [0x0000u16, 0x8001, 0x03ff, 0x0400, 0x3c00, 0xc500].map(u16::to_le_bytes);
    let tiny = 2f32.powi(-24);
    check_stored(Elements::F16(&halves), &[0.0, -tiny, 1023.0 * tiny, 1024.0 * tiny, 1.0, -5.0], [2, 3]);
    let ends = [0x7bffu16, 0xfc00, 0x7e00].map(u16::to_le_bytes);
    let stored = Stored { elements: Elements::F16(&ends), lines: 1, length: 3, transposed: false };
    check("the ends of f16", &[65504.0, f64::NEG_INFINITY, f64::NAN], 0.0, |out| stored.unpack(out));
}

#[test]
fn products_with_packed_integers() {
    check_levels([11, 75], [(4, true, [4, 1]), (4, false, [1, 16]), (8, true, [1, 75]), (2, false, [11, 1])]);
    // These groups are whole words.
    check_levels(
        [48, 72],
        [(4, true, [16, 1]), (4, false, [1, 8]), (8, true, [48, 1]), (8, false, [48, 72])],
    );
}

fn check_levels([lines, length]: [usize; 2], forms: [(usize, bool, [usize; 2]); 4]) {
    let bytes = Vec::from_iter(noise(3, lines * length).iter().map(|x| (x * 128.0) as i8 as u8));
    for (width, signed, share) in forms {
        let integer = |at: usize| {
            let raw = i32::from(bytes[at * width / 8] >> (at * width % 8)) % (1 << width);
            (raw - if signed && raw >> (width - 1) == 1 { 1 << width } else { 0 }) as f32
        };
        let (across, scales) =
            (length.div_ceil(share[1]), Vec::from_iter(noise(4, lines * length).iter().map(|x| x / 64.0)));
        let grid = |at: usize| at / length / share[0] * across + at % length / share[1];
        let floats = Vec::from_iter(
            (0..lines * length).map(|at| (integer(at) - integer(grid(at))) * scales[grid(at)]),
        );
        let [levels, zero_points] =
            [length, across].map(|stride| Bits { bytes: &bytes, width, signed, stride });
        let quantized = Quantized {
            levels,
            share,
            scales: &scales,
            zero_points: Some(zero_points),
            usual_zero_point: 0.0,
        };
        check_stored(Elements::Quantized(quantized), &floats, [lines, length]);
    }
}

#[test]
fn a_searched_grid_is_no_worse_than_one_that_covers_all() {
    let rows: Vec<Row> =
        noise(5, 32 * COLUMNS).iter().map(|x| x.powi(3)).collect::<Vec<_>>().as_chunks().0.to_vec();
    let importance = Vec::from_iter((1..=32).map(|k| k as f32));
    for_each_isa(|| {
        for levels in [(-8.0, 7.0), (-7.0, 7.0)] {
            let errors = |shares: &[f32]| {
                let (grids, mut errors) =
                    (GridSearch { levels, shares }.best(&rows, &importance), [0.0; COLUMNS]);
                for (row, weight) in rows.iter().zip(&importance) {
                    let mut rounded = *row;
                    for (col, level) in grids.round(&mut rounded, row).into_iter().map(f32::from).enumerate()
                    {
                        assert!((levels.0..=levels.1).contains(&level));
                        assert_eq!(rounded[col], (level - grids.zero_points[col]) * grids.scales[col]);
                        errors[col] += weight * (rounded[col] - row[col]).powi(2);
                    }
                }
                errors
            };
            let (covering, searched) = (errors(&[]), errors(&[1.0, 0.9, 0.8]));
            assert!(searched.iter().zip(covering).all(|(&searched, covering)| searched <= covering * 1.001));
            assert!(searched.iter().sum::<f32>() < 0.95 * covering.iter().sum::<f32>());
        }
    });
}
