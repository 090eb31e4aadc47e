//! Reads a test's rows and times with the decoders that jobs use.

use std::fs;
use std::task::Waker;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, new_empty_array};
use toml::Value;
use wasmill_api::{Batch, ColumnType, Environment, Fault, Field, Read, SourceSpec, arrow_type};
use wasmill_connectors::files::FileSource;

/// The path of every source of a test, within a temporary folder.
pub(super) const FILE: &str = "rows.jsonl";
const ROWS_IN_READ: usize = 8192;

/// All the rows of `text`, with their event times.
pub(super) fn read(spec: &SourceSpec, text: &str) -> Result<Batch, Fault> {
    let no_values = spec.columns.iter().map(|column| new_empty_array(&arrow_type(column.field.column_type)));
    let mut parts = vec![Batch::new(0, no_values.collect())];
    if !text.trim().is_empty() {
        let folder = tempfile::tempdir().and_then(|folder| fs::write(folder.path().join(FILE), text).map(|()| folder));
        let folder = folder.map_err(|error| Fault::io("cannot write a temporary file", &error))?;
        let source = spec.connector.open(spec, &Environment::plain(folder.path()))?;
        for split in source.splits(1, &[])? {
            let mut reader = source.open(&split, None, Waker::noop())?;
            while let Read::Rows(batch, rejects) = reader.read(ROWS_IN_READ)? {
                if let Some(reject) = rejects.first() {
                    let line = reject.location.as_deref().and_then(|place| place.rsplit(':').next()).unwrap_or("?");
                    return Err(Fault::refused(format!("line {line}: {}", reject.error)));
                }
                parts.extend(Some(batch).filter(|batch| batch.rows > 0));
            }
        }
    }
    let mut batch = Batch::concat(&parts)?;
    if let Some(rule) = &spec.event_time {
        let times = batch.columns[rule.column].as_primitive::<TimestampMicrosecondType>();
        if times.null_count() > 0 {
            let name = &spec.columns[rule.column].field.name;
            return Err(Fault::refused(format!("each row needs its event time, column `{name}`")));
        }
        batch.times = Some(times.values().clone());
    }
    Ok(batch)
}

/// JSON Lines as these columns.
pub(super) fn read_json(fields: &[Field], text: &str) -> Result<Batch, Fault> {
    read(&SourceSpec::new("file", FileSource::plain(FILE), fields.iter().cloned().map(Into::into).collect()), text)
}

/// The value of the turn's `key`, in microseconds.
pub(super) fn time(key: &str, value: &Value) -> Result<i64, Fault> {
    let refusal = || Fault::refused(format!("`{key}` must be a time, such as 2024-01-31T12:00:00Z, or \"end\""));
    let text = match value {
        Value::String(text) if text == "end" => return Ok(i64::MAX),
        Value::String(text) => text.clone(),
        Value::Datetime(time) => time.to_string(),
        _ => return Err(refusal()),
    };
    let row = serde_json::json!({ "time": text }).to_string();
    let batch = read_json(&[Field::new("time", ColumnType::Timestamp)], &row).map_err(|_| refusal())?;
    batch.columns[0].as_primitive::<TimestampMicrosecondType>().iter().flatten().next().ok_or_else(refusal)
}
