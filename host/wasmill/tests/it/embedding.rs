//! The library, as a program that embeds it.

use std::fs;
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;

use wasmill::arrow_array::cast::AsArray;
use wasmill::arrow_array::types::Int64Type;
use wasmill::arrow_array::{ArrayRef, Decimal128Array, Int32Array, Int64Array, RecordBatch, TimestampMicrosecondArray};
use wasmill::arrow_schema::SchemaRef;
use wasmill::{BoxError, ErrorKind, JobFile, Outcome, RunOptions, Sink, Source};

use crate::support::{Folder, checkout, samples};

#[expect(dead_code, reason = "`main` is for the example's own binary")]
#[path = "../../examples/embed.rs"]
mod embed;

const COPY: &str = "source.rows.type = 'mine'\nsink.out = { input = 'rows', type = 'mine' }\n";

fn file(folder: &Folder) -> JobFile {
    JobFile::read(folder.path("job.toml")).unwrap()
}

fn batch(column: impl wasmill::arrow_array::Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(column) as ArrayRef)]).unwrap()
}

fn numbers(batches: impl IntoIterator<Item = RecordBatch>, column: &str) -> Vec<i64> {
    batches.into_iter().flat_map(|batch| batch[column].as_primitive::<Int64Type>().values().to_vec()).collect()
}

/// The numbers below `end`, in batches of `step`.
struct Counter {
    next: i64,
    step: i64,
    end: i64,
}

impl Source for Counter {
    fn schema(&self) -> SchemaRef {
        batch(Int64Array::from(vec![0])).schema()
    }

    fn poll(&mut self, _: &Waker) -> Result<Poll<Option<RecordBatch>>, BoxError> {
        let range = self.next..self.end.min(self.next + self.step);
        self.next = range.end;
        Ok(Poll::Ready((!range.is_empty()).then(|| batch(Int64Array::from_iter_values(range)))))
    }

    fn position(&self) -> Option<Vec<u8>> {
        Some(self.next.to_le_bytes().into())
    }

    fn seek(&mut self, position: &[u8]) -> Result<(), BoxError> {
        self.next = i64::from_le_bytes(position.try_into()?);
        Ok(())
    }
}

#[test]
fn the_example_keeps_its_total_across_a_swap() {
    let read = |path| fs::read_to_string(checkout(path)).unwrap();
    let page = read("docs/embedding.md");
    let quoted = page.split("```rust\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(read("host/wasmill/examples/embed.rs").contains(quoted));

    let modules = samples();
    let folder =
        Folder::with_job(&read("host/wasmill/examples/embed.toml").replace("${MODULES}", modules.to_str().unwrap()));
    let results = embed::totals(&folder.path("job.toml"), &modules.join("running-total-v2.wasm")).unwrap();
    assert_eq!((numbers(results.clone(), "total"), numbers(results, "version")), (vec![20, 40], vec![1, 2]));
}

#[test]
fn a_source_with_positions_resumes_inside_a_batch_whatever_size_its_batches_then_have() {
    let (folder, mut seen) = (Folder::with_job(COPY), Vec::new());
    for (step, rate, outcome) in
        [(5000, 100, Outcome::Stopped), (3, 100, Outcome::Stopped), (7, 1 << 24, Outcome::Finished)]
    {
        let (sink, results) = mpsc::channel();
        let file =
            file(&folder).set(format!("source.rows.rate={rate}")).source("mine", Counter { next: 0, step, end: 5000 });
        let run = file.sink("mine", sink).prepare(RunOptions::default()).unwrap();
        let (handle, running) = (run.handle(), thread::spawn(move || run.complete()));
        seen.push(results.recv().unwrap());
        if outcome == Outcome::Stopped {
            handle.stop();
        }
        seen.extend(results);
        assert_eq!(running.join().unwrap().unwrap().outcome, Some(outcome));
    }
    assert_eq!(numbers(seen, "n"), Vec::from_iter(0..5000));
}

#[test]
fn rows_that_a_sink_could_not_flush_come_again() {
    struct Unflushed;
    impl Sink for Unflushed {
        fn write(&mut self, _: RecordBatch) -> Result<(), BoxError> {
            Ok(())
        }

        fn flush(&mut self) -> Result<(), BoxError> {
            Err("the disk is full".into())
        }
    }
    let folder = Folder::with_job(COPY);
    let counted = || file(&folder).source("mine", Counter { next: 0, step: 4, end: 10 });
    let error = counted().sink("mine", Unflushed).prepare(RunOptions::default()).unwrap().complete().unwrap_err();
    assert!(error.kind() == ErrorKind::Failed && error.to_string().contains("the disk is full"), "{error}");

    let (sink, results) = mpsc::channel();
    let file = counted().sink("mine", sink);
    file.prepare(RunOptions::default()).unwrap().complete().unwrap();
    assert_eq!(numbers(results, "n"), Vec::from_iter(0..10));
    assert!(file.prepare(RunOptions::default()).err().unwrap().to_string().contains("register a new one"));
}

#[test]
fn batches_that_do_not_fit_are_refused_by_name() {
    let decimal = |value| batch(Decimal128Array::from(vec![value]).with_precision_and_scale(3, 1).unwrap());
    let times = || batch(TimestampMicrosecondArray::from(vec![5]).with_timezone("+02:00"));
    let cases = [
        (COPY.to_owned(), batch(Int32Array::from(vec![1])), times(), "has the Arrow type Int32"),
        (COPY.to_owned(), decimal(1), times(), "a batch has the columns [n timestamp]"),
        (COPY.to_owned(), decimal(1), decimal(1000), "too large"),
        (format!("{COPY}source.more.type = 'mine'"), times(), times(), "both have the type `mine`"),
    ];
    for (job, declared, sent, expected) in cases {
        let (folder, (rows, source), (sink, _results)) =
            (Folder::with_job(&job), wasmill::channel(declared.schema()), mpsc::channel());
        rows.send(sent).unwrap();
        drop(rows);
        let run = file(&folder).source("mine", source).sink("mine", sink).prepare(RunOptions::default());
        let error = run.and_then(wasmill::Run::complete).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_command_finds_and_stops_a_job_that_a_program_serves() {
    let (folder, (sink, results)) = (Folder::with_job(COPY), mpsc::channel());
    let row = batch(TimestampMicrosecondArray::from(vec![5]).with_timezone("+02:00"));
    let (rows, source) = wasmill::channel(row.schema());
    let mut run = file(&folder).source("mine", source).sink("mine", sink).prepare(RunOptions::default()).unwrap();
    assert_eq!(run.serve("nowhere").unwrap_err().kind(), ErrorKind::Refused);
    run.serve("127.0.0.1:0").unwrap();
    let running = thread::spawn(move || run.complete());
    rows.send(row.clone()).unwrap();
    assert_eq!(results.recv().unwrap().num_rows(), 1);
    assert_eq!(folder.call("status job.toml --json", 0).json()["state"], "running");
    folder.call("stop job.toml", 0);
    assert_eq!(running.join().unwrap().unwrap().outcome, Some(Outcome::Stopped));
    assert_eq!(rows.send(row).unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
fn the_command_resumes_a_job_that_a_program_has_stopped() {
    let sink = "sink.out = { input = 'bids', type = 'file', path = 'out' }";
    let folder = Folder::with_job(&format!("source.bids = {{ type = 'bids', events = 500, rate = 1 }}\n{sink}"));
    let prepare = || file(&folder).prepare(RunOptions::default()).unwrap();
    let run = prepare();
    run.handle().stop();
    assert_eq!(run.complete().unwrap().outcome, Some(Outcome::Stopped));
    folder.call("run job.toml --set source.bids.rate=1000000", 0);
    assert_eq!(prepare().complete().unwrap().outcome, Some(Outcome::AlreadyFinished));
    assert_eq!(folder.committed("out").len(), 500);
}
