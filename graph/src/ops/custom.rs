//! Ops that users define.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Call, Op, OpKind, Result};
use crate::graph::Item;
use crate::{Expr, Fact, Graph, OpError, Tensor};

/// An op of your own: its shape rule, its kernel, and perhaps its gradient.
///
/// [`OpKind::custom`] makes the kind to build nodes with. A file holds only the domain and the name, so
/// give a loaded graph the definition with [`Graph::define_op`]. The results must depend on nothing but
/// the attributes and the inputs, since passes compute constants ahead of time and merge equal nodes.
///
/// ```
/// # use regraft_graph::{Builder, CustomOp, DType, Expr, Fact, Op, OpError, OpKind, Tensor};
/// # use regraft_runtime::{Interpreter, Tensors, gradients};
/// struct Cube;
///
/// impl CustomOp for Cube {
///     fn domain(&self) -> &str {
///         "com.example"
///     }
///
///     fn name(&self) -> &str {
///         "Cube"
///     }
///
///     fn infer(&self, _: &Op, inputs: &[&Fact]) -> Result<Vec<Fact>, OpError> {
///         let [x] = inputs else { return Err(OpError::Invalid("it takes one input".into())) };
///         Ok(vec![Fact::clone(x)])
///     }
///
///     fn run(&self, _: &Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>, OpError> {
///         Ok(vec![inputs[0].view::<f32>()?.powi(3).into()])
///     }
///
///     fn gradient<'b>(&self, _: &Op, x: &[Expr<'b>], _: usize, dy: Expr<'b>) -> Option<Expr<'b>> {
///         Some(dy * 3.0 * x[0] * x[0])
///     }
/// }
///
/// let b = Builder::new();
/// b.output("y", b.input("x", Fact::new(DType::F32, [2])).apply(OpKind::custom(Cube)));
/// let graph = gradients(&b.finish()?, &["y"], &["x"])?;
///
/// let got = Interpreter::new(&graph).run(&Tensors::from([("x".into(), Tensor::vector([1f32, 2.0]))]))?;
/// assert_eq!(got["y"], Tensor::vector([1f32, 8.0]));
/// assert_eq!(got["x.grad"], Tensor::vector([3f32, 12.0]));
/// # Ok::<(), regraft_runtime::Error>(())
/// ```
pub trait CustomOp: Send + Sync + 'static {
    /// Its domain, such as `com.example`.
    fn domain(&self) -> &str;

    /// Its name within that domain.
    fn name(&self) -> &str;

    /// The types and shapes of the outputs. It is asked again before each run, when all sizes are known.
    fn infer(&self, op: &Op, inputs: &[&Fact]) -> Result<Vec<Fact>>;

    /// The outputs, for inputs that [`infer`](Self::infer) has accepted.
    fn run(&self, op: &Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>>;

    /// The gradient of input `slot`, given the gradient `dy` of the first output; `None` if there is no rule.
    fn gradient<'b>(&self, op: &Op, inputs: &[Expr<'b>], slot: usize, dy: Expr<'b>) -> Option<Expr<'b>> {
        let _ = (op, inputs, slot, dy);
        None
    }
}

/// A shared [`CustomOp`], which is known by its domain and its name.
#[derive(Clone)]
pub struct Definition(pub Arc<dyn CustomOp>);

impl Definition {
    fn key(&self) -> [&str; 2] {
        [self.0.domain(), self.0.name()]
    }

    pub(super) fn infer(&self, call: &Call) -> Result<Vec<Fact>> {
        let inputs = (0..call.inputs.len()).map(|slot| call.input(slot)).collect::<Result<Vec<_>>>()?;
        match self.0.infer(call.op, &inputs)? {
            facts if facts.len() < call.outputs.max(1) => {
                Err(OpError::Invalid(format!("its shape rule knows only {} outputs", facts.len())))
            }
            // A rule that returns an input's fact does not mean that input's elements.
            facts => Ok(facts.iter().map(Fact::without_contents).collect()),
        }
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Definition {}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key().join("."))
    }
}

impl OpKind {
    /// The kind of a user's own op.
    pub fn custom(op: impl CustomOp) -> Self {
        Self::Custom { definition: Definition(Arc::new(op)) }
    }
}

impl Graph {
    /// Makes `op` compute the nodes that have its domain and name, unless regraft knows that op itself.
    pub fn define_op(&mut self, op: impl CustomOp) -> crate::Result<()> {
        self.define_kinds(&[OpKind::custom(op)])
    }

    pub(crate) fn define_kinds(&mut self, kinds: &[OpKind]) -> crate::Result<()> {
        for at in self.arena.all(|item| matches!(item, Item::Node(_))) {
            let op = &mut self.arena.node_mut(at).op;
            let same =
                |kind: &&OpKind| (kind.domain(), kind.name()) == (op.kind().domain(), op.kind().name());
            if let Some(kind) = kinds.iter().find(same).filter(|_| op.kind().is_foreign()) {
                *op = op.clone().with_kind(kind.clone());
            }
        }
        self.infer_all()
    }
}
