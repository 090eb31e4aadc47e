//! Every aggregate of inserts and of changelogs, against a model that keeps the rows.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_api::Zone;
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_api::text::timestamp;
use wasmill_plan::Port;

use super::job::{CHANGELOG, Change, Job, Row, TABLE, name_of};

const ALL: &str = "key-by = ['key']; aggregate = { rows = 'count', values = 'count(n)', sum = 'sum(n)', \
    least = 'min(n)', most = 'max(s)', low = 'min(x)', texts = 'count(distinct s)', numbers = 'count(distinct n)', \
    about = 'approx_count_distinct(s)', median = 'approx_percentile(n, 0.5)', first = 'first(s)', last = 'last(n)', \
    total = 'sum(x)', mean = 'avg(x)', spread = 'stddev(n)' }";
/// Times are multiples of this, and start three days before New York's clocks go back, and Berlin's have.
const TICK: i64 = 30 * 60_000_000;
const EPOCH: i64 = 1_730_332_800_000_000;
const DAY_TICKS: i64 = 48;

/// A start and an end.
type Bounds = (i64, i64);

fn float(value: Option<f64>) -> Value {
    match value {
        Some(value) if value.is_nan() => json!("NaN"),
        Some(value) if value.is_infinite() => json!(if value > 0.0 { "Infinity" } else { "-Infinity" }),
        other => json!(other),
    }
}

/// Rows are in order of arrival.
fn aggregates(rows: &[Row], is_changelog: bool) -> Value {
    let mut numbers = Vec::from_iter(rows.iter().filter_map(|row| row.n));
    numbers.sort_unstable();
    let (floats, texts) =
        (rows.iter().filter_map(|row| row.x), BTreeSet::from_iter(rows.iter().filter_map(|row| row.s.as_ref())));
    // Over a changelog, ties go by the bytes of the encoded value.
    let by_text = |row: &&Row| (row.time, row.s.clone().filter(|_| is_changelog).map(|text| (text.len(), text)));
    let by_number = |row: &&Row| (row.time, row.n.filter(|_| is_changelog).map(i64::to_le_bytes));
    let (count, sum) = (numbers.len() as i64, numbers.iter().sum::<i64>());
    let spread = (count * numbers.iter().map(|n| n * n).sum::<i64>() - sum * sum) as f64 / (count * (count - 1)) as f64;
    let total = floats.clone().reduce(|a, b| a + b).map(|total| total + 0.0);
    json!({
        "rows": rows.len(), "values": count, "sum": (count > 0).then_some(sum),
        "least": numbers.first(), "most": texts.last(),
        "low": float(floats.clone().min_by(f64::total_cmp)), "texts": texts.len(), "about": texts.len(),
        "numbers": BTreeSet::from_iter(&numbers).len(), "median": numbers.get(numbers.len().saturating_sub(1) / 2),
        "first": rows.iter().filter(|row| row.s.is_some()).min_by_key(by_text).map(|row| &row.s),
        "last": rows.iter().filter(|row| row.n.is_some()).max_by_key(by_number).map(|row| row.n),
        "total": float(total), "mean": float(total.map(|total| total / floats.count() as f64)),
        "spread": (count > 1).then(|| spread.sqrt()),
    })
}

struct Model {
    /// Absent for the aggregate step.
    windows: Option<Vec<Bounds>>,
    lateness: i64,
    watermark: i64,
    rows: BTreeMap<(Option<i64>, Option<Bounds>), Vec<Row>>,
    late: Vec<(i64, u8)>,
}

impl Model {
    /// `row` has the time at which it was counted.
    fn change(&mut self, kind: u8, row: &Row) {
        let holding = self.windows.iter().flatten().filter(|(start, end)| (*start..*end).contains(&row.time));
        let (open, closed): (Vec<Bounds>, Vec<_>) =
            holding.partition(|(_, end)| end - 1 + self.lateness > self.watermark);
        self.late.extend((!closed.is_empty()).then_some((row.id, kind)));
        for bounds in open.into_iter().map(Some).chain(self.windows.is_none().then_some(None)) {
            let rows = self.rows.entry((row.key, bounds)).or_default();
            match kind {
                INSERT | UPDATE_AFTER => rows.push(row.clone()),
                _ => rows.retain(|other| other.id != row.id),
            }
        }
    }

    fn table(&self, is_changelog: bool) -> BTreeMap<String, Value> {
        let rows = self.rows.iter().filter(|(_, rows)| !rows.is_empty()).map(|((key, bounds), rows)| {
            let mut row = aggregates(rows, is_changelog);
            row["key"] = json!(key);
            if let Some((start, end)) = *bounds {
                (row["window_start"], row["window_end"]) = (timestamp(start).into(), timestamp(end).into());
            }
            // Both sides go through text, whose reading may be off in the last digit.
            (name_of(&row), serde_json::from_str(&row.to_string()).unwrap())
        });
        rows.collect()
    }
}

fn any_row(rng: &mut Rng, id: i64, time: i64) -> Row {
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    Row {
        key: Some(rng.i64(0..3)).filter(|&key| key > 0),
        id,
        n: (rng.u8(..6) > 0).then(|| rng.i64(-6..=6) * rng.i64(1..8)),
        x: (rng.u8(..6) > 0).then(|| odd.get(rng.usize(..100)).copied().unwrap_or(f64::from(rng.i8(..)) / 4.0)),
        s: (rng.u8(..6) > 0)
            .then(|| ["", "a", "ab", "b", "é", "a text too long to lie in an entry"][rng.usize(..6)].into()),
        time,
    }
}

/// `shape` gives the step's own keys, and its windows unless it is the aggregate step.
fn check_against_model(seeds: u64, shape: impl Fn(&mut Rng) -> (String, Option<Vec<Bounds>>)) {
    let (mut late, mut deletes) = (0, 0);
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let ((mut keys, windows), source) = (shape(rng), ["", CHANGELOG, TABLE][seed as usize % 3]);
        let lateness = if windows.is_some() && rng.bool() { rng.i64(1..40) * TICK } else { 0 };
        keys.extend((lateness > 0).then(|| format!("; allowed-lateness = '{lateness}us'")));
        let (mut job, is_changelog) = (Job::new(source, &format!("{keys}; {ALL}")).shaken(seed), !source.is_empty());
        let mut model = Model { windows, lateness, watermark: i64::MIN, rows: BTreeMap::new(), late: Vec::new() };
        let (mut live, mut now, mut ids, disorder) = (Vec::<Row>::new(), EPOCH, 0.., rng.i64(1..40));
        for _ in 0..rng.usize(1..16) {
            let mut changes: Vec<Change> = Vec::new();
            model.watermark = now;
            for _ in 0..rng.usize(1..12) {
                let time = now + rng.i64(-disorder / 3..=disorder) * TICK;
                // Recent rows change most.
                let old = (is_changelog && !live.is_empty() && rng.bool())
                    .then(|| rng.usize(live.len().saturating_sub(8)..live.len()));
                let (old, is_delete) = (old.map(|at| live.remove(at)), rng.bool());
                if let Some(old) = &old {
                    let kind = if is_delete { DELETE } else { UPDATE_BEFORE };
                    model.change(kind, old);
                    changes.push((kind, Row { time: if rng.bool() { time } else { old.time }, ..old.clone() }));
                }
                if old.is_none() || !is_delete {
                    let (kind, id) = old.map_or_else(|| (INSERT, ids.next().unwrap()), |old| (UPDATE_AFTER, old.id));
                    let new = any_row(rng, id, time);
                    model.change(kind, &new);
                    changes.push((kind, new.clone()));
                    live.push(new);
                }
            }
            job.rig.tick(now);
            let known = job.emitted(Port::Main).len();
            job.feed(&changes);
            if model.windows.is_none() {
                assert_eq!(job.table(), model.table(is_changelog), "seed {seed}, {source}");
                assert!(job.emitted(Port::Main)[known..].iter().all(|row| row.time > Some(now)), "seed {seed}");
            }
            now += rng.i64(0..20) * TICK;
        }
        if model.windows.is_none() && is_changelog {
            live.iter().for_each(|row| model.change(DELETE, row));
            job.feed(&Vec::from_iter(live.into_iter().map(|row| (DELETE, row))));
        }
        if model.windows.is_some() || is_changelog {
            job.rig.drain();
        }
        let mut set_aside =
            Vec::from_iter(job.emitted(Port::Late).iter().map(|it| (it.row["id"].as_i64().unwrap(), it.change)));
        set_aside.sort_unstable();
        model.late.sort_unstable();
        assert_eq!(
            (job.table(), &set_aside),
            (model.table(is_changelog), &model.late),
            "seed {seed}, {source}; {keys}"
        );
        assert!(job.emitted(Port::Errors).is_empty(), "seed {seed}");
        late += set_aside.len();
        deletes += job.emitted(Port::Main).iter().filter(|row| row.change == DELETE).count();
    }
    assert!(deletes > 0 && (late > 0) == shape(&mut Rng::with_seed(0)).1.is_some(), "{deletes} deletes, {late} late");
}

/// Every instant at which a window here may start or end.
fn instants() -> impl Iterator<Item = i64> {
    (-10 * DAY_TICKS..20 * DAY_TICKS).map(|tick| EPOCH + tick * TICK)
}

fn hops(size: i64, slide: i64) -> (String, Option<Vec<Bounds>>) {
    let starts = instants().filter(|start| start % (slide * TICK) == 0);
    let keys = format!("hop = {{ size = '{}m', slide = '{}m' }}", size * 30, slide * 30);
    (keys, Some(starts.map(|start| (start, start + size * TICK)).collect()))
}

#[test]
fn the_aggregate_step_matches_the_model() {
    check_against_model(30, |_| (String::new(), None));
}

#[test]
fn tumbles_of_changelogs_match_the_model() {
    check_against_model(30, |rng| {
        let size = rng.i64(1..40);
        hops(size, size)
    });
}

#[test]
fn hops_of_changelogs_match_the_model() {
    check_against_model(30, |rng| {
        let slide = rng.i64(4..15);
        hops(slide + rng.i64(1..40), slide)
    });
}

#[test]
fn hops_of_changelogs_that_are_long_enough_for_blocks_match_the_model() {
    check_against_model(6, |rng| hops(rng.i64(70..90), 1));
}

#[test]
fn local_windows_match_a_model_that_watches_the_clock() {
    check_against_model(30, |rng| {
        let zone = ["America/New_York", "America/Havana", "Asia/Kolkata", "Europe/Berlin"][rng.usize(..4)];
        let (slide, offset) = ([6, 12, 48][rng.usize(..3)], rng.i64(-4..8));
        let (size, rules) = (slide * rng.i64(2..7) / 2, zone.parse::<Zone>().unwrap());
        let when = |local: i64| instants().find(|&instant| rules.local(instant) >= local).unwrap();
        let starts = instants()
            .filter(|local| (local / TICK - offset) % slide == 0)
            .filter(|local| (-5..13).contains(&((local - EPOCH) / TICK / DAY_TICKS)));
        let windows = starts.map(|local| (when(local), when(local + size * TICK)));
        let [size, slide, offset] = [size, slide, offset].map(|ticks| ticks * 30);
        let keys =
            format!("hop = {{ size = '{size}m', slide = '{slide}m' }}; offset = '{offset}m'; time-zone = '{zone}'");
        (keys, Some(windows.collect()))
    });
}
