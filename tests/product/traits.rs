//! Graphs and tensors work with serde, ndarray, petgraph and the standard collections.

use std::collections::HashSet;

use regraft::ndarray::array;
use regraft::petgraph::algo::has_path_connecting;
use regraft::petgraph::graph::NodeIndex;
use regraft::{Attr, Builder, DType, Fact, Graph, Tensor};
use serde::{Deserialize, Serialize};

fn diamond() -> Graph {
    let b = Builder::new();
    let top = b.input("x", Fact::new(DType::F32, [2])).relu().named("top");
    b.output("y", top.exp().named("left") + top.max(f32::NEG_INFINITY).named("right"));
    b.finish().unwrap()
}

#[test]
fn a_graph_and_a_tensor_pass_through_json_inside_a_struct() {
    #[derive(Serialize, Deserialize)]
    struct Case {
        graph: Graph,
        input: Tensor,
    }
    let case = Case { graph: diamond(), input: Tensor::vector([f32::NAN, f32::INFINITY, 0.1]) };
    let read: Case = serde_json::from_str(&serde_json::to_string(&case).unwrap()).unwrap();
    assert_eq!((read.graph.to_ron().unwrap(), read.input), (case.graph.to_ron().unwrap(), case.input));
}

#[test]
fn a_tensor_has_a_lasting_form_whose_length_is_checked() {
    let text = r#"{"dtype":"U8","shape":[3],"data":{"Bytes":"AQID"}}"#;
    assert_eq!(serde_json::to_string(&Tensor::vector([1u8, 2, 3])).unwrap(), text);
    let error = serde_json::from_str::<Tensor>(&text.replace("[3]", "[4]")).unwrap_err();
    assert!(error.to_string().contains("needs 4"), "{error}");
}

#[test]
fn a_view_becomes_a_tensor_in_its_own_order() {
    let matrix = array![[1f32, 2.0], [3.0, 4.0]];
    assert_eq!(Tensor::from(matrix.t()), Tensor::new(&[2, 2], vec![1f32, 3.0, 2.0, 4.0]).unwrap());
}

#[test]
fn a_list_of_floats_is_an_attribute() {
    assert_eq!(Attr::from([1.0, 2.5]), Attr::Floats(vec![1.0, 2.5]));
    assert_eq!(Attr::from([1, 2]), Attr::Ints(vec![1, 2]));
}

#[test]
fn handles_of_one_value_are_one_key() {
    let graph = diamond();
    let read: Vec<_> = graph.nodes().flat_map(|node| node.inputs().flatten()).collect();
    assert_eq!((read.len(), read.iter().collect::<HashSet<_>>().len()), (6, 5));
}

#[test]
fn petgraph_sees_the_nodes_and_the_values_between_them() {
    let graph = diamond();
    let exported = graph.to_petgraph();
    let edges: Vec<_> = exported.edge_weights().map(|value| value.name()).collect();
    assert_eq!(edges, ["top", "top", "left", "right"]);
    let has_path = |from, to| has_path_connecting(&exported, NodeIndex::new(from), NodeIndex::new(to), None);
    assert!(has_path(0, 3) && !has_path(1, 2));
}
