//! A schedule as state of the graph: the step, the updates of masks and thresholds, and their summaries.

use regraft_graph::{DType, Expr, Graph, Log, Patch, Tensor};

use super::hparams::Hparams;
use super::rule::{self, MaskTarget};
use super::{Pruning, Schedule, UNFINISHED_SCHEDULE, check};
use crate::Result;
use crate::collections::{PRUNE, PRUNE_NOW, TRAIN};
use crate::summaries::{clean, record};

/// What the updates of a schedule are built from.
pub(super) struct Updates<'a> {
    pub graph: &'a Graph,
    pub patch: &'a Patch,
    pub pruning: &'a Pruning,
    pub hparams: Option<&'a Hparams>,
    pub schedule: Schedule,
}

impl<'a> Updates<'a> {
    pub fn add(&self, groups: &[Vec<MaskTarget>], log: &mut Log) -> Result<()> {
        let Self { patch, pruning, schedule, .. } = *self;
        let (last, sparsity) = patch.scope(self.name(), || {
            let step = self.given(&pruning.step_from, DType::I64)?.unwrap_or_else(|| self.count_steps());
            let last = patch.variable("last_mask_update_step", Tensor::scalar(0i64));
            let given = self.given(&pruning.sparsity_from, DType::F32)?;
            let sparsity =
                given.unwrap_or_else(|| schedule.sparsity(step, pruning.sparsity).named("sparsity"));
            let due = schedule.is_due(step, last, !pruning.like_tensorflow).named("due");
            self.update(Some(due), last, step);
            groups.iter().try_for_each(|group| self.update_group(group, step, sparsity, due))?;
            Ok::<_, crate::Error>((last, sparsity))
        })?;
        self.summarize(groups, sparsity, last);
        log.fired("update-mask", groups.iter().map(Vec::len).sum());
        let arrival = schedule.arrival();
        if let Some(steps) = pruning.steps.filter(|&steps| steps + self.first_step() <= arrival.into()) {
            let reason = format!("it reaches its sparsity at step {arrival}, but training has {steps} steps");
            log.skip(UNFINISHED_SCHEDULE, self.name(), reason);
        }
        Ok(())
    }

    fn name(&self) -> &'a str {
        self.hparams.map_or("model_pruning", |hparams| &hparams.name)
    }

    fn like_tfmot(&self) -> bool {
        self.pruning.like_tensorflow && self.hparams.is_none()
    }

    fn first_step(&self) -> u64 {
        self.like_tfmot().into()
    }

    /// The caller's own scalar of this name.
    fn given(&self, name: &Option<String>, dtype: DType) -> Result<Option<Expr<'a>>> {
        let value = name.as_ref().map(|name| self.graph.value_named(name)).transpose()?;
        Ok(value.map(|value| self.patch.value(value).cast(dtype).reshape(&[])))
    }

    fn count_steps(&self) -> Expr<'a> {
        let step = self.patch.variable("step", Tensor::scalar(self.first_step().cast_signed()));
        self.patch.update(TRAIN, step, step + 1.0);
        step
    }

    fn update(&self, due: Option<Expr>, variable: Expr, value: Expr) {
        if let Some(due) = due {
            self.patch.update_if(due, PRUNE, variable, value);
        }
        self.patch.update(PRUNE_NOW, variable, value);
    }

    fn update_group(
        &self,
        group: &[MaskTarget],
        step: Expr<'a>,
        sparsity: Expr<'a>,
        due: Expr<'a>,
    ) -> Result<()> {
        let Self { patch, pruning, schedule, .. } = *self;
        let sparsity = match group[0].sparsity {
            Some(own) if self.hparams.is_some() || pruning.sparsity_from.is_some() => {
                check(pruning.sparsity > 0.0, "the target sparsity", 0, "above 0 to scale a layer's own by")?;
                sparsity * (own / pruning.sparsity)
            }
            Some(own) => schedule.sparsity(step, own),
            None => sparsity,
        };
        let weights: Vec<_> = group.iter().map(|target| patch.value(target.masked.weight)).collect();
        let selected =
            rule::select(group, pruning, &weights, sparsity, patch.value(group[0].masked.threshold));
        for (MaskTarget { masked, m_by_n, .. }, [mask, threshold]) in group.iter().zip(selected) {
            let due = m_by_n.is_none().then_some(due);
            self.update(due, patch.value(masked.mask), mask);
            self.update(due, patch.value(masked.threshold), threshold);
        }
        Ok(())
    }

    fn summarize(&self, groups: &[Vec<MaskTarget>], sparsity: Expr, last: Expr) {
        let contrib = |tag: &str| clean(&format!("{}_summaries/{tag}", self.name()));
        if self.like_tfmot() {
            record("sparsity", sparsity);
        } else {
            record(&contrib("sparsity"), sparsity);
            record(&contrib("last_mask_update_step"), last);
        }
        for MaskTarget { masked, .. } in groups.iter().flatten() {
            let tag = |variable: &str, what: &str| match self.like_tfmot() {
                true => format!("prune_low_magnitude_{}/{variable}:0/{what}", masked.scope()),
                false => contrib(&format!("{}/{variable}/{what}", masked.scope())),
            };
            record(&tag("mask", "sparsity"), self.patch.zero_fraction(&self.patch.value(masked.mask)));
            record(&tag("threshold", "threshold"), self.patch.value(masked.threshold));
        }
    }
}
