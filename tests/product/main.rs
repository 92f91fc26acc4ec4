//! The whole product, through its command line.

mod commands;
mod compress;
mod docs;
mod faults;
mod sandbox;
mod training;
