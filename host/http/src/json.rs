//! Bodies of JSON into rows.

use jiter::{Jiter, JiterError};
use serde::Serialize;
use wasmill_api::config::{Checked, Key, Table};
use wasmill_api::{Fault, SourceColumn};
use wasmill_formats::json::{Json, syntax_error};
use wasmill_formats::messages::reworded;
use wasmill_formats::value::BatchBuilder;
use wasmill_formats::{Format, ReadOptions, options};

/// `columns`, and the keys that say how their values are spelled.
pub(crate) fn keys() -> Vec<Key> {
    let own = ["columns", "decimal-mark", "date-order", "utc-offset", "time-zone"];
    options::DECODING.iter().filter(|key| own.contains(&key.0)).copied().collect()
}

/// What [`keys`] say.
#[derive(Clone, Serialize)]
pub(crate) struct Declared {
    pub columns: Vec<SourceColumn>,
    pub options: ReadOptions,
}

impl Declared {
    pub fn read(step: Table) -> Checked<Self> {
        let (format, hint) = (Some(Format::JSONL), "name the fields to read, as in `columns = { id = \"int64\" }`");
        let columns = options::columns(step, format, hint, |_, _| Ok(()))?;
        Ok(Self { columns, options: ReadOptions::read(step, format)? })
    }

    pub fn decoder(&self) -> Result<Decoder, Fault> {
        Ok(Decoder { json: Json::new(&self.columns, false)?, rows: BatchBuilder::new(&self.columns, &self.options)? })
    }
}

pub(crate) struct Decoder {
    json: Json,
    pub rows: BatchBuilder,
}

impl Decoder {
    /// Adds an object's row, or nothing. An error calls it `what`.
    pub fn push(&mut self, object: &[u8], what: &str) -> Result<(), String> {
        self.json.decode(object, &mut self.rows).map_err(|error| {
            self.rows.truncate(self.rows.count);
            reworded(&error, what)
        })
    }
}

/// Without a byte order mark.
pub(crate) fn unmarked(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// Without the space around it, too.
pub(crate) fn trimmed(body: &[u8]) -> &[u8] {
    unmarked(body).trim_ascii()
}

/// Whether trimmed text has several lines, and the first is a whole value.
pub(crate) fn is_lines(text: &[u8]) -> bool {
    memchr::memchr(b'\n', text).is_some_and(|end| Jiter::new(&text[..end]).with_allow_inf_nan().next_skip().is_ok())
}

/// The items of an array. An error calls it `what`.
pub(crate) fn items<'a>(array: &'a [u8], what: &str) -> Result<Vec<&'a [u8]>, String> {
    if !array.starts_with(b"[") {
        return Err(format!("the {what} is not a JSON array"));
    }
    let split = || -> Result<_, JiterError> {
        let (mut json, mut items) = (Jiter::new(array).with_allow_inf_nan(), Vec::new());
        let mut next = json.next_array()?;
        while let Some(peek) = next {
            let start = json.current_index();
            json.known_skip(peek)?;
            items.push(&array[start..json.current_index()]);
            next = json.array_step()?;
        }
        json.finish().map(|()| items)
    };
    split().map_err(|error| reworded(&syntax_error(array, &error), what))
}
