//! A source that plays a script.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array, TimestampMicrosecondArray};
use wasmill_api::{Batch, Clock, Fault, Read, Reject, RejectKind, Source, SourceSpec, SplitReader, UTC, change};

use super::{NULL, Row, Site, World, extra_of};

/// One thing in a split.
#[derive(Clone, Debug)]
pub enum Record {
    /// A change kind and a row.
    Row(u8, Row),
    /// It cannot be decoded. Its bytes are this number in decimal.
    Bad(i64),
    Table(Vec<Row>),
    End,
}

/// Records, each with the time from which it can be read. Without an end it stays open for ever.
#[derive(Clone, Debug, Default)]
pub struct Split {
    pub appears: Duration,
    pub records: Vec<(Duration, Record)>,
}

impl Split {
    /// Rows that are all there from the start, and then the end.
    pub fn file(rows: impl IntoIterator<Item = Row>) -> Self {
        Self::default().rows(Duration::ZERO, rows).end(Duration::ZERO)
    }

    pub fn rows(mut self, at: Duration, rows: impl IntoIterator<Item = Row>) -> Self {
        self.records.extend(rows.into_iter().map(|row| (at, Record::Row(change::INSERT, row))));
        self
    }

    pub fn record(mut self, at: Duration, record: Record) -> Self {
        self.records.push((at, record));
        self
    }

    pub fn end(self, at: Duration) -> Self {
        self.record(at, Record::End)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub splits: Vec<Split>,
    pub interleaves: bool,
    /// Splits have sizes, which makes them backlog.
    pub sized: bool,
    /// A reader with nothing to give asks to be polled again, instead of waking its task.
    pub polls: bool,
}

#[derive(Clone)]
pub struct FakeSource {
    world: Arc<World>,
    script: Arc<Script>,
    columns: Arc<[String]>,
    watch: Option<Duration>,
    idle_after: Option<Duration>,
}

impl FakeSource {
    pub fn new(world: &Arc<World>, script: &Arc<Script>, spec: &SourceSpec) -> Self {
        let file: &wasmill_connectors::files::FileSource =
            spec.connector.get().expect("a simulated source is declared as a file");
        let columns = spec.columns.iter().map(|column| column.field.name.clone()).collect();
        let idle_after = spec.event_time.as_ref().and_then(|rule| rule.idle_after);
        Self { world: world.clone(), script: script.clone(), columns, watch: file.watch, idle_after }
    }

    fn batch(&self, rows: &[Row]) -> Batch {
        let column = |name: &String| -> ArrayRef {
            match name.as_str() {
                "key" => integers(rows.iter().map(|row| row.key).collect()),
                "id" => integers(rows.iter().map(|row| row.id).collect()),
                "value" => integers(rows.iter().map(|row| row.value).collect()),
                "extra" => integers(rows.iter().map(|row| extra_of(row.id)).collect()),
                _ => {
                    let times = rows.iter().map(|row| (row.time != NULL).then_some(row.time));
                    Arc::new(times.collect::<TimestampMicrosecondArray>().with_timezone(UTC))
                }
            }
        };
        Batch::new(rows.len(), self.columns.iter().map(column).collect())
    }
}

/// An integer column, with a null for each [`NULL`].
pub fn integers(values: Vec<i64>) -> ArrayRef {
    if values.contains(&NULL) {
        return Arc::new(values.into_iter().map(|value| (value != NULL).then_some(value)).collect::<Int64Array>());
    }
    Arc::new(Int64Array::from(values))
}

fn index_of(split: &str) -> usize {
    split.trim_start_matches("split-").parse().expect("a split's name holds its number")
}

impl Source for FakeSource {
    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        let present = self.script.splits.iter().enumerate().filter(|(_, split)| split.appears <= self.world.elapsed());
        self.world.call(Site::Source, "list", || Ok(present.map(|(index, _)| format!("split-{index}")).collect()))
    }

    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let next = position.map_or(0, |bytes| usize::from_le_bytes(bytes.try_into().expect("a position is whole")));
        let reader = Reader {
            source: self.clone(),
            split: index_of(split),
            first: next,
            next,
            waker: waker.clone(),
            quiet: None,
        };
        self.world.call(Site::Source, split, || Ok(Box::new(reader) as Box<dyn SplitReader>))
    }

    fn interleaves(&self) -> bool {
        self.script.interleaves
    }

    fn watch_interval(&self) -> Option<Duration> {
        self.watch
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.script.sized.then(|| self.script.splits[index_of(split)].records.len() as u64)
    }
}

struct Reader {
    source: FakeSource,
    split: usize,
    /// Where the last read began.
    first: usize,
    next: usize,
    waker: Waker,
    /// The first and the last of the reads that have found nothing since its last record.
    quiet: Option<(Duration, Duration)>,
}

impl Reader {
    fn take(&mut self, max_rows: usize) -> Read {
        let FakeSource { world, script, .. } = &self.source;
        let (now, records) = (world.elapsed(), &script.splits[self.split].records);
        let (mut rows, mut changes, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
        self.first = self.next;
        for (_, record) in records[self.next..].iter().take_while(|(at, _)| *at <= now) {
            let taken = self.next - self.first;
            match record {
                _ if taken >= max_rows && changes.last() != Some(&change::UPDATE_BEFORE) => break,
                Record::End | Record::Table(_) if taken > 0 => break,
                Record::End => return Read::End,
                Record::Table(table) => {
                    // Like a file, a table is read again when it is opened again, until a newer one is there.
                    self.next += 1;
                    return Read::Table(self.source.batch(table), Vec::new());
                }
                Record::Row(change, row) => {
                    rows.push(*row);
                    changes.push(*change);
                }
                Record::Bad(number) => rejects.push(Reject {
                    kind: RejectKind::Decode,
                    error: format!("{number} is not a row"),
                    location: Some(format!("split-{}:{}", self.split, self.next + 1)),
                    record: None,
                    raw: Some(number.to_string().into_bytes()),
                }),
            }
            self.next += 1;
        }
        if self.next > self.first {
            let pause = self.quiet.take().map(|(first, last)| last - first).zip(self.source.idle_after);
            world.add("idle splits that resumed", pause.is_some_and(|(pause, idle_after)| pause >= idle_after).into());
            let changes = changes.iter().any(|&kind| kind != change::INSERT).then(|| changes.into());
            return Read::Rows(Batch { changes, ..self.source.batch(&rows) }, rejects);
        }
        self.quiet = Some((self.quiet.map_or(now, |(first, _)| first), now));
        match records.get(self.next) {
            Some((at, _)) if script.polls => return Read::Pending(Some(*at - now)),
            Some((at, _)) => world.wake_at(*at, &self.waker),
            None => {}
        }
        Read::Pending(None)
    }
}

impl SplitReader for Reader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let world = self.source.world.clone();
        world.call(Site::Source, "read", || Ok(self.take(max_rows)))
    }

    fn position(&self) -> Vec<u8> {
        let records = &self.source.script.splits[self.split].records[..self.next];
        let after_table = matches!(records.last(), Some((_, Record::Table(_))));
        (self.next - usize::from(after_table)).to_le_bytes().to_vec()
    }

    fn locate(&self, row: usize) -> String {
        format!("split-{}:{}", self.split, self.first + row + 1)
    }

    fn progress(&self) -> u64 {
        self.next as u64
    }
}

impl From<Split> for Script {
    fn from(split: Split) -> Self {
        [split].into()
    }
}

impl<const SPLITS: usize> From<[Split; SPLITS]> for Script {
    fn from(splits: [Split; SPLITS]) -> Self {
        Self { splits: splits.into(), ..Self::default() }
    }
}
