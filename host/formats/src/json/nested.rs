//! JSON arrays and objects into lists and structs.

use jiter::{Jiter, JiterError, Peek};
use memchr::memchr2_iter;
use wasmill_api::{ColumnType, MAX_NESTING, is_placeholder};

use super::read::{push_value, unquoted};
use crate::value::nested::Unfit;
use crate::value::number::plain_integer;
use crate::value::{Column, Why};

/// `{}` takes room for every field of its struct. A column's lists may take this many values more than their text has
/// bytes, which only a single record can reach, since a batch is full long before.
const MAX_VALUES: usize = 1 << 25;

/// No part of so few levels takes a value past jiter's limit of 200.
const SAFE_LEVELS: usize = 200 - MAX_NESTING;

#[derive(derive_more::From)]
enum Failure {
    Syntax,
    #[from]
    Unfit(Unfit),
}

impl From<JiterError> for Failure {
    fn from(_: JiterError) -> Self {
        Self::Syntax
    }
}

impl Failure {
    #[cold]
    fn within(self, outer: impl FnOnce(Unfit) -> Unfit) -> Self {
        if let Self::Unfit(unfit) = self { outer(unfit).into() } else { self }
    }
}

/// Adds all of `text` to a list or struct column.
pub fn push_whole(column: &mut Column, text: &[u8]) -> Result<(), Why> {
    if column.nest.may_be_unchanged && is_placeholder(text) {
        column.nest.unfit = None;
        return column.push_placeholder();
    }
    let count = column.len();
    if !text[push_leading(column, text)?..].trim_ascii().is_empty() {
        column.truncate(count);
        return Err("is not one JSON value");
    }
    Ok(())
}

/// Adds the array or object at the start of `text` to such a column, and gives its length. After an error the column
/// is as it was.
pub fn push_leading(column: &mut Column, text: &[u8]) -> Result<usize, Why> {
    column.nest.unfit = None;
    let peek = match (column.column_type, text.first()) {
        (ColumnType::List(_), Some(b'[')) => Peek::Array,
        (ColumnType::List(_), _) => return Err("is not a JSON array"),
        (_, Some(b'{')) => Peek::Object,
        _ => return Err("is not a JSON object"),
    };
    let (json, tape) = (Jiter::new(text).with_allow_inf_nan(), std::mem::take(&mut column.nest.tape));
    let mut reader = Reader { json, tape, values: column.nest.values, may_be_too_deep: false };
    let (count, mut outcome) = (column.len(), reader.value(column, peek));
    if reader.may_be_too_deep && outcome.is_ok() {
        outcome = Jiter::new(text).with_allow_inf_nan().next_skip().map_err(Failure::from);
    }
    column.nest.tape = reader.tape;
    if let Err(failure) = outcome {
        column.truncate(count);
        column.nest.unfit = if let Failure::Unfit(unfit) = failure { Some(unfit) } else { None };
        return Err("is not valid JSON");
    }
    column.nest.values = reader.values;
    Ok(reader.json.current_index())
}

struct Reader<'a> {
    json: Jiter<'a>,
    tape: Vec<u8>,
    values: usize,
    /// jiter counts the levels of what it skips from there, and not from the start of the column's value.
    may_be_too_deep: bool,
}

impl<'a> Reader<'a> {
    #[inline]
    fn skip(&mut self, peek: Peek) -> Result<&'a [u8], JiterError> {
        let start = self.json.current_index();
        self.json.known_skip(peek)?;
        let value = self.json.slice_to_current(start);
        self.may_be_too_deep |=
            value.len() > 2 * SAFE_LEVELS && memchr2_iter(b'[', b'{', value).nth(SAFE_LEVELS).is_some();
        Ok(value)
    }

    /// It recurses only as deep as the column's type goes.
    #[inline]
    fn value(&mut self, column: &mut Column, peek: Peek) -> Result<(), Failure> {
        let start = self.json.current_index();
        let pushed = match (column.column_type, peek) {
            (ColumnType::List(_), Peek::Array) => self.items(column)?,
            (ColumnType::Struct(_), Peek::Object) => self.fields(column)?,
            _ => {
                let value = self.skip(peek)?;
                if column.takes_integers() && plain_integer(value).is_some_and(|it| column.push_integer(it)) {
                    return Ok(());
                }
                push_value(column, value, &mut self.tape)
            }
        };
        Ok(pushed.map_err(|why| column.unfit(unquoted(self.json.slice_to_current(start)), why))?)
    }

    fn items(&mut self, list: &mut Column) -> Result<Result<(), Why>, Failure> {
        let (items, mut next, mut index) = (&mut list.nest.parts[0], self.json.known_array()?, 0);
        while let Some(peek) = next {
            self.values += items.nest.width;
            if self.values > MAX_VALUES + self.json.current_index() {
                return Ok(Err("has more than 33,554,432 fields in all, counting absent ones; declare fewer"));
            }
            self.value(items, peek).map_err(|failure| failure.within(|unfit| unfit.in_item(index)))?;
            (next, index) = (self.json.array_step()?, index + 1);
        }
        Ok(list.end_list())
    }

    fn fields(&mut self, column: &mut Column) -> Result<Result<(), Why>, Failure> {
        let (count, fields, mut likely) = (column.len(), &mut column.nest.parts, 0);
        let mut next = self.json.known_object()?.map(|key| place(fields, key, likely));
        while let Some(found) = next {
            let peek = self.json.peek()?;
            match found {
                Some(found) if fields[found].len() > count => {
                    let field = &fields[found];
                    return Err(field.unfit(field.name.as_bytes(), "is a key twice").in_field(&field.name).into());
                }
                Some(found) => {
                    let field = &mut fields[found];
                    self.value(field, peek).map_err(|failure| failure.within(|unfit| unfit.in_field(&field.name)))?;
                    likely = found + 1;
                }
                None => _ = self.skip(peek)?,
            }
            next = self.json.next_key()?.map(|key| place(fields, key, likely));
        }
        column.end_struct();
        Ok(Ok(()))
    }
}

/// Keys mostly come in the order of the fields, so the search starts after the last one.
#[inline]
fn place(fields: &[Column], key: &str, likely: usize) -> Option<usize> {
    (likely..fields.len()).chain(0..likely).find(|&place| fields[place].name == key)
}
