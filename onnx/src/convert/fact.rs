//! Declared types.

use regraft_graph::{DType, Dim, Fact};

use crate::proto::{Dimension, TensorShapeProto, TensorTypeProto, TypeProto, ValueInfoProto};

/// What exporters write for a size that they do not know. As names, they would tie unrelated axes together.
const PLACEHOLDERS: [&str; 5] = ["", "?", "*", "None", "-1"];

/// The name and the type. Nothing is known of a sequence, a map or an optional.
pub fn read(info: &ValueInfoProto) -> (String, Fact) {
    let tensor = info.r#type.as_ref().and_then(|declared| declared.tensor_type.as_ref());
    let fact = tensor.map(|tensor| {
        let dtype = DType::from_code(tensor.elem_type().into()).unwrap_or_default();
        Fact::shaped(dtype, tensor.shape.as_ref().map(|shape| shape.dim.iter().map(read_dim).collect()))
    });
    (info.name().to_owned(), fact.unwrap_or_default())
}

/// Whether [`write`] gives `info` back without its help.
pub fn is_plain(info: &ValueInfoProto) -> bool {
    let (name, fact) = read(info);
    write(name, &fact, None) == *info
}

/// The declaration of a value. The type of the `original` one stays while it still reads as `fact`.
pub fn write(name: String, fact: &Fact, original: Option<&ValueInfoProto>) -> ValueInfoProto {
    let mut info = original.cloned().unwrap_or_default();
    if read(&info).1 != fact.without_contents() {
        let tensor = TensorTypeProto {
            elem_type: Some(fact.dtype().code() as i32),
            shape: fact.shape().map(|dims| TensorShapeProto { dim: dims.iter().map(write_dim).collect() }),
        };
        info.r#type = Some(TypeProto { tensor_type: Some(tensor), ..TypeProto::default() });
    }
    ValueInfoProto { name: Some(name), ..info }
}

fn read_dim(dim: &Dimension) -> Dim {
    match (dim.dim_value, dim.dim_param()) {
        (Some(size @ 0..), _) => Dim::Fixed(size),
        (_, name) if PLACEHOLDERS.contains(&name) => Dim::Unknown,
        (_, name) => name.into(),
    }
}

fn write_dim(dim: &Dim) -> Dimension {
    match dim {
        Dim::Unknown | Dim::Fixed(..0) => Dimension::default(),
        Dim::Fixed(size) => Dimension { dim_value: Some(*size), ..Dimension::default() },
        named => Dimension { dim_param: Some(named.to_string()), ..Dimension::default() },
    }
}
