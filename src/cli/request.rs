//! A command line that another program runs, so that its settings are the flags and need no list of their own.

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use super::args::Cli;
use super::{Host, commands};
use crate::Result;

/// A command with its arguments.
pub struct Request(Cli);

impl Request {
    /// Reads the arguments that follow the program's name. The error is the parser's message, in one line.
    pub fn parse(args: Vec<OsString>) -> Result<Self, String> {
        let args = ["regraft".into()].into_iter().chain(args);
        Cli::try_parse_from(args).map(Self).map_err(|error| one_line(&error))
    }

    /// How many threads it asks for. The caller runs it in a pool of that size.
    pub fn threads(&self) -> Option<usize> {
        self.0.common.threads.map(usize::from)
    }

    /// Runs the command, and returns whether its check held.
    pub fn run(&self, host: &impl Host) -> Result<bool> {
        commands::run(&self.0.command, &self.0.common, host)
    }
}

/// The first paragraph of the parser's message. The later ones are about the terminal.
pub(super) fn one_line(error: &clap::Error) -> String {
    let message = error.to_string();
    let cause = message.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    cause.map(str::trim).collect::<Vec<_>>().join(" ")
}

/// The long name and the help of each flag that a command takes.
pub fn flags(command: &str) -> Vec<(String, String)> {
    let cli = Cli::command();
    let args = cli.find_subcommand(command).into_iter().chain([&cli]).flat_map(clap::Command::get_arguments);
    args.filter_map(|arg| Some((arg.get_long()?.to_owned(), arg.get_help()?.to_string()))).collect()
}
