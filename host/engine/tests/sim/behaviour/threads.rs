//! The real pool and the real clock.

use std::sync::Arc;

use wasmill_api::SystemClock;
use wasmill_checkpoint::StartFrom;
use wasmill_engine::run::{Outcome, RunHandle, run};

use super::*;
use crate::harness::Sim;

#[test]
fn two_hundred_subtasks_run_on_four_threads() {
    let rows = |split: i64| (0..50).map(move |index| Row { key: split * 10 + index % 10, ..at(index) });
    let script = Script { splits: (0..200).map(|split| Split::file(rows(split))).collect(), ..Script::default() };
    let keys = format!("parallelism = 200; max-parallelism = 256; workers = 4; buffer = '1KiB'; {OFTEN}");
    let mut sim = Sim::new(0);
    let job = sim.job(&keyed_job(&keys, script, TIMED, counter()), Arc::new(SystemClock::default()));
    assert_eq!(run(&job, sim.options(StartFrom::Latest), &RunHandle::default()), Ok(Outcome::Finished));
    let counted = sim.committed("out").into_iter().map(|row| ["key", "id", "count"].map(|column| row.number(column)));
    assert_eq!(sorted(counted), sorted((0..200).flat_map(rows).map(|row| [row.key, row.id, row.id / 10 + 1])));
}
