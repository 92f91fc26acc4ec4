//! The `regraft` command. It parses arguments and prints; the library does the work.

mod args;
mod commands;
mod console;
mod images;
mod layers;
mod options;
mod print;
mod pruning;
mod quantizing;

use std::process::ExitCode;

use clap::Parser;
use regraft::{Error, GraphError, Plain, TrainError};

use args::Cli;
use console::Console;

/// A check did not hold.
const CHECK_FAILED: u8 = 1;

/// The input or the usage was bad.
const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console::new(&cli.common);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(cli.common.threads.map_or(0, usize::from));
    if let Err(error) = threads.use_current_thread().build_global() {
        console.error(&format!("cannot start the threads: {error}"));
        return BAD_INPUT.into();
    }
    match commands::run(&cli.command, &cli.common, &console) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => CHECK_FAILED.into(),
        Err(error) => {
            let message = if names_its_file(&error) {
                error.to_string()
            } else {
                format!("{}: {error}", cli.command.subject())
            };
            console.error(&Plain(&message).to_string());
            if matches!(error, Error::Mismatch { .. } | Error::Budget(_)) { CHECK_FAILED } else { BAD_INPUT }
                .into()
        }
    }
}

fn names_its_file(error: &Error) -> bool {
    matches!(
        error,
        Error::Onnx(_)
            | Error::Data(_)
            | Error::Train(TrainError::Checkpoint { .. })
            | Error::Recipe { .. }
            | Error::Destination { .. }
            | Error::Graph(GraphError::Io { .. } | GraphError::InFile { .. })
    )
}
