//! Seeded starting values for a network that is trained from scratch.

use std::f32::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use regraft_graph::Tensor;

/// A source of random f32 tensors. The same seed and the same calls give the same tensors.
#[derive(Clone, Debug)]
pub struct Initializer(Xoshiro256PlusPlus);

impl Initializer {
    /// A source with this seed.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Uniform within ±√(6 / (fan in + fan out)), for a bias, a matrix or a Conv's weight.
    pub fn glorot_uniform(&mut self, shape: &[usize]) -> Tensor {
        let fans = match shape {
            [] => 2,
            [size] => 2 * size,
            [a, b, kernel @ ..] => (a + b) * kernel.iter().product::<usize>(),
        };
        let limit = (6.0 / fans as f32).sqrt();
        Tensor::from_fn(shape, |_| limit * self.0.random_range(-1f32..1.0))
    }

    /// Normal around 0, with this standard deviation.
    pub fn normal(&mut self, shape: &[usize], deviation: f32) -> Tensor {
        Tensor::from_fn(shape, |_| deviation * self.standard_normal(f32::INFINITY))
    }

    /// As [`normal`](Self::normal), but what lies beyond two standard deviations is drawn again.
    pub fn truncated_normal(&mut self, shape: &[usize], deviation: f32) -> Tensor {
        Tensor::from_fn(shape, |_| deviation * self.standard_normal(2.0))
    }

    /// Box and Muller's method, in `libm`'s functions, which are the same on every platform.
    fn standard_normal(&mut self, bound: f32) -> f32 {
        loop {
            let radius = (-2.0 * libm::logf(1.0 - self.0.random::<f32>())).sqrt();
            let x = radius * libm::cosf(TAU * self.0.random::<f32>());
            if x.abs() <= bound {
                return x;
            }
        }
    }
}
