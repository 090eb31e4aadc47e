//! Proposes `columns` for a data file.

pub mod guess;

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Fields};
use wasmill_api::{Batch, ColumnType, Fault, Field, Read, SourceColumn, SplitReader, refusal};

use crate::json::infer::MAX_KEYS;
use crate::names::quote;
use crate::text::TextReader;
use crate::text::input::Input;
use crate::value::meaning::Meanings;
use crate::{DataFile, Decoding, Format, ReadOptions, columnar};

/// Types are inferred from this many records, or this much of their values.
pub const MAX_RECORDS: usize = 100_000;
pub const MAX_BYTES: usize = 64 << 20;
/// Objects that lie deeper stay `json` columns.
pub const MAX_LEVELS: usize = 6;

/// The columns of a data file, each with the narrowest type that loses nothing of its first records.
///
/// A nested field gets a flat name and a `from`. Every
/// fault is a refusal.
pub fn infer_columns(file: &dyn DataFile, format: Format, options: &ReadOptions) -> Result<Vec<SourceColumn>, Fault> {
    let infer = format.infer.ok_or_else(|| Fault::refused(format!("`{}` is not a format of files", format.name)))?;
    let found = infer(file, Decoding::of(Vec::new(), options)?).map_err(refusal)?;
    if found.is_empty() {
        return Err(Fault::refused(format!("{} has no columns: it is empty, or `format` is wrong", file.name())));
    }
    // A top-level name cannot give way, since it may have a dot that `from` cannot spell.
    let mut taken: HashSet<_> =
        found.iter().filter(|found| !found.is_nested()).map(|found| found.path[0].clone()).collect();
    let column = |found: Found| {
        let mut name = found.path.join("_");
        while found.is_nested() && !taken.insert(name.clone()) {
            name.push('_');
        }
        if let Some(why) = found.ambiguity {
            tracing::warn!("the column {name:?} is left as text, because {why}");
        }
        SourceColumn { from: found.is_nested().then(|| found.path.join(".")), ..plain(&name, found.column_type) }
    };
    Ok(found.into_iter().map(column).collect())
}

/// A column, and the names that lead to it.
pub struct Found {
    path: Vec<String>,
    column_type: ColumnType,
    ambiguity: Option<&'static str>,
}

impl Found {
    pub fn new(path: &[&str], column_type: ColumnType, ambiguity: Option<&'static str>) -> Self {
        Self { path: path.iter().map(|&key| key.to_owned()).collect(), column_type, ambiguity }
    }

    pub fn is_nested(&self) -> bool {
        self.path.len() > 1
    }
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

/// Gives fields the types that their schema does, in which the row lies at `within`.
pub fn as_meant(mut found: Vec<Found>, meanings: &Meanings, within: Option<&str>) -> Vec<Found> {
    for (path, meaning) in
        meanings.iter().filter(|(path, _)| within.is_none_or(|it| path.first().is_some_and(|first| first == it)))
    {
        let path = &path[usize::from(within.is_some())..];
        let Some(column_type) = meaning.column_type().filter(|_| !path.is_empty()) else { continue };
        for field in found.iter_mut().filter(|field| field.path.starts_with(path)) {
            (field.path, field.column_type, field.ambiguity) = (path.to_vec(), column_type, None);
        }
    }
    found.dedup_by(|a, b| a.path == b.path);
    found
}

pub fn too_many_columns(file: &dyn DataFile) -> Fault {
    Fault::refused(format!("{} has more than {} columns; declare those that you need", file.name(), MAX_KEYS))
}

pub fn in_fields(fields: &Fields) -> Vec<Found> {
    fn add(fields: &Fields, path: &[&str], found: &mut Vec<Found>) {
        for field in fields {
            let path = [path, &[field.name()]].concat();
            match field.data_type() {
                DataType::Struct(inner) if !inner.iter().chain([field]).any(|field| field.name().contains('.')) => {
                    add(inner, &path, found);
                }
                _ if let Some(natural) = columnar::natural_type(field) => found.push(Found::new(&path, natural, None)),
                other => {
                    let (name, held) = (quote(path.join(".")), quote(other.to_string()));
                    tracing::warn!("the column {name} is left out, because wasmill has no type for {held}");
                }
            }
        }
    }
    let mut found = Vec::new();
    add(fields, &[], &mut found);
    found
}
