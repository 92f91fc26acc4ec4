//! An op with its inputs: what views, shape rules and kernels are given.

use super::elementwise::{is_single, show};
use super::{Op, Result, output_type};
use crate::{DType, Dim, Fact, OpError, Tensor, require};

/// An op together with what is known of its inputs. At run time, all of them are constants.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    /// The op.
    pub op: &'a Op,
    /// The version of the standard ops.
    pub opset: i64,
    /// The inputs by slot.
    pub inputs: Vec<Option<&'a Fact>>,
    /// How many output slots the node has.
    pub outputs: usize,
}

/// The settings of an op, checked, with defaults filled in. [`Node::view`](crate::Node::view) reads them.
///
/// Only regraft's own views are ever read, since its table of ops says which op has which.
pub trait View: Sized + 'static {
    /// Reads the settings of a call of an op that has this view.
    #[doc(hidden)]
    fn of(call: &Call) -> Result<Self>;
}

impl<'a> Call<'a> {
    /// An input that may be left out.
    pub fn optional(&self, slot: usize) -> Option<&'a Fact> {
        *self.inputs.get(slot)?
    }

    /// An input that must be there.
    pub fn input(&self, slot: usize) -> Result<&'a Fact> {
        self.optional(slot).ok_or_else(|| OpError::Invalid(format!("input {slot} is missing")))
    }

    /// An input's dims.
    pub fn shape(&self, slot: usize) -> Result<&'a [Dim]> {
        self.input(slot)?.shape().ok_or_else(|| unknown("rank", slot))
    }

    /// An input's shape, in numbers.
    pub fn sizes(&self, slot: usize) -> Result<Vec<usize>> {
        self.input(slot)?.sizes().ok_or_else(|| unknown("shape", slot))
    }

    /// An input's tensor.
    pub fn tensor(&self, slot: usize) -> Result<&'a Tensor> {
        self.input(slot)?.constant().ok_or_else(|| unknown("value", slot))
    }

    /// The tensors of all inputs.
    pub fn tensors(&self) -> Result<Vec<&'a Tensor>> {
        (0..self.inputs.len()).map(|slot| self.tensor(slot)).collect()
    }

    /// The one element of an input, or `default` if that is left out.
    pub fn item_or(&self, slot: usize, default: f64) -> Result<f64> {
        if self.optional(slot).is_some() { Ok(self.tensor(slot)?.item()?) } else { Ok(default) }
    }

    /// The size of axis 1 of input 0.
    pub(super) fn channels(&self) -> Result<&'a Dim> {
        let dims = self.shape(0)?;
        dims.get(1).ok_or_else(|| OpError::Invalid(format!("its input {} has no channel axis", show(dims))))
    }

    /// The elements of an input that holds a shape, each as far as it is known.
    pub(super) fn elements(&self, slot: usize) -> Result<Vec<Dim>> {
        self.input(slot)?.elements().ok_or_else(|| unknown("value", slot))
    }

    /// A list that older opsets write as an attribute and newer ones as an input.
    pub fn list(&self, name: &str, slot: usize) -> Result<Option<Vec<i64>>> {
        if self.optional(slot).is_none() {
            return Ok(self.op.ints(name).map(<[i64]>::to_vec));
        }
        Ok(Some(self.tensor(slot)?.to_ints()?.into_iter().map(|x| x as i64).collect()))
    }

    /// As [`list`](Self::list), with each entry as far as it is known.
    pub(super) fn dims(&self, name: &str, slot: usize) -> Result<Option<Vec<Dim>>> {
        match self.list(name, slot) {
            Err(OpError::Unknown(_)) => self.elements(slot).map(Some),
            list => Ok(list?.map(|list| list.into_iter().map(Dim::Fixed).collect())),
        }
    }

    /// An input that holds one size, as far as it is known.
    pub(super) fn count(&self, slot: usize) -> Result<Dim> {
        self.expect_single(slot)?;
        let count = match self.input(slot)?.constant() {
            Some(tensor) => Dim::Fixed(tensor.item()? as i64),
            None => self.elements(slot).ok().and_then(|mut all| all.pop()).unwrap_or_default(),
        };
        require!(count.number().is_none_or(|count| count >= 0), "input {slot} is {count}, which is no size");
        Ok(count)
    }

    /// An attribute that must be there, and a positive number.
    pub(super) fn positive(&self, name: &str) -> Result<usize> {
        let number = self.op.int(name).filter(|number| (1..=i32::MAX.into()).contains(number));
        number
            .map(|number| number as usize)
            .ok_or_else(|| OpError::Invalid(format!("it has no valid {name}")))
    }

    /// What a string attribute stands for. The first choice is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.op.string(name).unwrap_or(choices[0].0);
        let found = choices.iter().find(|(known, _)| *known == word);
        found.map(|&(_, choice)| choice).ok_or_else(|| OpError::Unsupported(format!("{name}={word}")))
    }

    /// Checks that an input, if it is there, can have these dims.
    pub(super) fn expect(&self, slot: usize, dims: impl IntoIterator<Item = impl Into<Dim>>) -> Result<()> {
        let Some(input) = self.optional(slot) else { return Ok(()) };
        let expected = Fact::new(input.dtype(), dims);
        require!(input.agrees_with(&expected), "input {slot} is {input}, not {expected}");
        Ok(())
    }

    /// Checks that an input, if it is there, can be a single element.
    pub(super) fn expect_single(&self, slot: usize) -> Result<()> {
        let Some(input) = self.optional(slot) else { return Ok(()) };
        require!(input.shape().is_none_or(is_single), "input {slot} is {input}, not a scalar");
        Ok(())
    }

    /// The attribute `axis`, counted from the front of input 0.
    pub(super) fn axis(&self, default: i64) -> Result<usize> {
        axis(self.op.int("axis").unwrap_or(default), self.shape(0)?.len())
    }

    /// Checks that those of these inputs that are there have one element type.
    pub(super) fn same_type(&self, slots: impl IntoIterator<Item = usize>) -> Result<()> {
        let types = slots.into_iter().filter_map(|slot| self.optional(slot)).map(Fact::dtype);
        let mut known = types.filter(|&dtype| dtype != DType::Unknown);
        let first = known.next().unwrap_or_default();
        known.try_for_each(|other| {
            require!(other == first, "its inputs mix {first} and {other}");
            Ok(())
        })
    }

    /// The fact of a first output with these dims.
    pub(super) fn result(&self, dims: impl Into<Vec<Dim>>) -> Fact {
        Fact::shaped(output_type(self, 0), Some(dims.into()))
    }

    /// As [`result`](Self::result), for dims that come from an input's elements and may be negative.
    pub(super) fn checked_result(&self, dims: Vec<Dim>) -> Result<Fact> {
        let valid = dims.iter().all(|dim| dim.number().is_none_or(|size| size >= 0));
        require!(valid, "{} is no shape", show(&dims));
        Ok(self.result(dims))
    }
}

fn unknown(what: &str, slot: usize) -> OpError {
    OpError::Unknown(format!("the {what} of input {slot}"))
}

/// An axis counted from the front.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    require!((0..rank as i64).contains(&from_front), "there is no axis {axis} at rank {rank}");
    Ok(from_front as usize)
}

/// Distinct axes counted from the front.
pub(super) fn axes(list: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes = list.iter().map(|&each| axis(each, rank)).collect::<Result<Vec<_>>>()?;
    require!((1..axes.len()).all(|i| !axes[..i].contains(&axes[i])), "{list:?} names an axis twice");
    Ok(axes)
}
