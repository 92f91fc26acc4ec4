//! The whole product, through its command line.

mod commands;
mod compress;
mod docs;
mod faults;
mod pruning;
mod recipes;
mod sandbox;
mod training;
mod warnings;
