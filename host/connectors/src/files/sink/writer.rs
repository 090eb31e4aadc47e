//! One subtask of a file sink: which file takes a row, and when a file ends.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use arrow_array::RecordBatch;
use wasmill_api::{Batch, Fault, Prepared, Reject, Room, SinkWriter};
use wasmill_formats::{CHUNK_BYTES, Compression, Intake, Records, Sieve};

use super::names::{Namer, Receipt};
use super::part::{PartFile, Piece};
use super::partition::Share;
use super::uploads::{Load, Uploads};
use super::{Encoding, Shared, commit};

/// At this many unfinished files, the least recently used quarter ends.
const MAX_OPEN_FILES: usize = 10_000;

/// Only so many files keep an encoder and a buffer. With more, rows wait in a backlog, so that a
/// file gets many at a time, and each file rests after its turn.
const MAX_BUSY_FILES: usize = 128;
/// Wider batches for Parquet wait too. They have few rows, and the encoder's cost is for each column of each.
const MAX_NARROW_COLUMNS: usize = 256;
const MAX_BACKLOG_BYTES: usize = 32 << 20;
/// What a column of a batch takes beside its values.
const ARRAY_BYTES: usize = 256;

/// Past this much memory in unfinished Parquet row groups, the largest ends.
const MAX_ROW_GROUP_MEMORY_BYTES: u64 = 64 << 20;
/// Or this much for each column. The library's dictionary takes 72 KiB while it is empty, so a wide file would
/// otherwise end a row group with every batch.
const COLUMN_MEMORY_BYTES: u64 = 128 << 10;

/// Past this much in memory for an object store, the file that holds the most uploads a piece.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// With `roll.size`, a Parquet or Avro file is measured after so many rows.
const MEASURED_ROWS: usize = 1024;

/// A file's number in its checkpoint has six digits, and each file costs a receipt there.
const MAX_FILES_A_CHECKPOINT: usize = 999_999;

/// Every object store's limit on a key, and what is kept of that for a file's own name.
const MAX_KEY_BYTES: usize = 1024;
const FILE_NAME_BYTES: usize = 100;

pub(super) struct FileWriter {
    sink: Arc<Shared>,
    sieve: Sieve,
    intake: Intake,
    namer: Namer,
    backlog: Vec<Batch>,
    backlog_bytes: usize,
    /// By subfolder.
    open: BTreeMap<String, OpenFile>,
    /// Files that ended since the last barrier, in order.
    ended: Vec<Sealed>,
    /// What was sealed since then: on disk, and for an object store.
    unsynced: Vec<Piece>,
    uploads: Uploads,
    load: Load,
    uses: u64,
    chunk: Vec<u8>,
}

struct OpenFile {
    part: PartFile,
    opened_at: Duration,
    last_use: u64,
}

/// A file that is whole at this length.
struct Sealed {
    subfolder: String,
    pending: String,
    pieces: u32,
    bytes: u64,
}

impl FileWriter {
    pub fn new(sink: Arc<Shared>, run: &str, subtask: usize) -> Result<Self, Fault> {
        let (intake, namer) = (Intake::new(&sink.layout), Namer::new(run, sink.owner, subtask)?);
        Ok(Self {
            sink,
            sieve: Sieve::default(),
            intake,
            namer,
            backlog: Vec::new(),
            backlog_bytes: 0,
            open: BTreeMap::new(),
            ended: Vec::new(),
            unsynced: Vec::new(),
            uploads: Uploads::default(),
            load: Load::default(),
            uses: 0,
            chunk: Vec::new(),
        })
    }

    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        let is_wide = self.sink.layout.format.footer().is_some() && self.sink.layout.leaves > MAX_NARROW_COLUMNS;
        if self.backlog.is_empty() && !is_wide {
            let shares = self.sink.partitioner.split(&batch);
            if !self.is_crowded(&shares) {
                return self.deal(&batch, shares);
            }
        }
        self.backlog_bytes += batch.bytes() + self.sink.layout.leaves * ARRAY_BYTES;
        self.backlog.push(batch);
        if self.backlog_bytes >= MAX_BACKLOG_BYTES { self.deal_backlog() } else { Ok(()) }
    }

    fn is_crowded(&self, shares: &[Share]) -> bool {
        let new = shares.iter().filter(|(subfolder, _)| !self.open.contains_key(subfolder));
        self.open.len() + new.count() > MAX_BUSY_FILES
    }

    fn deal_backlog(&mut self) -> Result<(), Fault> {
        if self.backlog.is_empty() {
            return Ok(());
        }
        let batch = Batch::concat(&std::mem::take(&mut self.backlog))?;
        self.backlog_bytes = 0;
        self.deal(&batch, self.sink.partitioner.split(&batch))
    }

    fn deal(&mut self, batch: &Batch, mut shares: Vec<Share>) -> Result<(), Fault> {
        let (sink, is_crowded) = (self.sink.clone(), self.is_crowded(&shares));
        // Open files go first, so that none is ended to make room just before its own rows come.
        shares.sort_by_cached_key(|(subfolder, _)| !self.open.contains_key(subfolder));
        for (subfolder, rows) in &shares {
            let step = if sink.roll.is_some_and(|roll| roll.size_bytes.is_some()) { MEASURED_ROWS } else { rows.len() };
            let mut steps = rows.chunks(step);
            match &sink.encoding {
                Encoding::Text(format, compression) => {
                    self.write_text(subfolder, Records::shared(format, batch, rows, &sink.helpers), *compression)?;
                }
                Encoding::Container(format) => steps.try_for_each(|rows| {
                    let picked =
                        if rows.len() == batch.rows { batch.clone() } else { batch.take(&rows.to_vec().into())? };
                    self.write_rows(subfolder, &RecordBatch::try_new(format.schema(), picked.columns)?)
                })?,
            }
            match sink.layout.format.footer() {
                _ if !is_crowded || !self.open.contains_key(subfolder) => {}
                Some(_) => self.end_piece(subfolder)?,
                None => self.with_part(subfolder, PartFile::rest)?,
            }
        }
        let columns = self.sink.layout.leaves as u64;
        let most_bytes = MAX_ROW_GROUP_MEMORY_BYTES.max(columns * COLUMN_MEMORY_BYTES);
        for subfolder in self.largest(most_bytes, |part| part.row_group_bytes()) {
            self.with_part(&subfolder, PartFile::end_row_group)?;
        }
        if sink.folder.bucket.is_some() {
            self.largest(MAX_HELD_BYTES, PartFile::held_bytes)
                .iter()
                .try_for_each(|subfolder| self.end_piece(subfolder))?;
        }
        Ok(())
    }

    fn write_rows(&mut self, subfolder: &str, rows: &RecordBatch) -> Result<(), Fault> {
        self.use_file(subfolder)?;
        self.with_part(subfolder, |part| part.write_rows(rows))?;
        self.end_if_full(subfolder)
    }

    fn write_text(
        &mut self,
        subfolder: &str,
        mut records: Records<'_>,
        compression: Option<Compression>,
    ) -> Result<(), Fault> {
        let mut chunk = std::mem::take(&mut self.chunk);
        while !records.is_empty() {
            chunk.clear();
            if let (false, Encoding::Text(format, _)) = (self.open.contains_key(subfolder), &self.sink.encoding) {
                format.push_header(&mut chunk);
            }
            let bytes = self.use_file(subfolder)?.part.bytes();
            records.fill(self.sink.limit_bytes.saturating_sub(bytes).min(CHUNK_BYTES as u64) as usize, &mut chunk);
            self.with_part(subfolder, |part| part.write_text(&chunk, compression))?;
            self.end_if_full(subfolder)?;
        }
        self.chunk = chunk;
        Ok(())
    }

    /// The file that takes a subfolder's rows. Ask only with rows in hand, so that none is empty.
    fn use_file(&mut self, subfolder: &str) -> Result<&mut OpenFile, Fault> {
        if !self.open.contains_key(subfolder) {
            self.make_room()?;
            let pending = self.namer.pending();
            let part =
                PartFile::new(self.sink.clone(), &pending).map_err(self.sink.folder.fault("create", &pending))?;
            self.open.insert(subfolder.into(), OpenFile { part, opened_at: self.sink.clock.elapsed(), last_use: 0 });
        }
        self.uses += 1;
        let file = self.open.get_mut(subfolder).expect("it was just opened");
        file.last_use = self.uses;
        Ok(file)
    }

    /// Works on the open file of a subfolder.
    fn with_part<T>(&mut self, subfolder: &str, work: impl FnOnce(&mut PartFile) -> io::Result<T>) -> Result<T, Fault> {
        let part = &mut self.open.get_mut(subfolder).expect("the file is open").part;
        work(part).map_err(|error| self.sink.folder.fault("write", &part.name())(error))
    }

    fn make_room(&mut self) -> Result<(), Fault> {
        if self.ended.len() + self.open.len() >= MAX_FILES_A_CHECKPOINT {
            return Err(Fault::lasting(format!(
                "one subtask would write more than {MAX_FILES_A_CHECKPOINT} files for one checkpoint; partition by \
                 fewer values, or roll at a larger size"
            )));
        }
        if self.open.len() < MAX_OPEN_FILES {
            return Ok(());
        }
        let mut files: Vec<_> = self.open.iter().map(|(subfolder, file)| (file.last_use, subfolder.clone())).collect();
        files.sort_unstable();
        files[..MAX_OPEN_FILES / 4].iter().try_for_each(|(_, subfolder)| self.end(subfolder))
    }

    /// The subfolders of the fewest files without which the others are within a limit.
    fn largest(&mut self, limit_bytes: u64, measure: impl Fn(&mut PartFile) -> u64) -> Vec<String> {
        let mut files: Vec<_> = self.open.iter_mut().map(|(at, file)| (measure(&mut file.part), at)).collect();
        let mut total_bytes: u64 = files.iter().map(|(bytes, _)| bytes).sum();
        let mut chosen = Vec::new();
        if total_bytes > limit_bytes {
            files.sort_unstable();
        }
        while total_bytes > limit_bytes
            && let Some((bytes, subfolder)) = files.pop()
        {
            chosen.push(subfolder.clone());
            total_bytes -= bytes;
        }
        chosen
    }

    fn seal(&mut self, subfolder: &str) -> Result<Sealed, Fault> {
        match (self.with_part(subfolder, PartFile::seal)?, &self.sink.folder.bucket) {
            (Some(piece), Some(bucket)) => self.uploads.start(bucket, &self.load, &piece.name, piece.held),
            (piece, _) => self.unsynced.extend(piece),
        }
        let part = &mut self.open.get_mut(subfolder).expect("the file is open").part;
        let (pending, pieces, bytes) = (part.pending.clone(), part.pieces(), part.bytes());
        Ok(Sealed { subfolder: subfolder.into(), pending, pieces, bytes })
    }

    fn end_piece(&mut self, subfolder: &str) -> Result<(), Fault> {
        self.seal(subfolder)?;
        self.end_if_full(subfolder)
    }

    fn end_if_full(&mut self, subfolder: &str) -> Result<(), Fault> {
        if self.with_part(subfolder, |part| Ok(part.is_full()))? { self.end(subfolder) } else { Ok(()) }
    }

    fn end(&mut self, subfolder: &str) -> Result<(), Fault> {
        let sealed = self.seal(subfolder)?;
        self.open.remove(subfolder);
        self.ended.push(sealed);
        Ok(())
    }

    /// Seals every file, ends those that may not span this barrier, and returns the others.
    fn seal_all(&mut self, close: bool) -> Result<Vec<Sealed>, Fault> {
        let (now, roll) = (self.sink.clock.elapsed(), self.sink.roll.filter(|_| !close));
        let mut growing = Vec::new();
        for subfolder in self.open.keys().cloned().collect::<Vec<_>>() {
            let sealed = self.seal(&subfolder)?;
            let OpenFile { part, opened_at, .. } = self.open.get_mut(&subfolder).expect("the file is open");
            if roll.is_some_and(|roll| roll.age.is_none_or(|age| now.saturating_sub(*opened_at) < age))
                && !part.is_full()
            {
                growing.push(sealed);
            } else {
                self.end(&subfolder)?;
            }
        }
        Ok(growing)
    }
}

impl SinkWriter for FileWriter {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let Shared { folder, layout, partitioner, encoding, .. } = &*self.sink;
        let unfit = if let Encoding::Text(format, _) = encoding { format.unfit(batch) } else { Vec::new() };
        let mut batch = self.sieve.without(layout, batch, unfit)?;
        if let Some(bucket) = &folder.bucket {
            let room_bytes = MAX_KEY_BYTES.saturating_sub(bucket.key("").len() + FILE_NAME_BYTES);
            let why = || {
                format!(
                    "its `partition-by` folders make a key of more than the {MAX_KEY_BYTES} bytes that an object store allows"
                )
            };
            let unfit = partitioner.longer_than(room_bytes, &batch).map(|row| (row, why())).collect();
            batch = self.sieve.without(layout, &batch, unfit)?;
        }
        let batch = self.intake.accept(&batch)?;
        self.accept(batch)
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        std::mem::take(&mut self.sieve.rejects)
    }

    fn room(&mut self, waker: &Waker) -> Result<Room, Fault> {
        self.uploads.check(&self.sink.folder)?;
        Ok(self.load.room(waker))
    }

    fn prepare(&mut self, checkpoint: u64, close: bool) -> Result<Prepared, Fault> {
        self.backlog.extend(self.intake.release());
        self.deal_backlog()?;
        let growing = self.seal_all(close)?;
        let sink = self.sink.clone();
        sink.uncommitted.lock().extend(self.ended.iter().map(|file| file.pending.clone()));
        let ended_count = self.ended.len();
        let receipt = |Sealed { subfolder, pending, pieces, bytes }| {
            let name = subfolder + &self.namer.committed(checkpoint, &sink.extension);
            Receipt { path: sink.folder.written.clone(), pending, name, bytes, pieces }.text()
        };
        let mut ready: Vec<String> = self.ended.drain(..).chain(growing).map(receipt).collect();
        if ready.is_empty() {
            return Ok(Prepared::default());
        }
        let open = ready.split_off(ended_count);
        let (unsynced, uploads) = (std::mem::take(&mut self.unsynced), std::mem::take(&mut self.uploads));
        let sync = move || match &sink.folder.bucket {
            Some(_) => uploads.finish(&sink.folder),
            None => commit::sync(&sink.folder, &unsynced),
        };
        Ok(Prepared { ready, open, sync: Some(Box::new(sync)) })
    }
}
