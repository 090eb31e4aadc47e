//! Files that are not as they were written.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use wasmill_api::EarlierOutput;
use wasmill_checkpoint::{DumpOptions, StartFrom, savepoint, summarize};
use xxhash_rust::xxh3::xxh3_64;

use super::memory::Memory;
use super::rig::{Rig, dumped};
use crate::run::Outcome;

fn put(storage: &Memory, name: &str, contents: Option<Bytes>) {
    let mut files = storage.files.lock();
    files.remove(name);
    files.extend(contents.map(|contents| (name.to_owned(), contents)));
}

/// The file missing, cut short and with one bit flipped, at up to 150 places.
fn damaged(whole: &Bytes) -> impl Iterator<Item = Option<Bytes>> {
    let at = |place: usize| {
        let mut flipped = whole.to_vec();
        flipped[place] ^= 1 << (place % 8);
        [Some(whole.slice(..place)), Some(flipped.into())]
    };
    (0..whole.len()).step_by(whole.len().div_ceil(150)).flat_map(at).chain([None])
}

fn newest_manifest(rig: &Rig) -> String {
    rig.names("manifests").into_iter().rfind(|name| !name.ends_with(".published")).unwrap()
}

/// Changes the newest manifest, and gives it a checksum that matches.
fn rewrite(rig: &Rig, change: impl FnOnce(&mut Value)) {
    let name = newest_manifest(rig);
    let text = String::from_utf8(rig.storage.contents()[&name].to_vec()).unwrap();
    let mut manifest: Value = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
    change(&mut manifest);
    let body = manifest.to_string();
    put(&rig.storage, &name, Some(format!("wasmill-checkpoint {:016x}\n{body}", xxh3_64(body.as_bytes())).into()));
}

#[test]
fn damage_to_any_file_is_named_before_anything_is_touched() {
    let rig = Rig::new(&[]);
    let mut process = rig.start();
    for keys in [0..16, 0..1] {
        rig.feed(keys);
        process.checkpoint();
    }
    let names = [vec![newest_manifest(&rig)], rig.names("data"), rig.names("modules")].concat();
    assert_eq!(names.len(), 4);
    for name in names {
        let whole = rig.storage.contents()[&name].clone();
        for contents in damaged(&whole) {
            put(&rig.storage, &name, contents);
            let message = rig.refusal(|_| {});
            assert!(
                message.contains(&format!("store/{name} is ")) && message.contains("--from-checkpoint"),
                "{message}"
            );
        }
        put(&rig.storage, &name, Some(whole));
    }
}

#[test]
fn damage_to_a_savepoint_is_named() {
    let (rig, saved) = (Rig::stopped_after(&[], &[0..9, 0..1]), Arc::<Memory>::default());
    savepoint(&*rig.storage, saved.clone()).unwrap();
    for (name, whole) in saved.contents() {
        put(&saved, &name, Some(whole.slice(..whole.len() - 1)));
        let message = rig.refusal(|options| options.start = StartFrom::Savepoint(saved.clone()));
        assert!(message.contains(&name) && message.contains("another savepoint"), "{message}");
        put(&saved, &name, Some(whole));
    }
}

#[test]
fn the_flag_that_the_message_gives_goes_back_and_repeats_only_what_followed() {
    let rig = Rig::new(&[]);
    let mut process = rig.start();
    for keys in [0..16, 0..2] {
        rig.feed(keys);
        process.checkpoint();
    }
    put(&rig.storage, &newest_manifest(&rig), None);
    assert!(rig.refusal(|_| {}).contains("`--from-checkpoint 2`, which repeats the output"));
    assert!(rig.refusal(|options| options.start = StartFrom::Checkpoint(3)).contains("those that are kept: 2"));
    // The choice outlives a crash.
    rig.start_with(|options| options.start = StartFrom::Checkpoint(2)).step();
    rig.start().finish().unwrap();
    let mut output = rig.output();
    assert_eq!(output.len(), 20);
    output.dedup();
    assert_eq!(output, rig.expected(i64::MAX));
}

#[test]
fn a_damaged_module_is_replaced_with_no_output_repeated() {
    let rig = Rig::stopped_after(&[], &[0..9, 0..1]);
    put(&rig.storage, &rig.names("modules")[0], Some(Bytes::new()));
    let latest = rig.summary().checkpoint;
    assert!(rig.refusal(|_| {}).contains(&format!("`--from-checkpoint {latest}`")));
    rig.start_with(|options| options.start = StartFrom::Checkpoint(latest)).step();
    rig.start().finish().unwrap();
    rig.assert_exactly_once();
}

#[test]
fn a_fresh_start_gets_past_damage() {
    let rig = Rig::stopped_after(&[], &[0..9, 0..1]);
    rig.names("").iter().for_each(|name| put(&rig.storage, name, Some(Bytes::from_static(b"?"))));
    let process = rig.start_with(|options| {
        (options.start, options.earlier_output) = (StartFrom::Fresh, Some(EarlierOutput::Delete))
    });
    assert_eq!(process.finish(), Ok(Outcome::Finished));
    rig.assert_exactly_once();
}

#[test]
fn damage_that_compaction_finds_is_repaired_from_memory() {
    let rig = Rig::new(&[]);
    let mut process = rig.start();
    for round in 0..8 {
        rig.feed(if round == 0 { 0..100 } else { 0..2 });
        process.checkpoint();
        if round == 1 {
            put(&rig.storage, rig.names("data").last().unwrap(), None);
        }
    }
    assert_eq!(process.handle.figures().checkpoints_failed, 0);
    drop(process);
    rig.feed(0..100);
    rig.start().finish().unwrap();
    rig.assert_exactly_once();
}

#[test]
fn a_newer_format_is_refused_by_its_number() {
    let rig = Rig::stopped_after(&[], &[0..9, 0..1]);
    rewrite(&rig, |manifest| *manifest = json!({ "format": 3 }));
    assert!(rig.refusal(|_| {}).contains("has format version 3, and needs a newer wasmill"));
}

#[test]
fn a_manifest_that_is_wrong_under_a_good_checksum_is_refused_too() {
    let segment = "/steps/1/stores/0/layers/0/0";
    for (place, value, reason) in [
        ("/max-parallelism".into(), json!(0), "none can have"),
        ("/barrier".into(), json!(u64::MAX), "none can have"),
        ("/number".into(), json!(1), "its name has changed"),
        ("/modules/0".into(), json!("../job"), "none can have"),
        (format!("{segment}/file"), json!("data/../../job.toml"), "none can have"),
        (format!("{segment}/index/end"), json!(u64::MAX), "cut short"),
        (format!("{segment}/index/start"), json!(u64::MAX), "is empty"),
        ("/steps/1/stores/0/versions/1".into(), json!(u64::MAX), "only 20 of the"),
    ] {
        let rig = Rig::stopped_after(&[], &[0..20, 0..1]);
        rewrite(&rig, |manifest| *manifest.pointer_mut(&place).unwrap() = value);
        let message = rig.refusal(|_| {});
        assert!(message.contains(reason), "{place}: {message}");
        assert_eq!(summarize(&*rig.storage).is_ok(), reason.starts_with("only"), "{place}");
    }
}

#[test]
fn a_key_in_the_wrong_group_is_refused() {
    let mut rig = Rig::stopped_after(&[], &[0..20, 0..1]);
    rewrite(&rig, |manifest| manifest["max-parallelism"] = json!(9));
    rig.set(&["max-parallelism=9"]);
    assert!(rig.refusal(|_| {}).contains("malformed or of another group"));
    assert!(dumped(&*rig.storage, DumpOptions::default()).unwrap_err().message.contains("of another group"));
}
