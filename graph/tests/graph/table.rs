//! The table of ops, against ONNX's schemas and against its own released order.

use std::collections::BTreeSet;
use std::mem::discriminant;

use regraft_graph::OpKind;

/// The lines of `schemas.txt`, each in words. `schemas.py` beside it describes them.
fn schemas() -> impl Iterator<Item = Vec<&'static str>> {
    include_str!("../fixtures/schemas.txt").lines().map(|line| line.split(' ').collect())
}

#[test]
fn each_standard_op_has_the_opsets_and_attributes_of_its_schema() {
    let (mut differences, mut unlisted) = (Vec::new(), Vec::new());
    for row in OpKind::KNOWN.iter().filter_map(OpKind::row).filter(|row| row.domain.is_empty()) {
        let Some(schema) = schemas().find(|words| words[0] == row.name) else {
            unlisted.push(row.name);
            continue;
        };
        let opsets = schema[1].parse().unwrap()..schema[2].parse().unwrap_or(i64::MAX);
        assert_eq!(row.opsets, opsets, "{}", row.name);

        let standard: BTreeSet<String> = schema[3..].iter().map(|&word| word.to_owned()).collect();
        let mut listed = BTreeSet::new();
        for attribute in row.attributes {
            let value_type = format!("{:?}", attribute.value_type).to_uppercase();
            let added = match attribute.opsets.start {
                1 => String::new(),
                opset => format!("+{opset}"),
            };
            let dropped = match (attribute.opsets.end, attribute.input) {
                (i64::MAX, _) => String::new(),
                (opset, Some(input)) => format!(":{opset}>{}", input.slot),
                (opset, None) => format!("-{opset}"),
            };
            listed.insert(format!("{}:{value_type}{added}{dropped}", attribute.name));
        }
        differences.extend(listed.symmetric_difference(&standard).map(|word| format!("{} {word}", row.name)));
    }
    let intended = [
        // regraft's own, for TensorFlow's moving variance.
        "BatchNormalization bessel:INT",
        // The graph has no sparse tensors.
        "Constant sparse_value:SPARSE_TENSOR+11",
        // regraft's own, and gone by the end of finalizing.
        "DequantizeLinear expand:INT",
        // Raising the opset drops the ratio, which counts only in training mode.
        "Dropout ratio:FLOAT-12",
        "Dropout ratio:FLOAT:12>1",
    ];
    assert_eq!(differences, intended);
    let only_in_onnxruntime = "Affine Crop DynamicSlice ImageScaler ParametricSoftplus Scale ScaledTanh SimplifiedLayerNormalization";
    assert_eq!(unlisted.join(" "), only_in_onnxruntime);
}

#[test]
fn each_kind_is_found_by_the_domain_and_name_in_its_row() {
    for kind in OpKind::KNOWN {
        assert_eq!(OpKind::parse(kind.domain(), kind.name()), *kind);
    }
    assert_eq!(OpKind::FakeQuant.domain(), OpKind::OWN_DOMAIN);
    assert!(OpKind::parse("com.example", "Relu").row().is_none());
}

#[test]
fn released_kinds_keep_their_discriminants() {
    let other = OpKind::parse("com.example", "Anything");
    for (kind, place) in [(OpKind::Abs, 0), (OpKind::Xor, 118), (OpKind::Grad, 129), (other, 131)] {
        assert_eq!(format!("{:?}", discriminant(&kind)), format!("Discriminant({place})"), "{kind}");
    }
}
