//! The steps of a job, on one graph.

use regraft_passes::{count_steps, eval_mode, optimize_for_training};
use regraft_train::{shuffled, without_quantizers};

use crate::proof::Verifier;
use crate::{Error, Graph, Log, Observer, PassError, Recipe, Result, Samples, Training, calibrate, passes};

/// More samples than this only add outliers to a range.
pub(super) const MOST_TO_CALIBRATE: usize = 1024;

/// Quantizing needs 13 anyway. With 14, four nodes that would run in float become one HardSwish.
const QUANTIZING_OPSET: i64 = 14;

const FEWEST_FOR_STATISTICS: usize = 1000;
const SMALLEST_BATCH_FOR_STATISTICS: usize = 8;

/// The graph on its way through the steps.
pub(crate) struct Work<'a> {
    pub(super) recipe: &'a Recipe,
    pub graph: Graph,
    pub(super) log: Log,
    pub(super) verifier: Verifier,
    /// Whether training puts batch norms on batch statistics.
    pub batch_statistics: bool,
}

impl<'a> Work<'a> {
    /// Work that checks nothing.
    pub fn new(recipe: &'a Recipe, model: &Graph) -> Self {
        Self {
            recipe,
            graph: model.copy(),
            log: Log::default(),
            verifier: Verifier::default(),
            batch_statistics: false,
        }
    }

    /// Whether the data's statistics are likely to serve better than the stored ones.
    ///
    /// They are not when there is little data, nor at 8 bits, which hardly change what a batch norm sees.
    pub(super) fn wants_batch_statistics(recipe: &Recipe, training: &Training, samples: &Samples) -> bool {
        (recipe.pruning.is_some() || recipe.scheme.as_ref().is_none_or(|scheme| scheme.is_coarse()))
            && samples.len() >= FEWEST_FOR_STATISTICS
            && training.batch(samples) >= SMALLEST_BATCH_FOR_STATISTICS
    }

    /// Does every step before training, or before quantizing if there is no training.
    pub fn prepare(&mut self, samples: Option<&Samples>, observer: &dyn Observer) -> Result<()> {
        let recipe = self.recipe;
        if let Some(opset) = recipe.opset {
            self.exact("raise-opset", |graph| passes::raise_opset(graph, opset))?;
        }
        // Masks and training come before folding, so that they see the weights that the network learned.
        let thinning = recipe.thinning();
        if thinning.is_some() || recipe.optimize && (recipe.pruning.is_some() || recipe.training.is_some()) {
            self.exact("simplify", optimize_for_training)?;
        }
        if let Some(pruning) = thinning {
            self.remove_channels(pruning, samples, observer)?;
        }
        let steps = match &recipe.training {
            Some(training) => training.steps(samples.ok_or(Error::NeedsData("training"))?).1,
            None => 0,
        };
        if let Some(pruning) = recipe.masking() {
            self.log
                .extend(passes::insert_masks(&mut self.graph, &pruning.clone().total_steps(steps as u64))?);
            self.verifier.accept(&self.graph)?;
        } else if steps > 0 {
            self.log.extend(passes::mask_zeros(&mut self.graph)?);
        }
        match recipe.training {
            Some(_) if self.batch_statistics => self.log.extend(passes::train_mode(&mut self.graph)?),
            Some(_) => {
                self.log.extend(passes::make_trainable(&mut self.graph)?);
                count_steps(&mut self.graph)?;
            }
            None if recipe.optimize => {
                if recipe.scheme.is_some() {
                    self.make_ready_to_quantize()?;
                }
                self.optimize()?;
            }
            None => {}
        }
        if let Some(scheme) = recipe.scheme.as_ref().filter(|_| recipe.training.is_some()) {
            let samples =
                shuffled(samples.ok_or(Error::NeedsData("quantizing"))?, MOST_TO_CALIBRATE, recipe.seed);
            // Its patterns do not reach across a batch norm.
            if scheme.is_contrib() {
                self.log.extend(passes::fold_batch_norms(&mut self.graph)?);
            }
            self.log.extend(passes::insert_fake_quant(&mut self.graph, scheme)?);
            calibrate(&mut self.graph, &samples, observer)?;
        }
        Ok(())
    }

    pub(super) fn finalize(&mut self) -> Result<()> {
        let recipe = self.recipe;
        if recipe.pruning.is_none() && recipe.scheme.is_none() && recipe.training.is_none() {
            return Ok(());
        }
        eval_mode(&mut self.graph)?;
        self.verifier.accept(&without_quantizers(&self.graph)?)?;
        if recipe.scheme.is_some() {
            let quantizing = self.verifier.accept(&self.graph)?;
            self.log.extend(passes::finalize(&mut self.graph)?);
            return self.verifier.same_rounding("finalize", &self.graph, &quantizing);
        }
        self.exact("finalize", passes::finalize)?;
        if recipe.optimize { self.optimize() } else { Ok(()) }
    }

    /// Bakes masks in, since only a constant weight can be rounded with care, and raises the opset.
    fn make_ready_to_quantize(&mut self) -> Result<()> {
        if self.recipe.pruning.is_some() {
            self.exact("bake-masks", passes::finalize)?;
        }
        if self.graph.opset() < QUANTIZING_OPSET {
            self.exact("raise-opset", |graph| passes::raise_opset(graph, QUANTIZING_OPSET))?;
        }
        Ok(())
    }

    fn optimize(&mut self) -> Result<()> {
        self.log.extend(self.verifier.rewrite("optimize", &mut self.graph, &self.recipe.rules()?)?);
        Ok(())
    }

    /// Does a step that must not change the outputs.
    pub(super) fn exact(
        &mut self,
        step: &str,
        pass: impl FnOnce(&mut Graph) -> Result<Log, PassError>,
    ) -> Result<()> {
        self.log.extend(pass(&mut self.graph)?);
        self.verifier.exact(step, &self.graph)
    }
}
