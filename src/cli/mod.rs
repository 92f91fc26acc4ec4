//! The `regraft` command. It parses arguments and prints; the library does the work.
//!
//! It is part of the library so that the Python package can share it, and is no part of the public surface.

mod args;
mod commands;
mod console;
mod context;
mod destination;
mod host;
mod images;
mod options;
mod passes;
mod print;
mod pruning;
mod quantizing;
mod request;
mod timing;

use std::ffi::OsString;
use std::io::{self, Write};

use crate::{Error, GraphError, Plain, TrainError};
use clap::Parser;

use args::Cli;
use console::Console;
pub use host::Host;
pub use request::{Request, flags};

/// A check did not hold.
const CHECK_FAILED: u8 = 1;

/// The input or the usage was bad.
const BAD_INPUT: u8 = 2;

/// Runs a command line, which starts with the program's name, and returns the exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args = Vec::from_iter(args);
    let cli = Cli::try_parse_from(&args).unwrap_or_else(|error| {
        if error.use_stderr() && args.iter().any(|arg| arg == "--json") {
            let _ = writeln!(io::stdout(), "{}", serde_json::json!({ "error": request::one_line(&error) }));
        }
        error.exit()
    });
    let console = Console::new(&cli.common);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(cli.common.threads.map_or(0, usize::from));
    if let Err(error) = threads.use_current_thread().build_global() {
        console.error(&format!("cannot start the threads: {error}"));
        return BAD_INPUT;
    }
    match commands::run(&cli.command, &cli.common, &console) {
        Ok(_) if let Some(cause) = console.lost_answer() => {
            console.error(&format!("standard output: {cause}"));
            BAD_INPUT
        }
        Ok(true) => 0,
        Ok(false) => CHECK_FAILED,
        Err(error) => {
            let message = if names_its_file(&error) {
                error.to_string()
            } else {
                format!("{}: {error}", cli.command.subject())
            };
            console.error(&Plain(&message).to_string());
            if is_failed_check(&error) { CHECK_FAILED } else { BAD_INPUT }
        }
    }
}

/// Whether the input was good, and a check of the result did not hold.
pub fn is_failed_check(error: &Error) -> bool {
    matches!(error, Error::Mismatch { .. } | Error::Budget(_))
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
