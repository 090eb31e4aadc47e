//! The formats whose files are not lines of text.

use std::fs::File;
use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;

/// Such a format, for one schema.
pub trait Container: Send + Sync {
    /// That of the rows which its files take.
    fn schema(&self) -> SchemaRef;

    fn file(&self) -> io::Result<Box<dyn ContainerFile>>;
}

/// Encodes into a buffer that its owner drains. Without a [`Footer`] it is whole after every write.
pub trait ContainerFile: Send {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()>;

    fn encoded(&mut self) -> &mut Vec<u8>;

    /// Present if it holds rows back.
    fn gathered(&self) -> Option<Gathered> {
        None
    }

    /// Encodes the rows that it holds back.
    fn end_row_group(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// What is left of the file.
    fn finish(self: Box<Self>) -> io::Result<Vec<u8>>;
}

#[derive(Default)]
pub struct Gathered {
    /// The file's size so far, with an estimate of the unfinished row group.
    pub file_bytes: u64,
    /// What that row group takes.
    pub memory_bytes: u64,
    /// The finished ones.
    pub row_groups: usize,
}

type Join<T> = fn(&mut dyn Iterator<Item = io::Result<T>>, bool, &mut (dyn Write + Send)) -> io::Result<()>;

/// Writes whole files as one, with one footer. It is told whether they are small, and so worth encoding anew.
#[derive(Clone, Copy)]
pub struct Footer {
    pub join_files: Join<File>,
    pub join_bytes: Join<Bytes>,
}
