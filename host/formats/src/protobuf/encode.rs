//! Writes rows as messages of one type, straight from their columns.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::NullBuffer;
use wasmill_api::text::Cells;
use wasmill_api::{ColumnType, Values, field_spelling};

use super::from_json::{Scratch, push_json};
use super::plan::{field_names, find_field};
use super::schema::{Field, Kind, MAX_DEPTH, MessageId, Role, Schema, Shape};
use super::write::{Written, push_nested, push_null, push_packed, push_scalar, two_members};
use crate::ReadOptions;
use crate::messages::Bound;
use crate::names::quote;
use crate::value::scalar::Scalar;
use crate::value::time::{MICROS_A_DAY, Times};

pub struct Encoder {
    schema: Arc<Schema>,
    /// What comes before each message.
    frame: Vec<u8>,
    parts: Vec<Part>,
    times: Times,
}

/// A column, or a part of one, and its field.
struct Part {
    /// Among the columns, or the fields of its struct.
    place: usize,
    column_type: ColumnType,
    field: Field,
    how: How,
}

enum How {
    Scalar,
    /// As a sink spells it in text.
    Text,
    Json,
    /// In the order of their numbers.
    Struct(Vec<Part>),
    /// As the only field of a message.
    Sole(Box<Part>),
    Items(Box<Part>),
}

impl Encoder {
    /// Matches fields and columns by name. An error says why they do not fit.
    pub fn new(schema: Arc<Schema>, message: MessageId, columns: &[wasmill_api::Field]) -> Result<Self, String> {
        let parts = parts(&schema, message, columns, "", 0)?;
        Ok(Self { schema, frame: Vec::new(), parts, times: Times::new(None, None, &ReadOptions::default())? })
    }

    pub fn framed(self, frame: Vec<u8>) -> Self {
        Self { frame, ..self }
    }

    pub fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a> {
        let (sources, scratch) = (Source::all(&self.parts, columns), RefCell::default());
        Bound::new(None, move |row, out| {
            out.extend_from_slice(&self.frame);
            self.push_all(&sources, row, &scratch, out)
        })
    }

    fn push_all(&self, sources: &[Source<'_>], row: usize, scratch: &RefCell<Scratch>, out: &mut Vec<u8>) -> Written {
        for (index, source) in sources.iter().enumerate() {
            let field = &source.part.field;
            if source.is_null(row) {
                push_null(field)?;
                continue;
            }
            let is_rival = |other: &&Source<'_>| other.part.field.oneof == field.oneof && !other.is_null(row);
            if let Some(other) = field.oneof.and_then(|_| sources[..index].iter().find(is_rival)) {
                return Err(two_members(&other.part.field, field));
            }
            self.push(source, row, scratch, out)?;
        }
        Ok(())
    }

    /// Appends a value that is not null.
    #[inline(always)]
    fn push(&self, source: &Source<'_>, row: usize, scratch: &RefCell<Scratch>, out: &mut Vec<u8>) -> Written {
        let (part, field) = (source.part, &source.part.field);
        let value = match source.cells {
            Typed::Scalars(Values::Words(words)) if part.column_type == ColumnType::Int64 => {
                return push_scalar(&self.schema, field, Scalar::Integer(words[row].into()), out);
            }
            Typed::Scalars(Values::Words(micros)) => Scalar::Time(micros[row].into(), true),
            Typed::Scalars(Values::Bits(bits)) => Scalar::Bool(bits.value(row)),
            Typed::Scalars(Values::Floats(floats)) => Scalar::Float(floats[row]),
            Typed::Scalars(Values::Days(days)) => Scalar::Time(i128::from(days[row]) * i128::from(MICROS_A_DAY), true),
            Typed::Scalars(Values::Variable(ends, data)) => {
                Scalar::Bytes(&data[ends[row] as usize..ends[row + 1] as usize])
            }
            Typed::Decimals(decimals, scale) => Scalar::Decimal(decimals[row], scale),
            Typed::Strings(strings) => Scalar::Text(strings.value(row)),
            _ => return self.push_other(source, row, scratch, out),
        };
        push_scalar(&self.schema, field, value, out)
    }

    #[inline(never)]
    fn push_other(&self, source: &Source<'_>, row: usize, scratch: &RefCell<Scratch>, out: &mut Vec<u8>) -> Written {
        let field = &source.part.field;
        match &source.cells {
            Typed::Text(cells) => push_nested(field, out, |out| {
                cells.push_plain(row, out);
                Ok(())
            }),
            Typed::Json(json) => {
                push_json(&self.schema, &self.times, field, json.value(row).as_bytes(), &mut scratch.borrow_mut(), out)
            }
            Typed::Message(parts) => push_nested(field, out, |out| self.push_all(parts, row, scratch, out)),
            Typed::Items(ends, items) => {
                let push = |out: &mut Vec<u8>| {
                    (ends[row] as usize..ends[row + 1] as usize).try_for_each(|item| match items.is_null(item) {
                        true => push_null(&field.item()),
                        false => self.push(items, item, scratch, out),
                    })
                };
                if field.shape == Shape::Packed { push_packed(field, out, push) } else { push(out) }
            }
            Typed::Scalars(_) | Typed::Decimals(..) | Typed::Strings(_) => unreachable!("`push` takes scalars"),
        }
    }
}

fn parts(
    schema: &Schema,
    id: MessageId,
    columns: &[wasmill_api::Field],
    lead: &str,
    depth: usize,
) -> Result<Vec<Part>, String> {
    let message = &schema.messages[id];
    let (names, mut parts) = (field_names(message), Vec::from_iter(message.fields.iter().map(|_| None)));
    for (place, column) in columns.iter().enumerate() {
        let found = find_field(message, &names, &column.name)?;
        let found = found.map_err(|why| format!("{why}. Rename the column, or leave it out"))?;
        let (field, label) = (&message.fields[found], format!("{lead}{}", field_spelling(&column.name)));
        if parts[found].replace(Part { place, ..part(schema, field, column.column_type, &label, depth)? }).is_some() {
            return Err(format!("two columns go to the field {} of {}", quote(&field.name), message.name));
        }
    }
    match message.fields.iter().zip(&parts).find(|(field, part)| field.shape == Shape::Required && part.is_none()) {
        Some((field, _)) => {
            Err(format!("the field {} of {} is required, and has no column", quote(&field.name), message.name))
        }
        None => Ok(parts.into_iter().flatten().collect()),
    }
}

fn part(schema: &Schema, field: &Field, column_type: ColumnType, label: &str, depth: usize) -> Result<Part, String> {
    let misfit = || {
        let own = schema.field_type_name(field);
        format!("the field {}, of {own}, cannot hold the column {}, of {column_type}", quote(&field.name), quote(label))
    };
    let how = match (column_type, field.kind) {
        _ if depth == MAX_DEPTH => return Err(misfit()),
        (ColumnType::List(item), _) if field.is_repeated() => {
            // The values of a packed field are written without their key.
            let mut item = part(schema, &field.item(), *item, &format!("{label}[]"), depth + 1)?;
            match (&item.how, field.shape) {
                (How::Json, Shape::Packed) => return Err(misfit()),
                (_, Shape::Packed) => item.field.shape = Shape::Packed,
                _ => {}
            }
            How::Items(Box::new(item))
        }
        (ColumnType::Json, kind) if kind != Kind::String || field.is_repeated() => How::Json,
        _ if field.is_repeated() => return Err(misfit()),
        (_, kind) if holds(schema, kind, column_type) => How::Scalar,
        (_, Kind::String) if column_type != ColumnType::Bytes => How::Text,
        (ColumnType::Struct(columns), Kind::Message(id)) => {
            How::Struct(parts(schema, id, &columns, &format!("{label}."), depth + 1)?)
        }
        (_, Kind::Message(id)) if let [sole] = &schema.messages[id].fields[..] => {
            How::Sole(Box::new(part(schema, sole, column_type, label, depth + 1).map_err(|_| misfit())?))
        }
        _ => return Err(misfit()),
    };
    Ok(Part { place: 0, column_type, field: field.clone(), how })
}

/// Whether [`push_scalar`] can put values of a column into a field.
fn holds(schema: &Schema, kind: Kind, column_type: ColumnType) -> bool {
    use ColumnType::{Bool, Bytes, Date, Decimal, Float64, Int64, String, Timestamp};
    match kind {
        Kind::Bool => column_type == Bool,
        Kind::String => column_type == String,
        Kind::Bytes => column_type == Bytes,
        Kind::Enum(_) => matches!(column_type, String | Int64),
        Kind::Float | Kind::Double => matches!(column_type, Int64 | Float64 | Decimal { .. }),
        Kind::Message(_) => match schema.role(kind) {
            Role::Timestamp | Role::Date => matches!(column_type, Timestamp | Date),
            Role::Decimal => matches!(column_type, Int64 | Decimal { .. } | String),
            _ => false,
        },
        _ => matches!(column_type, Int64 | Decimal { .. }),
    }
}

/// A [`Part`] with its values in one batch.
struct Source<'a> {
    part: &'a Part,
    nulls: Option<&'a NullBuffer>,
    cells: Typed<'a>,
}

enum Typed<'a> {
    Scalars(Values<'a>),
    Decimals(&'a [i128], u8),
    Strings(&'a StringArray),
    Text(Cells<'a>),
    Json(&'a StringArray),
    Message(Vec<Source<'a>>),
    Items(&'a [i32], Box<Source<'a>>),
}

impl<'a> Source<'a> {
    fn all(parts: &'a [Part], columns: &'a [ArrayRef]) -> Vec<Self> {
        parts.iter().map(|part| Self::new(part, &columns[part.place])).collect()
    }

    fn new(part: &'a Part, column: &'a ArrayRef) -> Self {
        let cells = match (&part.how, Values::of(column), part.column_type) {
            (How::Text, ..) => Typed::Text(Cells::new(part.column_type, column)),
            (How::Json, ..) => Typed::Json(column.as_string()),
            (How::Sole(sole), ..) => Typed::Message(vec![Self::new(sole, column)]),
            (How::Struct(parts), Values::Struct(columns), _) => Typed::Message(Self::all(parts, columns)),
            (How::Items(item), Values::List(ends, items), _) => Typed::Items(ends, Box::new(Self::new(item, items))),
            (_, Values::Decimals(decimals), ColumnType::Decimal { scale, .. }) => Typed::Decimals(decimals, scale),
            (.., ColumnType::String) => Typed::Strings(column.as_string()),
            (_, values, _) => Typed::Scalars(values),
        };
        Self { part, nulls: column.nulls().filter(|nulls| nulls.null_count() > 0), cells }
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }
}
