//! Proposes `columns` for a data file.

pub mod guess;

use arrow_array::cast::AsArray;
use arrow_schema::Fields;
use wasmill_api::{Batch, ColumnType, Fault, Field, Read, Schema, SourceColumn, SplitReader, refusal};

use crate::json::infer::MAX_KEYS;
use crate::names::quote;
use crate::text::TextReader;
use crate::text::input::Input;
use crate::value::meaning::{ITEMS, Meanings};
use crate::{DataFile, Decoding, Format, ReadOptions, columnar};

/// Types are inferred from this many records, or this much of their values.
pub const MAX_RECORDS: usize = 100_000;
pub const MAX_BYTES: usize = 64 << 20;

/// The columns of a data file, each with the narrowest type that loses nothing of its first records.
///
/// Every fault is a refusal.
pub fn infer_columns(file: &dyn DataFile, format: Format, options: &ReadOptions) -> Result<Vec<SourceColumn>, Fault> {
    let infer = format.infer.ok_or_else(|| Fault::refused(format!("`{}` is not a format of files", format.name)))?;
    let found = infer(file, Decoding::of(Vec::new(), options)?).map_err(refusal)?;
    if found.is_empty() {
        return Err(Fault::refused(format!("{} has no columns: it is empty, or `format` is wrong", file.name())));
    }
    Ok(found.into_iter().map(SourceColumn::from).collect())
}

pub fn plain(name: &str, column_type: ColumnType) -> SourceColumn {
    Field::new(name, column_type).into()
}

/// Shows the file's first batches to `observe`, and fails with the first reject if there was no row.
pub fn scan(
    file: &dyn DataFile,
    format: Format,
    decoding: &Decoding,
    mut observe: impl FnMut(&Batch),
) -> Result<(), Fault> {
    let mut reader = TextReader::new(file.name(), Input::of(file, decoding, 0)?, format, decoding)?;
    let (mut rows, mut records, mut bytes, mut first_reject) = (0, 0, 0, None);
    while records < MAX_RECORDS
        && bytes < MAX_BYTES
        && let Read::Rows(batch, rejects) = reader.read(4096)?
    {
        observe(&batch);
        (rows, records, bytes) = (rows + batch.rows, records + batch.rows + rejects.len(), bytes + batch.bytes());
        first_reject = first_reject.or(rejects.into_iter().next());
    }
    match first_reject {
        Some(reject) if rows == 0 => Err(Fault::refused(reject.error).within(reject.location.unwrap_or_default())),
        Some(reject) if format.has_header => {
            let (place, count) = (reject.location.unwrap_or_default(), records - rows);
            tracing::warn!("{count} of the first {records} records cannot be read, such as {place}: {}", reject.error);
            Ok(())
        }
        _ => Ok(()),
    }
}

pub fn lines(batch: &Batch) -> impl Iterator<Item = &[u8]> {
    batch.columns[0].as_binary::<i32>().iter().flatten()
}

/// Gives columns and their parts the types that their schema does, in which the row lies at `within`.
pub fn as_meant(mut columns: Schema, meanings: &Meanings, within: Option<&str>) -> Schema {
    for (path, meaning) in meanings {
        let mut path = &path[..];
        if within.is_none_or(|within| path.split_off_first().is_some_and(|first| first == within))
            && let Some(meant) = meaning.column_type()
        {
            retype_field(&mut columns, path, meant);
        }
    }
    columns
}

fn retype_field(fields: &mut [Field], path: &[String], meant: ColumnType) {
    let [key, rest @ ..] = path else { return };
    for field in fields.iter_mut().filter(|field| field.name == *key) {
        field.column_type = retyped(field.column_type, rest, meant);
    }
}

fn retyped(found: ColumnType, path: &[String], meant: ColumnType) -> ColumnType {
    let retyped = match (found, path) {
        (_, []) => Ok(meant),
        (ColumnType::List(item), [key, rest @ ..]) if key == ITEMS => ColumnType::list(retyped(*item, rest, meant)),
        (ColumnType::Struct(fields), _) => {
            let mut fields = fields.to_vec();
            retype_field(&mut fields, path, meant);
            ColumnType::structure(fields)
        }
        _ => Ok(found),
    };
    retyped.unwrap_or(found)
}

pub fn too_many_columns(file: &dyn DataFile) -> Fault {
    Fault::refused(format!("{} has more than {} columns; declare those that you need", file.name(), MAX_KEYS))
}

pub fn in_fields(fields: &Fields) -> Schema {
    columnar::natural_columns(fields, &mut |path, held| {
        let (name, held) = (quote(path), quote(held.to_string()));
        tracing::warn!("the column {name} is left out, because wasmill has no type for {held}");
    })
}
