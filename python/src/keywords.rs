//! Keyword arguments, read into the settings that the command line has too.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::value::{Error, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

/// The texts of each keyword that was given. One that is `True` has none.
#[derive(FromPyObject)]
pub struct Keywords(BTreeMap<String, Vec<String>>);

impl Keywords {
    /// A struct whose fields are named as the keywords are, or are such structs in turn.
    pub fn read<T: DeserializeOwned>(&self) -> PyResult<T> {
        self.get("")
    }

    pub fn get<T: DeserializeOwned>(&self, name: &'static str) -> PyResult<T> {
        T::deserialize(Keyword { all: self, name }).map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

/// One keyword, which is read as whatever type its field has.
#[derive(Clone, Copy)]
struct Keyword<'a> {
    all: &'a Keywords,
    name: &'static str,
}

impl<'a> Keyword<'a> {
    fn texts(self) -> Option<&'a [String]> {
        self.all.0.get(self.name).map(Vec::as_slice)
    }

    fn text(self) -> Result<&'a str, Error> {
        match self.texts() {
            Some([text]) => Ok(text),
            _ => Err(Error::custom("expected one value")),
        }
    }

    fn parse<T: FromStr<Err: Display>>(self) -> Result<T, Error> {
        self.text()?.parse().map_err(Error::custom)
    }

    fn invalid(self, cause: impl Display) -> Error {
        let value = self.texts().unwrap_or_default().join(", ");
        Error::custom(format!("invalid value '{value}' for '{}': {cause}", self.name))
    }
}

macro_rules! numbers {
    ($($deserialize:ident $visit:ident,)+) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.parse()?)
        }
    )+};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Keyword<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(fields.iter().map(|&name| Self { name, ..self })))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.texts() {
            Some(_) => visitor.visit_some(self).map_err(|cause| self.invalid(cause)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.texts() {
            Some([_, ..]) => Err(self.invalid("expected True or False")),
            texts => visitor.visit_bool(texts.is_some()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Some([]) = self.texts() {
            return Err(self.invalid("expected one or more values"));
        }
        let texts = self.texts().unwrap_or_default().iter().map(String::as_str);
        visitor.visit_seq(SeqDeserializer::new(texts)).map_err(|cause: Error| self.invalid(cause))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text()?)
    }

    numbers! {
        deserialize_u32 visit_u32, deserialize_u64 visit_u64, deserialize_i64 visit_i64,
        deserialize_f32 visit_f32, deserialize_f64 visit_f64,
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 char str string bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct map
        identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de> for Keyword<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
