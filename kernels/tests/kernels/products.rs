use regraft_kernels::{Matrix, Packed, matmul, transpose};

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
    for (batch, rows, cols) in
        [(2, 3, 7001), (2, 7001, 3), (3, 49, 70), (2, 1, 5), (1, 300, 200), (0, 2, 2), (2, 0, 3)]
    {
        let x = noise(1, batch * rows * cols);
        let source = |i: usize| i / (rows * cols) * rows * cols + i % rows * cols + i / rows % cols;
        let expected: Vec<_> = (0..x.len()).map(|i| x[source(i)].into()).collect();
        check((batch, rows, cols), &expected, 0.0, |out| transpose(batch, rows, cols, &x, out));
    }
}
