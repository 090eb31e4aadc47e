//! State with a time to live.

use wasmill_engine::checkpoint::summarize;
use wasmill_plan::{TimeDomain, Ttl};

use super::*;
use crate::harness::Sim;

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Processing, TimeDomain::Event];

/// Reports the value state and the map's entries 1 and 2, each 0 if absent. Then a row of value 1 or
/// 2 writes its id to the value state and to that entry. All of them live for 100 ms.
fn memory(domain: TimeDomain) -> Logic {
    let ttl = Some(Ttl { micros: 100 * MILLISECOND, domain });
    let logic = Logic::new(|cx, row| {
        let scanned = cx.scan(1, 2).pop().map(|(_, value)| value);
        cx.emit(0, &[cx.value(0), cx.get(1, &[1]), scanned].map(|held| held.map_or(0, |held| held[0])));
        if row.value > 0 {
            cx.set_value(0, Some(&[row.id]));
            cx.put(1, &[row.value], Some(&[row.id]));
        }
    });
    logic.output("", Keeps::Row, &["held", "one", "two"]).state(StateKind::Value, ttl).state(StateKind::Map, ttl)
}

/// Adds a row at a millisecond of both clocks, after a row of another key that brings the watermark there.
fn then(split: Split, (millisecond, row): (i64, Row)) -> Split {
    let (arrival, time) = (ms(millisecond as u64), millisecond * MILLISECOND);
    split.rows(arrival, [Row { key: -1, id: 0, value: 0, time }]).rows(arrival + ms(1), [Row { time, ..row }])
}

#[test]
pub fn state_is_hidden_once_expired_and_renewed_only_by_a_write_to_that_entry() {
    let rows = [(10, 1), (60, 2), (105, 0), (115, 0), (155, 0), (165, 0)];
    let split = rows.map(|(id, value)| (id, Row { id, value, ..at(0) })).into_iter().fold(Split::default(), then);
    for domain in DOMAINS {
        let file = keyed_job(OFTEN, split.clone(), TIMED, memory(domain));
        let mut sim = Sim::of(&file);
        sim.run_to(ms(95));
        sim.start(&file.set("parallelism=2"));
        sim.run_to(ms(200));
        let committed = sim.committed("out");
        let of_key = committed.iter().filter(|row| row.number("key") == 0);
        let read: Vec<_> = of_key.map(|row| ["held", "one", "two"].map(|column| row.number(column))).collect();
        assert_eq!(read, [[0, 0, 0], [10, 10, 0], [60, 10, 60], [60, 0, 60], [60, 0, 60], [0, 0, 0]], "{domain:?}");
    }
}

#[test]
pub fn state_on_event_time_outlives_any_wait_on_the_wall_clock() {
    let split = Split::default().rows(ms(0), [at(5)]).rows(ms(5_000), [at(6)]).end(ms(0));
    let sim = Sim::finished(&keyed_job("", split, TIMED, memory(TimeDomain::Event)));
    assert_eq!(column(&sim.committed("out"), "held"), [0, 5]);
}

#[test]
pub fn the_space_of_expired_state_comes_back_though_no_key_is_read_again() {
    for domain in DOMAINS {
        let split = Split::default().rows(ms(0), (0..500).map(|key| Row { key, ..at(0) }));
        let split = then(split, (150, Row { key: -1, value: 0, ..at(0) }));
        let mut sim = Sim::of(&keyed_job("checkpoints.interval = '50ms'", split, TIMED, memory(domain)));
        let stored = |sim: &Sim| summarize(&*sim.storage).map(|summary| (summary.entries, summary.stored_bytes > 0));
        sim.run_checkpoints(1);
        assert_eq!(stored(&sim), Ok((1_000, true)));
        sim.run_to(ms(500));
        assert_eq!(stored(&sim), Ok((0, false)), "{domain:?}");
    }
}
