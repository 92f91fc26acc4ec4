//! The parts of regraft that need data.

pub mod data;
