//! The passes, each through [`check::check`].

mod check;
mod finalize;
mod fold;
mod fold_matrix;
mod mask;
mod opset;
mod quantize;
mod samples;
mod simplify;
