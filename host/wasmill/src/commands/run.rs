//! `wasmill run`, and its closing summary.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use serde::Serialize;
use wasmill_plan::Step;
use wasmill_runtime::{EarlierOutput, ErrorKind, Outcome, Run, RunOptions, Serving, Start, StepSummary, Summary};
use wasmill_toolkit::refuse;

use super::{Done, JobArgs, kind_of, watch};
use crate::terminal::{self, Progress, count, counted};

const REDRAW: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Start from nothing, and let go of the stored state
    #[arg(long, group = "start")]
    fresh: bool,
    /// Start from a savepoint
    #[arg(long, group = "start", value_name = "SAVEPOINT")]
    from: Option<PathBuf>,
    /// Start from a retained checkpoint, which repeats the output committed since
    #[arg(long, group = "start", value_name = "N")]
    from_checkpoint: Option<u64>,
    /// Let go of one step's stored state
    #[arg(long, value_name = "STEP")]
    drop_state: Vec<String>,
    /// Go on with the stored state, though this step reads, writes or keys by something else
    #[arg(long, value_name = "STEP")]
    keep_state: Vec<String>,
    /// Run the job file's module and config for one step, whatever was swapped in. Its state stays
    #[arg(long, value_name = "STEP")]
    drop_swap: Vec<String>,
    /// What to do about another run's files in a sink's folder [default: refuse to start]
    #[arg(long, value_name = "WHAT", value_parser = PossibleValuesParser::new(["keep", "delete"]))]
    earlier_output: Option<String>,
    /// The state folder [default: .wasmill/NAME beside the job file]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Where the control API listens [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Swap a module in whenever its file changes
    #[arg(long)]
    watch: bool,
    /// Print the summary as JSON: on standard output, or on standard error if a sink prints rows
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    summary: Summary,
    error: Option<String>,
}

impl Args {
    fn options(&self) -> RunOptions {
        let mut options = RunOptions::default();
        let earlier = self.from.clone().map(Start::Savepoint).or(self.from_checkpoint.map(Start::Checkpoint));
        options.start = earlier.unwrap_or(if self.fresh { Start::Fresh } else { Start::Latest });
        options.watch = self.watch;
        options.drop_state = self.drop_state.clone();
        options.keep_state = self.keep_state.clone();
        options.drop_swap = self.drop_swap.clone();
        options.state_dir = self.state_dir.clone();
        let choice = |what: &str| if what == "keep" { EarlierOutput::Keep } else { EarlierOutput::Delete };
        options.earlier_output = self.earlier_output.as_deref().map(choice);
        options
    }
}

pub fn execute(args: Args) -> Done {
    let mut run = args.job.file()?.prepare(args.options())?;
    let server = listen(&mut run, args.listen.as_deref())?;
    let plan = run.handle().plan();
    plan.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let prints_rows =
        plan.logical.steps.iter().filter_map(Step::sink).any(|sink| sink.spec.connector.abilities().prints);
    // A filter in a script says nothing that was not asked for.
    if let Some(server) = server.as_ref().filter(|_| !prints_rows || io::stderr().is_terminal()) {
        terminal::say(&format!("Dashboard: {}", server.dashboard));
    }
    let progress = Progress::new(&plan, prints_rows);
    let handle = run.handle();
    let ending = watch::complete(run, REDRAW, || {
        progress.as_ref().inspect(|progress| progress.update(&handle)).map_or(Duration::MAX, |_| REDRAW)
    });
    drop(progress);

    let summary = match &ending {
        Ok(summary) => summary.clone(),
        Err(error) if kind_of(error) == ErrorKind::Failed => handle.summary(),
        Err(_) => return ending.map(drop),
    };
    summary.steps.iter().for_each(warn_of_losses);
    if args.json {
        let report = Report { summary, error: ending.as_ref().err().map(|error| format!("{error:#}")) };
        if prints_rows { terminal::stderr(&terminal::json(&report)?) } else { terminal::report(&report)? }
    } else if summary.outcome == Some(Outcome::AlreadyFinished) {
        tracing::warn!(
            "the job `{}` has already finished, so nothing was read; --fresh runs it again, and `--keep-state SOURCE` reads what is new",
            summary.job
        );
    } else if ending.is_ok() {
        terminal::say(&describe(&summary));
    }
    ending.map(drop)
}

/// Only an address that the user chose is worth refusing the job for.
fn listen(run: &mut Run, chosen: Option<&str>) -> anyhow::Result<Option<Serving>> {
    let Some(address) = chosen else {
        let warn = |error: &_| tracing::warn!("{error}, so `status`, `swap` and `stop` will not find the job");
        return Ok(run.serve("127.0.0.1:0").inspect_err(warn).ok());
    };
    let serving = run
        .serve(address)
        .map_err(|error| refuse(format!("{error}; --listen takes HOST:PORT, and port 0 is any free one")))?;
    terminal::say(&format!("The control API listens on http://{}.", serving.address));
    Ok(Some(serving))
}

fn warn_of_losses(StepSummary { name, late_unread, between_windows, metrics_dropped, .. }: &StepSummary) {
    if *late_unread > 0 {
        tracing::warn!(
            "step `{name}` dropped {} that came too late; read `{name}.late` to keep such rows, or raise \
             `max-out-of-order` or `allowed-lateness`",
            counted(*late_unread, "row")
        );
    }
    if *between_windows > 0 {
        let rows = counted(*between_windows, "row");
        tracing::warn!("step `{name}` left out {rows} between its windows, because `hop.slide` exceeds `hop.size`");
    }
    if *metrics_dropped > 0 {
        let updates = counted(*metrics_dropped, "update");
        tracing::warn!("step `{name}` lost {updates} of its metrics, for an unfit name or one name too many");
    }
}

fn describe(summary: &Summary) -> String {
    let Summary { job, checkpoints, steps, .. } = summary;
    let time = terminal::time(summary.seconds);
    let mut lines = vec![match summary.outcome {
        Some(Outcome::Stopped) => {
            format!("The job `{job}` stopped at a checkpoint after {time}. Run it again to resume.")
        }
        _ => format!("The job `{job}` finished in {time}."),
    }];

    let mut rows = vec![["step", "", "rows in", "rows out", "errors", "late"].map(String::from).to_vec()];
    for step in steps {
        let rows_out = if step.kind == "sink" { String::new() } else { count(step.rows_out) };
        let late = if matches!(step.kind, "window" | "join") { count(step.late) } else { String::new() };
        rows.push(vec![step.name.clone(), step.kind.into(), count(step.rows_in), rows_out, count(step.errors), late]);
    }
    if steps.iter().all(|step| !matches!(step.kind, "window" | "join")) {
        rows[0].pop();
    }
    lines.push(terminal::table(&rows, 2));

    for step in steps {
        let counters = step.counters.iter().map(|(name, value)| (name, count(*value)));
        let metrics = counters.chain(step.gauges.iter().map(|(name, value)| (name, format!("{value:?}"))));
        lines.extend(metrics.map(|(name, value)| format!("  metric of `{}`: {name} = {value}", step.name)));
    }
    let mut facts =
        vec![format!("{} ({})", counted(checkpoints.completed, "checkpoint"), terminal::size(checkpoints.bytes))];
    facts.extend(checkpoints.last.map(|number| format!("the last is number {number}")));
    facts.extend((checkpoints.failed > 0).then(|| format!("{} failed", count(checkpoints.failed))));
    facts.extend(checkpoints.restored.map(|number| format!("resumed from number {number}")));
    facts.extend((summary.restarts > 0).then(|| counted(summary.restarts, "restart")));
    lines.push(format!("  {}", facts.join(", ")));
    lines.join("\n")
}
