//! The fields of JSON records, nested ones included.

use indexmap::IndexMap;
use jiter::{Jiter, JiterError, Peek};
use wasmill_api::{ColumnType, Fault, MAX_NESTING, Schema, Upserts};

use super::connect::Envelope;
use crate::infer::guess::Guess;
use crate::infer::{as_meant, lines, plain, scan, too_many_columns};
use crate::value::time::Times;
use crate::{DataFile, Decoding, Format};

/// An object with more keys than this is a map, and stays `json`.
const MAX_NESTED_KEYS: usize = 100;
/// Of the records themselves.
pub const MAX_KEYS: usize = 10_000;

/// What has been seen at one place of the records.
#[derive(Default)]
pub struct Field {
    guess: Guess,
    has_strings: bool,
    has_other_scalars: bool,
    has_objects: bool,
    /// It has held what is too deep or too wide for a list or struct.
    is_whole: bool,
    /// Present if it has held an array.
    items: Option<Box<Field>>,
    children: IndexMap<String, Field>,
}

impl Field {
    /// Takes in the next value.
    pub fn observe(&mut self, json: &mut Jiter<'_>, level: usize, times: &Times) -> Result<(), JiterError> {
        match json.peek()? {
            Peek::Object if level <= MAX_NESTING => {
                self.has_objects = true;
                let most = if level == 0 { MAX_KEYS } else { MAX_NESTED_KEYS };
                let mut next = json.known_object()?.map(|key| self.place(key, most));
                while let Some(place) = next {
                    match place {
                        Some(place) => self.children[place].observe(json, level + 1, times)?,
                        None => json.next_skip()?,
                    }
                    next = json.next_key()?.map(|key| self.place(key, most));
                }
            }
            Peek::Array if level <= MAX_NESTING => {
                let (items, mut next) = (self.items.get_or_insert_default(), json.known_array()?);
                while next.is_some() {
                    items.observe(json, level + 1, times)?;
                    next = json.array_step()?;
                }
            }
            peek @ (Peek::Object | Peek::Array) => {
                self.is_whole = true;
                json.known_skip(peek)?;
            }
            Peek::Null => json.known_null()?,
            Peek::String => {
                self.has_strings = true;
                match json.known_str()? {
                    special @ ("NaN" | "Infinity" | "-Infinity") => _ = self.guess.number(special.as_bytes()),
                    text => self.guess.time(text.as_bytes(), times),
                }
            }
            peek => {
                self.has_other_scalars = true;
                let start = json.current_index();
                json.known_skip(peek)?;
                if matches!(peek, Peek::True | Peek::False) {
                    self.guess.boolean();
                } else if !self.guess.number(json.slice_to_current(start)) {
                    self.guess.text();
                }
            }
        }
        Ok(())
    }

    fn place(&mut self, key: &str, most: usize) -> Option<usize> {
        let has_room = self.children.len() < most;
        let known = self.children.get_index_of(key);
        let place = known.or_else(|| has_room.then(|| self.children.insert_full(key.into(), Self::default()).0));
        self.is_whole |= place.is_none();
        place
    }

    /// Whether the records have more than [`MAX_KEYS`] keys.
    pub fn has_too_many_keys(&self) -> bool {
        self.children.len() == MAX_KEYS && self.is_whole
    }

    /// The fields below this one. `lead` is the path to them.
    fn fields(&self, lead: &str) -> Schema {
        let field =
            |(key, field): (&String, &Self)| wasmill_api::Field::new(key, field.column_type(&format!("{lead}{key}")));
        self.children.iter().map(field).collect()
    }

    fn column_type(&self, path: &str) -> ColumnType {
        let is_mixed = self.is_whole || self.has_strings || self.has_other_scalars;
        let nested = match (&self.items, self.has_objects) {
            (None, false) if !self.is_whole => {
                self.guess.warn_if_ambiguous(path);
                return self.plain_type();
            }
            (Some(items), false) if !is_mixed && items.has_only_nulls() => ColumnType::list(ColumnType::Json).ok(),
            (Some(items), false) if !is_mixed => ColumnType::list(items.column_type(path)).ok(),
            (None, true) if !is_mixed => ColumnType::structure(self.fields(&format!("{path}."))).ok(),
            _ => None,
        };
        nested.unwrap_or(ColumnType::Json)
    }

    fn has_only_nulls(&self) -> bool {
        !(self.is_whole || self.has_strings || self.has_other_scalars || self.has_objects || self.items.is_some())
    }

    fn plain_type(&self) -> ColumnType {
        match self.guess.column_type() {
            Some(ColumnType::Float64) if !self.has_other_scalars => ColumnType::String,
            Some(column_type) => column_type,
            None if self.has_other_scalars => ColumnType::Json,
            None => ColumnType::String,
        }
    }
}

pub(crate) fn columns(file: &dyn DataFile, format: Format, mut decoding: Decoding) -> Result<Schema, Fault> {
    let times = &Times::new(None, None, &decoding.options).map_err(Fault::refused)?;
    decoding.upsert = Some(Upserts { is_normalized: true, ..Upserts::default() });
    // This is for its refusals: of an array, and of a file without one good record.
    scan(file, format, &decoding, |_| {})?;
    decoding.columns = vec![plain("line", ColumnType::Bytes)];
    let (mut root, mut envelope) = (Field::default(), Envelope::default());
    scan(file, Format::LINES, &decoding, |batch| {
        for line in lines(batch) {
            let line = envelope.open(line).map_or(line, |(payload, _)| payload);
            let records =
                if format == Format::JSONL { [Some(line), None] } else { crate::debezium::read::images(line) };
            for record in records.into_iter().flatten().filter(|record| record.trim_ascii_start().starts_with(b"{")) {
                // A bad record says nothing more about the columns.
                _ = root.observe(&mut Jiter::new(record).with_allow_inf_nan(), 0, times);
            }
        }
    })?;
    if root.has_too_many_keys() {
        return Err(too_many_columns(file));
    }
    Ok(as_meant(root.fields(""), &envelope.meanings, (format == Format::DEBEZIUM_JSON).then_some("after")))
}
