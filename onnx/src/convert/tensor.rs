//! Tensors.
//!
//! A tensor is written as raw data, unless its residue still has the `data_type`: that marks one whose
//! elements came in a typed field, such as `float_data`.

use std::mem::take;

use bytes::Bytes;
use regraft_graph::{DType, Tensor};

use crate::proto::TensorProto;
use crate::{Error, Result};

/// Takes the tensor out of `proto`. Errors call it `name`.
pub fn read(proto: &mut TensorProto, name: &str) -> Result<Tensor> {
    let fault = |cause: String| Error::Tensor { name: name.to_owned(), cause };
    let (dtype, shape) = declared(proto).map_err(fault)?;
    proto.dims.clear();
    let tensor = if dtype == DType::String {
        proto.data_type = None;
        Tensor::from_strings(&shape, take(&mut proto.string_data))
    } else if let Some(raw) = proto.raw_data.take_if(|raw| !raw.is_empty() || shape.contains(&0)) {
        proto.data_type = None;
        Tensor::from_bytes(dtype, &shape, raw)
    } else {
        Tensor::from_bytes(dtype, &shape, take_typed(proto, dtype).into())
    };
    tensor.map_err(|error| fault(error.to_string()))
}

/// Puts `tensor` into what [`read`] left. Raw data shares the tensor's memory.
pub fn write(proto: &mut TensorProto, tensor: Tensor) {
    let code = Some(tensor.dtype().code() as i32);
    let typed = proto.data_type == code;
    proto.data_type = code;
    proto.dims = tensor.shape().iter().map(|&size| size as i64).collect();
    match tensor.strings() {
        Some(strings) => proto.string_data = strings.to_vec(),
        None if typed => put_typed(proto, &tensor),
        None => proto.raw_data = Some(Bytes::from_owner(Raw(tensor))),
    }
}

/// How many bytes of raw data the declared type and shape call for.
pub fn raw_len(proto: &TensorProto) -> Option<usize> {
    let (dtype, shape) = declared(proto).ok()?;
    Some((Tensor::count(&shape).ok()? * dtype.bits()).div_ceil(8))
}

/// Takes the elements out as raw data, whichever field they are in. Strings have no such form.
pub fn take_raw(proto: &mut TensorProto) -> Result<Option<Bytes>> {
    let (dtype, _) = declared(proto).map_err(|cause| Error::Tensor { name: proto.name().into(), cause })?;
    let raw = proto.raw_data.take_if(|raw| !raw.is_empty());
    Ok(raw.or_else(|| (dtype != DType::String).then(|| take_typed(proto, dtype).into())))
}

fn declared(proto: &TensorProto) -> Result<(DType, Vec<usize>), String> {
    let code = proto.data_type();
    let dtype = DType::from_code(code.into()).ok_or_else(|| format!("its element type {code} is unknown"))?;
    let shape: Result<_, _> = proto.dims.iter().map(|&size| usize::try_from(size)).collect();
    Ok((dtype, shape.map_err(|_| format!("its shape {:?} has a negative size", proto.dims))?))
}

struct Raw(Tensor);

impl AsRef<[u8]> for Raw {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// How many bits of raw data one entry of the typed field stands for.
fn entry_bits(dtype: DType) -> usize {
    match dtype {
        DType::Complex64 | DType::Complex128 => dtype.bits() / 2,
        DType::F6E2M3 | DType::F6E3M2 => 6,
        // An entry holds a whole byte of 2- or 4-bit elements.
        _ => dtype.bits().max(8),
    }
}

fn take_typed(proto: &mut TensorProto, dtype: DType) -> Vec<u8> {
    let bits = entry_bits(dtype);
    match dtype {
        DType::F32 | DType::Complex64 => {
            take(&mut proto.float_data).iter().flat_map(|x| x.to_le_bytes()).collect()
        }
        DType::F64 | DType::Complex128 => pack(take(&mut proto.double_data), bits),
        DType::U32 | DType::U64 => pack(take(&mut proto.uint64_data), bits),
        DType::I64 => pack(take(&mut proto.int64_data), bits),
        _ => pack(take(&mut proto.int32_data), bits),
    }
}

fn put_typed(proto: &mut TensorProto, tensor: &Tensor) {
    let (dtype, bytes) = (tensor.dtype(), tensor.bytes());
    let bits = entry_bits(dtype);
    let entries = (0..(tensor.len() * dtype.bits()).div_ceil(bits)).map(|i| unpack(bytes, i * bits, bits));
    match dtype {
        DType::F32 | DType::Complex64 => proto.float_data = entries.map(|x| x as u32).collect(),
        DType::F64 | DType::Complex128 => proto.double_data = entries.collect(),
        DType::U32 | DType::U64 => proto.uint64_data = entries.collect(),
        DType::I64 => proto.int64_data = entries.map(|x| x as i64).collect(),
        DType::I8 => proto.int32_data = entries.map(|x| (x as i8).into()).collect(),
        DType::I16 => proto.int32_data = entries.map(|x| (x as i16).into()).collect(),
        _ => proto.int32_data = entries.map(|x| x as i32).collect(),
    }
}

/// The low `bits` of each entry, one after the other, lowest first.
fn pack(entries: Vec<impl Into<i128>>, bits: usize) -> Vec<u8> {
    let mut bytes = vec![0; (entries.len() * bits).div_ceil(8)];
    for (entry, at) in entries.into_iter().zip((0..).step_by(bits)) {
        let shifted = (entry.into() & ((1 << bits) - 1)) << (at % 8);
        let span = &mut bytes[at / 8..(at + bits).div_ceil(8)];
        span.iter_mut().zip(shifted.to_le_bytes()).for_each(|(byte, part)| *byte |= part);
    }
    bytes
}

/// The `bits` that start at bit `at`.
fn unpack(bytes: &[u8], at: usize, bits: usize) -> u64 {
    let span = &bytes[at / 8..(at + bits).div_ceil(8)];
    let word = span.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    word >> (at % 8) & u64::MAX >> (64 - bits)
}
