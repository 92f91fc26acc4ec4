//! The interpreter: its kernels, its plans and its runs.

mod compare;
mod fake_quant;
mod plain;
mod plans;
mod runs;
mod samples;
mod state;
mod tuned;
