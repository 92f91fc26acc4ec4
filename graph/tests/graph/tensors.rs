//! Tensors, and their ways to and from ndarray.

use bytes::Bytes;
use ndarray::{Array, Array2, s};
use proptest::prelude::*;
use regraft_graph::{DType, Error, Tensor};

use crate::quick;

fn matrix() -> Array2<f32> {
    Array::from_shape_fn((3, 2), |(row, column)| (2 * row + column) as f32)
}

#[test]
fn an_array_goes_in_and_comes_out_without_a_copy() {
    let array = matrix();
    let address = array.as_ptr();
    let tensor = Tensor::from(array);
    assert_eq!(tensor.view::<f32>().unwrap().as_ptr(), address);
    let array = tensor.into_array::<f32>().unwrap();
    assert_eq!((array.as_ptr(), array), (address, matrix().into_dyn()));
}

#[test]
fn a_shared_tensor_is_copied_on_its_way_out() {
    let tensor = Tensor::from(matrix());
    let reshaped = tensor.reshape(&[6]).unwrap();
    assert!(reshaped.shares_memory_with(&tensor));
    reshaped.into_array::<f32>().unwrap().fill(0.0);
    assert_eq!(tensor, matrix().into());
}

#[test]
fn transposed_and_sliced_arrays_keep_their_elements() {
    let slices =
        [s![1..2, ..], s![..;-1, ..], s![.., 1..], s![..0, ..]].map(|slice| matrix().slice_move(slice));
    for array in slices.into_iter().chain([matrix().reversed_axes()]) {
        assert_eq!(Tensor::from(array.clone()).into_array::<f32>().unwrap(), array.into_dyn());
    }
}

#[test]
fn bytes_are_readable_at_any_alignment() {
    let expected = Tensor::vector([1.5f64, -2.0]);
    for offset in 0..8 {
        let bytes = Bytes::from([&[0; 8][..offset], expected.bytes()].concat()).slice(offset..);
        let tensor = Tensor::from_bytes(DType::F64, &[2], bytes).unwrap();
        assert_eq!(tensor.as_slice::<f64>().unwrap(), [1.5, -2.0]);
    }
}

#[test]
fn equality_is_of_bits() {
    assert_eq!(Tensor::scalar(f32::NAN), Tensor::scalar(f32::NAN));
    assert_ne!(Tensor::scalar(0f32), Tensor::scalar(-0f32));
    assert_ne!(Tensor::scalar(0f32), Tensor::scalar(0i32));
    assert_ne!(Tensor::scalar(0f32), Tensor::vector([0f32]));
}

#[test]
fn wrong_lengths_and_types_are_errors() {
    assert!(matches!(Tensor::new(&[2, 2], vec![0f32; 3]), Err(Error::Length { .. })));
    assert!(matches!(Tensor::new(&[usize::MAX, 2, 0], Vec::<u8>::new()), Err(Error::TooLarge(_))));
    assert!(matches!(Tensor::scalar(0f32).view::<i32>(), Err(Error::ElementType { .. })));
    assert!(matches!(Tensor::scalar(0f32).into_array::<i32>(), Err(Error::ElementType { .. })));
}

proptest! {
    #![proptest_config(quick())]

    #[test]
    fn integers_survive_every_type_that_holds_them(values in prop::collection::vec(any::<i64>(), 0..9)) {
        for dtype in (1..).map_while(DType::from_code) {
            let Some((least, most)) = dtype.int_range() else { continue };
            let values: Vec<i128> = values.iter().map(|&x| i128::from(x).rem_euclid(most - least + 1) + least).collect();
            let tensor = Tensor::from_ints(dtype, &[values.len()], &values).unwrap();
            prop_assert_eq!(tensor.to_ints().unwrap(), values);
            prop_assert_eq!(tensor.cast(DType::I64).unwrap().cast(dtype).unwrap(), tensor);
        }
    }
}
