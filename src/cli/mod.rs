//! The `regraft` command. It parses arguments and prints; the library does the work.
//!
//! It is part of the library so that the Python package can include it, and is no part of the public surface.

mod args;
mod commands;
mod console;
mod timing;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser};

use crate::front::{Context, is_failed_check};
use crate::{Error, GraphError, Plain, TrainError};
use args::Cli;
use console::Console;

/// A check did not hold.
const CHECK_FAILED: u8 = 1;

/// The input or the usage was bad.
const BAD_INPUT: u8 = 2;

/// Runs a command line, which starts with the program's name, and returns the exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args = Vec::from_iter(args);
    let cli = Cli::try_parse_from(&args).unwrap_or_else(|error| {
        if error.use_stderr() && args.iter().any(|arg| arg == "--json") {
            let _ = writeln!(io::stdout(), "{}", serde_json::json!({ "error": one_line(&error) }));
        }
        error.exit()
    });
    let console = Console::new(cli.json, cli.quiet);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(cli.general.threads().unwrap_or(0));
    if let Err(error) = threads.use_current_thread().build_global() {
        console.error(&format!("cannot start the threads: {error}"));
        return BAD_INPUT;
    }
    let context = Context { general: cli.general, observer: &console, warn: &|note| console.warn(note) };
    let subject = cli.command.subject();
    match commands::run(cli.command, &context, &console) {
        Ok(_) if let Some(cause) = console.lost_answer() => {
            console.error(&format!("standard output: {cause}"));
            BAD_INPUT
        }
        Ok(true) => 0,
        Ok(false) => CHECK_FAILED,
        Err(error) => {
            let message =
                if stands_alone(&error) { error.to_string() } else { format!("{subject}: {error}") };
            console.error(&Plain(&message).to_string());
            if is_failed_check(&error) { CHECK_FAILED } else { BAD_INPUT }
        }
    }
}

/// The help of each flag of a command, by its name with underscores.
pub fn help(command: &str) -> BTreeMap<String, String> {
    let cli = Cli::command();
    let args = cli.find_subcommand(command).into_iter().chain([&cli]).flat_map(clap::Command::get_arguments);
    args.filter_map(|arg| Some((arg.get_id().to_string(), arg.get_help()?.to_string()))).collect()
}

/// The first paragraph of the parser's message. The later ones are about the terminal.
fn one_line(error: &clap::Error) -> String {
    let message = error.to_string();
    let cause = message.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    cause.map(str::trim).collect::<Vec<_>>().join(" ")
}

/// Whether the error names its own file, or is about none.
fn stands_alone(error: &Error) -> bool {
    matches!(
        error,
        Error::Onnx(_)
            | Error::Data(_)
            | Error::Train(TrainError::Checkpoint { .. })
            | Error::Recipe { .. }
            | Error::Destination { .. }
            | Error::Refused(_)
            | Error::Graph(GraphError::Io { .. } | GraphError::InFile { .. })
    )
}
