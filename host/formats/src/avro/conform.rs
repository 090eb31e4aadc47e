//! Writes rows in a schema that the registry has already.
//!
//! Each value is spelled as JSON and encoded from that, as the values of a `json` column and the defaults must be.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use serde_json::value::RawValue;
use wasmill_api::text::Cells;
use wasmill_api::{ColumnType, Field, TimeUnit};

use super::schema::{Kind, MAX_DEPTH, Schema, Type, TypeId};
use super::walk::push_long;
use crate::ReadOptions;
use crate::names::quote;
use crate::value::meaning::Meaning;
use crate::value::number::{self, Mark};
use crate::value::time::{Times, in_micros};

/// How many values may be tried for each byte of a row's value. Unions within unions could take for ever.
const TRIES_A_BYTE: usize = 256;

pub struct Conformer {
    schema: Schema,
    /// One for each of the schema's fields.
    slots: Vec<Slot>,
    times: Times,
}

enum Slot {
    /// The field's default, encoded.
    Default(Vec<u8>),
    Column {
        place: usize,
        id: TypeId,
        branch: Option<usize>,
        null_branch: Option<usize>,
    },
}

impl Conformer {
    /// Matches fields and columns by name. An error says why they do not fit.
    pub fn new(schema: Schema, columns: &[Field]) -> Result<Self, String> {
        let mut conformer = Self { schema, slots: Vec::new(), times: Times::new(None, None, &ReadOptions::default())? };
        let Schema { types, root, fields } = &conformer.schema;
        let is_record = matches!(types[*root].kind, Kind::Record(_));
        if !is_record && columns.len() != 1 {
            return Err("it is not a record, so it takes exactly one column".into());
        }
        if let Some(extra) =
            columns.iter().find(|column| is_record && fields.iter().all(|(name, _)| *name != column.name))
        {
            return Err(format!("it has no field {}; rename the column, or leave it out", quote(&extra.name)));
        }
        let slot = |(index, (name, id)): (usize, &(String, TypeId))| {
            let Some(place) = columns.iter().position(|column| !is_record || column.name == *name) else {
                let mut encoded = Vec::new();
                let default = conformer.encoding(0).absent(&types[*root], index, *id, &mut encoded, 0);
                return default
                    .map(|()| Slot::Default(encoded))
                    .ok_or_else(|| format!("its field {} has no default, and no column", quote(name)));
            };
            let (column_type, branches) = (
                columns[place].column_type,
                if let Kind::Union(branches) = &types[*id].kind { Some(branches) } else { None },
            );
            let choices = branches.map_or(std::slice::from_ref(id), Vec::as_slice);
            let find = |fits: &dyn Fn(&Type) -> bool| choices.iter().position(|&choice| fits(&types[choice]));
            let as_text = |it: &Type| matches!(it.kind, Kind::String) && column_type != ColumnType::Bytes;
            let found = (0..choices.len()).filter(|&at| holds(types, &types[choices[at]], column_type));
            let found = found.min_by_key(|&at| narrowness(&types[choices[at]])).or_else(|| find(&as_text));
            let found = found.ok_or_else(|| format!("its field {} cannot hold {column_type}", quote(name)))?;
            let null_branch = find(&|it| matches!(it.kind, Kind::Null));
            Ok(Slot::Column { place, id: choices[found], branch: branches.map(|_| found), null_branch })
        };
        conformer.slots = fields.iter().enumerate().map(slot).collect::<Result<_, String>>()?;
        Ok(conformer)
    }

    fn encoding(&self, bytes: usize) -> Encoding<'_> {
        Encoding { conformer: self, tries: (bytes + 4096) * TRIES_A_BYTE, is_default: false }
    }

    /// Appends one row. `text` is scratch. An error does not quote the row.
    pub fn push(&self, cells: &[Cells<'_>], row: usize, text: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<(), String> {
        for (slot, (name, _)) in self.slots.iter().zip(&self.schema.fields) {
            let (cell, id, branch, null_branch) = match *slot {
                Slot::Default(ref encoded) => {
                    out.extend_from_slice(encoded);
                    continue;
                }
                Slot::Column { place, id, branch, null_branch } => (&cells[place], id, branch, null_branch),
            };
            if cell.is_null(row) {
                push_long(
                    null_branch.ok_or_else(|| format!("the schema's field {} cannot be null", quote(name)))? as i64,
                    out,
                );
                continue;
            }
            branch.into_iter().for_each(|branch| push_long(branch as i64, out));
            text.clear();
            if let Kind::String = self.schema.types[id].kind {
                cell.push_plain(row, text);
                push_counted(text, out);
                continue;
            }
            cell.push_json(row, text);
            let encoded = self.encoding(text.len()).value(id, text, out, 0);
            encoded.ok_or_else(|| format!("a value does not fit the schema's field {}", quote(name)))?;
        }
        Ok(())
    }
}

fn holds(types: &[Type], own: &Type, column: ColumnType) -> bool {
    use ColumnType::{Bool, Bytes, Date, Decimal, Float64, Int64, Json, List, String, Struct, Timestamp};
    match (&own.kind, own.meaning) {
        (Kind::Int | Kind::Long, Meaning::Time(..)) => matches!(column, Timestamp | Date | Int64),
        (Kind::Bytes | Kind::Fixed(_), Meaning::Decimal { .. }) | (Kind::Float | Kind::Double, _) => {
            matches!(column, Int64 | Float64 | Decimal { .. })
        }
        (Kind::Boolean, _) => column == Bool,
        (Kind::Int | Kind::Long, _) => column == Int64,
        (Kind::String | Kind::Enum(_), _) => column == String,
        (Kind::Bytes | Kind::Fixed(_), _) => column == Bytes,
        (Kind::Array(items), _) if let List(item) = column => holds_part(types, *items, *item),
        (Kind::Map(values), _) if let Struct(parts) = column => {
            parts.iter().all(|part| holds_part(types, *values, part.column_type))
        }
        (Kind::Record(fields), _) if let Struct(parts) = column => parts
            .iter()
            .all(|part| fields.iter().any(|(name, id)| *name == part.name && holds_part(types, *id, part.column_type))),
        (Kind::Record(_) | Kind::Array(_) | Kind::Map(_), _) => column == Json,
        (Kind::Null | Kind::Union(_), _) => false,
    }
}

/// Whether the JSON of an item or a field may be a value of a type. Among several branches each value finds its own.
fn holds_part(types: &[Type], id: TypeId, part: ColumnType) -> bool {
    let choices = if let Kind::Union(branches) = &types[id].kind { &branches[..] } else { &[id] };
    match choices.iter().map(|&id| &types[id]).filter(|choice| !matches!(choice.kind, Kind::Null)).exactly_one() {
        Ok(Type { kind: Kind::String, .. }) if matches!(part, ColumnType::Timestamp | ColumnType::Date) => true,
        Ok(only) => part == ColumnType::Json || holds(types, only, part),
        Err(_) => true,
    }
}

/// Of a union's branches that hold a column, the least narrow loses least.
fn narrowness(own: &Type) -> u8 {
    match own.kind {
        Kind::Int => 1,
        Kind::Double => 2,
        Kind::Float => 3,
        _ => 0,
    }
}

fn push_counted(bytes: &[u8], out: &mut Vec<u8>) {
    push_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

struct Encoding<'a> {
    conformer: &'a Conformer,
    tries: usize,
    /// A default spells each byte as a character, and not in base64.
    is_default: bool,
}

impl Encoding<'_> {
    /// Appends the default of a record's field, or null if it has none.
    fn absent(&mut self, record: &Type, index: usize, id: TypeId, out: &mut Vec<u8>, depth: usize) -> Option<()> {
        let was_default = std::mem::replace(&mut self.is_default, true);
        let encoded = self.value(id, record.defaults.get(index)?.as_deref().unwrap_or("null").as_bytes(), out, depth);
        self.is_default = was_default;
        encoded
    }

    /// Appends a JSON value. Absent if the type cannot hold it.
    fn value(&mut self, id: TypeId, json: &[u8], out: &mut Vec<u8>, depth: usize) -> Option<()> {
        self.tries = self.tries.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let (own, text) = (&self.conformer.schema.types[id], || serde_json::from_slice::<String>(json).ok());
        match &own.kind {
            Kind::Null => (json == b"null").then_some(())?,
            Kind::Boolean => out.push(serde_json::from_slice::<bool>(json).ok()?.into()),
            Kind::Int | Kind::Long => {
                let number = match (own.meaning, json) {
                    (Meaning::Time(unit, _), [b'"', time @ .., b'"']) => {
                        match (self.conformer.times.parse(time, Mark::Unstated).ok()?, unit) {
                            (micros, TimeUnit::Ns) => micros.checked_mul(1000)?,
                            (micros, _) => micros.div_euclid(in_micros(1, unit)?),
                        }
                    }
                    _ => number::integer(json).ok()?,
                };
                (matches!(own.kind, Kind::Long) || i32::try_from(number).is_ok()).then(|| push_long(number, out))?;
            }
            Kind::Float | Kind::Double => {
                let special = text().filter(|text| matches!(&**text, "NaN" | "Infinity" | "-Infinity"));
                let float = number::float(special.as_ref().map_or(json, |text| text.as_bytes())).ok()?;
                match own.kind {
                    Kind::Double => out.extend(float.to_le_bytes()),
                    _ => (float.is_finite() == (float as f32).is_finite())
                        .then(|| out.extend((float as f32).to_le_bytes()))?,
                }
            }
            Kind::String => push_counted(text()?.as_bytes(), out),
            Kind::Enum(symbols) => {
                let text = text()?;
                push_long(symbols.iter().position(|symbol| *symbol == text)? as i64, out);
            }
            Kind::Bytes | Kind::Fixed(_) => {
                let size = if let Kind::Fixed(size) = own.kind { Some(size) } else { None };
                let bytes = match own.meaning {
                    _ if self.is_default => {
                        text()?.chars().map(|byte| u8::try_from(byte).ok()).collect::<Option<_>>()?
                    }
                    Meaning::Decimal { scale, precision } => unscaled(json, scale, precision, size)?,
                    _ => STANDARD.decode(text()?).ok()?,
                };
                match size {
                    Some(size) => (bytes.len() == size).then(|| out.extend(bytes))?,
                    None => push_counted(&bytes, out),
                }
            }
            Kind::Union(branches) => {
                let start = out.len();
                branches.iter().zip(0..).find_map(|(&branch, index)| {
                    out.truncate(start);
                    push_long(index, out);
                    self.value(branch, json, out, depth + 1)
                })?;
            }
            Kind::Array(id) => {
                let items: Vec<&RawValue> = serde_json::from_slice(json).ok()?;
                self.block(items.into_iter().map(|item| (None, item)), *id, out, depth)?;
            }
            Kind::Map(id) => {
                let entries: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
                self.block(entries.into_iter().map(|(key, item)| (Some(key), item)), *id, out, depth)?;
            }
            Kind::Record(fields) => {
                let mut given: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
                for (index, (name, id)) in fields.iter().enumerate() {
                    match given.remove(name) {
                        Some(value) => self.value(*id, value.get().as_bytes(), out, depth + 1)?,
                        None => self.absent(own, index, *id, out, depth + 1)?,
                    }
                }
                given.is_empty().then_some(())?;
            }
        }
        Some(())
    }

    fn block<'v>(
        &mut self,
        items: impl ExactSizeIterator<Item = (Option<String>, &'v RawValue)>,
        id: TypeId,
        out: &mut Vec<u8>,
        depth: usize,
    ) -> Option<()> {
        if items.len() > 0 {
            push_long(items.len() as i64, out);
        }
        for (key, item) in items {
            key.iter().for_each(|key| push_counted(key.as_bytes(), out));
            self.value(id, item.get().as_bytes(), out, depth + 1)?;
        }
        out.push(0);
        Some(())
    }
}

/// The big-endian bytes of a number at a scale: as few as hold it, or `size`. It is never rounded.
fn unscaled(number: &[u8], scale: i16, precision: Option<u8>, size: Option<usize>) -> Option<Vec<u8>> {
    let (value, true) = number::scaled(number, scale.into()).ok()? else { return None };
    let limit = precision.and_then(|digits| 10_u128.checked_pow(digits.into()));
    limit.is_none_or(|limit| value.unsigned_abs() < limit).then_some(())?;
    let needed = number::signed_bytes(value);
    let signs = std::iter::repeat_n((value >> 127) as u8, size.map_or(Some(0), |size| size.checked_sub(needed))?);
    Some(signs.chain(value.to_be_bytes().into_iter().skip(16 - needed)).collect())
}
