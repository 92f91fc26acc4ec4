//! The passes, each through [`check::check`].

mod check;
mod fold;
mod fold_matrix;
mod mask;
mod opset;
mod samples;
mod simplify;
