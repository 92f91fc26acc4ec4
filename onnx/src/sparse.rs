//! Sparse initializers, which are opaque nodes in a graph, as plain constants.

use regraft_graph::{Attr, Graph, Node, OpKind, Patch, Tensor};

use crate::convert::{SPARSE, tensor};
use crate::proto::{SparseTensorProto, from_residue};

/// A tensor is made dense if it then has at most this many elements for each one that it lists, or is small.
/// In 8 bits it is then no larger than its values and their indices.
const MOST_ELEMENTS_PER_VALUE: usize = 12;
const SMALL: usize = 8192;

/// A copy of `graph` with constants in place of its sparse initializers, if any is dense enough for that.
pub fn densified(graph: &Graph) -> regraft_graph::Result<Option<Graph>> {
    let mut copy = None;
    for node in graph
        .nodes()
        .filter(|node| (node.kind().domain(), node.kind().name()) == (OpKind::OWN_DOMAIN, SPARSE))
    {
        if let Some((tensor, value)) = dense(node).zip(node.output(0)) {
            let patch = Patch::beside(value);
            patch.replace(value, patch.constant(tensor));
            copy.get_or_insert_with(|| graph.copy()).apply(patch)?;
        }
    }
    Ok(copy)
}

/// None also if the tensor is malformed, which is the runtime's to say.
fn dense(node: Node) -> Option<Tensor> {
    let Some(Attr::Opaque(message)) = node.op().attr("value") else { return None };
    let mut sparse: SparseTensorProto = from_residue(message).ok()?;
    let [values, indices] =
        [&mut sparse.values, &mut sparse.indices].map(|part| tensor::read(part.as_mut()?, "").ok());
    let (values, indices) = (values?, indices?);
    let shape = sparse.dims.iter().map(|&size| size.try_into().ok()).collect::<Option<Vec<usize>>>()?;
    let len = shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size))?;
    if len > SMALL.max(MOST_ELEMENTS_PER_VALUE * values.len()) {
        return None;
    }
    // Each value has one index into all elements, or one for each axis.
    let sizes = if indices.rank() == 1 { &[len][..] } else { &shape };
    let mut elements = vec![0.0; len];
    for (index, value) in
        indices.as_slice::<i64>().ok()?.chunks(sizes.len().max(1)).zip(values.to_floats().ok()?)
    {
        let step = |place: usize, (&at, &size): (&i64, &usize)| {
            Some(place * size + usize::try_from(at).ok().filter(|&at| at < size)?)
        };
        *elements.get_mut(index.iter().zip(sizes).try_fold(0, step)?)? = value;
    }
    Tensor::new(&shape, elements).ok()?.cast(values.dtype()).ok()
}
