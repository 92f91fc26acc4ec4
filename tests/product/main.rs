//! The whole product, through its command line.

mod as_run;
mod budgets;
mod channels;
mod commands;
mod compress;
mod docs;
mod faults;
mod limits;
mod outputs;
mod page;
mod proof;
mod pruning;
mod quantizing;
mod random_graphs;
mod recipes;
mod released;
mod sandbox;
mod schemes;
mod steps;
mod tiny;
mod training;
mod warnings;
mod writes;
