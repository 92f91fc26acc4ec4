//! Running a graph on several inputs at once, joined along an open axis, and on each apart.

use std::collections::HashMap;

use regraft_graph::Fact;
use regraft_graph::ops::Call;

use crate::{
    Difference, Graph, Interpreter, Node, Op, OpKind, RunError, ScopeId, Tensor, Tensors, Tolerance, Value,
};
use crate::{Result, random_inputs};

/// Sums of squares that differ by more than this share do so by more than rounding.
const SAME_ENERGY: f64 = 1e-3;

pub(super) struct Stack<'g> {
    opened: &'g Graph,
    /// Each input that has the symbol, with that axis.
    axes: Vec<(&'g str, usize)>,
    apart: Vec<Tensors>,
    together: Tensors,
}

impl<'g> Stack<'g> {
    /// `count` inputs for `model`, which are like the `first` but for those that have `symbol` in `opened`.
    pub fn new(
        model: &Graph,
        opened: &'g Graph,
        symbol: &str,
        first: &Tensors,
        count: usize,
    ) -> Result<Self> {
        let fed = opened.inputs().filter(|input| first.contains_key(input.name()));
        let axis = |input: Value| input.fact().shape()?.iter().position(|dim| dim.name() == Some(symbol));
        let axes: Vec<_> = fed.filter_map(|input| Some((input.name(), axis(input)?))).collect();
        let mut apart = vec![first.clone(); count];
        for (seed, inputs) in (0..).zip(&mut apart).skip(1) {
            let others = random_inputs(model, 2, seed)?;
            inputs.extend(axes.iter().map(|&(name, _)| (name.to_owned(), others[name].clone())));
        }
        let mut together = first.clone();
        for &(name, axis) in &axes {
            together.extend(
                joined(apart.iter().map(|inputs| &inputs[name]), axis).map(|all| (name.to_owned(), all)),
            );
        }
        Ok(Self { opened, axes, apart, together })
    }

    pub fn is_first_axis(&self) -> bool {
        self.axes.iter().any(|&(_, axis)| axis == 0)
    }

    pub fn was_one(&self) -> bool {
        self.axes.iter().any(|&(name, axis)| self.apart[0][name].shape()[axis] == 1)
    }

    /// How each output of the joined inputs differs from the joined outputs.
    pub fn outputs(&self) -> Result<Vec<Difference>, RunError> {
        let interpreter = Interpreter::new(self.opened);
        let apart = self.apart.iter().map(|inputs| interpreter.run(inputs)).collect::<Result<Vec<_>, _>>()?;
        let difference = |(name, got): (String, Tensor)| {
            let parts = apart.iter().map(|outputs| &outputs[&name]);
            let against = |want: &Tensor| Difference::between(&name, want, &got, Tolerance::rounding());
            match apart[0][&name].shape().iter().zip(got.shape()).position(|(part, whole)| part != whole) {
                Some(axis) => joined(parts, axis).map_or(Difference::total(&name), |want| against(&want)),
                None => parts.map(against).reduce(|a, b| a.joined(&b)).unwrap_or(Difference::total(&name)),
            }
        };
        Ok(interpreter.run(&self.together)?.into_iter().map(difference).collect())
    }

    /// The first node whose result for the joined inputs is not made of its results for each.
    ///
    /// It goes by sums of squares, which do not depend on where the axis lies within a value.
    pub fn first_mixing(&self) -> Result<Option<Node<'g>>> {
        let nodes = self.opened.nodes().filter(|node| node.scope() == ScopeId::MAIN);
        let results = nodes.flat_map(|node| node.outputs().flatten());
        // Sizes differ as they should.
        let is_size = |value: &Value| {
            value.fact().elements().is_some_and(|all| all.iter().any(|dim| *dim != crate::Dim::Unknown))
        };
        let values: Vec<_> = results.filter(|value| value.uses() > 0 && !is_size(value)).collect();
        let together = self.energies(&values, &self.together)?;
        let apart =
            self.apart.iter().map(|inputs| self.energies(&values, inputs)).collect::<Result<Vec<_>>>()?;
        let is_near = |a: f64, b: f64| (a - b).abs() <= SAME_ENERGY * a.max(b);
        let mixes = |value: &Value| {
            let whole = *together.get(value.name())?;
            let parts: Vec<f64> =
                apart.iter().map(|run| run.get(value.name()).copied()).collect::<Option<_>>()?;
            Some(!is_near(whole, parts.iter().sum()) && !parts.iter().all(|&part| is_near(whole, part)))
        };
        Ok(values.into_iter().find(|value| mixes(value) == Some(true)).and_then(Value::producer))
    }

    fn energies(&self, values: &[Value], inputs: &Tensors) -> Result<HashMap<String, f64>> {
        let (names, mut energies) = (Vec::from_iter(values.iter().map(|value| value.name())), HashMap::new());
        let see = |name: &str, tensor: &Tensor| {
            let squares = tensor.to_floats().unwrap_or_default().into_iter().map(|x| x * x);
            energies.insert(name.to_owned(), squares.filter(|square| square.is_finite()).sum());
        };
        Interpreter::new(self.opened).with().watch(&names, see).run(inputs)?;
        Ok(energies)
    }
}

fn joined<'t>(parts: impl Iterator<Item = &'t Tensor>, axis: usize) -> Option<Tensor> {
    let facts: Vec<_> = parts.cloned().map(Fact::from).collect();
    let op = Op::new(OpKind::Concat).with("axis", axis as i64);
    let call = Call { op: &op, opset: 13, inputs: facts.iter().map(Some).collect(), outputs: 1 };
    regraft_runtime::evaluate(&call).ok()?.pop()
}
