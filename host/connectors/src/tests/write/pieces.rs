//! Files that are written in pieces, and joined by their commit.

use std::sync::Arc;

use super::*;

fn rolling_parquet() -> Job {
    Job::new(Format::PARQUET, &[("n", ColumnType::Int64)]).rolling(None, Some(Duration::from_secs(60)))
}

/// Writes each batch for a checkpoint of its own, and ends the file at the last.
fn checkpoints(job: &Job, batches: &[Batch]) -> (Arc<dyn Sink>, Vec<Prepared>) {
    let sink = job.start(&[]);
    let mut writer = sink.writer(RUN, 0, 1).unwrap();
    let checkpoint = |(number, batch)| {
        writer.write(batch).unwrap();
        barrier(&mut *writer, number as u64, number == batches.len())
    };
    let prepared = (1..).zip(batches).map(checkpoint).collect();
    (sink, prepared)
}

fn three() -> [Batch; 3] {
    [1, 2, 3].map(|n| numbers([n]))
}

#[test]
fn small_parquet_pieces_become_one_row_group() {
    let job = rolling_parquet();
    let batches: Vec<Batch> = (0..300).map(|n| numbers((n % 10 > 0).then_some(n))).collect();
    let (sink, prepared) = checkpoints(&job, &batches);
    assert!(prepared[..299].iter().all(|prepared| prepared.ready.is_empty()));
    sink.commit(&prepared[299].ready).unwrap();
    let files: Vec<_> = job.committed().into_values().map(read_parquet).collect();
    let [(row_groups, rows)] = &files[..] else { panic!("{} files", files.len()) };
    assert_eq!((&row_groups[..], rows.columns()), (&[270][..], &numbers((0..300).filter(|n| n % 10 > 0)).columns[..]));
    assert!(job.hidden().is_empty());
}

#[test]
fn large_parquet_pieces_keep_their_row_groups() {
    let job = rolling_parquet();
    let (sink, prepared) = checkpoints(&job, &[numbers(0..30_000), numbers(30_000..70_000)]);
    sink.commit(&prepared[1].ready).unwrap();
    let (row_groups, rows) = read_parquet(job.committed().pop_first().unwrap().1);
    assert_eq!((row_groups, rows.columns()), (vec![30_000, 40_000], &numbers(0..70_000).columns[..]));
}

#[test]
fn a_parquet_file_rolls_at_its_size() {
    let job = rolling_parquet().rolling(Some(50_000), None);
    let files = job.run(&[numbers(0..20_000)]);
    assert!(files.len() > 2 && job.committed().values().all(|file| file.len() < 65_000));
    assert_eq!(files.iter().map(|file| file.lines().count() - 1).sum::<usize>(), 20_000);
}

#[test]
fn a_restore_joins_only_its_own_pieces_whatever_the_format_has_become() {
    let mut job = rolling_parquet();
    let (_, prepared) = checkpoints(&job, &three());
    job.files.format = Format::JSONL;
    for _ in 0..2 {
        job.start(&prepared[1].open);
        assert_eq!(job.texts(), ["n\n1\n2\n"]);
        assert!(job.hidden().is_empty());
    }
}

#[test]
fn a_crash_within_a_join_is_finished() {
    // The endings of the hidden names that are left, of which `.0` is the whole and `.07` a draft of it.
    for left in [&["", ".2", ".3", ".07"][..], &["", ".2", ".3", ".0"], &[".2", ".3", ".0"], &[".3", ".0"], &[".0"]] {
        let job = rolling_parquet();
        let (sink, prepared) = checkpoints(&job, &three());
        let first = job.hidden().into_iter().min().unwrap().into_os_string().into_string().unwrap();
        let pieces = ["", ".2", ".3"].map(|ending| (ending, fs::read(format!("{first}{ending}")).unwrap()));
        sink.commit(&prepared[2].ready).unwrap();
        let (name, whole) = job.committed().pop_first().unwrap();
        fs::remove_file(job.out().join(&name)).unwrap();
        for (ending, bytes) in pieces.into_iter().chain([(".0", whole.clone()), (".07", whole[..9].to_vec())]) {
            if left.contains(&ending) {
                fs::write(format!("{first}{ending}"), bytes).unwrap();
            }
        }
        job.start(&prepared[2].ready);
        assert_eq!(job.committed(), BTreeMap::from([(name, whole)]), "{left:?}");
        assert!(job.hidden().is_empty(), "{left:?}");
    }
}

#[test]
fn damage_to_a_piece_is_a_fault() {
    for (index, content, cause) in [(0, None, "deleted"), (1, None, "deleted"), (2, Some("PAR1"), "bytes, not")] {
        let job = rolling_parquet();
        let (sink, prepared) = checkpoints(&job, &three());
        let mut pieces = job.hidden();
        pieces.sort();
        content.map_or_else(|| fs::remove_file(&pieces[index]), |text| fs::write(&pieces[index], text)).unwrap();
        assert!(message(sink.commit(&prepared[2].ready), FaultKind::Lasting).contains(cause));
        assert!(job.committed().is_empty() && job.hidden().len() >= 2);
    }
}

#[test]
fn in_a_cluster_a_stale_worker_cannot_change_what_its_successor_commits() {
    for format in [Format::CSV, Format::PARQUET, Format::AVRO] {
        let mut job = rolling_parquet();
        (job.files.format, job.share) = (format, Some(TaskShare { subtask: 0, transaction: None }));
        let mut stale = job.start(&[]).writer(RUN, 0, 1).unwrap();
        let open = [1, 2].map(|n| {
            stale.write(&numbers([n])).unwrap();
            barrier(&mut *stale, n as u64, false).open
        });
        let mut write_on = |checkpoint| {
            stale.write(&numbers(10..20_000)).unwrap();
            barrier(&mut *stale, checkpoint, false)
        };
        write_on(3);
        job.start(&open[1]);
        let committed = job.committed();
        write_on(4);
        assert_eq!(job.committed(), committed);
        assert_eq!(job.texts(), ["n\n1\n2\n"]);
    }
}
