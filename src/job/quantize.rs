//! Quantizing without training: equalize, calibrate, round, find the damage, and raise the layers to blame.

use regraft_train::{Damage, Probe, Quantizer, equalize, ladder, shuffled, without_outliers};

use super::budget::Judge;
use super::work::{MOST_TO_CALIBRATE, Work};
use crate::{Graph, Observer, Result, Samples, Scheme, passes};

/// What quantizing found out.
#[derive(Default)]
pub(super) struct Findings {
    pub damages: Vec<Damage>,
    /// The layers that a budget raised.
    pub raised: Vec<String>,
    pub notes: Vec<String>,
}

impl Work<'_> {
    /// Turns the optimized graph into one with calibrated FakeQuant nodes.
    pub(super) fn quantize(
        &mut self,
        scheme: &Scheme,
        samples: &Samples,
        judge: Option<&Judge>,
        observer: &dyn Observer,
    ) -> Result<Findings> {
        let (recipe, mut findings, mut scheme) = (self.recipe, Findings::default(), scheme.clone());
        let mut samples = shuffled(samples, MOST_TO_CALIBRATE, recipe.seed);
        if !recipe.fast {
            let usual = without_outliers(&samples, observer)?;
            if let left_out @ 1.. = samples.len() - usual.len() {
                findings.notes.push(format!(
                    "Calibration left out {left_out} of the samples, as far larger than the rest."
                ));
            }
            samples = usual;
        }
        let probe =
            (!recipe.fast || judge.is_some()).then(|| Probe::new(&self.graph, &samples)).transpose()?;
        let mut quantizer = match probe.as_ref().filter(|_| !recipe.fast) {
            Some(probe) => self.careful_quantizer(&scheme, &samples, probe, observer)?,
            None => Quantizer::nearest(&self.graph, &scheme, &samples, observer)?,
        };
        quantizer.ranges = recipe.ranges.unwrap_or(quantizer.ranges);
        if let Some(probe) = &probe {
            findings.damages = quantizer.damage(&scheme, probe, observer)?;
            if let Some(judge) = judge {
                let finalized = |scheme: &Scheme| {
                    let (mut graph, _) = quantizer.quantize(scheme)?;
                    passes::finalize(&mut graph)?;
                    Ok(graph)
                };
                (scheme, findings.raised) =
                    judge.search(&scheme, &ladder(&scheme, &findings.damages), finalized)?;
            } else if !scheme.is_coarse() {
                scheme = quantizer.repair(&scheme, &findings.damages, probe)?;
            }
        }
        let (graph, log) = quantizer.quantize(&scheme)?;
        self.graph = graph;
        self.log.extend(log);
        Ok(findings)
    }

    fn careful_quantizer(
        &mut self,
        scheme: &Scheme,
        samples: &Samples,
        probe: &Probe,
        observer: &dyn Observer,
    ) -> Result<Quantizer> {
        let log = equalize(&mut self.graph, scheme, samples, probe, observer)?;
        if log.changes() > 0 {
            self.exact("equalize", |_| Ok(log))?;
        }
        let mut quantizer = Quantizer::compensating(&self.graph, scheme, samples, observer)?;
        if self.recipe.ranges.is_none() {
            quantizer.choose_ranges(scheme, probe, observer)?;
        }
        Ok(quantizer)
    }
}

/// What each layer does with plain rounding, for a poor result whose making did not find that out.
pub(super) fn plain_damage(
    model: &Graph,
    scheme: &Scheme,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Vec<Damage>> {
    let mut float = model.copy();
    passes::optimize(&mut float)?;
    let probe = Probe::new(&float, samples)?;
    Ok(Quantizer::nearest(&float, scheme, probe.samples(), observer)?.damage(scheme, &probe, observer)?)
}
