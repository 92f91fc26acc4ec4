//! The interpreter: its kernels, its plans and its runs.

mod compare;
mod fake_quant;
mod gradient_cases;
mod gradient_flow;
mod gradient_rules;
mod plain;
mod plans;
mod runs;
mod samples;
mod state;
mod tuned;
