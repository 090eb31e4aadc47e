//! Barriers that overtake rows, and restores of those rows.

mod barriers;
mod refusals;
mod restores;
mod shipped_faults;

use std::time::Duration;

use wasmill_checkpoint::summarize;

use super::*;
use crate::harness::Sim;

const UNALIGNED: &str = "checkpoints.interval = '10ms'; checkpoints.mode = 'unaligned'";
const DURING_RECOVERY: &str = "checkpoints.during-recovery=true";

/// Lets channels fill up to `buffer`, as they have when a step that was fast turns slow.
fn roomy(mut file: JobFile) -> JobFile {
    (file.tuning.drain_time, file.tuning.first_credit_rows) = (Duration::from_secs(60), 1 << 30);
    file
}

/// All the rows are there at once, and a [`counter`] takes a millisecond for each.
fn backlogged(rows: i64) -> JobFile {
    roomy(keyed_job(UNALIGNED, Split::file(numbered(0..rows)), TIMED, counter().cost(ms(1))).batch_rows(16))
}

/// In the latest checkpoint.
fn in_flight_bytes(sim: &Sim) -> u64 {
    summarize(&*sim.storage).expect("there is a checkpoint").in_flight_bytes
}

/// Crashes after the next checkpoint, which must have rows in flight, and restores it as `file`.
#[track_caller]
fn crash_into(sim: &mut Sim, file: &JobFile) {
    sim.run_checkpoints(1);
    let stored = in_flight_bytes(sim);
    assert!(stored > 0, "no rows are in flight at {:?}", sim.now());
    sim.start(file);
    sim.run_until(|sim| sim.figures().restored.is_some());
    assert_eq!(sim.figures().restored.map(|restored| restored.in_flight_bytes), Some(stored));
}

/// Crashes into each parallelism in turn, with checkpoints during recovery, and returns what `out` commits.
#[track_caller]
fn rescaled(file: &JobFile, key: &str, parallelisms: &[usize]) -> Vec<Written> {
    let file = file.clone().set(DURING_RECOVERY);
    let mut sim = Sim::of(&file);
    for parallelism in parallelisms {
        crash_into(&mut sim, &file.clone().set(format!("{key}={parallelism}")));
    }
    sim.finish();
    sim.committed("out")
}
