//! Prints the GFLOP/s of as many threads as the argument says, when they only multiply and add in registers.

use std::hint::black_box;
use std::time::Instant;

/// Enough independent sums to fill the pipelines, and few enough for the registers.
const SUMS: usize = if cfg!(target_feature = "avx512f") { 192 } else { 96 };
const ROUNDS: usize = 100_000_000;

fn multiply_and_add() {
    let (mut sums, factor) = black_box(([1f32; SUMS], 0.5));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
}

fn main() {
    let threads: usize = std::env::args().nth(1).and_then(|count| count.parse().ok()).unwrap_or(1);
    let started = Instant::now();
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(multiply_and_add)));
    println!("{}", (2 * SUMS * ROUNDS * threads) as f64 / started.elapsed().as_secs_f64() / 1e9);
}
