//! Adding up the gradients that reach each value.
//!
//! What comes back through one side of a Switch is *guarded*: it counts only while that side is taken. It
//! stays guarded for as long as nothing else joins it, so the interpreter skips the whole of a dead side.

use foldhash::HashMap;
use regraft_graph::{Expr, Patch, Value, ValueId};

use super::filled;

/// A condition, and the outcome under which a gradient counts.
pub(super) type Guard<'g> = Option<(Value<'g>, bool)>;

pub(super) struct Sums<'g, 'p> {
    patch: &'p Patch,
    /// One term for each guard.
    terms: HashMap<ValueId, Vec<(Guard<'g>, Expr<'p>)>>,
}

impl<'g, 'p> Sums<'g, 'p> {
    pub fn new(patch: &'p Patch) -> Self {
        Self { patch, terms: HashMap::default() }
    }

    pub fn has(&self, value: Value) -> bool {
        self.terms.contains_key(&value.id())
    }

    pub fn add(&mut self, value: Value, guard: Guard<'g>, gradient: Expr<'p>) {
        let terms = self.terms.entry(value.id()).or_default();
        match terms.iter_mut().find(|(other, _)| *other == guard) {
            Some((_, sum)) => *sum = named(self.patch, value, || *sum + gradient),
            None => terms.push((guard, gradient)),
        }
    }

    /// The gradient of `value`, with its guard if all of it has the same one.
    pub fn guarded_total(&mut self, value: Value) -> (Guard<'g>, Expr<'p>) {
        match self.terms.get(&value.id()).map(Vec::as_slice) {
            Some(&[only]) => only,
            _ => (None, self.total(value)),
        }
    }

    /// The gradient of `value`, whichever sides are taken.
    pub fn total(&mut self, value: Value) -> Expr<'p> {
        let (patch, terms) = (self.patch, self.terms.entry(value.id()).or_default());
        let total = named(patch, value, || {
            let zeros = || filled(patch.value(value), 0.0);
            let mut total = terms.iter().find(|(guard, _)| guard.is_none()).map(|&(_, term)| term);
            for (condition, taken, term) in
                terms.iter().filter_map(|&(guard, term)| Some((guard?.0, guard?.1, term)))
            {
                let (with, without) = (total.map_or(term, |total| total + term), total.unwrap_or_else(zeros));
                let [if_true, if_false] = if taken { [with, without] } else { [without, with] };
                total = Some(patch.value(condition).switch(if_true, if_false));
            }
            total.unwrap_or_else(zeros)
        });
        *terms = vec![(None, total)];
        total
    }
}

fn named<'p>(patch: &'p Patch, value: Value, build: impl FnOnce() -> Expr<'p>) -> Expr<'p> {
    patch.scope(&format!("{}.grad", value.name()), build)
}
