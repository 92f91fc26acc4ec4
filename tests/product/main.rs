//! The whole product, through its command line.

mod commands;
mod compress;
mod docs;
mod faults;
mod proof;
mod pruning;
mod random_graphs;
mod recipes;
mod sandbox;
mod training;
mod warnings;
