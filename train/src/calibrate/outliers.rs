//! Samples that would set every range on their own.

use crate::data::Samples;
use crate::sampling::for_each_batch;
use crate::{Observer, Result};

/// A sample this many times as large as the usual ones would leave them 4 of 8 bits.
const TOO_LARGE: f32 = 16.0;

/// Samples are usual if more than this share of all is as large.
const RARE: f64 = 0.05;

/// The samples without the few whose inputs are far larger than the others', as corrupt ones are.
pub fn without_outliers(samples: &Samples, observer: &dyn Observer) -> Result<Samples> {
    let samples = samples.by_shape();
    let mut peaks = Vec::new();
    for_each_batch(&samples, "reading", observer, |batch| {
        let mut own = vec![0f32; batch.len];
        let rows = samples.fixed_batch().unwrap_or(batch.len);
        for input in batch.inputs.values().filter(|input| input.shape().first() == Some(&rows)) {
            let elements = input.as_slice::<f32>().unwrap_or_default();
            for (peak, sample) in own.iter_mut().zip(elements.chunks((input.len() / rows).max(1))) {
                let (least, greatest) = regraft_kernels::min_max(sample);
                *peak = peak.max(greatest).max(-least);
            }
        }
        peaks.extend(own);
        Ok(())
    })?;
    let mut sorted = peaks.clone();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let usual = sorted.get((RARE * sorted.len() as f64).ceil() as usize).filter(|&&peak| peak > 0.0);
    let kept = (0..peaks.len()).filter(|&i| usual.is_none_or(|usual| peaks[i] <= TOO_LARGE * usual));
    Ok(samples.select(&kept.collect::<Vec<_>>()))
}
