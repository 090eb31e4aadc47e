//! A stand-in for the engine writes the numbers from 0, with random barriers, commits and crashes.

use fastrand::Rng;

use super::*;

#[derive(Clone, Default)]
struct Checkpoint {
    number: u64,
    rows: i64,
    recovered: Vec<String>,
}

struct Model {
    job: Job,
    random: Rng,
    latest: Checkpoint,
    seen: BTreeMap<String, Vec<u8>>,
}

/// Rows of a key, which is also the partition, and the row's number.
fn keyed(rows: impl Iterator<Item = i64> + Clone) -> Batch {
    let mut batch = numbers(rows.clone().map(|row| row % 3));
    batch.columns.extend(numbers(rows).columns);
    batch
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let format = [Format::CSV, Format::CSV, Format::PARQUET, Format::AVRO][random.usize(..4)];
        let mut job = Job::new(format, &[("key", ColumnType::Int64), ("n", ColumnType::Int64)]);
        job.files.compression = [None, Some(Compression::Gzip), Some(Compression::Zstd)][random.usize(..3)];
        if random.u8(..4) > 0 {
            let scale = if format == Format::CSV { 1 } else { 20 };
            job = job.rolling(Some(scale * random.u64(20..200)), random.bool().then_some(Duration::from_secs(9)));
        }
        if random.bool() {
            job = job.partitioned("key", 0, None);
        }
        Self { job, random, latest: Checkpoint::default(), seen: BTreeMap::new() }
    }

    /// One process, from its start to its crash.
    fn live(&mut self) {
        if self.random.bool() {
            // A start that crashed after committing only some.
            let some = self.random.usize(..=self.latest.recovered.len());
            self.job.sink().unwrap().commit(&self.latest.recovered[..some]).unwrap();
        }
        let sink = self.job.start(&self.latest.recovered);
        assert_eq!(self.check(), self.latest.rows as usize, "a start commits all of its checkpoint");
        assert!(self.job.hidden().is_empty());
        let Checkpoint { mut number, mut rows, .. } = self.latest;
        let parallelism = self.random.i64(1..=3);
        let writer = |subtask| sink.writer(RUN, subtask as usize, number + 1).unwrap();
        let mut writers: Vec<_> = (0..parallelism).map(writer).collect();
        let mut uncommitted = Vec::new();
        for _ in 0..self.random.usize(..10) {
            let next = rows..rows + self.random.i64(0..12);
            rows = next.end;
            for (subtask, writer) in (0..).zip(&mut writers) {
                writer.write(&keyed(next.clone().filter(|row| row % 3 % parallelism == subtask))).unwrap();
            }
            self.job.clock.0.fetch_add(self.random.u64(..5), Ordering::Relaxed);
            if self.random.u8(..3) == 0 {
                continue;
            }
            number += 1;
            let mut open = Vec::new();
            for writer in &mut writers {
                let prepared = barrier(&mut **writer, number, self.random.u8(..10) == 0);
                uncommitted.extend(prepared.ready);
                open.extend(prepared.open);
            }
            if self.random.u8(..4) == 0 {
                continue;
            }
            self.latest = Checkpoint { number, rows, recovered: [&uncommitted[..], &open].concat() };
            match self.random.u8(..6) {
                0 => return sink.commit(&uncommitted[..self.random.usize(..=uncommitted.len())]).unwrap(),
                1 => {}
                _ => sink.commit(&std::mem::take(&mut uncommitted)).unwrap(),
            }
            self.check();
        }
    }

    /// Returns the number of committed rows.
    fn check(&mut self) -> usize {
        let files = self.job.committed();
        assert!(self.seen.iter().all(|(name, bytes)| files.get(name) == Some(bytes)), "a committed file changed");
        let mut next_of_key = [0, 1, 2];
        let mut count = 0;
        for (name, bytes) in &files {
            let text = decode(name, bytes);
            let rows = text.strip_prefix("key,n\n").unwrap();
            assert!(!rows.is_empty());
            for line in rows.lines() {
                let row: i64 = line.split_once(',').unwrap().1.parse().unwrap();
                assert!(row < self.latest.rows, "a row was committed before its checkpoint");
                assert_eq!(row, next_of_key[row as usize % 3], "a row was lost, repeated or reordered");
                next_of_key[row as usize % 3] += 3;
                count += 1;
            }
        }
        self.seen = files;
        count
    }
}

#[test]
fn every_row_is_committed_once_and_in_key_order_through_crashes_and_rescales() {
    for seed in 0..50 {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        (0..6).for_each(|_| model.live());
        model.job.start(&model.latest.recovered);
        assert_eq!(model.check(), model.latest.rows as usize);
    }
}
