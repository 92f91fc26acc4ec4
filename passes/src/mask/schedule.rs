//! When masks are selected again, and at which sparsity.

use regraft_graph::{DType, Expr, OpKind, Operand, Tensor};
use serde::{Deserialize, Serialize};

use super::{check, check_share};
use crate::Result;

/// When masks are updated during training, and how the sparsity moves towards its target.
///
/// The default has the target sparsity throughout, and updates every 100 steps from step 0 on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Schedule {
    pub(super) begin: u32,
    pub(super) end: Option<u32>,
    pub(super) frequency: u32,
    pub(super) initial_sparsity: Option<f64>,
    pub(super) power: f64,
    pub(super) threshold_decay: f64,
    /// The first and last step of updates where they are timed as in contrib, apart from the curve.
    #[serde(skip)]
    pub(super) window: Option<(u32, Option<u32>)>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            begin: 0,
            end: None,
            frequency: 100,
            initial_sparsity: None,
            power: 3.0,
            threshold_decay: 0.0,
            window: None,
        }
    }
}

impl Schedule {
    /// Sets the step of the first update.
    pub fn begin(self, begin: u32) -> Self {
        Self { begin, ..self }
    }

    /// Sets the step of the last update.
    pub fn end(self, end: u32) -> Self {
        Self { end: Some(end), ..self }
    }

    /// Sets the number of steps from one update to the next.
    pub fn frequency(self, frequency: u32) -> Self {
        Self { frequency, ..self }
    }

    /// Makes the sparsity a polynomial, from this at the [beginning](Self::begin) to the target at the
    /// [end](Self::end).
    pub fn initial_sparsity(self, sparsity: f64) -> Self {
        Self { initial_sparsity: Some(sparsity), ..self }
    }

    /// Sets the polynomial's power. The default, 3, prunes fast at first and slowly near the target.
    pub fn power(self, power: f64) -> Self {
        Self { power, ..self }
    }

    /// Keeps this share of the old threshold in each new one, so that the sparsity lags the schedule.
    pub fn threshold_decay(self, threshold_decay: f64) -> Self {
        Self { threshold_decay, ..self }
    }

    /// A cubic over the first three fifths of `steps`, whose last step is one of its regular updates.
    pub(super) fn within(steps: u64, from_one: bool) -> Self {
        const MOST_UPDATES: u32 = 50;
        let (begin, ramp) = (u32::from(from_one), u32::try_from(steps / 5 * 3).unwrap_or(u32::MAX - 1));
        let frequency = ramp.div_ceil(MOST_UPDATES).max(1);
        let at_once = Self::default().begin(begin).end(begin + ramp - ramp % frequency).frequency(frequency);
        if ramp == 0 { at_once } else { at_once.initial_sparsity(0.0) }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_share("the initial sparsity", self.initial_sparsity.unwrap_or(0.0))?;
        check_share("the threshold decay", self.threshold_decay)?;
        check(self.power.is_finite() && self.power > 0.0, "the schedule's power", self.power, "above 0")?;
        check(self.frequency > 0 || self.window.is_some(), "the schedule's frequency", 0, "at least 1")?;
        let (valid, expected) = match self.initial_sparsity {
            Some(_) => (self.end.is_some_and(|end| end > self.begin), "a step after its beginning"),
            None => (self.end.is_none_or(|end| end >= self.begin), "no earlier than its beginning"),
        };
        let end = self.end.map_or_else(|| "missing".to_owned(), |end| end.to_string());
        check(valid, "the schedule's end", end, expected)
    }

    /// The first step at which the sparsity is the target.
    pub(super) fn arrival(&self) -> u32 {
        self.initial_sparsity.and(self.end).unwrap_or(self.begin)
    }

    /// The sparsity at `step`, in TensorFlow's f32 arithmetic.
    pub(super) fn sparsity<'b>(&self, step: Expr<'b>, target: f64) -> Expr<'b> {
        let (Some(initial), Some(end)) = (self.initial_sparsity, self.end) else {
            return step.builder().constant(Tensor::scalar(target as f32));
        };
        let progress = (step - f64::from(self.begin)).cast(DType::F32) / f64::from(end - self.begin);
        (1.0 - progress.clip(0.0, 1.0)).pow(self.power) * (initial - target) + target
    }

    /// Whether an update is due at `step`, given the step of the `last` one.
    pub(super) fn is_due<'b>(&self, step: Expr<'b>, last: Expr<'b>, also_at_end: bool) -> Expr<'b> {
        let number = |number: u32| f64::from(number).beside(step);
        let in_order = |a: Expr<'b>, b| a.apply_with(OpKind::LessOrEqual, b);
        let (begin, end) = self.window.unwrap_or((self.begin, self.end));
        let mut due = match self.window {
            Some(_) => in_order(last + number(self.frequency), step),
            None => (step - number(begin)).apply_with(OpKind::Mod, number(self.frequency)).equal(0.0),
        };
        if let Some(end) = end.map(number) {
            if also_at_end {
                due = due.apply_with(OpKind::Or, step.equal(end));
            }
            due = due.apply_with(OpKind::And, in_order(step, end));
        }
        due.apply_with(OpKind::And, in_order(number(begin), step))
    }
}
