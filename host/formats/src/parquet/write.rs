//! Encodes Parquet into a buffer that its owner drains, and joins files.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression as Codec, Type};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;
use wasmill_api::{Field, Helpers};

use super::encoders::Encoders;
use crate::{Compression, Container, ContainerFile};

pub(super) const ROW_GROUP_ROWS: usize = 128 << 10;
pub(super) const ROW_GROUP_BYTES: usize = 16 << 20;
/// By default a dictionary would take a whole row group of distinct numbers, which is slow and saves nothing.
const NUMBER_DICTIONARY_BYTES: usize = 64 << 10;

pub(super) struct ParquetFormat {
    schema: SchemaRef,
    codec: Codec,
    helpers: Helpers,
}

impl ParquetFormat {
    pub fn new(schema: &[Field], compression: Option<Compression>, helpers: Helpers) -> Self {
        let codec = match compression {
            None => Codec::SNAPPY,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        };
        let schema = Arc::new(crate::arrow_schema(schema));
        Self { schema, codec, helpers }
    }
}

impl Container for ParquetFormat {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn file(&self) -> io::Result<Box<dyn ContainerFile>> {
        Ok(Box::new(Encoders::new(self.schema(), properties(self.codec, &self.schema), self.helpers.clone())?))
    }
}

fn properties(codec: Codec, schema: &Schema) -> WriterProperties {
    let all = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    // The writer reports a schema that cannot be converted.
    let stored = ArrowSchemaConverter::new().convert(schema);
    let leaves = stored.iter().flat_map(|stored| stored.columns());
    let numbers = leaves.filter(|leaf| leaf.physical_type() != Type::BYTE_ARRAY);
    let limit = |all: WriterPropertiesBuilder, leaf: &ColumnDescPtr| {
        all.set_column_dictionary_page_size_limit(leaf.path().clone(), NUMBER_DICTIONARY_BYTES)
    };
    numbers.fold(all, limit).build()
}

/// Writes the rows of some files as one. Small ones are encoded anew, and the row groups of others are copied as they are.
/// The first gives the columns and the codec, since the job's may have changed by the time of a restore.
pub(super) fn join<R: ChunkReader + 'static>(
    pieces: impl Iterator<Item = io::Result<R>>,
    are_small: bool,
    out: impl Write + Send,
) -> io::Result<()> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let mut pieces = pieces.map(|piece| {
        let piece = piece?;
        io::Result::Ok((ArrowReaderMetadata::load(&piece, options.clone())?, piece))
    });
    let first = pieces.next().ok_or(io::ErrorKind::NotFound)??;
    let mut chunks = first.0.metadata().row_groups().iter().flat_map(|group| group.columns());
    let codec = chunks.next().map_or(Codec::SNAPPY, |chunk| chunk.compression());
    let mut encoder = ArrowWriter::try_new(out, first.0.schema().clone(), Some(properties(codec, first.0.schema())))?;
    let pieces = std::iter::once(Ok(first)).chain(pieces);
    if are_small {
        for piece in pieces {
            let (footer, piece) = piece?;
            for rows in ParquetRecordBatchReaderBuilder::new_with_metadata(piece, footer).build()? {
                encoder.write(&rows.map_err(io::Error::other)?)?;
            }
        }
        encoder.close()?;
    } else {
        let (mut file, _) = encoder.into_serialized_writer()?;
        for piece in pieces {
            let (footer, piece) = piece?;
            copy_row_groups(footer.metadata(), &piece, &mut file)?;
        }
        file.close()?;
    }
    Ok(())
}

fn copy_row_groups(
    footer: &ParquetMetaData,
    piece: &impl ChunkReader,
    file: &mut SerializedFileWriter<impl Write + Send>,
) -> io::Result<()> {
    for (index, group) in footer.row_groups().iter().enumerate() {
        let (pages, mut copy) = (footer.page_index_for_row_group(index), file.next_row_group()?);
        for (column, chunk) in group.columns().iter().enumerate() {
            let written = ColumnCloseResult {
                bytes_written: chunk.compressed_size() as u64,
                rows_written: group.num_rows() as u64,
                metadata: chunk.clone(),
                bloom_filter: None,
                column_index: pages.column_index(column).cloned(),
                offset_index: pages.offset_index(column).cloned(),
            };
            copy.append_column(piece, written)?;
        }
        copy.close()?;
    }
    Ok(())
}
