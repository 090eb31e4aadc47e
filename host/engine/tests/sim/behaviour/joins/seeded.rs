//! Random inputs with nulls, disorder and retractions, through crashes, rescales and both back ends.

use std::collections::BTreeSet;

use fastrand::Rng;
use wasmill_engine::run::Outcome;
use wasmill_plan::Port;

use super::*;

const SEEDS: u64 = 50;
const DISORDERED: &str = "event-time = { column = 'time', max-out-of-order = '30us' }";

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// Rows that are often of one time, within the disorder that their source allows unless `has_late`.
fn stream(rng: &mut Rng, keys: i64, has_late: bool) -> Vec<Row> {
    let row = |id: i64| {
        let behind = if has_late && rng.u8(..8) == 0 { rng.i64(0..200) } else { rng.i64(0..=25) };
        let (key, value) = (if rng.u8(..10) == 0 { NULL } else { rng.i64(0..keys) }, pick(rng, [NULL, 1, 2]));
        Row { key, id, value, time: (id * 4 - behind).div_euclid(5) * 5 }
    };
    (0..90).map(row).collect()
}

/// Changes that come in bursts over some tens of milliseconds. The halves of an update come together.
fn in_bursts(rng: &mut Rng, all: impl IntoIterator<Item = (u8, Row)>) -> Split {
    let (mut at, one_in) = (rng.u64(..10), pick(rng, [2, 5, 40]));
    let timed = all.into_iter().map(|(kind, row)| {
        at += u64::from(kind != UPDATE_AFTER && rng.u8(..one_in) == 0);
        (at, kind, row)
    });
    changes(&Vec::from_iter(timed))
}

fn inserts(rng: &mut Rng, rows: &[Row]) -> Split {
    in_bursts(rng, rows.iter().map(|&row| (INSERT, row)))
}

/// Runs a job to its end, with a few crashes, after each of which its parallelism and back end may be others.
fn survived(rng: &mut Rng, sources: [(Split, &str); 2], join: &str, more: impl Fn(JobFile) -> JobFile) -> Sim {
    let mode = pick(rng, ["'aligned'", "'unaligned'", "'unaligned', during-recovery = true"]);
    let file = JobFile::new(&format!("max-parallelism = 4; checkpoints = {{ interval = '2ms', mode = {mode} }}"));
    let [left, right] = sources;
    let file = more(with_join(file.source("l", left.0, left.1).source("r", right.0, right.1), join));
    // A slow sink leaves rows in flight.
    let file =
        file.batch_rows(pick(rng, [2, 7, 8192])).set(format!("sink.out.rate={}", pick(rng, [5_000, 1_000_000_000])));
    let mut sim = Sim::new(rng.u64(..));
    sim.turn_time = std::time::Duration::from_micros(pick(rng, [20, 500]));
    for _ in 0..rng.usize(2..6) {
        sim.disk_budget_bytes = pick(rng, [None, None, Some(0), Some(10_000)]);
        sim.start(&file.clone().set(format!("parallelism={}", rng.usize(1..=3))));
        sim.run_until(|sim| sim.figures().checkpoints_completed > 0 || sim.result().is_some());
        sim.take_steps(rng.usize(..40));
    }
    let result = sim.run();
    assert!(matches!(result, Ok(Outcome::Finished | Outcome::AlreadyFinished)), "{result:?}");
    sim
}

/// Reads the late rows, and adds a window that fails the job if a result is late for it.
fn watched(file: JobFile) -> JobFile {
    file.sink("late", "input = 'join.late'")
        .window("next", None, "input = 'join'; tumble = '1us'")
        .sink("n", "input = 'next'")
}

/// The rows of a side that were not late.
fn on_time(rows: &[Row], side: &str, sim: &Sim) -> Vec<Row> {
    let (late, id) = (sim.committed("late"), if side == "left" { "id" } else { "r_id" });
    let ids = Vec::from_iter(late.iter().filter(|row| row.text("late_side") == side).map(|row| row.number(id)));
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len(), "a row was late twice");
    rows.iter().filter(|row| !ids.contains(&row.id)).copied().collect()
}

#[test]
fn within_agrees_with_the_model() {
    let mut late_rows = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (keys, has_late, join_type) = (pick(rng, [1, 4, 20]), rng.bool(), pick(rng, ["inner", "left", "full"]));
        let [before, after] = [(); 2].map(|()| pick(rng, [0, 5, 40, 300]));
        let [left, right] = [(); 2].map(|()| stream(rng, keys, has_late));
        let join = format!("type = '{join_type}'; within = {{ before = '{before}us', after = '{after}us' }}");
        let sources = [&left, &right].map(|rows| (inserts(rng, rows), DISORDERED));
        let sim = survived(rng, sources, &join, watched);
        let (left, right) = (on_time(&left, "left", &sim), on_time(&right, "right", &sim));
        assert_eq!(
            model::committed(sim.committed("out")),
            model::join(&left, &right, join_type, Some((before, after))),
            "seed {seed}"
        );
        assert!(has_late || sim.committed("late").is_empty(), "seed {seed}");
        late_rows += sim.committed("late").len();
    }
    assert!(late_rows > 0);
}

#[test]
fn as_of_a_stream_of_versions_agrees_with_the_model() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (keys, has_late, join_type) = (pick(rng, [1, 4, 20]), rng.bool(), pick(rng, ["inner", "left"]));
        let [left, right] = [(); 2].map(|()| stream(rng, keys, has_late));
        let sources = [&left, &right].map(|rows| (inserts(rng, rows), DISORDERED));
        let sim = survived(rng, sources, &format!("type = '{join_type}'; {AS_OF}"), watched);
        let versions = Vec::from_iter(on_time(&right, "right", &sim).into_iter().map(|row| (row, false)));
        assert_eq!(
            model::committed(sim.committed("out")),
            model::as_of(&on_time(&left, "left", &sim), &versions, join_type),
            "seed {seed}"
        );
        assert!(has_late || sim.committed("late").is_empty(), "seed {seed}");
    }
}

#[test]
fn as_of_a_changing_table_agrees_with_the_model() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (keys, join_type) = (pick(rng, [1, 4, 20]), pick(rng, ["inner", "left"]));
        let (left, mut versions) = (stream(rng, keys, false), Vec::<(Row, bool)>::new());
        for mut row in stream(rng, keys, false).into_iter().filter(|row| row.key != NULL) {
            let is_there = versions.iter().rfind(|(old, _)| old.key == row.key).is_some_and(|(_, is_gone)| !is_gone);
            let is_deletion = is_there && rng.u8(..4) == 0;
            if is_deletion {
                // A source gives a delete no earlier time than it has reached.
                row.time = versions.iter().map(|(old, _)| old.time).fold(row.time, i64::max);
            }
            versions.push((row, is_deletion));
        }
        let right = versions.iter().map(|&(row, is_deletion)| (if is_deletion { DELETE } else { UPDATE_AFTER }, row));
        let table = format!("{DISORDERED}; {UPSERTS}");
        let sources = [(inserts(rng, &left), DISORDERED), (in_bursts(rng, right), &*table)];
        let sim = survived(rng, sources, &format!("type = '{join_type}'; {AS_OF}"), watched);
        assert_eq!(sim.committed("late"), [], "seed {seed}");
        assert_eq!(model::committed(sim.committed("out")), model::as_of(&left, &versions, join_type), "seed {seed}");
    }
}

/// A side of a join of tables, and the rows that it ends with.
fn table(rng: &mut Rng, keys: i64) -> ((Split, &'static str), Vec<Row>) {
    const BY_ID: &str = "format = 'debezium-json'; primary-key = ['id']";
    let (source, mut live, mut all) = (pick(rng, ["", RETRACTIONS, BY_ID, UPSERTS]), Vec::<Row>::new(), Vec::new());
    for _ in 0..rng.usize(..70) {
        let key = if source != UPSERTS && rng.u8(..10) == 0 { NULL } else { rng.i64(0..keys) };
        let new =
            Row { key, id: rng.i64(0..if source == BY_ID { 12 } else { 3 }), value: pick(rng, [NULL, 1]), time: 0 };
        let old = match source {
            BY_ID => live.iter().position(|old| old.id == new.id),
            UPSERTS => live.iter().position(|old| old.key == new.key),
            RETRACTIONS if !live.is_empty() && rng.u8(..3) > 0 => Some(rng.usize(..live.len())),
            _ => None,
        };
        match old.map(|at| live.swap_remove(at)) {
            Some(old) if rng.bool() => {
                all.push((DELETE, old));
                continue;
            }
            Some(old) if source == RETRACTIONS => all.extend([(UPDATE_BEFORE, old), (UPDATE_AFTER, new)]),
            Some(_) => all.push((UPDATE_AFTER, new)),
            None => all.push((INSERT, new)),
        }
        live.push(new);
    }
    ((in_bursts(rng, all), source), live)
}

#[test]
fn tables_agree_with_the_model_and_with_their_primary_key() {
    let mut keyed = 0;
    for seed in 0..3 * SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (keys, join_type) = (pick(rng, [1, 4, 20]), pick(rng, ["inner", "left", "full"]));
        let [left, right] = [(); 2].map(|()| table(rng, keys));
        let sim = survived(rng, [left.0, right.0], &format!("type = '{join_type}'"), |file| file);
        let rows = model::committed(sim.committed("out"));
        assert_eq!(rows, model::join(&left.1, &right.1, join_type, None), "seed {seed}");

        let job = sim.running();
        let join = job.plan.logical.steps.iter().find(|step| step.name == "join").and_then(|it| it.output(Port::Main));
        let key = &join.expect("a sink reads it").primary_key;
        let place = |name: &String| ["key", "id", "", "r_id"].iter().position(|it| it == name).expect("it is a key");
        let distinct =
            BTreeSet::from_iter(rows.iter().map(|row| Vec::from_iter(key.iter().map(|it| row.0[place(it)]))));
        assert!(key.is_empty() || distinct.len() == rows.len(), "seed {seed}: {key:?} is no key of {rows:?}");
        keyed += u64::from(!key.is_empty());
    }
    assert!(keyed > SEEDS / 4);
}
