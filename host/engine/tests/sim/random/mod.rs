//! The random simulation. `docs/testing.md` says how to rerun a seed.

mod deploy;
mod generate;
pub mod graph;
mod input;
mod life;
mod operators;
mod requests;
mod verify;

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use parking_lot::Mutex;

use self::life::live;
use crate::harness::Tally;

const DEFAULT_SEEDS: u64 = 2_000;

/// Each must happen at least once for every so many seeds, or the simulation has stopped testing it.
const EXERCISED: &[(&str, u64)] = &[
    ("crashes", 2),
    ("crashes in a call", 10),
    ("unsynced writes lost", 10),
    ("stops", 10),
    ("savepoints", 50),
    ("restores of state", 10),
    ("rescales of state", 10),
    ("restores of rows in flight", 20),
    ("rescales of rows in flight", 25),
    ("restores of rows in flight after a restore of them", 250),
    ("restarts in process", 10),
    ("storage faults", 10),
    ("calls to disk", 1),
    ("disk faults", 50),
    ("sink faults", 10),
    ("source faults", 20),
    ("slow writes", 10),
    ("timeouts", 10),
    ("compactions", 20),
    ("swaps", 20),
    ("swaps that migrate", 100),
    ("swaps that widen", 100),
    ("swaps of an aggregate", 200),
    ("swaps with rows on both sides", 50),
    ("swaps refused beforehand", 50),
    ("swaps refused by the job", 100),
    ("swaps that failed", 100),
    ("swaps that timed out", 200),
    ("swaps stored despite an error", 1_000),
    ("swaps lost in a crash", 100),
    ("swaps kept without an answer", 1_000),
    ("probations passed", 100),
    ("probations that met the end", 1_000),
    ("probations failed on a row", 500),
    ("probations rolled back", 200),
    ("stops in probation", 200),
    ("crashes in probation", 200),
    ("live rescales", 50),
    ("checkpoints on request", 200),
    ("two requests at once", 50),
    ("windows whose late rows were read", 40),
    ("windows that dropped rows", 40),
    ("dropped rows that an earlier process counted", 100),
    ("stale rows that were on time", 100),
    ("times too far ahead", 20),
    ("idle splits that resumed", 20),
    ("tables of changes", 20),
    ("transforms", 20),
    ("lookups", 20),
    ("times that a transform gave", 20),
    ("joins within an interval", 50),
    ("joins as of a time", 200),
    ("joins of tables", 20),
    ("aggregates of a changelog", 20),
    ("windows over a changelog", 50),
    ("windows that were revised", 200),
];

fn pick<T, const CHOICES: usize>(rng: &mut Rng, choices: [T; CHOICES]) -> T {
    rng.choice(choices).expect("there is something to choose from")
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn random_jobs_commit_each_row_once_and_in_order() {
    if let Some(seed) = variable("WASMILL_SEED") {
        println!("{:#?}", live(seed, true).1);
        return;
    }
    let seeds = variable("WASMILL_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let (next, first_failure, total) = (AtomicU64::new(0), AtomicU64::new(seeds), Mutex::new(Tally::new()));
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&it| it < first_failure.load(Relaxed))
        {
            match catch_unwind(|| live(seed, false)) {
                Ok((_, tally)) => {
                    tally.into_iter().for_each(|(what, count)| *total.lock().entry(what).or_default() += count)
                }
                Err(_) => {
                    println!("that was seed {seed}");
                    first_failure.fetch_min(seed, Relaxed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (seed, total) = (first_failure.into_inner(), total.into_inner());
    assert!(seed == seeds, "seed {seed} failed; to run it alone, set WASMILL_SEED={seed}");
    println!("{total:#?}");
    for &(what, one_in) in EXERCISED {
        let count = total.get(what).copied().unwrap_or(0);
        // A short run may miss anything by chance.
        assert!(count >= seeds.saturating_sub(100) / one_in, "only {count} {what} in {seeds} seeds");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let traces = || (0..30).map(|seed| live(seed, false).0).collect::<Vec<_>>();
    let mut first = traces();
    assert_eq!(first, traces());
    first.sort_unstable();
    assert!(first.is_sorted_by(|a, b| a < b), "different seeds give different traces");
}
