//! The window and aggregate steps against plain models, and their edge cases by name.

mod aggregates;
mod calendars;
mod changes;
mod edges;
mod fake;
mod job;
mod model;
mod rig;

use fastrand::Rng;
use wasmill_api::TimeDomain;
use wasmill_plan::WindowShape;

use self::fake::{FAILS_ADD, FAILS_FINISH, TRAPS_ADD};
use self::model::Model;
use self::rig::{Outcome, Rig, Row, Setup, hop, session};

/// Runs random rows through the step and the model, with random batches, parallelism, back ends and restores.
fn check_against_model(seeds: u64, domain: TimeDomain, shape: impl Fn(&mut Rng) -> WindowShape) {
    let mut seen = Outcome::default();
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let lateness = if domain == TimeDomain::Event && rng.bool() { rng.i64(1..40) } else { 0 };
        let (shape, module, global) = (shape(rng), rng.bool(), rng.u8(..5) == 0);
        let setup = Setup { shape, domain, lateness, module, global, distinct: !module && seed % 3 > 0 };
        let (mut rig, mut model) = (Rig::new(setup).shaken(seed), Model::new(setup));
        let (keys, disorder, pace) = (rng.i64(1..6), rng.i64(1..120), rng.i64(2..40));
        let (fails, mut now) = (setup.module && rng.bool(), rng.i64(-300..0));
        for _ in 0..rng.usize(1..25) {
            let row = |_| Row {
                key: Some(rng.i64(0..keys)).filter(|&key| key != 3 && !setup.global),
                time: now + rng.i64(-disorder / 2..=disorder) * if rng.u8(..20) == 0 { 4 } else { 1 },
                value: match rng.u8(..60) {
                    choice @ 0..3 if fails => Some([FAILS_ADD, TRAPS_ADD, FAILS_FINISH][usize::from(choice)]),
                    3..10 => None,
                    _ => Some(rng.i64(-50..50) / if setup.distinct { 12 } else { 1 }),
                },
            };
            let rows: Vec<Row> = (0..20 - seed % 20).map(row).collect();
            rig.tick(now);
            model.tick(now);
            rig.rows(&rows);
            rows.iter().for_each(|&row| model.row(row));
            now += rng.i64(0..pace) * if rng.u8(..15) == 0 { 20 } else { 1 };
        }
        let outcome = rig.finish();
        assert_eq!(outcome, model.finish(), "seed {seed}, {setup:?}");
        seen.late.extend(outcome.late);
        seen.errors.extend(outcome.errors);
        seen.windows.extend(outcome.windows);
    }
    assert!(!seen.windows.is_empty() && !seen.errors.is_empty());
    assert_eq!(seen.late.is_empty(), domain == TimeDomain::Processing);
}

fn any_hop(rng: &mut Rng) -> WindowShape {
    hop(rng.i64(1..50), rng.i64(1..25), rng.i64(-30..30))
}

fn any_session(rng: &mut Rng) -> WindowShape {
    session(rng.i64(1..15))
}

#[test]
fn tumbling_windows_match_the_model() {
    check_against_model(120, TimeDomain::Event, |rng| {
        let size = rng.i64(1..30);
        hop(size, size, rng.i64(-40..40))
    });
}

#[test]
fn hopping_windows_match_the_model() {
    check_against_model(120, TimeDomain::Event, any_hop);
}

#[test]
fn hops_long_enough_for_blocks_match_the_model() {
    check_against_model(20, TimeDomain::Event, |rng| hop(rng.i64(64..90), 1, 0));
}

#[test]
fn sessions_match_the_model() {
    check_against_model(120, TimeDomain::Event, any_session);
}

#[test]
fn processing_time_hops_match_the_model() {
    check_against_model(120, TimeDomain::Processing, any_hop);
}

#[test]
fn processing_time_sessions_match_the_model() {
    check_against_model(120, TimeDomain::Processing, any_session);
}
