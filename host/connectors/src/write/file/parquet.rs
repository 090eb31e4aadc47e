//! Encodes Parquet into a buffer that its owner drains, and joins files.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression as Codec;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;
use wasmill_api::{Batch, Fault, arrow_type};
use wasmill_plan::{Compression, Field};

const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_BYTES: usize = 16 << 20;

/// A file ends at this many row groups, because its footer grows in memory with each.
pub(super) const MAX_ROW_GROUPS: usize = 256;

const SMALL_PIECE_BYTES: u64 = 64 << 10;

pub(super) struct ParquetFormat {
    schema: SchemaRef,
    properties: WriterProperties,
}

impl ParquetFormat {
    pub fn new(schema: &[Field], compression: Option<Compression>) -> Self {
        let field = |field: &Field| arrow_schema::Field::new(&field.name, arrow_type(field.column_type), true);
        let codec = match compression {
            None => Codec::SNAPPY,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        };
        let schema = Arc::new(arrow_schema::Schema::new(schema.iter().map(field).collect::<Vec<_>>()));
        Self { schema, properties: properties(codec) }
    }

    pub fn encoder(&self) -> io::Result<ArrowWriter<Vec<u8>>> {
        Ok(ArrowWriter::try_new(Vec::new(), self.schema.clone(), Some(self.properties.clone()))?)
    }

    /// Some rows of a batch, as the encoder takes them. `rows` ascends.
    pub fn rows(&self, batch: &Batch, rows: &[u32]) -> Result<RecordBatch, Fault> {
        let columns =
            if rows.len() == batch.rows { batch.columns.clone() } else { batch.take(&rows.to_vec().into())?.columns };
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

fn properties(codec: Codec) -> WriterProperties {
    WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .build()
}

/// Whether so many pieces, of this size in all, would make row groups that cost a reader more than their rows do.
pub(super) fn are_small(bytes: u64, pieces: u32) -> bool {
    bytes < u64::from(pieces) * SMALL_PIECE_BYTES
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
    let mut encoder = ArrowWriter::try_new(out, first.0.schema().clone(), Some(properties(codec)))?;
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
