use std::path::Path;

use super::*;

const NOTHING: [&str; 0] = [];

fn field(receipt: &str, key: &str) -> String {
    serde_json::from_str::<serde_json::Value>(receipt).unwrap()[key].as_str().unwrap().into()
}

#[test]
fn a_crash_at_any_stage_commits_all_of_a_complete_checkpoint_and_nothing_else() {
    for stage in ["written", "prepared", "complete", "half committed", "committed"] {
        let job = Job::numbers().rolling(Some(2), None);
        let sink = job.start(&[]);
        let mut writer = sink.writer(RUN, 0, 1).unwrap();
        writer.write(&numbers([1, 2])).unwrap();
        let ready = if stage == "written" { Vec::new() } else { barrier(&mut *writer, 1, false).ready };
        writer.write(&numbers([3])).unwrap();
        assert_eq!(job.texts(), NOTHING);
        let (recovered, expected): (&[String], &[&str]) = match stage {
            "written" | "prepared" => (&[], &[]),
            _ => (&ready, &["1\n", "2\n"]),
        };
        match stage {
            "half committed" => sink.commit(&ready[..1]).unwrap(),
            "committed" => (0..2).for_each(|_| sink.commit(&ready).unwrap()),
            _ => {}
        }
        for _ in 0..2 {
            job.start(recovered);
            assert_eq!(job.texts(), expected, "{stage}");
            assert!(job.hidden().is_empty(), "{stage}");
        }
    }
}

#[test]
fn an_open_file_is_cut_back_to_its_barrier_however_often_that_is_restored() {
    for compression in [None, Some(Compression::Gzip), Some(Compression::Zstd)] {
        let mut job = Job::numbers().rolling(Some(1 << 20), None);
        job.files.compression = compression;
        let mut writer = job.start(&[]).writer(RUN, 0, 1).unwrap();
        let checkpoints = [1, 2, 3].map(|checkpoint| {
            writer.write(&numbers([checkpoint as i64])).unwrap();
            barrier(&mut *writer, checkpoint, false)
        });
        assert!(checkpoints.iter().all(|prepared| prepared.ready.is_empty()));
        for _ in 0..3 {
            let mut writer = job.start(&checkpoints[1].open).writer(RUN, 0, 3).unwrap();
            assert_eq!(job.texts(), ["1\n2\n"]);
            writer.write(&numbers(100..200)).unwrap();
            barrier(&mut *writer, 3, false);
        }
    }
}

#[test]
fn a_crash_within_a_commit_is_finished() {
    let job = Job::numbers().partitioned("n", 0, None);
    let (_, ready) = job.pending(&[numbers([1, 2])]);
    // One file has both names; for the other only the folder was made.
    for partition in ["n=1", "n=2"] {
        fs::create_dir(job.out().join(partition)).unwrap();
    }
    fs::hard_link(job.out().join(field(&ready[0], "pending")), job.out().join(field(&ready[0], "name"))).unwrap();
    job.start(&ready);
    assert_eq!(job.texts(), ["1\n", "2\n"]);
    assert!(job.hidden().is_empty());
}

#[test]
fn a_commit_never_replaces_a_file() {
    let job = Job::numbers();
    let (sink, ready) = job.pending(&[numbers([1])]);
    fs::write(job.out().join(field(&ready[0], "name")), "mine").unwrap();
    assert!(message(sink.commit(&ready), FaultKind::Lasting).contains("move that one away"));
    assert_eq!(job.texts(), ["mine"]);
    assert_eq!(job.hidden().len(), 1);
}

#[test]
fn reused_checkpoint_numbers_never_collide() {
    let job = Job::numbers();
    job.run(&[numbers([1])]);
    assert_eq!(job.run(&[numbers([1])]), ["1\n", "1\n"]);
}

#[test]
fn names_sort_in_commit_order_and_no_file_is_empty() {
    let job = Job::numbers();
    let sink = job.start(&[]);
    for (subtask, checkpoint) in [(11, 9), (2, 10), (10, 10), (0, 100)] {
        let mut writer = sink.writer(RUN, subtask, checkpoint).unwrap();
        writer.write(&numbers([subtask as i64])).unwrap();
        sink.commit(&barrier(&mut *writer, checkpoint, false).ready).unwrap();
        writer.write(&numbers([])).unwrap();
        assert_eq!(barrier(&mut *writer, checkpoint + 1, true).ready, NOTHING);
    }
    assert_eq!(job.texts(), ["11\n", "2\n", "10\n", "0\n"]);
    assert!(job.hidden().is_empty());
}

#[test]
fn the_stored_format_stays_readable() {
    let job = Job::numbers();
    let name = "part-000000000007-00002-000001-a1-00c0ffee-0123456789ab.txt";
    fs::create_dir(job.out()).unwrap();
    fs::write(job.out().join(".pending-00c0ffee-2-0123456789ab-5"), "1\n2\n").unwrap();
    job.start(&[format!(
        r#"{{"path":"out","pending":".pending-00c0ffee-2-0123456789ab-5","name":"k=v/{name}","bytes":2}}"#
    )]);
    assert_eq!(job.committed(), BTreeMap::from([(format!("k=v/{name}"), b"1\n".to_vec())]));
}

#[test]
fn a_file_rolls_at_the_first_checkpoint_after_its_age() {
    let job = Job::numbers().rolling(None, Some(Duration::from_secs(60)));
    let sink = job.start(&[]);
    let mut writer = sink.writer(RUN, 0, 1).unwrap();
    writer.write(&numbers([1])).unwrap();
    job.clock.0.store(59, Ordering::Relaxed);
    assert_eq!(barrier(&mut *writer, 1, false).ready, NOTHING);
    job.clock.0.store(60, Ordering::Relaxed);
    let prepared = barrier(&mut *writer, 2, false);
    assert_eq!(prepared.open, NOTHING);
    sink.commit(&prepared.ready).unwrap();
    assert_eq!(job.texts(), ["1\n"]);
}

#[test]
fn a_reader_may_take_committed_files_away() {
    let job = Job::numbers();
    let (sink, ready) = job.pending(&[numbers([1])]);
    sink.commit(&ready).unwrap();
    fs::remove_file(job.out().join(field(&ready[0], "name"))).unwrap();
    sink.commit(&ready).unwrap();
    job.start(&ready);
    assert_eq!(job.texts(), NOTHING);
}

#[test]
fn damage_to_a_hidden_file_is_a_fault() {
    let job = Job::numbers();
    let (sink, ready) = job.pending(&[numbers([1, 2])]);
    fs::remove_file(&job.hidden()[0]).unwrap();
    assert!(message(sink.commit(&ready), FaultKind::Lasting).contains("deleted before its commit"));

    let (_, ready) = job.pending(&[numbers([1, 2])]);
    fs::write(&job.hidden()[0], "1").unwrap();
    assert!(message(job.start_as(RUN, EarlierOutput::Keep, &ready), FaultKind::Lasting).contains("only 1 of the 4"));

    let mut writer = job.start(&[]).writer(RUN, 0, 1).unwrap();
    writer.write(&numbers([1])).unwrap();
    let sync = writer.prepare(1, false).unwrap().sync.unwrap();
    fs::remove_file(&job.hidden()[0]).unwrap();
    assert!(message(sync(), FaultKind::Lasting).starts_with("cannot sync"));
}

#[test]
fn a_full_disk_is_a_lasting_fault_that_says_what_to_do() {
    let folder = crate::files::sink::folder::Folder::new(
        Path::new("jobs"),
        &Default::default(),
        &Text::Plain("out".into()),
        "out",
    )
    .unwrap();
    let fault = folder.fault("write", "file")(rustix::io::Errno::NOSPC.into());
    assert_eq!(fault.kind, FaultKind::Lasting);
    assert!(fault.message.starts_with(r#"cannot write "jobs/out/file": No space left"#), "{fault}");
    assert!(fault.message.contains("free some space"));
}

#[test]
fn a_start_removes_only_this_sinks_leftovers() {
    let mut job = Job::numbers();
    job.name = "neighbour";
    job.pending(&[numbers([1])]);
    fs::write(job.out().join(".pending-notes"), "mine").unwrap();
    let others = job.hidden();
    job.name = "job";
    let sink = job.start(&[]);
    for run in [RUN, "0ff", "bad"] {
        sink.writer(run, 37, 9).unwrap().write(&numbers([2])).unwrap();
    }
    assert_eq!(job.hidden().len(), 5);
    // The third may be a namesake's, until the user says that it is this job's.
    for (earlier_output, left) in [(EarlierOutput::Keep, 3), (EarlierOutput::Delete, 2)] {
        sink.start(&Start { run: RUN, earlier_runs: &["0ff".into()], earlier_output, recovered: &[] }).unwrap();
        assert!(job.hidden().len() == left && others.iter().all(|path| path.exists()));
    }
}

#[test]
fn earlier_output_is_refused_kept_or_deleted() {
    let mut job = Job::numbers().partitioned("n", 0, None);
    job.name = "neighbour";
    job.run(&[numbers([1])]);
    job.name = "job";
    job.run(&[numbers([2, 3])]);
    let last = job.committed().pop_last().unwrap().0;
    fs::write(job.out().join(last + ".bak"), "mine").unwrap();
    job.start_as(RUN, EarlierOutput::Refuse, &[]).unwrap();
    let refusal = message(job.start_as("b2", EarlierOutput::Refuse, &[]), FaultKind::Refused);
    assert!(refusal.contains(job.out().to_str().unwrap()) && refusal.contains("--earlier-output keep|delete"));
    job.start_as("b2", EarlierOutput::Keep, &[]).unwrap();
    assert_eq!(job.texts(), ["1\n", "2\n", "3\n", "mine"]);
    job.start_as("b2", EarlierOutput::Delete, &[]).unwrap();
    assert_eq!(job.texts(), ["1\n", "mine"]);
    assert!(!job.out().join("n=2").exists());
}

#[test]
fn a_changed_path_is_refused_only_while_output_is_pending_in_the_old_one() {
    let mut job = Job::numbers();
    let (_, ready) = job.pending(&[numbers([1])]);
    let old = job.out();
    job.files.path = Text::Plain("new".into());
    assert!(message(job.start_as(RUN, EarlierOutput::Keep, &ready), FaultKind::Refused).contains("`path` has changed"));
    assert!(!job.out().exists());

    fs::rename(&old, job.out()).unwrap();
    job.start(&ready);
    assert_eq!(job.texts(), ["1\n"]);

    fs::rename(job.out(), &old).unwrap();
    job.start(&ready);
    assert_eq!(job.texts(), NOTHING);
}

#[test]
fn a_secret_path_is_neither_stored_nor_shown() {
    let mut job = Job::numbers();
    job.files.path = Text::Secret { secret: "OUT".into() };
    let (sink, ready) = job.pending(&[numbers([1])]);
    sink.commit(&ready).unwrap();
    let refusal = message(job.start_as("b2", EarlierOutput::Refuse, &[]), FaultKind::Refused);
    assert!(refusal.contains("<secret OUT>") && !refusal.contains("hush") && !ready[0].contains("hush"));
}

#[test]
fn a_receipt_cannot_reach_other_files() {
    let job = Job::numbers();
    let (_, ready) = job.pending(&[numbers([1])]);
    let edits = [
        ("part-", "../part-"),
        ("part-", "/part-"),
        ("part-", "a=b/../part-"),
        (".pending", "../.pending"),
        (".txt", ".sh"),
        (":2}", ":0}"),
        ("{", ""),
    ];
    for (from, to) in edits {
        let started = job.start_as(RUN, EarlierOutput::Keep, &[ready[0].replace(from, to)]);
        assert!(message(started, FaultKind::Refused).contains("did not prepare"), "{to}");
    }
    assert_eq!(job.hidden().len(), 1);
}
