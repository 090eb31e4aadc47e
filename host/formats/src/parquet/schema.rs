//! A Parquet file's index, and the Arrow types as which its columns are decoded.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::{Compression, LogicalType, Type};
use parquet::file::metadata::{FileMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use wasmill_api::Fault;

use super::read::guarded;
use crate::columnar::{self, UUID};
use crate::text::stream;

/// What a column is, where the library would take it for something else.
#[derive(Clone, Copy)]
enum Meaning {
    /// As nanoseconds, Spark's old timestamps wrap round outside the years 1677 to 2262.
    Int96,
    Uuid,
    Duration(TimeUnit),
}

/// The file's index, with the few Arrow types that Parquet's own types stand for.
pub fn load_metadata(file: &impl ChunkReader, name: &str) -> Result<ArrowReaderMetadata, Fault> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = guarded(name, || ArrowReaderMetadata::load(file, options)).map_err(|fault| {
        match file.get_bytes(0, 4).as_deref() {
            Ok(b"PARE") => Fault::lasting(format!("{name} is encrypted, which wasmill does not read; decrypt it")),
            Ok(head) if stream::is_packed(head) => {
                Fault::lasting(format!("{name} is compressed as a whole; unpack it"))
            }
            _ => fault,
        }
    })?;
    let meanings = meanings(metadata.metadata().file_metadata());
    if meanings.iter().all(Option::is_none) {
        return Ok(metadata);
    }
    let mut meanings = meanings.into_iter();
    let fields: Fields = metadata.schema().fields().iter().map(|field| as_meant(field, &mut meanings)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    guarded(name, || ArrowReaderMetadata::try_new(metadata.metadata().clone(), options))
}

/// One for each of the file's leaves.
fn meanings(file: &FileMetaData) -> Vec<Option<Meaning>> {
    let leaves = file.schema_descr().columns();
    // Parquet has no durations. Writers store integers, and the unit in an Arrow schema that is otherwise of no use.
    let stated = columnar::caught(|| parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()).ok());
    let mut units = Vec::new();
    stated.flatten().iter().flat_map(Schema::fields).for_each(|field| add_units(field.data_type(), &mut units));
    if units.len() != leaves.len() {
        units = vec![None; leaves.len()];
    }
    let meanings = leaves.iter().zip(units).map(|(leaf, unit)| match leaf.physical_type() {
        Type::INT96 => Some(Meaning::Int96),
        _ if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => Some(Meaning::Uuid),
        _ => unit.map(Meaning::Duration),
    });
    meanings.collect()
}

/// Adds for each leaf its unit, if it is a duration.
fn add_units(data_type: &DataType, units: &mut Vec<Option<TimeUnit>>) {
    match data_type {
        DataType::Struct(fields) => fields.iter().for_each(|field| add_units(field.data_type(), units)),
        DataType::List(inner)
        | DataType::LargeList(inner)
        | DataType::ListView(inner)
        | DataType::LargeListView(inner)
        | DataType::FixedSizeList(inner, _)
        | DataType::Map(inner, _) => add_units(inner.data_type(), units),
        DataType::Dictionary(_, values) => add_units(values, units),
        DataType::Duration(unit) => units.push(Some(*unit)),
        _ => units.push(None),
    }
}

fn as_meant(field: &FieldRef, leaves: &mut impl Iterator<Item = Option<Meaning>>) -> FieldRef {
    let mut meant = field.as_ref().clone();
    match field.data_type() {
        DataType::Struct(fields) => {
            meant.set_data_type(DataType::Struct(fields.iter().map(|field| as_meant(field, leaves)).collect()));
        }
        DataType::List(item) => meant.set_data_type(DataType::List(as_meant(item, leaves))),
        DataType::Map(entries, sorted) => meant.set_data_type(DataType::Map(as_meant(entries, leaves), *sorted)),
        _ => match leaves.next().flatten() {
            Some(Meaning::Int96) => meant.set_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)),
            Some(Meaning::Duration(unit)) => meant.set_data_type(DataType::Duration(unit)),
            Some(Meaning::Uuid) => _ = meant.metadata_mut().insert(UUID.0.to_owned(), UUID.1.to_owned()),
            None => {}
        },
    }
    Arc::new(meant)
}

/// Refuses a file in which a column that is read has a codec that the library was built without.
pub fn check_codecs(groups: &[RowGroupMetaData], mask: &ProjectionMask, name: &str) -> Result<(), Fault> {
    let chunks = groups.iter().flat_map(|group| group.columns().iter().enumerate());
    for (_, chunk) in chunks.filter(|(leaf, _)| mask.leaf_included(*leaf)) {
        let codec = match chunk.compression() {
            Compression::BROTLI(_) => "Brotli",
            Compression::LZO => "LZO",
            _ => continue,
        };
        return Err(Fault::lasting(format!(
            "{name} is compressed with {codec}, which wasmill does not read; write it with Snappy, zstd, gzip or LZ4"
        )));
    }
    Ok(())
}
