use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::time::Duration;

use wasmill_formats::DataFile;
use wasmill_formats::position::HEAD_BYTES;
use wasmill_formats::text::input::Input;

use super::*;
use crate::files::source::Named;

/// Checks that opening each split again after every record gives what one pass does.
pub fn assert_resumes_anywhere(source: &dyn Source, parallelism: usize) {
    let mut output = Output::default();
    for split in source.splits(parallelism, &[]).unwrap() {
        let mut position = source.open(&split, None, Waker::noop()).unwrap().position();
        let mut more = true;
        while more {
            let mut reader = source.open(&split, Some(&position), Waker::noop()).unwrap();
            more = output.take(&mut *reader, 1).unwrap();
            position = reader.position();
        }
        source.check_finished(&split, &position).unwrap();
    }
    assert!(!output.rows.is_empty());
    assert_eq!(output, read_all(source, parallelism).unwrap());
}

#[test]
fn text_resumes_at_every_position() {
    for seed in 0..16 {
        let format = [Format::CSV, Format::JSONL][seed % 2];
        let text = messy(format, &mut fastrand::Rng::with_seed(seed as u64));
        let stored = [text.clone().into_bytes(), gzip(&text), zstd(&text), utf16(&text, u16::to_be_bytes)];
        let mut job = messy_job(format, &stored[seed / 2 % 4]);
        job.file.split_bytes = (seed >= 8).then_some(37);
        assert_resumes_anywhere(&*job.source().unwrap(), 1);
    }
}

fn position_after(job: &Job, rows: usize) -> Vec<u8> {
    let mut reader = job.source().unwrap().open("a.txt", None, Waker::noop()).unwrap();
    reader.read(rows).unwrap();
    reader.position()
}

fn rest(job: &Job, position: &[u8]) -> Result<Vec<String>, Fault> {
    let mut output = Output::default();
    output.drain(&mut *job.resumed("a.txt", position, false)?.open("a.txt", Some(position), Waker::noop())?)?;
    Ok(output.rows)
}

#[test]
fn a_file_that_changed_under_its_position_is_a_lasting_fault() {
    let job = Job::with("a.txt", "a\nb\nc", "line:string");
    let (middle, end) = (position_after(&job, 2), position_after(&job, 3));
    for (text, position, words) in [("a\nB\nc", &middle, "different"), ("a\n", &middle, "shorter")] {
        job.write("a.txt", text);
        assert_fault(rest(&job, position), FaultKind::Lasting, words);
    }
    assert_fault(rest(&job, &[9, 9]), FaultKind::Lasting, "newer wasmill");
    job.write("a.txt", "a\nb\ncd\ne\n");
    let (source, mut output) = (job.resumed("a.txt", &end, true).unwrap(), Output::default());
    output.drain(&mut *source.open("a.txt", Some(&end), Waker::noop()).unwrap()).unwrap();
    output.assert_rejects(&[("a.txt:3", "went on after it was read")]);
    assert_eq!(output.rows, ["e"]);
    std::fs::remove_file(job.folder.path().join("a.txt")).unwrap();
    assert_fault(rest(&job, &middle), FaultKind::Lasting, "a.txt is gone");
    job.resumed("a.txt", &end, true).unwrap();
}

#[test]
fn an_unfinished_file_may_grow_and_move_with_its_job() {
    let position = position_after(&Job::with("a.txt", "a\nb\n", "line:string"), 1);
    assert_eq!(rest(&Job::with("a.txt", "a\nb\nc\n", "line:string"), &position).unwrap(), ["b", "c"]);
}

#[test]
fn a_finished_file_of_a_bounded_source_may_not_be_rewritten() {
    let job = Job::with("a.txt", "a\n", "line:string");
    let end = position_after(&job, 9);
    job.resumed("a.txt", &end, true).unwrap();
    job.write("a.txt", "b\nc\n");
    assert_fault(job.resumed("a.txt", &end, true), FaultKind::Lasting, "different");
}

#[test]
fn the_first_releases_position_still_resumes_and_ends_the_present_one() {
    let mut job = Job::with("a.txt", "a\nb\n", "line:string");
    let words = [xxhash_rust::xxh3::xxh3_64(b"a\n"), 0, xxhash_rust::xxh3::xxh3_64(b"")];
    let digest = xxhash_rust::xxh3::xxh3_64(words.map(u64::to_le_bytes).as_flattened());
    let first = [&[1, 1], [2, 2, 0, digest, 0].map(u64::to_le_bytes).as_flattened()].concat();
    let present = position_after(&job, 1);
    assert_eq!((&present[..2], &present[90..]), (&[1, 8][..], &[b"a.txt", &first[..]].concat()[..]));
    for watch in [None, Some(Duration::from_secs(60))] {
        job.file.watch = watch;
        assert_eq!(rest(&job, &first).unwrap(), ["b"]);
        assert_eq!(job.resumed("a.txt", &first, false).unwrap().splits(1, &[]).unwrap(), ["a.txt"]);
    }
}

#[test]
fn a_huge_file_resumes_by_its_head_and_what_was_last_read() {
    let job = Job::with("a.txt", "", "");
    let (path, offset) = (job.folder.path().join("a.txt"), HEAD_BYTES + (5 << 20) + 17);
    let mut file = File::options().write(true).open(&path).unwrap();
    let mut poke = |at: u64| file.seek(SeekFrom::Start(at)).and_then(|_| file.write_all(b"x")).unwrap();
    let digest = |mut input: Input| input.skip_to(offset).unwrap().then(|| input.digest()).unwrap();
    poke(offset);
    poke(HEAD_BYTES + 9);
    let streamed = digest(Input::new(Box::new(File::open(&path).unwrap())));
    assert_eq!(digest(Input::open(Named::new(&path).open().unwrap(), None, 0).unwrap()), streamed);
    poke(offset - (1 << 20));
    assert_ne!(digest(Input::open(Named::new(&path).open().unwrap(), None, 0).unwrap()), streamed);
}
