//! Graphs and tensors as fields of a user's own types, in any format that serde has.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::tensor::TensorText;
use crate::{Error, Graph, Tensor};

/// As the string of [`to_ron`](Graph::to_ron), which is versioned and loses nothing.
impl Serialize for Graph {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_ron().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Graph {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_ron(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// As its type, its shape and its bytes in base64, since JSON has no infinity or NaN.
impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        TensorText::encoded(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let elsewhere = |key: &str| Err(Error::Format(format!("the tensor `{key}` is in another file")));
        TensorText::deserialize(deserializer)?.into_tensor(elsewhere).map_err(de::Error::custom)
    }
}
