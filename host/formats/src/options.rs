//! The keys that say how a source's records are decoded.

use chrono::FixedOffset;
use serde::Serialize;
use smart_default::SmartDefault;
use wasmill_api::config::Kind::*;
use wasmill_api::config::{Checked, Key, MAX_COLUMNS, Node, Table, column_name};
use wasmill_api::{ColumnType, Field, SourceColumn, Zone};

use crate::{FORMATS, Format};

/// Those of every source that has a format.
pub const DECODING: &[Key] = &[
    Key("format", Named(readable), "How records are spelled"),
    Key("columns", Map(&Either(&[Text, Keys(&[COLUMN])])), "Each column's type, or a table"),
    Key("decimal-mark", OneOf(". ,"), "What parts a number's fraction"),
    Key("date-order", OneOf("day-first month-first"), "For dates that could be either"),
    Key("utc-offset", Text, "For timestamps that state none"),
    Key("time-zone", Text, "For timestamps that state no offset, such as America/New_York"),
    Key("max-record-size", Size, "A longer record is refused"),
    Key("upsert", Flag, "Each record replaces the row of its `primary-key`"),
];
const COLUMN: &[Key] = &[
    Key(
        "type",
        Text,
        "bool, int64, float64, decimal(p,s), timestamp, date, string, bytes, json, list<TYPE> or struct<NAME: TYPE, ...>",
    ),
    Key("from", Text, "Its name in the data"),
    Key("unit", OneOf("d s ms us ns"), "Of a timestamp or date that is given as a number"),
    Key("pattern", Text, "A strftime pattern"),
];

fn readable() -> Vec<&'static str> {
    FORMATS.iter().filter(|it| it.reader.is_some() || it.decoder.is_some()).flat_map(|it| it.names()).collect()
}

/// Those of a source that reads files or a stream.
pub fn file_keys() -> Vec<Key> {
    let encoding = Key("encoding", Text, "Of the text, such as windows-1252");
    DECODING.iter().chain([&encoding]).chain(FORMATS.iter().flat_map(|format| format.0.keys)).copied().collect()
}

/// Settles what a text file leaves open. What is absent is detected, or refused if ambiguous.
#[derive(Clone, Debug, PartialEq, Serialize, SmartDefault)]
#[serde(rename_all = "kebab-case")]
pub struct ReadOptions {
    /// A WHATWG encoding label, such as `windows-1252`.
    pub encoding: Option<String>,
    /// The ASCII character between CSV cells.
    pub delimiter: Option<char>,
    /// For CSV without a header: the names of all the file's columns, in order.
    pub header: Option<Vec<String>>,
    /// `.` or `,`. The other one may then group thousands.
    pub decimal_mark: Option<char>,
    /// How to read a date such as 01/02/2024.
    pub date_order: Option<DateOrder>,
    /// The UTC offset of timestamps that state none.
    pub utc_offset_seconds: i32,
    /// CSV cells that mean null in every column, beside the usual ones.
    pub nulls: Vec<String>,
    /// How CSV cells are quoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotes: Option<Quotes>,
    /// What the CSV cell `""` is in a column of text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quoted_empty: Option<QuotedEmpty>,
    /// Whether padding around CSV cells, and rows of only empty cells, are dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<bool>,
    /// Avro's records are Debezium's change events.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub avro_events: bool,
    /// The job's columns name the parts of Connect's envelope themselves, so it is not opened.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub names_envelope: bool,
    /// Likewise, for messages' keys.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub names_key_envelope: bool,
    /// A longer record is refused.
    #[default(1 << 20)]
    pub max_record_bytes: u64,
}

/// How a quote is written within a quoted CSV cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Quotes {
    /// Twice, as RFC 4180 says.
    Doubled,
    /// After a backslash, as Spark does.
    Backslash,
    /// No cell is quoted, so a quote is text like any other.
    None,
}

/// What the CSV cell `""` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum QuotedEmpty {
    /// No value.
    Null,
    /// The empty string.
    String,
}

/// The order of day and month in a date that does not start with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DateOrder {
    /// 01/02 is the first of February.
    DayFirst,
    /// 01/02 is the second of January.
    MonthFirst,
}

impl ReadOptions {
    /// Without a `format`, the keys of every one apply.
    pub fn read(step: Table, format: Option<Format>) -> Checked<Self> {
        let mut options = Self::default();
        for &other in FORMATS {
            match format.filter(|&format| format != other) {
                Some(format) => step.forbid_all(other.keys, &format!("to `{}`", format.name))?,
                None if format.is_some() || !other.keys.is_empty() => (other.read_keys)(step, &mut options)?,
                None => {}
            }
        }
        options.encoding = step.read("encoding", encoding)?;
        options.decimal_mark = step.read("decimal-mark", |node| node.choice(&[(".", '.'), (",", ',')]))?;
        options.date_order = step.read("date-order", Node::variant)?;
        step.update("utc-offset", &mut options.utc_offset_seconds, utc_offset)?;
        step.update("max-record-size", &mut options.max_record_bytes, |node| node.size(1..=1 << 30))?;
        Ok(options)
    }
}

fn utc_offset(node: &Node) -> Checked<i32> {
    let text = node.string()?;
    let offset = match text.as_bytes() {
        b"Z" | b"UTC" => Some(0),
        [b'+' | b'-', _, _, b':', b'0'..=b'9', _] => text.parse().ok().as_ref().map(FixedOffset::local_minus_utc),
        _ => None,
    };
    offset.ok_or_else(|| node.must_be("an offset such as \"+05:30\" or \"-08:00\""))
}

fn encoding(node: &Node) -> Checked<String> {
    let label = node.owned_string()?;
    if encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_none() {
        return Err(node.must_be("a WHATWG encoding label, such as `utf-8`, `utf-16le` or `windows-1252`"));
    }
    Ok(label)
}

/// Reads `columns`, and shows `check` each with its entry. `hint` is for a source that lacks the key.
pub fn columns(
    step: Table,
    format: Option<Format>,
    hint: &str,
    check: impl Fn(&Node, &SourceColumn) -> Checked<()>,
) -> Checked<Vec<SourceColumn>> {
    let zone = zone(step)?;
    if let (Some((name, column_type)), None) = (format.and_then(|it| it.sole_column), step.get("columns")) {
        return Ok(vec![Field::new(name, column_type).into()]);
    }
    let checked = |entry| {
        let mut column = SourceColumn { zone, ..column(entry)? };
        if format.is_some_and(|it| it.has_changes) {
            crate::debezium::imply_unit(&mut column);
        }
        check(entry, &column).map(|()| column)
    };
    step.need("columns").map_err(|flaw| flaw.hint(hint))?.some_entries(MAX_COLUMNS)?.iter().map(checked).collect()
}

/// The columns of a source that leaves `columns` out, since a schema has these fields.
pub fn implied_columns(step: Table, fields: Vec<Field>) -> Checked<Vec<SourceColumn>> {
    let zone = zone(step)?;
    Ok(fields.into_iter().map(|field| SourceColumn { zone, ..field.into() }).collect())
}

fn zone(step: Table) -> Checked<Option<Zone>> {
    let zone = step.read("time-zone", Zone::read)?;
    if zone.is_some() {
        step.forbid(&["utc-offset"], "beside `time-zone`")?;
    }
    Ok(zone)
}

/// The options and columns of a source that reads files or a stream.
pub fn of_files(step: Table, format: Option<Format>) -> Checked<(ReadOptions, Vec<SourceColumn>)> {
    let mut options = ReadOptions::read(step, format)?;
    let hint = "`wasmill schema FILE` prints them; for plain text, set `format = \"lines\"`";
    let columns = columns(step, format, hint, |_, _| Ok(()))?;
    let is_text = |column: &SourceColumn| matches!(column.field.column_type, ColumnType::String | ColumnType::Bytes);
    if let Some(format) =
        format.filter(|it| it.sole_column.is_some() && !matches!(&columns[..], [only] if is_text(only)))
    {
        return Err(step.need("columns")?.must_be(format!("one string or bytes column for `{}`", format.name)));
    }
    if !format.is_some_and(|it| it.has_changes) {
        step.forbid(&["upsert"], "without `format = \"debezium-json\"`")?;
    }
    options.names_envelope = crate::json::connect::is_named(columns.iter().map(crate::names::path_in_data).collect());
    Ok((options, columns))
}

fn has_times(column_type: ColumnType) -> bool {
    match column_type {
        ColumnType::List(item) => has_times(*item),
        ColumnType::Struct(fields) => fields.iter().any(|field| has_times(field.column_type)),
        plain => matches!(plain, ColumnType::Timestamp | ColumnType::Date),
    }
}

fn column(entry: &Node) -> Checked<SourceColumn> {
    let name = column_name(entry)?.text;
    let field = |node: &Node| match node.string()?.parse() {
        Ok(column_type) => Ok(Field { name, column_type }),
        Err(message) => Err(node.place.flaw(message)),
    };
    if !entry.is_table() {
        return Ok(field(entry)?.into());
    }
    let table = entry.table(&[COLUMN])?;
    let field = field(table.need("type")?)?;
    if !has_times(field.column_type) {
        table.forbid(&["unit", "pattern"], "to a column that is not a timestamp or date, and holds none")?;
    }
    let unit = table.read("unit", Node::variant)?;
    if unit.is_some() {
        table.forbid(&["pattern"], "beside `unit`")?;
    }
    let from = table.read("from", Node::name)?.map(|from| from.text);
    Ok(SourceColumn { field, from, unit, pattern: table.read("pattern", Node::time_pattern)?, zone: None })
}
