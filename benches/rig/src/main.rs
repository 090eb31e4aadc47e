//! Runs a job file on the real engine, with parts of it swapped for a benchmark, and prints what the run cost.

#[path = "../../../host/wasmill/src/allocator.rs"]
mod allocator;
mod native;
mod replay;
mod tally;
mod usage;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use wasmill::{EarlierOutput, JobFile, RunOptions};
use wasmill_api::{ColumnType, Field};
use wasmill_engine::job::Binding;
use wasmill_plan::{Plan, StateBackend, StepKind};

use crate::tally::Tally;

/// Runs a job to the end of its input, with throwaway state, and prints its cost as JSON
#[derive(Parser)]
struct Arguments {
    /// The job file
    job: PathBuf,
    /// Replay each nexmark source from memory this many times. A lap is its `events`, or else a million
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    laps: Option<u32>,
    /// For each module NAME.wasm, run benches/guests/NAME compiled natively, with no sandbox
    #[arg(long)]
    native: bool,
    /// As `results`, give the sum of this int64 column of the sinks, in place of their number of rows
    #[arg(long, value_name = "COLUMN")]
    sum: Option<String>,
    /// Override one key of the job file
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(std::io::stderr).init();
    match measure(&Arguments::parse()) {
        Ok(report) => {
            println!("{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn measure(arguments: &Arguments) -> Result<Value> {
    let mut job = arguments.set.iter().fold(JobFile::read(&arguments.job)?, JobFile::set).load()?;
    job.plan_mut().leave_cluster();
    job.plan_mut().settings.checkpoints.store = None;
    if job.plan().settings.state.backend == StateBackend::Disk {
        allocator::be_frugal();
    }
    let (substitutes, results) = (substitutes(job.plan(), arguments)?, Tally::default());
    let (tally, summed) = (results.clone(), summed_columns(job.plan(), arguments)?);
    job.substitute_bindings(move |step, usual| match usual {
        Binding::Sink(sink) => Binding::Sink(tally.watch(sink, summed.get(&step.name).copied())),
        _ => substitutes.get(&step.name).cloned().unwrap_or(usual),
    });

    let scratch = tempfile::tempdir().context("cannot make a throwaway folder; set TMPDIR")?;
    let mut options = RunOptions::default();
    options.state_dir = Some(scratch.path().join("state"));
    options.earlier_output = Some(EarlierOutput::Keep);
    let run = job.prepare(options)?;

    let baseline_memory_bytes = usage::settle_memory();
    let (start, cpu_before) = (Instant::now(), usage::cpu_time());
    let summary = run.complete()?;
    let (elapsed, cpu) = (start.elapsed(), usage::cpu_time() - cpu_before);
    ensure!(summary.restarts == 0, "the job restarted, so some rows were counted twice");
    ensure!(summary.checkpoints.failed == 0, "a checkpoint failed, so the run did not pay for it");
    Ok(json!({
        "rows": summary.rows_read(),
        "cpu_seconds": cpu.as_secs_f64(),
        "seconds": elapsed.as_secs_f64(),
        "peak_memory_bytes": usage::peak_memory_bytes(),
        "baseline_memory_bytes": baseline_memory_bytes,
        "results": results.net(),
    }))
}

/// Where the column of `--sum` is, by sink.
fn summed_columns(plan: &Plan, arguments: &Arguments) -> Result<HashMap<String, usize>> {
    let Some(name) = &arguments.sum else { return Ok(HashMap::new()) };
    let wanted = Field::new(name, ColumnType::Int64);
    let sinks = plan.logical.steps.iter().filter_map(|step| step.sink());
    let places = sinks.map(|sink| {
        let place = sink.schema.iter().position(|field| *field == wanted);
        Ok((sink.name.to_owned(), place.with_context(|| format!("step `{}` has no int64 column `{name}`", sink.name))?))
    });
    places.collect()
}

/// The sources and modules that the arguments replace, by step.
fn substitutes(plan: &Plan, arguments: &Arguments) -> Result<HashMap<String, Binding>> {
    let steps = &plan.logical.steps;
    ensure!(
        arguments.laps.is_none()
            || steps.iter().any(|step| matches!(&step.kind, StepKind::Source(it) if replay::takes(it))),
        "--laps needs a source of type `nexmark`"
    );
    let mut bindings = HashMap::new();
    for (step, placed) in steps.iter().zip(&plan.physical.steps) {
        let part = match (&step.kind, arguments.laps, step.module_call()) {
            (StepKind::Source(spec), Some(laps), _) if replay::takes(spec) => {
                replay::source(spec, plan.physical.chains[placed.chain].parallelism, laps).map(Binding::Source)
            }
            (_, _, Some(call)) if arguments.native => native::module(call).map(Binding::Module),
            _ => continue,
        };
        bindings.insert(step.name.clone(), part.with_context(|| format!("step `{}`", step.name))?);
    }
    Ok(bindings)
}
