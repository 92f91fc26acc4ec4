//! In which order to round a layer's weights, and how those that are left make up for each error.

use super::{Cholesky, Hessian};

/// The share of the mean variance that is added to each feature's, so that none is taken to be free.
const DAMPING: f32 = 0.01;

/// Few places show correlations that are not there. With one for each feature, variances grow by this share.
const SHRINKAGE: f32 = 0.1;

/// The share of a feature's squared mean that is added to its variance, to cover the error of subtracting it.
const CANCELLATION: f32 = 1e-4;

pub(crate) struct Compensation {
    /// The features by rising variance. The last is rounded first, while the most others can still make up for it.
    pub order: Vec<usize>,
    /// The factor of the covariance in that order.
    pub factor: Cholesky,
}

impl Compensation {
    /// From the `hessian` of so many places. What their `means` do is left to a bias.
    ///
    /// None if they have no covariance.
    pub fn new(means: &[f32], places: usize, hessian: &Hessian) -> Option<Self> {
        let size = means.len();
        let covariance = |i: usize, j: usize, sum: f32| sum / places as f32 - means[i] * means[j];
        let variances: Vec<f32> = (0..size).map(|i| covariance(i, i, hessian.get(i, i)).max(0.0)).collect();
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&i, &j| variances[i].total_cmp(&variances[j]));
        let shrinkage = SHRINKAGE * size as f32 / places as f32;
        let damping = DAMPING * variances.iter().sum::<f32>() / size as f32;
        let mut matrix = hessian.arranged(&order, covariance);
        for (x, &i) in matrix.iter_mut().step_by(size + 1).zip(&order) {
            *x = variances[i] * (1.0 + shrinkage) + damping + CANCELLATION * means[i] * means[i];
        }
        let factor = Cholesky::in_place(size, matrix)?;
        Some(Self { order, factor })
    }

    /// What a squared error in each feature's weight costs, once the others have made up for it.
    pub fn costs(&self) -> Vec<f32> {
        let mut costs = vec![0.0; self.order.len()];
        self.order
            .iter()
            .enumerate()
            .for_each(|(k, &feature)| costs[feature] = self.factor.diagonal(k).powi(2));
        costs
    }
}
