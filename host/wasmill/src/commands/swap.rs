//! `wasmill swap` and `rollback`.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use wasmill_api::{display_duration, display_size, parse_period};
use wasmill_control::{Controlled, MAX_MODULE_BYTES, Module, SwapAnswer, SwapMode, SwapOutcome, SwapRequest, Swapped};
use wasmill_plan::read_config;
use wasmill_runtime::Error;
use wasmill_toolkit::refuse;

use super::Done;
use super::control::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The operator or window
    step: String,
    /// The new module. Without it and --config, both come from the job file as it now is
    module: Option<PathBuf>,
    /// The whole new config, as a TOML inline table such as '{ above = 30 }'
    #[arg(long, value_name = "TABLE")]
    config: Option<String>,
    /// Check the swap and migrate a copy of the state, changing nothing
    #[arg(long, group = "mode")]
    dry_run: bool,
    /// Run the candidate on live input for this long, emitting nothing, and report how it differs
    #[arg(long, group = "mode", value_name = "DURATION", value_parser = parse_period)]
    shadow: Option<Duration>,
    /// Hold commits back for this long, and go back if the new module fails meanwhile
    #[arg(long, group = "mode", value_name = "DURATION", value_parser = parse_period)]
    probation: Option<Duration>,
    /// Wait for the probation's verdict
    #[arg(long, requires = "probation", conflicts_with_all = ["dry_run", "shadow"])]
    wait: bool,
}

impl Args {
    fn request(&self) -> Result<SwapRequest> {
        let module = self.module.as_deref().map(|path| {
            read_module(path).map_err(|problem| refuse(format!("cannot read the module {path:?}: {problem}")))
        });
        let config = self.config.as_ref().map(|table| read_config("--config", table, &|name| env::var(name).ok()));
        let (module, config) = (module.transpose()?, config.transpose().map_err(Error::from)?);
        let mode = match self.shadow {
            Some(duration) => SwapMode::Shadow(duration),
            None if self.dry_run => SwapMode::DryRun,
            None => SwapMode::Apply { probation: self.probation, wait: self.wait },
        };
        Ok(SwapRequest { step: self.step.clone(), module, config, mode })
    }

    /// The same `--set` as for `run` is harmless, so this is no refusal.
    fn warn_of_overrides(&self) {
        let keys = ["operator", "transform", "window"].map(|kind| format!("{kind}.{}.", self.step));
        if self.target.job.overrides.iter().any(|set| keys.iter().any(|key| set.starts_with(key))) {
            tracing::warn!("here --set only finds the job; to change `{}`, give a module or --config", self.step);
        }
    }
}

fn read_module(path: &Path) -> Result<Module, String> {
    let limit = MAX_MODULE_BYTES as u64;
    let file = File::open(path).map_err(|error| error.to_string())?;
    let mut bytes = Vec::new();
    // A file is refused by its size, and a pipe once it has passed the limit.
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit)
        || file.take(limit + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? > MAX_MODULE_BYTES
    {
        return Err(format!("it is larger than the limit of {}", display_size(limit)));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER, "?");
    Ok(Module { name, bytes })
}

pub fn execute(args: Args) -> Done {
    let (request, target) = (args.request()?, &args.target);
    let job = target.client()?;
    args.warn_of_overrides();
    if let Some(duration) = args.shadow {
        terminal::say(&format!("Shadowing `{}` for {}.", args.step, display_duration(duration)));
    }
    if let Some(duration) = args.probation.filter(|_| args.wait) {
        let longest = display_duration(duration);
        terminal::say(&format!("Swapping `{}`, and waiting up to {longest} for the verdict.", args.step));
    }
    let swapped = match job.swap(request)? {
        SwapAnswer::Applied(swapped) => swapped,
        SwapAnswer::Report(report) => {
            target.print(&report.json, |_| report.text.trim_end().to_owned())?;
            return if report.ok { Ok(()) } else { Err(refuse("the candidate failed, and the job is unchanged")) };
        }
    };
    target.print(&swapped, |swapped| describe("Swapped", swapped))?;
    match swapped.swap.outcome {
        SwapOutcome::Rewound { reason } => bail!("the module failed its probation, so the job went back: {reason}"),
        SwapOutcome::RolledBack => bail!("a rollback has undone the swap"),
        SwapOutcome::OnProbation if args.wait => {
            bail!("the run ended before the verdict; the probation starts over at the next run")
        }
        SwapOutcome::Passed if !target.json => terminal::stdout("It has passed its probation.\n"),
        _ => Ok(()),
    }
}

/// `verb` opens the text.
fn describe(verb: &str, Swapped { swap, migration }: &Swapped) -> String {
    let at = swap.checkpoint.map_or(String::new(), |number| format!(" at checkpoint {number}"));
    let pause = swap.pause_seconds.map_or(String::new(), |time| format!(", with a pause of {}", terminal::time(time)));
    let mut lines = vec![format!("{verb} `{}` to {}{at}{pause}.", swap.step, swap.label())];
    lines.extend(migration.as_ref().map(|migration| {
        let from: Vec<String> = migration.from.iter().map(u32::to_string).collect();
        format!("Its state migrates from version {} to {} in the background.", from.join(" and "), migration.to)
    }));
    lines.extend(swap.savepoint.as_ref().map(|folder| format!("The state from before is in the savepoint {folder}")));
    if swap.outcome == SwapOutcome::OnProbation {
        lines.push("It is on probation: commits wait, and the job goes back if it fails.".to_owned());
    }
    lines.join("\n")
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    target: Target,
    /// The operator or window
    step: String,
}

pub fn rollback(Rollback { target, step }: Rollback) -> Done {
    target.print(&target.client()?.rollback(&step)?, |swapped| describe("Rolled back", swapped))
}
