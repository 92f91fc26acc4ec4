//! The passes, each through [`check::check`].

mod check;
mod finalize;
mod fold;
mod fold_matrix;
mod fold_neighbours;
mod fold_training;
mod fuse;
mod golden;
mod mask;
mod mask_rules;
mod mask_traces;
mod mask_updates;
mod merge;
mod opset;
mod placement;
mod qat;
mod quantize;
mod ranges;
mod recognize;
mod samples;
mod simplify;
mod stepper;
mod summaries;
mod train_mode;
mod trained;
mod training_graph;
