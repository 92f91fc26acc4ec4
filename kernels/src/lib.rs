//! The tuned kernels of regraft, vectorised for the CPU that they run on.
//!
//! Kernels work on plain slices, and images are channels-last: `[batch, height, width, channels]`.
//! Each overwrites the whole of its output, and panics if a slice's length does not fit the shape.
//! Large jobs use rayon's current pool. Sums are split by shape alone and added in order, so on one
//! machine a result has the same bits for any number of threads.
//!
//! ```
//! use regraft_kernels::{Epilogue, Matrix, Packed, matmul};
//!
//! let a = Matrix { data: &[1.0, 2.0], rows: 1, cols: 2, transposed: false };
//! let b = Packed::new(Matrix { data: &[1.0, -1.0, 2.0, -2.0], rows: 2, cols: 2, transposed: false });
//! let relu = Epilogue { clamp: Some((0.0, f32::INFINITY)), ..Epilogue::default() };
//! let mut out = [0.0; 2];
//! matmul(a, &b, relu, &mut out);
//! assert_eq!(out, [5.0, 0.0]);
//! ```
//!
//! # How it fits together
//!
//! Whatever slides a window is a `Stencil`, which turns the geometry into two tables of offsets: where
//! each output pixel's window starts, and where each tap lies within a window. One micro-kernel
//! multiplies a matrix given by two such tables, so it serves convolutions of any stride, dilation
//! and grouping, both of their gradients, and matrix products. Depthwise convolution and pooling read
//! the same tables, with vectors along the channels. Winograd's method reads its tiles through them too.

mod arithmetic;
mod binary;
mod buffer;
mod bytes;
mod channels;
mod conv;
mod dense;
mod depthwise;
mod epilogue;
mod formula;
mod gemm;
mod grids;
mod interpolate;
mod isa;
mod levels;
mod math;
mod matmul;
mod narrow;
mod packed;
mod parallel;
mod part;
mod pick;
mod pool;
mod quant;
mod reduce;
mod rows;
mod stencil;
mod stored;
mod sums;
mod transpose;
mod unary;
mod weight_grad;
mod window;
mod winograd;

pub use binary::{Binary, binary};
pub use buffer::{Buffer, LINE, Scratch};
pub use bytes::{ByteGrid, ByteOutput, ByteWeight, WORD, max_pool_bytes};
pub use channels::{channel_dots, moments, scale_shift};
pub use conv::{Conv2d, Filter};
pub use epilogue::Epilogue;
pub use formula::{Operation, Term, formula};
pub use grids::{COLUMNS, GridSearch, Grids, Row};
pub use interpolate::interpolate;
#[doc(hidden)]
pub use isa::for_each_isa;
pub use levels::{Bits, Quantized};
pub use matmul::{Matrix, matmul};
pub use narrow::PackedLevels;
pub use packed::Packed;
pub use parallel::{on_this_thread, pieces};
pub use part::Part;
pub use pick::{OUTSIDE, pick};
pub use pool::{average_pool, average_pool_grad, max_pool, max_pool_grad};
pub use quant::{Levels, Ties, fake_quant, fake_quant_sums};
pub use reduce::{extremes, min_max, sum_middle};
pub use rows::{Normalization, softmax};
pub use stored::{Elements, Stored, dot};
pub use transpose::transpose;
pub use unary::{Unary, pass_between};
pub use window::Window2d;
