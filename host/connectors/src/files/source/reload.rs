//! A lookup file, which is given whole at first and again whenever it has changed.

use std::fs::File;
use std::io::{self, Read as _};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use wasmill_api::{Batch, Fault, Read, Reject, Source, SourceConfig, SplitReader, SplitState, refusal};
use wasmill_formats::position::{self, Kind};
use wasmill_formats::value::BatchBuilder;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Files, Named};

/// Of the file, and of its decoded rows. Every subtask that uses the table holds it in memory.
const MAX_TABLE_BYTES: u64 = 128 << 20;
const ROWS_A_READ: usize = 8192;

pub struct Lookup {
    files: Arc<Files>,
    split: String,
    file: Named,
    interval: Duration,
}

impl Lookup {
    pub fn new(files: Files, interval: Duration) -> Result<Self, Fault> {
        if files.declared.watch.is_some() || files.declared.abilities().is_change_feed {
            return Err(Fault::refused(
                "`reload` replaces a whole table, so it goes with neither `watch` nor debezium-json",
            ));
        }
        let [seen] = files.list().map_err(refusal)?.try_into().map_err(|found: Vec<_>| match found.len() {
            0 => files.nothing_found(),
            count => Fault::refused(format!("`reload` needs a `path` that is one file, but it matches {count}")),
        })?;
        let (split, file) = (files.place_of(&seen.path), files.named(&seen));
        Ok(Self { files: Arc::new(files), split, file, interval })
    }
}

impl Source for Lookup {
    /// Whichever file was the table, this one replaces it.
    fn begin(&self, mut restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        restored.retain(|split| split.name == self.split);
        Ok(restored)
    }

    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(vec![self.split.clone()])
    }

    /// Whatever the position, the first read gives the table as it is now.
    fn open(&self, _split: &str, _position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let (files, file) = (self.files.clone(), self.file.clone());
        let reader = Box::new(Reader { files, file, interval: self.interval, looked: None, seen: None, given: None });
        Ok(self.files.unblocked(reader, waker))
    }
}

struct Reader {
    files: Arc<Files>,
    file: Named,
    interval: Duration,
    looked: Option<Instant>,
    /// The file's stamp and the hash of its content at the last look.
    seen: Option<(u64, u64)>,
    /// The hash of the content that was last given.
    given: Option<u64>,
}

impl Reader {
    /// The hash of the file's content. Absent while it is gone, as it may be when it is being replaced.
    fn look(&mut self) -> Result<Option<u64>, Fault> {
        let last = self.seen.take();
        let mut look = || -> io::Result<Option<(u64, u64)>> {
            if let Some(object) = &mut self.file.object {
                *object = object.refreshed()?.ok_or(io::ErrorKind::NotFound)?;
                return Ok((object.entry.bytes <= MAX_TABLE_BYTES).then_some((0, object.entry.version)));
            }
            let file = File::open(&self.file.path)?;
            let metadata = file.metadata()?;
            let stamp = position::stamp(&metadata);
            if metadata.len() > MAX_TABLE_BYTES {
                return Ok(None);
            } else if stamp != 0 && last.is_some_and(|(last, _)| last == stamp) {
                return Ok(last);
            }
            let mut hasher = Xxh3Default::new();
            io::copy(&mut file.take(MAX_TABLE_BYTES), &mut hasher)?;
            Ok(Some((stamp, hasher.digest())))
        };
        match look() {
            Ok(seen) => self.seen = Some(seen.ok_or_else(|| self.too_large())?),
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.given.is_some() => {}
            Err(error) => return Err(Fault::io(format_args!("cannot read {}", self.file.name), &error)),
        }
        Ok(self.seen.map(|(_, hash)| hash))
    }

    fn load(&self) -> Result<(Batch, Vec<Reject>), Fault> {
        let decoding = &self.files.decoding;
        let mut parts = vec![BatchBuilder::new(&decoding.columns, &decoding.options)?.finish()?];
        let format = self.file.format(self.files.declared.format)?;
        let (mut reader, mut rejects, mut bytes) = (self.files.reader(&self.file, format, None, None)?, Vec::new(), 0);
        while let Read::Rows(batch, more) = reader.read(ROWS_A_READ)? {
            let weigh =
                |reject: &Reject| size_of::<Reject>() + reject.error.len() + reject.raw.as_ref().map_or(0, Vec::len);
            bytes += batch.bytes() + more.iter().map(weigh).sum::<usize>();
            if bytes as u64 > MAX_TABLE_BYTES {
                return Err(self.too_large());
            }
            parts.push(batch);
            rejects.extend(more);
        }
        Ok((Batch::concat(&parts)?, rejects))
    }

    fn too_large(&self) -> Fault {
        Fault::lasting(format!(
            "{} is larger than the {} MiB that `reload` allows; read it without `reload`, into keyed state",
            self.file.name,
            MAX_TABLE_BYTES >> 20
        ))
    }
}

impl SplitReader for Reader {
    fn read(&mut self, _max_rows: usize) -> Result<Read, Fault> {
        if let Some(wait) = self.looked.and_then(|looked| self.interval.checked_sub(looked.elapsed())) {
            return Ok(Read::Pending(Some(wait)));
        }
        self.looked = Some(Instant::now());
        let before = self.seen.map(|(_, hash)| hash);
        let now = self.look()?;
        if now.is_some() && now != self.given && (now == before || self.given.is_none()) {
            let table = self.load();
            // If it changed meanwhile, neither the rows nor a fault are to be believed.
            if self.look()? == now {
                self.given = now;
                return table.map(|(batch, rejects)| Read::Table(batch, rejects));
            }
        }
        Ok(Read::Pending(Some(self.interval)))
    }

    fn position(&self) -> Vec<u8> {
        position::encode(Kind::Table, &[])
    }

    fn locate(&self, row: usize) -> String {
        format!("{}, row {} of the table", self.file.name, row + 1)
    }
}
