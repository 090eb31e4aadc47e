//! The builders of lists and structs, which hold a builder for each of their parts.

use arrow_array::ArrayRef;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use wasmill_api::{Buffers, ColumnType, Fault, UNCHANGED, are_placeholder, field_spelling, is_placeholder};

use super::meaning::{ITEMS, Meaning};
use super::{Column, Why, take};
use crate::names::quote;

/// A value that its type refused.
#[derive(Clone)]
pub struct Unfit {
    /// The way to it from a column, such as `[2].qty`.
    path: String,
    cause: String,
}

impl Unfit {
    /// The same, seen from the list that has it at `index`. Items are counted from 1, as in expressions.
    pub fn in_item(self, index: usize) -> Self {
        Self { path: format!("[{}]{}", index + 1, self.path), ..self }
    }

    /// The same, seen from the struct that has it in this field.
    pub fn in_field(self, name: &str) -> Self {
        Self { path: format!(".{}{}", field_spelling(name), self.path), ..self }
    }

    /// The error of its record.
    pub fn in_column(self, column: &Column) -> String {
        format!("column {} {}", quote(column.name.clone() + &self.path), self.cause)
    }
}

/// What only a list or a struct needs.
#[derive(Default)]
pub struct Nest {
    /// A list's items, or a struct's fields.
    pub parts: Vec<Column>,
    /// How many values a null takes room for, if it is a struct.
    pub width: usize,
    /// How many the structs in its lists take room for, in this batch.
    pub values: usize,
    /// The part that made it refuse its last value.
    pub unfit: Option<Unfit>,
    /// Its values may be Debezium's placeholder for an unchanged one.
    pub may_be_unchanged: bool,
    /// jiter's room for unescaped strings.
    pub tape: Vec<u8>,
}

impl Nest {
    pub fn new(column_type: ColumnType, part: impl Fn(&str, ColumnType) -> Result<Column, Why>) -> Result<Self, Why> {
        let (parts, width) = match column_type {
            ColumnType::List(item) => (vec![part("", *item)?], 0),
            ColumnType::Struct(fields) => {
                let parts = fields.iter().map(|field| part(&field.name, field.column_type));
                let parts: Vec<Column> = parts.collect::<Result<_, _>>()?;
                let width = parts.iter().map(|part| 1 + part.nest.width).sum();
                (parts, width)
            }
            _ => (Vec::new(), 0),
        };
        Ok(Self { parts, width, ..Self::default() })
    }
}

impl Column {
    /// Why it, or a part of it, has refused `value`.
    #[cold]
    pub fn unfit(&self, value: &[u8], why: Why) -> Unfit {
        let kind = match self.column_type {
            _ if let Some(inner) = &self.nest.unfit => return inner.clone(),
            ColumnType::List(_) => "list".to_owned(),
            ColumnType::Struct(_) => "struct".to_owned(),
            plain => plain.to_string(),
        };
        Unfit { path: String::new(), cause: format!("({kind}): {} {why}", quote(value)) }
    }

    /// Adds a list of the items that were pushed since the last one.
    #[inline]
    pub fn end_list(&mut self) -> Result<(), Why> {
        self.offsets.push(self.nest.parts[0].len().try_into().map_err(|_| "gives its batch too many items")?);
        Ok(())
    }

    /// Adds a struct, with null in the fields that got no value.
    #[inline]
    pub fn end_struct(&mut self) {
        self.words.push(0);
        let count = self.words.len();
        self.nest.parts.iter_mut().filter(|part| part.len() < count).for_each(Self::push_null);
    }

    pub(super) fn finish_nested(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef, Fault> {
        self.nest.values = 0;
        let mut parts: Vec<ArrayRef> = self.nest.parts.iter_mut().map(Self::finish).collect::<Result<_, _>>()?;
        let buffers = if let ColumnType::List(_) = self.column_type {
            let offsets = OffsetBuffer::new(take(&mut self.offsets).into());
            self.offsets.push(0);
            Buffers::List(offsets, parts.remove(0))
        } else {
            Buffers::Struct(parts)
        };
        buffers.into_column(self.column_type, nulls).map_err(Fault::lasting)
    }

    /// As [`Self::mean`], for the part at `path` if it has one.
    pub fn mean_at(&mut self, path: &[String], meaning: Meaning) {
        let [key, rest @ ..] = path else { return self.mean(meaning) };
        let name = if matches!(self.column_type, ColumnType::List(_)) && key == ITEMS { "" } else { key };
        self.nest.parts.iter_mut().filter(|part| part.name == name).for_each(|part| part.mean_at(rest, meaning));
    }

    /// Has it and its parts go by no schema.
    pub fn mean_nothing(&mut self) {
        self.mean(Meaning::Plain);
        self.nest.parts.iter_mut().for_each(Self::mean_nothing);
    }

    /// Has it take a number for a date as Debezium's count of days, and expect Debezium's placeholders.
    pub fn expect_debezium(&mut self) {
        self.count_dates_in_days();
        self.nest.may_be_unchanged = true;
    }

    fn count_dates_in_days(&mut self) {
        if self.column_type == ColumnType::Date {
            self.times.count_in_days();
        }
        self.nest.parts.iter_mut().for_each(Self::count_dates_in_days);
    }

    /// Adds the list that stands for an unchanged one of its type.
    #[cold]
    pub fn push_placeholder(&mut self) -> Result<(), Why> {
        const NO_ROOM: Why = "stands for an unchanged value, which this type cannot; declare the column as json, or have \
                              the database log whole rows (in Postgres, REPLICA IDENTITY FULL)";
        let ColumnType::List(item) = self.column_type else { return Err(NO_ROOM) };
        let items = &mut self.nest.parts[0];
        match *item {
            ColumnType::String | ColumnType::Bytes => items.push_raw(UNCHANGED.as_bytes())?,
            ColumnType::Json => items.push_raw(format!("{UNCHANGED:?}").as_bytes())?,
            ColumnType::Int64 | ColumnType::Date => UNCHANGED.bytes().for_each(|byte| items.push_word(byte.into())),
            _ => return Err(NO_ROOM),
        }
        self.end_list()
    }

    /// Whether its last value stands for an unchanged one.
    pub fn ends_in_placeholder(&self) -> bool {
        let Some(&[start, end]) = self.offsets.last_chunk() else { return false };
        let (range, [items]) = (start as usize..end as usize, &self.nest.parts[..]) else {
            return is_placeholder(&self.bytes[start as usize..end as usize]);
        };
        match items.column_type {
            ColumnType::String | ColumnType::Bytes | ColumnType::Json => {
                range.len() == 1 && items.ends_in_placeholder()
            }
            ColumnType::Int64 | ColumnType::Date => are_placeholder(&items.words[range]),
            _ => false,
        }
    }
}
