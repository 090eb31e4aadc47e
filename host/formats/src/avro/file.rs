//! Reads an Avro container file as a split.

use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::sync::Arc;

use arrow_schema::Fields;
use wasmill_api::{Fault, Read, SplitReader};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::container::{Block, Header, SYNC_BYTES};
use super::events::Decoder;
use super::records::{Records, decoder};
use super::schema::Schema;
use crate::names::{quote, reject};
use crate::position::{self, Kind};
use crate::text::OVERSIZE_RAW_BYTES;
use crate::value::meaning::Meanings;
use crate::{DataFile, Decoding, Stored};

/// Unless `max-record-size` is more.
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// A source may have no more columns.
const MAX_PROPOSED_FIELDS: usize = 4096;

pub struct AvroReader {
    name: String,
    input: BufReader<Stored>,
    header: Header,
    records: Decoder,
    max_record_bytes: usize,
    /// The block in hand, where it starts and ends in the file, and its records and bytes that are done.
    block: Block,
    block_start: u64,
    block_end: u64,
    done: u64,
    done_bytes: usize,
    /// Of the header and the block in hand.
    digest: u64,
    /// The next row, and those of the last read, counted in the file.
    next_row: u64,
    given: Vec<u64>,
}

fn open(named: &dyn DataFile) -> Result<(BufReader<Stored>, Header, Schema), Fault> {
    let file = named.open().map_err(|error| Fault::io(format_args!("cannot read {}", named.name()), &error))?;
    let mut input = BufReader::with_capacity(64 << 10, file);
    let header = Header::read(&mut input).map_err(|error| fault(named.name(), &error))?;
    let schema = Schema::parse(&[&header.schema]);
    Ok((input, header, schema.map_err(|why| damaged(named.name(), &format!("its schema is not valid: {why}")))?))
}

/// The fields of a file that a column can read, as Arrow types, and what they stand for.
pub fn file_fields(named: &dyn DataFile) -> Result<(Fields, Meanings), Fault> {
    let (_, _, schema) = open(named)?;
    let only = |field: usize| (0..schema.fields.len()).map(|other| other == field).collect::<Vec<_>>();
    if schema.fields.len() > MAX_PROPOSED_FIELDS {
        tracing::warn!("{}: the fields after the first {MAX_PROPOSED_FIELDS} are left out", named.name());
    }
    let decoders = schema.fields.iter().enumerate().take(MAX_PROPOSED_FIELDS).filter_map(|(field, (name, _))| {
        let warn = |why: &String| tracing::warn!("the column {} is left out: {why}", quote(name));
        decoder(&schema, &only(field)).inspect_err(warn).ok()
    });
    Ok((decoders.map(|decoder| decoder.schema().fields()[0].clone()).collect(), schema.meanings()))
}

impl AvroReader {
    pub fn open(named: &dyn DataFile, decoding: &Decoding, position: Option<&[u8]>) -> Result<Self, Fault> {
        let Decoding { columns, options, siblings, .. } = decoding;
        let events = options.avro_events.then(|| decoding.debezium()).transpose()?;
        let name = named.name();
        let (mut input, header, schema) = open(named)?;
        let records = match events {
            Some(debezium) => Decoder::of_events(schema, debezium, columns, options),
            None => Records::new(Arc::new(schema), columns, options).map_err(Fault::lasting).and_then(|records| {
                siblings.admit(name, records.has(), |index| records.lacks(&columns[index]))?;
                siblings.admit_without(name, records.absent_field(columns));
                Ok(Decoder::Records(Box::new(records)))
            }),
        };
        let records = records.map_err(|fault| fault.within(name))?;
        let start = input.stream_position().map_err(|error| fault(name, &error))?;
        let mut reader = Self {
            name: name.into(),
            input,
            digest: xxh3_64(&header.sync),
            header,
            records,
            max_record_bytes: options.max_record_bytes as usize,
            block: Block::default(),
            block_start: start,
            block_end: start,
            done: 0,
            done_bytes: 0,
            next_row: 0,
            given: Vec::new(),
        };
        position.map_or(Ok(()), |position| reader.resume(position))?;
        Ok(reader)
    }

    fn resume(&mut self, position: &[u8]) -> Result<(), Fault> {
        let [start, done, next_row, digest] = position::decode(Kind::Avro, position)?;
        let mut find_block = || {
            self.input.seek(SeekFrom::Start(start.saturating_sub(SYNC_BYTES as u64)))?;
            self.header.expect_sync(&mut self.input)?;
            (self.block_start, self.block_end) = (start, start);
            if done > 0 { self.next_block() } else { Ok(true) }
        };
        match find_block() {
            Err(error) if !matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData) => {
                return Err(fault(&self.name, &error));
            }
            Ok(true) if self.digest == digest && done <= self.block.records => {}
            _ => return Err(position::changed(&self.name, "it is shorter or its content is different")),
        }
        while self.done < done {
            _ = self.next_record()?;
            self.records.truncate(0);
        }
        (self.next_row, *self.records.cost_bytes()) = (next_row, 0);
        Ok(())
    }

    /// Takes the next block that has records in hand. False at the end of the file.
    fn next_block(&mut self) -> io::Result<bool> {
        while !self.input.fill_buf()?.is_empty() {
            let block = self.header.block(&mut self.input, MAX_BLOCK_BYTES.max(self.max_record_bytes))?;
            let start = std::mem::replace(&mut self.block_end, self.input.stream_position()?);
            if block.records > 0 {
                self.digest = xxh3_64_with_seed(&block.bytes, xxh3_64(&self.header.sync));
                (self.block, self.block_start, self.done, self.done_bytes) = (block, start, 0, 0);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Passes the block's next record, which is added unless there is a reason to reject it.
    fn next_record(&mut self) -> Result<Result<(), String>, Fault> {
        let mut rest = &self.block.bytes[self.done_bytes..];
        let (count, pushed) = (self.records.len(), self.records.push(&mut rest));
        let length = self.block.bytes.len() - rest.len() - self.done_bytes;
        (self.done, self.done_bytes, self.next_row) = (self.done + 1, self.done_bytes + length, self.next_row + 1);
        let outcome = match pushed {
            Err(why) => return Err(damaged(&self.name, &format!("row {} {why}", self.next_row))),
            _ if self.done == self.block.records && !rest.is_empty() => {
                return Err(damaged(&self.name, &format!("its block goes on after row {}", self.next_row)));
            }
            Ok(Ok(())) if length > self.max_record_bytes => {
                Err(format!("the record is longer than {} bytes; raise `max-record-size`", self.max_record_bytes))
            }
            Ok(outcome) => outcome,
        };
        Ok(outcome.inspect_err(|_| self.records.truncate(count)))
    }

    fn place(&self, row: u64) -> String {
        format!("{}, row {}", self.name, row + 1)
    }
}

impl SplitReader for AvroReader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        self.given.clear();
        // A row may be rejected once its block is gone, so the bytes of each are kept until then.
        let (mut rejects, mut raw, mut raw_ends) = (Vec::new(), Vec::new(), vec![0]);
        while self.given.len() + rejects.len() < max_rows.max(1) && !self.records.is_full() {
            if self.done == self.block.records && !self.next_block().map_err(|error| fault(&self.name, &error))? {
                break;
            }
            let (row, start) = (self.next_row, self.done_bytes);
            let outcome = self.next_record()?;
            let bytes = &self.block.bytes[start..self.done_bytes];
            match outcome {
                Ok(()) => {
                    self.given.resize(self.records.len(), row);
                    raw.extend_from_slice(bytes);
                    raw_ends.push(raw.len());
                }
                Err(error) if bytes.len() > self.max_record_bytes => {
                    rejects.push(reject(error, self.place(row), &bytes[..bytes.len().min(OVERSIZE_RAW_BYTES)]));
                }
                Err(error) => rejects.push(reject(error, self.place(row), bytes)),
            }
        }
        if self.given.is_empty() && rejects.is_empty() {
            return Ok(Read::End);
        }
        let mut errors = Vec::new();
        let mut batch = self.records.finish(&mut errors)?;
        if let Some(kept) = crate::columnar::rows_without(&mut errors, batch.rows) {
            for (row, error) in errors {
                rejects.push(reject(error, self.place(self.given[row]), &raw[raw_ends[row]..raw_ends[row + 1]]));
            }
            self.given = kept.iter().map(|&row| self.given[row as usize]).collect();
            batch = batch.take(&kept.into())?;
        }
        Ok(Read::Rows(batch, rejects))
    }

    fn position(&self) -> Vec<u8> {
        position::encode(Kind::Avro, &[self.block_start, self.done, self.next_row, self.digest])
    }

    fn locate(&self, row: usize) -> String {
        self.given.get(row).map_or_else(|| self.name.clone(), |&row| self.place(row))
    }

    fn progress(&self) -> u64 {
        self.block_end
    }
}

fn fault(name: &str, error: &io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged(name, "it ends too soon"),
        io::ErrorKind::InvalidData => damaged(name, &error.to_string()),
        io::ErrorKind::Unsupported => Fault::lasting(format!("cannot read {name} as Avro: {error}")),
        _ => Fault::io(format_args!("cannot read {name}"), error),
    }
}

fn damaged(name: &str, cause: &str) -> Fault {
    Fault::lasting(format!(
        "cannot read {name} as Avro ({cause}); if it is damaged or cut short get a whole copy, or else check `format`"
    ))
}
