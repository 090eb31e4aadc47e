//! Shows the checkers what a finished job committed.

use wasmill_api::change::INSERT;

use super::deploy::has_errors;
use super::generate::Graph;
use super::graph::{Form, Kind, Late, STALE, Step};
use crate::check::ledger::{self, Audit};
use crate::check::model::{Outcome, arriving, outcome};
use crate::check::{aggregates, changelog, exactly_once, joins, late, order};
use crate::harness::{Row, Script, Sim, Written};

pub fn verify(graph: &Graph, sim: &Sim) -> Result<(), String> {
    let mut outcomes = Vec::new();
    for (index, step) in graph.steps.iter().enumerate() {
        let name = format!("s{index}");
        let verified = verify_late_rows(&name, step, &outcomes, sim).and_then(|stale_windows| {
            let outcome = outcome(step, &outcomes, stale_windows);
            verify_step(&name, step, &outcome, sim).map(|()| outcome)
        });
        outcomes.push(verified.map_err(|error| format!("step {name}: {error}"))?);
    }
    Ok(())
}

/// Returns what a window has made of its stale rows, if some may have been late.
fn verify_late_rows(name: &str, step: &Step, earlier: &[Outcome], sim: &Sim) -> Result<Option<Vec<Row>>, String> {
    let Kind::Window { shape, late: rule @ (Late::Read | Late::Drop), .. } = step.kind else { return Ok(None) };
    let is_stale = |row: &Row| row.time < STALE;
    let stale: Vec<Row> = arriving(&step.inputs[0], earlier).iter().map(|it| it.row).filter(is_stale).collect();
    let (dropped, world) = (stored_count(name, sim), &sim.world);
    let windows = if rule == Late::Read {
        let late = timed_rows(&sim.committed(&format!("{name}-late")));
        world.add("windows whose late rows were read", (!late.is_empty()).into());
        if dropped > 0 {
            return Err(format!("{dropped} rows count as dropped, though they are read"));
        }
        late::check_read(stale, &late, shape)?
    } else {
        world.add("windows that dropped rows", (dropped > 0).into());
        world.add("dropped rows that an earlier process counted", (dropped > sim.metrics(name).late.get()).into());
        let fired = timed_rows(&sim.committed(&format!("{name}-out"))).into_iter().filter(is_stale).collect();
        late::check_dropped(&stale, fired, dropped, shape)?
    };
    world.add("stale rows that were on time", (!windows.is_empty()).into());
    Ok(Some(windows))
}

/// The late rows that a step has dropped, by the last checkpoint.
fn stored_count(name: &str, sim: &Sim) -> u64 {
    let manifest = sim.storage.newest_manifest();
    let mut steps = manifest["steps"].as_array().into_iter().flatten();
    steps.find(|step| step["name"] == name).and_then(|step| step["late"].as_u64()).expect("a manifest has every step")
}

fn verify_table(script: &Script, committed: &[Written]) -> Result<(), String> {
    let mut changes: Vec<(u8, Row)> = committed.iter().map(|written| (written.change, row(written, 0))).collect();
    changes.sort_by_key(|(_, row)| row.id);
    exactly_once::check(changelog::of_table(script).into_iter().enumerate(), changes.into_iter().enumerate())
}

fn verify_revisions(outcome: &Outcome, committed: &[Written]) -> Result<(), String> {
    let window = |written: &Written| ["key", "window_start", "window_end"].map(|column| written.number(column));
    let changes = committed.iter().zip(timed_rows(committed)).map(|(it, row)| (window(it), it.change, row));
    exactly_once::check(outcome.main.iter().map(|it| it.row), changelog::replay(changes)?)
}

fn verify_step(name: &str, step: &Step, outcome: &Outcome, sim: &Sim) -> Result<(), String> {
    if has_errors(&step.kind) {
        let errors = sim.committed(&format!("{name}-errors"));
        sim.world.add("times too far ahead", errors.iter().any(|error| error.text("kind") == "event-time").into());
        exactly_once::check(outcome.errors.clone(), errors.iter().map(failed_id))?;
    }
    let rows: Vec<Row> = match step.kind {
        Kind::Sink => timed_rows(&sim.committed(name)),
        Kind::Table { ref script, .. } => {
            sim.world.count("tables of changes");
            return verify_table(script, &sim.committed(&format!("{name}-out")));
        }
        Kind::Window { late: Late::Allow, .. } => {
            let committed = sim.committed(&format!("{name}-out"));
            sim.world.add("windows that were revised", committed.iter().any(|row| row.change != INSERT).into());
            return verify_revisions(outcome, &committed);
        }
        Kind::JoinStep { form, .. } => {
            sim.world.count(match form {
                Form::Within { .. } => "joins within an interval",
                Form::AsOf => "joins as of a time",
                Form::Tables => "joins of tables",
            });
            let committed = joins::committed(sim.committed(&format!("{name}-out")));
            return exactly_once::check(&outcome.joined, &committed);
        }
        Kind::Aggregate { then_window } => {
            sim.world.count(if then_window { "windows over a changelog" } else { "aggregates of a changelog" });
            let totals = aggregates::totals(outcome.main.iter().map(|it| (it.row.key, it.row.value)));
            aggregates::check(&totals, sim.committed(&format!("{name}-out")), ["key", "rows", "kinds", "most"])?;
            let sizes = aggregates::totals(totals.iter().map(|&[_, rows, _, most]| (rows, most)));
            return aggregates::check(
                &sizes,
                sim.committed(&format!("{name}-sizes-out")),
                ["rows", "keys", "kinds", "most"],
            );
        }
        Kind::Ledger { entries, .. } => {
            let audits: Vec<Audit> = sim.committed(&format!("{name}-audit")).iter().map(audit).collect();
            ledger::check(&audits, entries)?;
            audits.iter().map(|audit| audit.row).collect()
        }
        Kind::Transform { .. } | Kind::Source { is_parsed: true, .. } => {
            sim.world.count(if step.inputs.is_empty() { "times that a transform gave" } else { "transforms" });
            return Ok(());
        }
        Kind::Ask { .. } => {
            sim.world.count("lookups");
            return Ok(());
        }
        _ => return Ok(()),
    };
    let comparable = |row: Row| if outcome.is_timed { row } else { Row { time: 0, ..row } };
    let expected = outcome.main.iter().map(|it| (comparable(it.row), it.lane));
    let committed = rows.into_iter().map(comparable);
    exactly_once::check(expected.clone().map(|(row, _)| row), committed.clone())?;
    order::check(expected, committed)
}

fn row(written: &Written, time: i64) -> Row {
    Row { key: written.number("key"), id: written.number("id"), value: written.number("value"), time }
}

fn timed_rows(committed: &[Written]) -> Vec<Row> {
    committed.iter().map(|written| row(written, written.time.unwrap_or(0))).collect()
}

fn audit(written: &Written) -> Audit {
    let [time, count, total, last_odd, entry] =
        ["time", "count", "total", "last_odd", "entry"].map(|column| written.number(column));
    Audit { row: row(written, time), count, total, last_odd, entry }
}

fn failed_id(written: &Written) -> i64 {
    let decoded = || serde_json::from_str::<serde_json::Value>(written.text("record")).ok()?["id"].as_i64();
    written.text("raw").parse().ok().or_else(decoded).expect("an error holds its row")
}
