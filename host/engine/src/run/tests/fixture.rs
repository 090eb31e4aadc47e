//! A committed checkpoint of format 1, which every later release must restore.

use std::fs;
use std::path::PathBuf;

use wasmill_checkpoint::DumpOptions;
use wasmill_checkpoint::catalog::FOLDERS;

use super::memory::Memory;
use super::rig::{Process, Rig, SECOND, dumped};

const EVERY_STORE: &str = r#"
    parallelism = 2
    max-parallelism = 4
    checkpoints = { interval = "1s", retain = 1 }
    source.rules = { type = "file", path = "rules.csv", columns = { n = "int64" } }
    operator.updates = { input = "table", key-by = ["key"], module = "counter.wasm" }
    sink.counts-out = { input = "counts", type = "discard" }
    sink.sums-out = { input = "sums", type = "discard" }
    sink.updates-out = { input = "updates", type = "discard" }
    sink.recent-out = { input = "recent", type = "discard", select = ["key"] }

    [source.rows]
    type = "file"
    path = "rows.csv"
    columns = { key = "int64", n = "int64", at = "timestamp" }
    event-time = { column = "at", max-out-of-order = "0s" }

    [source.table]
    type = "file"
    path = "table.json"
    format = "debezium-json"
    columns = { key = "int64", n = "int64" }
    primary-key = ["key"]
    upsert = true

    [operator.counts]
    module = "counter.wasm"
    inputs.rows = { from = "rows", key-by = ["key"] }
    inputs.rules = { from = "rules", exchange = "broadcast" }

    [window.sums]
    input = "rows"
    key-by = ["key"]
    tumble = "10s"
    allowed-lateness = "20s"
    aggregate = { total = "sum(n)" }

    [window.recent]
    input = "rows"
    key-by = ["key"]
    time = "processing"
    tumble = "1s"
    aggregate = { rows = "count" }
"#;

/// The job after two checkpoints, with what it has committed forgotten.
fn halfway() -> (Rig, Process) {
    let mut rig = Rig::new(&[]);
    rig.text = EVERY_STORE.into();
    let mut process = rig.start();
    for rows in [0..22, 22..24] {
        rig.feed(rows.map(|n| n % 11));
        process.checkpoint();
    }
    rig.world.lock().committed.clear();
    (rig, process)
}

#[test]
fn the_committed_checkpoint_restores_every_kind_of_store() {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-1");
    let (unbroken, process) = halfway();
    // Only for a format that has no fixture yet: a released one must stay as it is.
    if std::env::var_os("WASMILL_WRITE_FIXTURE").is_some() {
        for (name, contents) in unbroken.storage.contents() {
            fs::create_dir_all(folder.join(&name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), contents).unwrap();
        }
    }
    let paths =
        FOLDERS.iter().flat_map(|name| fs::read_dir(folder.join(name)).unwrap()).map(|entry| entry.unwrap().path());
    let file =
        |path: PathBuf| (path.strip_prefix(&folder).unwrap().to_str().unwrap().into(), fs::read(path).unwrap().into());
    let (mut restored, _) = halfway();
    restored.storage = Memory::holding(paths.map(file).collect()).into();

    let mut stores: Vec<_> = restored.summary().steps.into_iter().flat_map(|step| step.stores).collect();
    stores.retain(|store| store.entries > 0);
    let mut names: Vec<_> = stores.iter().map(|store| &store.name[..]).collect();
    names.sort_unstable();
    names.dedup();
    assert_eq!(
        names.join(" "),
        "broadcast:rules map:seen rows timers:event timers:processing value:count \
         window:accumulators window:clock window:keys window:results"
    );
    let lines = dumped(&*restored.storage, DumpOptions { step: Some("counts"), ..DumpOptions::default() }).unwrap();
    for entry in [
        r#""value:count","key":{"key":1},"subkey":"","value":"0300000000000000","version":1,"expires":null}"#,
        r#""broadcast:rules","key":null,"subkey":"0000000000000017","value":"0000000000000017","version":1,"expires":null}"#,
        r#""timers:event","key":{"key":1},"time":"2005-09-05T05:58:26.842624Z","tag":"74"}"#,
    ] {
        assert!(lines.contains(&format!(r#"{{"step":"counts","state":{entry}"#)), "{entry} is not in {lines:#?}");
    }

    restored.set(&["parallelism=3"]);
    let mut resumed = restored.start();
    // The two wall clocks must agree, for the windows on processing time.
    resumed.pass(2 * SECOND);
    for (rig, process) in [(&unbroken, process), (&restored, resumed)] {
        rig.feed(0..6);
        process.finish().unwrap();
    }
    assert!(restored.output().contains(&r#"{"key":1,"count":-4030}"#.into()), "{:#?}", restored.output());
    assert_eq!(restored.output(), unbroken.output());
}
