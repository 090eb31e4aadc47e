//! What is written, what is kept, and that compaction changes nothing.

use bytes::Bytes;

use super::rig::Rig;

#[test]
fn bytes_written_follow_what_changed() {
    let rig = Rig::new(&[]);
    let mut process = rig.start();
    let mut written = |keys| {
        rig.feed(keys);
        process.checkpoint();
        (process.handle.figures().last_bytes, rig.names("data").len())
    };
    let ((all, _), (none, files), (few, more_files)) = (written(0..20_000), written(0..0), written(0..10));
    assert!(all > 400_000 && none < 5000 && few < none + 1000, "{all}, {none} and {few} bytes");
    assert_eq!((files, more_files), (1, 2));
}

#[test]
fn chains_stay_short_and_the_bulk_is_not_rewritten() {
    let rig = Rig::new(&["checkpoints.retain=1"]);
    let mut process = rig.start();
    rig.feed(0..20_000);
    process.checkpoint();
    let bulk = rig.names("data").remove(0);
    for round in 0..200 {
        rig.feed(round * 10..round * 10 + 10);
        process.checkpoint();
        assert!(rig.names("data").len() <= 14, "{:?}", rig.names("data"));
    }
    assert_eq!(rig.names("data")[0], bulk);
}

#[test]
fn a_large_merge_is_spread_over_checkpoints_and_survives_restarts_in_its_middle() {
    let mut rig = Rig::new(&["checkpoints.retain=1", "max-parallelism=64", "operator.counts.config.limit=100"]);
    rig.tuning.merge_bytes = 32 << 10;
    rig.set(&["source.rows.event-time.max-future=off"]);
    let mut process = rig.start();
    rig.feed(0..20_000);
    process.checkpoint();
    let (whole, bulk) = (process.handle.figures().last_bytes, rig.names("data").remove(0));
    for round in 0..300 {
        rig.feed((0..400).map(|key| (round * 400 + key) % 20_000));
        process.checkpoint();
        let (written, stored) = (process.handle.figures().last_bytes, rig.summary().stored_bytes);
        assert!(written < whole / 3 && stored < whole * 6, "{round}: {written} and {stored} of {whole} bytes");
        if round % 53 == 52 {
            drop(process);
            process = rig.start();
        }
    }
    assert!(!rig.names("data").contains(&bulk));
    rig.feed(0..20_000);
    process.finish().unwrap();
    assert_eq!(rig.output(), rig.expected(100));
}

#[test]
fn a_large_merge_ends_although_another_subtask_always_writes_all_its_state() {
    let mut rig = Rig::new(&["checkpoints.retain=1", "max-parallelism=64", "operator.counts.config.limit=100"]);
    rig.tuning.merge_bytes = 32 << 10;
    let mut process = rig.start();
    let is_first_subtasks = |key: &i64| wasmill_state::hash_key(&[&[1][..], &key.to_le_bytes()].concat()) % 64 < 32;
    let many = Vec::from_iter((0..).filter(is_first_subtasks).take(10_000));
    let lone = (0..).find(|key| !is_first_subtasks(key));
    rig.feed(many.iter().copied());
    process.checkpoint();
    let whole = rig.summary().stored_bytes;
    for keys in many.chunks(400).cycle().take(150) {
        rig.feed(keys.iter().copied().chain(lone));
        process.checkpoint();
        let (stored, files) = (rig.summary().stored_bytes, rig.names("data").len());
        assert!(stored < whole * 5 && files < 50, "{stored} of {whole} bytes in {files} files");
    }
    process.finish().unwrap();
    assert_eq!(rig.output(), rig.expected(100));
}

#[test]
fn the_space_of_removed_entries_comes_back() {
    let rig = Rig::new(&["checkpoints.retain=1", "operator.counts.config.limit=2"]);
    let mut process = rig.start();
    rig.feed(0..20_000);
    process.checkpoint();
    let full = rig.summary().stored_bytes;
    // Always too few for a complete snapshot.
    let mut removed = 0;
    while removed < 19_000 {
        let next = removed + (20_000 - removed) / 5;
        rig.feed(removed..next);
        removed = next;
        process.checkpoint();
    }
    assert!(rig.summary().stored_bytes < full / 3, "{} of {full} bytes", rig.summary().stored_bytes);
}

#[test]
fn a_small_store_does_not_keep_a_large_dead_file() {
    let rig = Rig::new(&["checkpoints.retain=1"]);
    let mut process = rig.start();
    let is_first_subtasks = |key: &i64| wasmill_state::hash_key(&[&[1][..], &key.to_le_bytes()].concat()) % 8 < 4;
    let many = || (0..20_000).filter(is_first_subtasks);
    rig.feed(many().chain((0..).filter(|key| !is_first_subtasks(key)).take(5)));
    process.checkpoint();
    let first = rig.names("data").remove(0);
    rig.feed(many());
    process.checkpoint();
    assert!(!rig.names("data").contains(&first));
}

#[test]
fn retain_counts_checkpoints_and_leftovers_go_but_other_files_stay() {
    let rig = Rig::stopped_after(&["checkpoints.retain=3"], &[0..9, 0..9, 0..9, 0..9]);
    for name in ["data/000000000007-a1-1", "data/notes.txt", "manifests/notes.txt"] {
        rig.storage.files.lock().insert(name.into(), Bytes::new());
    }
    (0..4).for_each(|_| drop(rig.start().step()));
    let kept = rig.refusal(|options| options.start = wasmill_checkpoint::StartFrom::Checkpoint(1));
    assert!(kept.ends_with("those that are kept: 6, 5, 4"), "{kept}");
    assert_eq!(rig.names("data"), ["data/000000000004-a0-3", "data/000000000005-a0-4", "data/notes.txt"]);
    assert_eq!(rig.names("manifests").len(), 5);
}

#[test]
fn random_changes_crashes_and_rescales_give_each_result_once() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(&["operator.counts.config.limit=3"]);
        rig.tuning.merge_bytes = 1 << (seed % 3 * 8);
        for _ in 0..8 {
            rig.set(&[&format!("parallelism={}", random.u8(1..=8))]);
            let mut process = rig.start();
            for _ in 0..random.u8(..8) {
                let rows = if random.u8(..5) == 0 { random.usize(..100) } else { random.usize(..8) };
                rig.feed((0..rows).map(|_| random.i64(0..100)));
                process.checkpoint();
            }
            rig.feed([random.i64(0..100)]);
            process.work();
        }
        rig.feed(0..100);
        rig.start().finish().unwrap();
        assert_eq!(rig.output(), rig.expected(3), "seed {seed}");
    }
}
