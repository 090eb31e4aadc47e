//! Strict column builders. A value is read exactly, or refused with the reason.

pub mod meaning;
pub mod nested;
pub mod number;
mod pattern;
pub(crate) mod scalar;
mod stamp;
pub mod time;

use std::mem;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use jiter::Jiter;
use wasmill_api::{Batch, ColumnType, Fault, Field, SourceColumn, UTC};

use self::meaning::Meaning;
use self::nested::Nest;
use self::number::Mark;
use self::time::Times;
use crate::ReadOptions;
use crate::names::quote;

/// Why a value was refused. It completes a sentence that starts with the value.
pub type Why = &'static str;

/// The reason for text in a legacy encoding, or damaged.
pub const NOT_UTF8: Why =
    "is not valid text; if the input is not UTF-8, set `encoding`, such as encoding = \"windows-1252\"";

/// A batch is full once the structs in one column's lists take room for this many values.
const BATCH_VALUES: usize = 1 << 22;

/// One column of a batch that is being built, or one part of such a column.
pub struct Column {
    /// Of the column, or of the field. A list's items have none.
    pub name: String,
    pub column_type: ColumnType,
    pub mark: Mark,
    pub times: Times,
    /// Only one that changes how a string or an object is read.
    pub meaning: Meaning,
    pub nest: Box<Nest>,
    /// Integers, timestamps, dates, booleans and the bits of floats; and a zero for each struct.
    words: Vec<i64>,
    decimals: Vec<i128>,
    /// Into `bytes`, or into a list's items.
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    /// The rows that are null, so that a value that is there costs no bookkeeping.
    nulls: Vec<usize>,
}

impl Column {
    pub fn new(column: &SourceColumn, options: &ReadOptions) -> Result<Self, Fault> {
        let Field { name, column_type } = &column.field;
        Self::part(name, *column_type, column, options)
            .map_err(|why| Fault::refused(format!("column {}: {why}", quote(name))))
    }

    /// What `column` says of times holds for all of its parts.
    fn part(name: &str, column_type: ColumnType, column: &SourceColumn, options: &ReadOptions) -> Result<Self, Why> {
        let times = Times::new(column.unit, column.pattern.as_deref(), options)?;
        Ok(Self {
            name: name.to_owned(),
            column_type,
            mark: Mark::of(options),
            times: if column_type == ColumnType::Date { times.of_dates() } else { times.in_zone(column.zone) },
            meaning: Meaning::Plain,
            nest: Box::new(Nest::new(column_type, |name, part| Self::part(name, part, column, options))?),
            words: Vec::new(),
            decimals: Vec::new(),
            offsets: vec![0],
            bytes: Vec::new(),
            nulls: Vec::new(),
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.words.len() + self.decimals.len() + self.offsets.len() - 1
    }

    /// Whether it has a value in this row, which is its last or the next.
    pub fn has_value(&self, row: usize) -> bool {
        self.len() > row && self.nulls.last() != Some(&row)
    }

    /// The stored form of its last integer or timestamp, unless that is null.
    pub fn last_word(&self) -> Option<i64> {
        self.words.last().copied().filter(|_| self.has_value(self.words.len() - 1))
    }

    /// The error of a record whose `value` this column refused.
    #[cold]
    pub fn refusal(&self, value: &[u8], why: Why) -> String {
        self.unfit(value, why).in_column(self)
    }

    pub fn push_null(&mut self) {
        self.nulls.push(self.len());
        match self.column_type {
            ColumnType::Decimal { .. } => self.decimals.push(0),
            ColumnType::String | ColumnType::Bytes | ColumnType::Json => self.offsets.push(self.bytes.len() as i32),
            ColumnType::List(_) => self.offsets.push(self.offsets[self.offsets.len() - 1]),
            ColumnType::Struct(_) => self.end_struct(),
            ColumnType::Bool | ColumnType::Int64 | ColumnType::Float64 | ColumnType::Timestamp | ColumnType::Date => {
                self.words.push(0)
            }
        }
    }

    /// Adds the stored form of an integer, timestamp, date, boolean or float.
    #[inline]
    pub fn push_word(&mut self, word: i64) {
        self.words.push(word);
    }

    /// Adds an integer, if this column stores such and it is in range.
    #[inline]
    pub fn push_integer(&mut self, value: i64) -> bool {
        let word = match self.column_type {
            ColumnType::Int64 => Some(value),
            ColumnType::Timestamp if !self.times.has_pattern() => self.times.of_integer(value),
            _ => None,
        };
        word.map(|word| self.words.push(word)).is_some()
    }

    /// Whether [`Self::push_integer`] is worth trying.
    #[inline]
    pub fn takes_integers(&self) -> bool {
        matches!(self.column_type, ColumnType::Int64 | ColumnType::Timestamp)
    }

    /// Adds a value to a string, JSON or bytes column as it is.
    #[inline]
    pub fn push_raw(&mut self, value: &[u8]) -> Result<(), Why> {
        if self.column_type != ColumnType::Bytes && !value.is_ascii() && simdutf8::basic::from_utf8(value).is_err() {
            return Err(NOT_UTF8);
        }
        let end = i32::try_from(self.bytes.len() + value.len()).map_err(|_| "makes its batch larger than 2 GiB")?;
        self.bytes.extend_from_slice(value);
        self.offsets.push(end);
        Ok(())
    }

    /// Adds a value as a person spells it in a CSV cell or a JSON string.
    #[inline]
    pub fn push_text(&mut self, text: &[u8]) -> Result<(), Why> {
        match self.column_type {
            ColumnType::String => self.push_raw(text),
            ColumnType::Int64 if let Some(integer) = number::plain_integer(text) => {
                self.words.push(integer);
                Ok(())
            }
            _ => self.push_spelled(text.trim_ascii()),
        }
    }

    /// As [`Self::push_text`], but what is blank or a word for null is null where it is no value.
    #[inline]
    pub fn push_cell(&mut self, text: &[u8]) -> Result<(), Why> {
        self.push_text(text).or_else(|why| {
            let text = text.trim_ascii();
            (text.is_empty() || is_null_word(text)).then(|| self.push_null()).ok_or(why)
        })
    }

    fn push_spelled(&mut self, text: &[u8]) -> Result<(), Why> {
        match self.column_type {
            ColumnType::Bool => self.words.push(boolean(text)?.into()),
            ColumnType::Timestamp => self.words.push(self.times.parse(text, self.mark)?),
            ColumnType::Int64 | ColumnType::Float64 | ColumnType::Decimal { .. } => {
                let whole = self.column_type == ColumnType::Int64;
                return self.push_number(&number::canonical(text, self.mark, whole)?);
            }
            ColumnType::String => return self.push_raw(text),
            ColumnType::Bytes => {
                return self.push_raw(&STANDARD_PAD_INDIFFERENT.decode(text).map_err(|_| "is not base64")?);
            }
            ColumnType::Json => {
                let mut json = Jiter::new(text);
                json.next_skip().and_then(|()| json.finish()).map_err(|_| "is not one JSON value")?;
                return self.push_raw(text);
            }
            ColumnType::Date => self.words.push(self.times.parse_date(text, self.mark)?.into()),
            ColumnType::List(_) | ColumnType::Struct(_) => return crate::json::nested::push_whole(self, text),
        }
        Ok(())
    }

    /// Adds a number that is spelled as programs do, whatever the options say.
    pub fn push_number(&mut self, text: &[u8]) -> Result<(), Why> {
        match self.column_type {
            ColumnType::Int64 => self.words.push(number::integer(text)?),
            ColumnType::Float64 => self.words.push(number::float(text)?.to_bits() as i64),
            ColumnType::Decimal { precision, scale } => self.decimals.push(number::decimal(text, precision, scale)?),
            ColumnType::Timestamp | ColumnType::Date if self.times.has_pattern() => return self.push_spelled(text),
            ColumnType::Date => self.words.push(self.times.date_of_number(text)?.into()),
            ColumnType::Timestamp => self.words.push(self.times.of_number(text)?),
            ColumnType::Bytes => return Err("is a number, not base64 text"),
            ColumnType::Bool | ColumnType::String | ColumnType::Json | ColumnType::List(_) | ColumnType::Struct(_) => {
                return self.push_spelled(text);
            }
        }
        Ok(())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.words.truncate(rows);
        self.decimals.truncate(rows);
        self.offsets.truncate(rows + 1);
        let end = self.offsets.last().map_or(0, |&end| end as usize);
        self.bytes.truncate(end);
        let parts = if let ColumnType::List(_) = self.column_type { end } else { rows };
        self.nest.parts.iter_mut().for_each(|part| part.truncate(parts));
        self.nest.unfit = None;
        self.nulls.truncate(self.nulls.partition_point(|&row| row < rows));
    }

    /// Takes the values so far.
    pub fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let rows = self.len();
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.nulls.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let words = take(&mut self.words);
        Ok(match self.column_type {
            ColumnType::Bool => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| words[row] != 0), nulls))
            }
            ColumnType::Int64 => Arc::new(Int64Array::new(words.into(), nulls)),
            ColumnType::Float64 => Arc::new(Float64Array::new(ScalarBuffer::from(Buffer::from_vec(words)), nulls)),
            ColumnType::Timestamp => Arc::new(TimestampMicrosecondArray::new(words.into(), nulls).with_timezone(UTC)),
            ColumnType::Decimal { precision, scale } => Arc::new(
                Decimal128Array::new(take(&mut self.decimals).into(), nulls)
                    .with_precision_and_scale(precision, scale as i8)?,
            ),
            ColumnType::String | ColumnType::Json | ColumnType::Bytes => {
                let offsets = OffsetBuffer::new(take(&mut self.offsets).into());
                self.offsets.push(0);
                let bytes = Buffer::from_vec(take(&mut self.bytes));
                match self.column_type {
                    ColumnType::Bytes => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
                    _ => Arc::new(StringArray::try_new(offsets, bytes, nulls)?),
                }
            }
            ColumnType::Date => Arc::new(Date32Array::new(words.iter().map(|&days| days as i32).collect(), nulls)),
            ColumnType::List(_) | ColumnType::Struct(_) => self.finish_nested(nulls)?,
        })
    }
}

/// Leaves room for as many values again, since the next batch is likely to be as large.
fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    let next = Vec::with_capacity(values.len() + values.len() / 16);
    mem::replace(values, next)
}

fn boolean(text: &[u8]) -> Result<bool, Why> {
    let among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if among(["true", "t", "yes", "y", "on", "1"]) {
        Ok(true)
    } else if among(["false", "f", "no", "n", "off", "0"]) {
        Ok(false)
    } else {
        Err("is not true or false")
    }
}

/// Whether a CSV cell stands for null in a column that is not a string.
#[inline]
pub fn is_null_word(cell: &[u8]) -> bool {
    matches!(cell, [b'n' | b'N', ..])
        && [&b"na"[..], b"n/a", b"null"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A batch that is being built. A decoder pushes a value to each column and then ends the row.
pub struct BatchBuilder {
    pub columns: Vec<Column>,
    pub count: usize,
    /// Empty, or one for each row.
    pub changes: Vec<u8>,
    is_nested: bool,
}

impl BatchBuilder {
    pub fn new(columns: &[SourceColumn], options: &ReadOptions) -> Result<Self, Fault> {
        let is_nested = columns.iter().any(|column| column.field.column_type.is_nested());
        let columns = columns.iter().map(|column| Column::new(column, options)).collect::<Result<_, _>>()?;
        Ok(Self { columns, count: 0, changes: Vec::new(), is_nested })
    }

    /// Whether it should be finished, however little text it was made of.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_nested && self.columns.iter().any(|column| column.nest.values >= BATCH_VALUES)
    }

    /// Ends a row, with null in the columns that got no value.
    #[inline]
    pub fn end_row(&mut self) {
        self.count += 1;
        for column in &mut self.columns {
            if column.len() < self.count {
                column.push_null();
            }
        }
    }

    /// Forgets everything after the first `count` rows.
    pub fn truncate(&mut self, count: usize) {
        self.count = count;
        self.changes.truncate(count);
        self.columns.iter_mut().for_each(|column| column.truncate(count));
    }

    /// Takes the rows so far.
    pub fn finish(&mut self) -> Result<Batch, Fault> {
        let columns = self.columns.iter_mut().map(Column::finish).collect::<Result<_, _>>()?;
        let changes = (!self.changes.is_empty()).then(|| take(&mut self.changes).into());
        Ok(Batch { changes, ..Batch::new(mem::take(&mut self.count), columns) })
    }
}
