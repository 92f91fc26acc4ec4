//! A change to a graph, built aside.

use std::cell::RefCell;
use std::ops::Deref;

use crate::build::{DraftValue, Naming};
use crate::graph::check_agrees;
use crate::{Builder, Evaluator, Expr, Graph, Node, NodeId, Op, OpError, ScopeId, Value, ValueId};

/// New values and nodes, and how they take the place of old ones. It is a [`Builder`] too.
///
/// The graph does not change until [`Graph::apply`] has checked the patch and commits it whole.
/// Whatever is then left unread, old or new, is removed.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact, OpKind, Patch};
/// let b = Builder::new();
/// b.output("y", b.input("x", Fact::new(DType::F32, [2])).relu());
/// let mut graph = b.finish()?;
///
/// let relu = graph.nodes().next().unwrap();
/// let patch = Patch::at(relu);
/// patch.replace(relu.output(0).unwrap(), patch.value(relu.input(0).unwrap()).tanh());
/// graph.apply(patch)?;
/// assert!(graph.nodes().map(|node| node.kind()).eq([&OpKind::Tanh]));
/// # Ok::<(), regraft_graph::Error>(())
/// ```
#[derive(Debug)]
pub struct Patch {
    pub(super) builder: Builder,
    pub(super) edits: RefCell<Vec<Edit>>,
    pub(super) resizes: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Edit {
    /// Moves the readers of `old` to the draft's value `new`.
    Move {
        old: ValueId,
        new: usize,
        replaces: bool,
    },
    Rewire {
        node: NodeId,
        slot: usize,
        new: usize,
    },
    Redefine {
        node: NodeId,
        op: Op,
        inputs: Vec<Option<usize>>,
    },
    Inline {
        node: NodeId,
        branch: ScopeId,
    },
}

impl Edit {
    /// The indices of the draft's values that it puts to use.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        let (one, several) = match self {
            Self::Move { new, .. } | Self::Rewire { new, .. } => (Some(*new), &[][..]),
            Self::Redefine { inputs, .. } => (None, &inputs[..]),
            Self::Inline { .. } => (None, &[][..]),
        };
        one.into_iter().chain(several.iter().flatten().copied())
    }
}

impl Deref for Patch {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl Patch {
    /// An empty patch for the main scope of `graph`.
    pub fn new(graph: &Graph) -> Self {
        Self { builder: Builder::for_graph(graph), edits: RefCell::default(), resizes: false }
    }

    /// An empty patch that may change the shapes of values, since it changes all the nodes that this affects.
    /// Committing it infers every shape again, and the caller [validates](Graph::validate) the result.
    #[doc(hidden)]
    pub fn resizing(graph: &Graph) -> Self {
        Self { resizes: true, ..Self::new(graph) }
    }

    /// An empty patch whose nodes get the scope and the device of `node`.
    pub fn at(node: Node) -> Self {
        let mut patch = Self::new(node.graph());
        let draft = patch.builder.draft.get_mut();
        (draft.scope, draft.device) = (node.scope(), node.data().device.clone());
        draft.stem = node.output(0).map(|output| output.data().name.clone());
        patch
    }

    /// An empty patch whose nodes get the scope of `value`, and the device of what makes or reads it.
    pub fn beside(value: Value) -> Self {
        let mut patch = Self::new(value.graph);
        let draft = patch.builder.draft.get_mut();
        (draft.scope, draft.stem) = (value.scope(), Some(value.data().name.clone()));
        let neighbour = value.producer().or_else(|| value.consumers().next());
        draft.device = neighbour.and_then(|node| node.data().device.clone());
        patch
    }

    /// Makes the patch compute an op at once, and add no node, when all its inputs are constants.
    #[doc(hidden)]
    #[must_use]
    pub fn evaluating(mut self, evaluator: Evaluator) -> Self {
        self.builder.evaluator = Some(evaluator);
        self
    }

    /// A value of the graph, for use in the patch.
    pub fn value(&self, value: Value) -> Expr<'_> {
        self.push(DraftValue { id: value.id().0, data: value.data().clone(), naming: Naming::Existing })
    }

    /// An input of a node, for use in the patch.
    pub fn input_of(&self, node: Node, slot: usize) -> Result<Expr<'_>, OpError> {
        let input = node.input(slot).ok_or_else(|| OpError::Invalid(format!("input {slot} is missing")))?;
        Ok(self.value(input))
    }

    /// All inputs of a node by slot, for use in the patch.
    pub fn inputs_of(&self, node: Node) -> Vec<Option<Expr<'_>>> {
        node.inputs().map(|input| input.map(|input| self.value(input))).collect()
    }

    /// Makes everything that reads `old` read `new`. If `old` goes and `new` is unnamed, it takes the name.
    pub fn replace(&self, old: Value, new: Expr<'_>) {
        self.move_readers(old, new, true);
    }

    /// [Replaces](Self::replace) each output of `node` that is not left out by the one of `new` in its slot.
    pub fn replace_outputs<'p>(&'p self, node: Node, new: impl IntoIterator<Item = Expr<'p>>) {
        for (old, new) in node.outputs().zip(new) {
            if let Some(old) = old {
                self.replace(old, new);
            }
        }
    }

    /// Makes the nodes and outputs that read `old` read `new`, which is computed from it.
    /// Collections and updates keep `old`.
    pub fn insert_after(&self, old: Value, new: Expr<'_>) {
        self.move_readers(old, new, false);
    }

    fn move_readers(&self, old: Value, new: Expr<'_>, replaces: bool) {
        self.check(check_agrees(old.name(), old.fact(), &new.fact()));
        self.edits.borrow_mut().push(Edit::Move { old: old.id(), new: self.index(new), replaces });
    }

    /// A new node with one output that succeeds `node`: it gets its device, and its name if it goes.
    pub fn rebuild<'p>(
        &'p self,
        node: Node,
        op: Op,
        inputs: impl IntoIterator<Item = impl Into<Option<Expr<'p>>>>,
    ) -> Expr<'p> {
        self.rebuild_with_outputs(node, op, inputs, 1)[0]
    }

    /// As [`rebuild`](Self::rebuild), with `count` outputs.
    #[doc(hidden)]
    pub fn rebuild_with_outputs<'p>(
        &'p self,
        node: Node,
        op: Op,
        inputs: impl IntoIterator<Item = impl Into<Option<Expr<'p>>>>,
        count: usize,
    ) -> Vec<Expr<'p>> {
        let outputs = self.add_node(op, self.slots(inputs), count);
        if let Some(heir) = self.draft.borrow_mut().nodes.last_mut() {
            (heir.heir_of, heir.data.device) = (Some(node.id()), node.data().device.clone());
        }
        outputs
    }

    /// Gives `node` another op and other inputs. It keeps its id, its subgraphs and its outputs.
    pub fn redefine<'p>(
        &'p self,
        node: Node,
        op: Op,
        inputs: impl IntoIterator<Item = impl Into<Option<Expr<'p>>>>,
    ) {
        if !op.subgraphs().eq(node.op().subgraphs()) {
            self.check(Err(node.error(OpError::Unsupported("changing its subgraphs".into()))));
        }
        let inputs = self.slots(inputs);
        self.check_outputs(node, &op, &inputs);
        self.edits.borrow_mut().push(Edit::Redefine { node: node.id(), op, inputs });
    }

    /// Makes one input of `node` read `value`.
    pub fn rewire(&self, node: Node, slot: usize, value: Expr<'_>) {
        let mut inputs = self.inputs_of(node);
        inputs.resize(inputs.len().max(slot + 1), None);
        inputs[slot] = Some(value);
        self.check_outputs(node, node.op(), &self.slots(inputs));
        self.edits.borrow_mut().push(Edit::Rewire { node: node.id(), slot, new: self.index(value) });
    }

    /// Puts the contents of one of the subgraphs of `node` in its place. That subgraph must have no inputs.
    #[doc(hidden)]
    pub fn inline(&self, node: Node, branch: ScopeId) {
        let fits = node.op().subgraphs().any(|scope| scope == branch) && {
            let scope = &node.graph().scopes[branch.0];
            scope.inputs.is_empty() && scope.outputs.len() == node.outputs().len()
        };
        if !fits {
            self.check(Err(node.error(OpError::Invalid("its branch does not fit its outputs".into()))));
        }
        self.edits.borrow_mut().push(Edit::Inline { node: node.id(), branch });
    }

    /// Checks that `node` would keep the types of its outputs with this op and these inputs.
    fn check_outputs(&self, node: Node, op: &Op, inputs: &[Option<usize>]) {
        if self.resizes {
            return;
        }
        for (output, fact) in node.outputs().zip(self.infer(op, inputs, node.outputs().len())) {
            self.check(output.map_or(Ok(()), |output| check_agrees(output.name(), output.fact(), &fact)));
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.is_empty() && self.draft.borrow().values.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        let draft = self.draft.borrow();
        self.edits.borrow().is_empty() && draft.ports.is_empty() && draft.error.is_none()
    }
}
