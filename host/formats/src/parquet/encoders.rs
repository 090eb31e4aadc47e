//! Encodes the columns of a file side by side, a batch behind its writer.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowLeafColumn, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use wasmill_api::{Helpers, Piece, Values};

use super::read::RUNS_A_CORE;
use super::write::{ROW_GROUP_BYTES, ROW_GROUP_ROWS};
use crate::{ContainerFile, Gathered};

/// Fewer rows are not worth a hand-over.
const SHARED_ROWS: usize = 1024;

pub(super) struct Encoders {
    file: SerializedFileWriter<Vec<u8>>,
    schema: SchemaRef,
    factory: ArrowRowGroupWriterFactory,
    helpers: Helpers,
    /// The columns of the open row group, which are either here or away.
    columns: Vec<ArrowColumnWriter>,
    away: Vec<Piece<Result<Vec<ArrowColumnWriter>>>>,
    rows: usize,
    /// Its size and memory, in which rows that are away count as they came.
    bytes: usize,
    memory_bytes: usize,
}

impl Encoders {
    pub fn new(schema: SchemaRef, properties: WriterProperties, helpers: Helpers) -> Result<Self> {
        let (file, factory) =
            ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?.into_serialized_writer()?;
        let (columns, away, rows, bytes, memory_bytes) = Default::default();
        Ok(Self { file, schema, factory, helpers, columns, away, rows, bytes, memory_bytes })
    }

    fn take_back(&mut self) -> Result<()> {
        for run in Piece::wait_all(std::mem::take(&mut self.away)) {
            self.columns.extend(run?);
        }
        self.bytes = self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        self.memory_bytes = self.columns.iter().map(ArrowColumnWriter::memory_size).sum();
        Ok(())
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.rows == 0 {
            self.columns = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        self.rows += rows.num_rows();
        let mut leaves: Vec<ArrowLeafColumn> = Vec::with_capacity(self.columns.len());
        for (field, column) in self.schema.fields().iter().zip(rows.columns()) {
            leaves.extend(compute_leaves(field, column)?);
        }
        if rows.num_rows() < SHARED_ROWS || !self.helpers.are_free() {
            self.columns.iter_mut().zip(&leaves).try_for_each(|(column, leaf)| column.write(leaf))?;
            return self.take_back();
        }
        let run = leaves.len().div_ceil(RUNS_A_CORE * self.helpers.cores());
        let mut pairs = std::mem::take(&mut self.columns).into_iter().zip(leaves);
        while pairs.len() > 0 {
            let run = Vec::from_iter(pairs.by_ref().take(run));
            self.away
                .push(self.helpers.offer(|| {
                    run.into_iter().map(|(mut column, leaf)| column.write(&leaf).map(|()| column)).collect()
                }));
        }
        let bytes: usize = rows.columns().iter().map(|column| Values::of(column).bytes()).sum();
        (self.bytes, self.memory_bytes) = (self.bytes + bytes, self.memory_bytes + bytes);
        Ok(())
    }
}

impl ContainerFile for Encoders {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        let mut start = 0;
        while start < rows.num_rows() {
            self.take_back()?;
            if self.rows == ROW_GROUP_ROWS || self.bytes >= ROW_GROUP_BYTES {
                self.end_row_group()?;
            }
            let count = (rows.num_rows() - start).min(ROW_GROUP_ROWS - self.rows);
            self.add(&rows.slice(start, count))?;
            start += count;
        }
        Ok(())
    }

    /// It counts offsets itself, so taking bytes from under it is safe.
    fn encoded(&mut self) -> &mut Vec<u8> {
        self.file.inner_mut()
    }

    fn gathered(&self) -> Option<Gathered> {
        let (file_bytes, row_groups) =
            ((self.file.bytes_written() + self.bytes) as u64, self.file.flushed_row_groups().len());
        Some(Gathered { file_bytes, memory_bytes: self.memory_bytes as u64, row_groups })
    }

    fn end_row_group(&mut self) -> io::Result<()> {
        self.take_back()?;
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.file.next_row_group()?;
            self.columns.drain(..).try_for_each(|column| column.close()?.append_to_row_group(&mut group))?;
            group.close()?;
            (self.bytes, self.memory_bytes) = (0, 0);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<Vec<u8>> {
        self.end_row_group()?;
        Ok(self.file.into_inner()?)
    }
}
