//! The `regraft` command.

fn main() -> std::process::ExitCode {
    regraft::cli::main(std::env::args_os()).into()
}
