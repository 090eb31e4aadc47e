//! Restoring into a job that has changed.

use wasmill_checkpoint::DumpOptions;

use super::rig::{JOB, Rig, dumped};
use crate::run::Outcome;

const WINDOW: &str = r#"
    [window.sums]
    input = "rows"
    key-by = ["key"]
    tumble = "10s"
    aggregate = { total = "sum(n)" }
    [sink.sums-out]
    input = "sums"
    type = "discard"
"#;

fn stopped(text: &str) -> Rig {
    let mut rig = Rig::new(&[]);
    rig.text = text.into();
    rig.feed((0..25).map(|n| n % 5));
    let mut process = rig.start();
    process.checkpoint();
    assert_eq!(process.stop(), Ok(Outcome::Stopped));
    rig
}

#[test]
fn a_change_that_state_cannot_survive_is_refused_by_name() {
    let text = format!("{JOB}{WINDOW}");
    for (change, step, reason) in [
        ("max-parallelism=16", "counts", "`max-parallelism` has changed from 8 to 16"),
        ("operator.counts.key-by=['at']", "counts", "its key has changed from `(int64)` to `(timestamp)`"),
        ("operator.counts.config.version=2", "counts", "the 5 stored values of version 1"),
        ("operator.counts.config.state=other", "counts", "no longer has the store `value:count`"),
        ("source.rows.split-size=1MiB", "rows", "its split-size has changed from `unset` to `1048576 bytes`"),
        ("window.sums.tumble=20s", "sums", "its window shape has changed"),
        ("window.sums.time=processing", "sums", "its time has changed from `event` to `processing`"),
        ("window.sums.allowed-lateness=1s", "sums", "its allowed-lateness has changed"),
        ("window.sums.aggregate.total=max(n)", "sums", "from `sum(n int64)` to `max(n int64)`"),
    ] {
        let mut rig = stopped(&text);
        rig.set(&[change]);
        let message = rig.refusal(|_| {});
        let line = message.lines().find(|line| line.contains(reason)).unwrap_or_else(|| panic!("{change}: {message}"));
        assert!(line.contains(&format!("--drop-state {step}`")), "{change}: {message}");
    }
}

#[test]
fn state_whose_step_is_gone_or_of_another_kind_is_refused() {
    let renamed = |name: &str| JOB.replace(&format!("\"{name}\""), "\"new\"").replace(&format!(".{name}"), ".new");
    let as_window = JOB
        .replace("operator.", "window.")
        .replace("module = \"counter.wasm\"", "tumble = '1s', aggregate.n = 'count'");
    for (text, reason) in [
        (renamed("counts"), "step `counts` has state in the checkpoint, but the job has no such step"),
        (renamed("rows"), "step `rows` has state in the checkpoint, but the job has no such step"),
        (as_window, "its kind has changed from `operator` to `window`"),
        (format!("name = 'other'\n{JOB}"), "belong to the job `test`"),
    ] {
        let mut rig = stopped(JOB);
        rig.text = text;
        let message = rig.refusal(|_| {});
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_sink_may_be_removed_after_a_stop_but_not_after_a_crash() {
    let rig = &mut Rig::new(&[]);
    rig.feed(0..5);
    rig.start().checkpoint();
    let without = JOB.replace("sink.out", "sink.other");
    rig.text.clone_from(&without);
    assert!(rig.refusal(|_| {}).contains("step `out` has output that may not be committed yet"));
    rig.text = JOB.into();
    rig.feed(0..5);
    let mut process = rig.start();
    process.step();
    process.work();
    process.stop().unwrap();
    rig.text = without;
    assert_eq!(rig.start().finish(), Ok(Outcome::Finished));
    rig.assert_exactly_once();
}

#[test]
fn drop_state_lets_go_of_one_step_once() {
    let mut rig = stopped(JOB);
    rig.set(&["max-parallelism=16"]);
    assert!(rig.refusal(|options| options.drop_state = vec!["count".into()]).contains("has a step `count`"));
    rig.world.lock().committed.clear();
    rig.feed([1]);
    let mut process = rig.start_with(|options| options.drop_state = vec!["counts".into()]);
    process.checkpoint();
    rig.world.lock().failing_reads = 1;
    rig.feed([1]);
    process.finish().unwrap();
    assert_eq!(rig.output(), [r#"{"key":1,"count":1}"#, r#"{"key":1,"count":2}"#]);
}

#[test]
fn a_new_step_starts_empty_and_values_keep_their_version_until_rewritten() {
    let mut rig = stopped(JOB);
    rig.text += WINDOW;
    rig.set(&["operator.counts.config={ version = 2, reads = 1 }"]);
    rig.feed([0, 1]);
    rig.start().checkpoint();
    let summary = rig.summary();
    let stores = |name: &str| summary.steps.iter().find(|step| step.name == name).unwrap().stores.clone();
    assert_eq!(stores("counts")[0].versions, [(1, 3), (2, 2)].into());
    assert!(stores("sums").iter().all(|store| store.entries == 2), "{:?}", stores("sums"));
}

#[test]
fn state_is_read_only_by_the_layout_that_wrote_it() {
    let config = |rig: &mut Rig, config: &str| rig.set(&[&format!("operator.counts.config={{ {config} }}")]);
    let resume = |rig: &Rig| {
        rig.feed([0]);
        let mut process = rig.start();
        process.checkpoint();
        assert_eq!(process.stop(), Ok(Outcome::Stopped));
    };
    // Where either side has none the version decides, and what is known is kept.
    let mut rig = stopped(JOB);
    for step in ["layout = 'struct<a: int32, b: int32>'", "", "layout = 'opaque<8>'"] {
        config(&mut rig, step);
        resume(&rig);
    }
    config(&mut rig, "layout = 'struct<b: int32, a: int32>'");
    let message = rig.refusal(|_| {});
    let shown = "as `struct<b: int32, a: int32>`, and they are stored as `struct<a: int32, b: int32>`";
    assert!(message.contains(shown) && message.contains("\"a\" has moved from place 1 to 2"), "{message}");

    config(&mut rig, "layout = 'struct<a: int32, c: int32>'");
    assert!(rig.refusal(|_| {}).contains("the field \"b\" is gone"));
    config(&mut rig, "version = 2, reads = 1, layout = 'struct<a: int32, c: int32>'");
    resume(&rig);
    // Most entries still have the first version, and so its layout.
    config(&mut rig, "version = 3, reads = 1, layout = 'struct<b: int32, a: int32>'");
    assert!(rig.refusal(|_| {}).contains("of version 2"));
    config(&mut rig, "version = 2, reads = 1, layout = 'tuple<int32, int32>'");
    resume(&rig);
    config(&mut rig, "version = 2, reads = 1, layout = 'struct<b: int32, a: int32>'");
    assert!(rig.refusal(|_| {}).contains("the values of version 1"));
    rig.assert_exactly_once();
}

#[test]
fn a_rescale_restores_the_watermark_of_every_key_group() {
    let mut rig = stopped(&format!("{JOB}{WINDOW}"));
    let watermark = |rig: &Rig| rig.summary().steps.into_iter().find(|step| step.name == "sums").unwrap().watermark;
    let before = watermark(&rig);
    assert_eq!(before.as_deref(), Some("1970-01-01T00:00:23.999999Z"));
    // The source then has no time to give, so only the checkpoint can know it.
    rig.set(&["parallelism=3", "late=drop", "checkpoints.pause-sources-until-first=true"]);
    let mut process = rig.start_with(|options| options.drop_state = vec!["rows".into()]);
    process.step();
    process.work();
    process.step();
    assert_eq!((process.handle.figures().checkpoints_completed, watermark(&rig)), (1, before));
}

#[test]
fn the_state_of_a_sensitive_job_is_dumped_only_on_insistence() {
    let rig = stopped(&format!("sensitive = true\n{JOB}"));
    assert!(dumped(&*rig.storage, DumpOptions::default()).unwrap_err().message.contains("--show-sensitive"));
    let insisting = |step| dumped(&*rig.storage, DumpOptions { step: Some(step), show_sensitive: true });
    assert_eq!((insisting("counts").unwrap().len(), insisting("rows").unwrap().len()), (5, 0));
    assert!(insisting("none").unwrap_err().message.contains("its steps are `rows`, `counts`, `out`"));
}
