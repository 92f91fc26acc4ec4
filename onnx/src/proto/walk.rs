//! Visiting what a model holds at any depth. The decoder bounds that depth.

use super::{AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto};

impl ModelProto {
    /// Every tensor, also those of functions, training graphs and sparse tensors.
    pub fn tensors(&mut self) -> Vec<&mut TensorProto> {
        let mut found = Found::default();
        let training = self.training_info.iter_mut();
        let training = training.flat_map(|info| [&mut info.initialization, &mut info.algorithm]).flatten();
        self.graph.iter_mut().chain(training).for_each(|graph| found.graph(graph));
        for function in &mut self.functions {
            let of_nodes = function.node.iter_mut().flat_map(|node| &mut node.attribute);
            of_nodes.chain(&mut function.attribute_proto).for_each(|attr| found.attr(attr));
        }
        let parts = found.sparse.into_iter().flat_map(|sparse| [&mut sparse.values, &mut sparse.indices]);
        found.dense.into_iter().chain(parts.flatten()).collect()
    }
}

impl GraphProto {
    /// The dense tensors of this graph and its subgraphs.
    pub fn tensors(&mut self) -> Vec<&mut TensorProto> {
        let mut found = Found::default();
        found.graph(self);
        found.dense
    }

    /// Calls `visit` with this graph and each of its subgraphs.
    pub fn visit(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        for attr in self.node.iter_mut().flat_map(|node| &mut node.attribute) {
            attr.g.as_deref_mut().into_iter().chain(&mut attr.graphs).for_each(|graph| graph.visit(visit));
        }
    }
}

#[derive(Default)]
struct Found<'m> {
    dense: Vec<&'m mut TensorProto>,
    sparse: Vec<&'m mut SparseTensorProto>,
}

impl<'m> Found<'m> {
    fn graph(&mut self, graph: &'m mut GraphProto) {
        self.dense.extend(&mut graph.initializer);
        self.sparse.extend(&mut graph.sparse_initializer);
        graph.node.iter_mut().flat_map(|node| &mut node.attribute).for_each(|attr| self.attr(attr));
    }

    fn attr(&mut self, attr: &'m mut AttributeProto) {
        self.dense.extend(attr.t.as_deref_mut().into_iter().chain(&mut attr.tensors));
        self.sparse.extend(attr.sparse_tensor.as_deref_mut().into_iter().chain(&mut attr.sparse_tensors));
        attr.g.as_deref_mut().into_iter().chain(&mut attr.graphs).for_each(|graph| self.graph(graph));
    }
}
