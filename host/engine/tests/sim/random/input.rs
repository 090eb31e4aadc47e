//! Makes the sources of a random job, with what they read.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};

use super::graph::{IDLE_MICROS, Kind, STALE};
use super::pick;
use crate::harness::{NULL, Record, Row, START_MICROS, Script, Split};

/// No split's times climb this far.
const LAST_TIME: i64 = 200_000;
/// Further ahead of the clock than `max-future` allows by default.
const WRONG_TIME: i64 = START_MICROS + 25 * 3_600_000_000;

pub fn source(rng: &mut Rng, first_id: i64, keys: i64, may_idle: bool) -> Kind {
    let disorder = pick(rng, [None, Some(0), Some(0), Some(2_000), Some(10_000)]);
    let (splits, has_bad_records) = (rng.i64(1..=4), rng.u8(..4) == 0);
    let (has_stale_rows, idles) = (disorder.is_some() && rng.bool(), disorder.is_some() && may_idle && rng.bool());
    let pause_micros = pick(rng, [0, 0, 1_000, 5_000]);
    let split = |index: i64| {
        let (mut split, mut arrival) = (Split::default(), Duration::ZERO);
        let (mut greatest, mut has_time) = (rng.i64(-40..40) * 500, false);
        let rows = rng.usize(0..=100 / splits as usize);
        let idles_at = rng.usize(..=rows + rows / 2);
        for (place, id) in (first_id + index * 1_000..).take(rows).enumerate() {
            if idles && place == idles_at {
                arrival += Duration::from_micros(rng.u64(IDLE_MICROS..IDLE_MICROS * 5));
            } else if rng.u8(..3) == 0 {
                arrival += Duration::from_micros(rng.u64(0..=pause_micros));
            }
            greatest += rng.i64(0..4) * 500;
            let key = if rng.u8(..20) == 0 { NULL } else { rng.i64(0..keys) };
            let time = match rng.u8(..10) {
                0 if has_bad_records && (disorder.is_none() || rng.bool()) => {
                    split = split.record(arrival, Record::Bad(id));
                    continue;
                }
                0 if has_bad_records => WRONG_TIME,
                // A stale row that came first would set a watermark among the others.
                1 | 2 if has_stale_rows && has_time => 2 * STALE + rng.i64(0..20) * 500,
                _ if idles && splits > 1 && place >= idles_at => LAST_TIME,
                _ => greatest - rng.i64(0..=disorder.unwrap_or(0) / 500) * 500,
            };
            has_time |= time != WRONG_TIME;
            split = split.rows(arrival, [Row { key, id, value: rng.i64(0..100), time }]);
        }
        split.end(arrival + Duration::from_micros(rng.u64(0..=pause_micros)))
    };
    let splits = (0..splits).map(split).collect();
    let is_parsed = disorder.is_some() && !idles && rng.u8(..4) == 0;
    Kind::Source { script: script(rng, splits), disorder, idles, is_parsed }
}

/// Each row's changes are in one split.
pub fn table(rng: &mut Rng) -> Kind {
    let (upserts, splits, ids) = (rng.bool(), rng.i64(1..=3), pick(rng, [1, 4, 10]));
    let split = |index: i64| {
        let (mut split, mut arrival, mut live) = (Split::default(), Duration::ZERO, BTreeMap::new());
        for _ in 0..rng.usize(..30) {
            arrival += Duration::from_micros(pick(rng, [0, 0, 1_000]));
            let id = index * 1_000 + rng.i64(0..ids);
            let row = Row { key: rng.i64(0..5), id, value: rng.i64(0..100), time: 0 };
            let changes = match (live.insert(id, row), rng.u8(..4)) {
                (old, 0) if old.is_some() || upserts => {
                    live.remove(&id);
                    vec![(DELETE, old.filter(|_| !upserts).unwrap_or(Row { key: NULL, value: NULL, ..row }))]
                }
                _ if upserts => vec![(pick(rng, [INSERT, UPDATE_AFTER]), row)],
                (Some(old), _) => vec![(UPDATE_BEFORE, old), (UPDATE_AFTER, row)],
                (None, _) => vec![(INSERT, row)],
            };
            split.records.extend(changes.into_iter().map(|(change, row)| (arrival, Record::Row(change, row))));
        }
        split.end(arrival)
    };
    let splits = (0..splits).map(split).collect();
    Kind::Table { script: script(rng, splits), upserts, is_keyed: rng.bool() }
}

fn script(rng: &mut Rng, splits: Vec<Split>) -> Script {
    Script { splits, interleaves: rng.bool(), sized: rng.bool(), polls: rng.bool() }
}
