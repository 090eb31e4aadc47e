//! The `wasmill` command. docs/commands.md is its manual.

mod allocator;
mod commands;
mod terminal;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use wasmill_runtime::ErrorKind;

/// A stateful stream processor whose operators are sandboxed WebAssembly components
#[derive(Parser)]
#[command(
    name = "wasmill",
    version,
    after_help = "Exit status: 0 done, 1 failed while running, 2 refused with nothing changed."
)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    /// Print only warnings and errors on standard error
    #[arg(long, short, global = true, display_order = 100)]
    quiet: bool,
    /// Print debug logs too
    #[arg(long, short, global = true, display_order = 100, conflicts_with = "quiet")]
    verbose: bool,
    /// How logs are spelled on standard error
    #[arg(long, global = true, display_order = 100, value_enum, default_value_t, value_name = "FORMAT")]
    log_format: terminal::LogFormat,
}

fn main() -> ExitCode {
    wasmill_sandbox::serve_as_compiler();
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) if usage.use_stderr() => {
            // The message quotes the arguments, so it is escaped like any other text.
            terminal::stderr(usage.to_string().trim_end());
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    terminal::start_logging(arguments.quiet, arguments.verbose, arguments.log_format);
    // With a handler, a write past `ulimit -f` is an error that names its file. Without one it kills the process.
    if let Err(error) = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()) {
        tracing::debug!("cannot handle SIGXFSZ: {error}");
    }
    let Err(error) = arguments.command.execute() else { return ExitCode::SUCCESS };
    let status = match commands::kind_of(&error) {
        ErrorKind::OutputClosed => return ExitCode::SUCCESS,
        ErrorKind::Refused => 2,
        _ => 1,
    };
    terminal::error(&format!("{error:#}"));
    ExitCode::from(status)
}
