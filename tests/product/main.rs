//! The whole product, through its command line.

mod budgets;
mod commands;
mod compress;
mod docs;
mod faults;
mod proof;
mod pruning;
mod quantizing;
mod random_graphs;
mod recipes;
mod sandbox;
mod schemes;
mod tiny;
mod training;
mod warnings;
