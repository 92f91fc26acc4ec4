//! Adding up the gradients that reach each value.
//!
//! What comes back through one side of a Switch is *guarded*: it counts only while that side is taken. It
//! stays guarded until something from outside that side joins it, so the interpreter skips the whole of a dead side.

use foldhash::HashMap;
use regraft_graph::{Expr, Patch, Value, ValueId};

use super::filled;

/// The conditions and their outcomes under which a gradient counts, from the outermost Switch inwards.
type Guard<'g> = [(Value<'g>, bool)];

/// A gradient, and when it counts.
type Term<'g, 'p> = (Vec<(Value<'g>, bool)>, Expr<'p>);

pub(super) struct GradientSums<'g, 'p> {
    patch: &'p Patch,
    /// One term for each guard.
    terms: HashMap<ValueId, Vec<Term<'g, 'p>>>,
}

impl<'g, 'p> GradientSums<'g, 'p> {
    pub fn new(patch: &'p Patch) -> Self {
        Self { patch, terms: HashMap::default() }
    }

    pub fn has(&self, value: Value) -> bool {
        self.terms.contains_key(&value.id())
    }

    pub fn add(&mut self, value: Value, guard: &Guard<'g>, gradient: Expr<'p>) {
        let terms = self.terms.entry(value.id()).or_default();
        match terms.iter_mut().find(|(other, _)| other == guard) {
            Some((_, sum)) => *sum = named(self.patch, value, || *sum + gradient),
            None => terms.push((guard.to_vec(), gradient)),
        }
    }

    /// The gradient of `value`, under the conditions that all its terms share.
    pub fn guarded_total(&mut self, value: Value) -> Term<'g, 'p> {
        let guards = self.terms.get(&value.id()).into_iter().flatten().map(|(guard, _)| &guard[..]);
        let shared = guards.reduce(|a, b| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]);
        let shared = shared.unwrap_or_default().to_vec();
        let total = self.total_under(value, &shared);
        (shared, total)
    }

    /// The gradient of `value`, whichever sides are taken.
    pub fn total(&mut self, value: Value) -> Expr<'p> {
        self.total_under(value, &[])
    }

    /// Merges the terms of `value`, whose guards all start with `shared`, into one with that guard.
    fn total_under(&mut self, value: Value, shared: &Guard<'g>) -> Expr<'p> {
        let (patch, terms) = (self.patch, self.terms.entry(value.id()).or_default());
        // The term with no further conditions is the one that the others are added to.
        terms.sort_by_key(|(guard, _)| guard.len());
        let total = named(patch, value, || {
            let zeros = || filled(patch.value(value), 0.0);
            let mut total = None;
            for (guard, term) in terms.iter() {
                let mut with = total.map_or(*term, |total| total + *term);
                for &(condition, taken) in guard[shared.len()..].iter().rev() {
                    let without = total.unwrap_or_else(zeros);
                    let [if_true, if_false] = if taken { [with, without] } else { [without, with] };
                    with = patch.value(condition).switch(if_true, if_false);
                }
                total = Some(with);
            }
            total.unwrap_or_else(zeros)
        });
        *terms = vec![(shared.to_vec(), total)];
        total
    }
}

fn named<'p>(patch: &'p Patch, value: Value, build: impl FnOnce() -> Expr<'p>) -> Expr<'p> {
    patch.scope(&format!("{}.grad", value.name()), build)
}
