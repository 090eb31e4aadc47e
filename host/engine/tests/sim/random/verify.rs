//! Shows the checkers what a finished job committed.

use super::deploy::has_errors;
use super::generate::Graph;
use super::graph::{Kind, Step};
use crate::check::ledger::{self, Audit};
use crate::check::model::Outcome;
use crate::check::{exactly_once, order};
use crate::harness::{Row, Sim, Written};

pub fn verify(graph: &Graph, sim: &Sim) -> Result<(), String> {
    let mut steps = graph.steps.iter().zip(&graph.outcomes).enumerate();
    steps.try_for_each(|(index, (step, outcome))| {
        verify_step(&format!("s{index}"), step, outcome, sim).map_err(|error| format!("step s{index}: {error}"))
    })
}

fn verify_step(name: &str, step: &Step, outcome: &Outcome, sim: &Sim) -> Result<(), String> {
    if has_errors(&step.kind) {
        exactly_once::check(outcome.errors.clone(), sim.committed(&format!("{name}-errors")).iter().map(failed_id))?;
    }
    let rows: Vec<Row> = match step.kind {
        Kind::Sink => sim.committed(name).iter().map(|written| row(written, written.time.unwrap_or(0))).collect(),
        Kind::Ledger { entries, .. } => {
            let audits: Vec<Audit> = sim.committed(&format!("{name}-audit")).iter().map(audit).collect();
            ledger::check(&audits, entries)?;
            audits.iter().map(|audit| audit.row).collect()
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

fn audit(written: &Written) -> Audit {
    let [time, count, total, last_odd, entry] =
        ["time", "count", "total", "last_odd", "entry"].map(|column| written.number(column));
    Audit { row: row(written, time), count, total, last_odd, entry }
}

fn failed_id(written: &Written) -> i64 {
    let decoded = || serde_json::from_str::<serde_json::Value>(written.text("record")).ok()?["id"].as_i64();
    written.text("raw").parse().ok().or_else(decoded).expect("an error holds its row")
}
