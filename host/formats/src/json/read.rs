//! JSON objects into rows.
//!
//! A record is first tried against the shape of the last one: the same bytes between its values.
//! That needs no key to be parsed or looked up. Any other record is walked in full, and sets the shape.

use std::ops::Range;
use std::task::Poll;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::Deserialize;
use wasmill_api::{ColumnType, Fault, SourceColumn, is_placeholder};

use super::connect::Envelope;
use super::nested;
use crate::names::{path_in_data, quote};
use crate::text::Sample;
use crate::value::meaning::{Meaning, Meanings};
use crate::value::number::leading_integer;
use crate::value::{BatchBuilder, Column, NOT_UTF8, Why};

const MAX_PATH_LEVELS: usize = 32;
/// The record itself, and the node of every field that no column reads.
const ROOT: usize = 0;
const UNREAD: usize = 1;

/// A field that columns read, or that leads to one.
#[derive(Default)]
struct Node {
    key: String,
    columns: Vec<usize>,
    children: Vec<usize>,
    /// The last walk that met it.
    seen: u64,
}

/// One value of a shape, after the bytes that lead up to it.
struct Slot {
    lead: Range<usize>,
    node: usize,
}

pub struct Json {
    nodes: Vec<Node>,
    walks: u64,
    /// The last record that was walked, which `slots` and `tail` index. Empty if there is no shape.
    model: Vec<u8>,
    slots: Vec<Slot>,
    tail: usize,
    /// No field is read both whole and in parts, so every value has one slot.
    has_shapes: bool,
    /// jiter's room for unescaped strings.
    tape: Vec<u8>,
    /// Present if a record may be in Connect's envelope.
    envelope: Option<Box<Envelope>>,
}

/// Why a walk failed.
#[derive(derive_more::From)]
enum Failure {
    Syntax(JiterError),
    Content(String),
}

impl Json {
    /// `opens` has it look into Connect's envelope.
    pub fn new(columns: &[SourceColumn], opens: bool) -> Result<Self, Fault> {
        let json = Self::of_some(columns, |_, column| Some(path_in_data(column)))?;
        Ok(if opens { json.opening() } else { json })
    }

    /// Reads only the columns that have a path.
    pub fn of_some(
        columns: &[SourceColumn],
        path: impl Fn(usize, &SourceColumn) -> Option<Vec<&str>>,
    ) -> Result<Self, Fault> {
        let mut nodes = vec![Node::default(), Node::default()];
        for (index, column) in columns.iter().enumerate() {
            let Some(path) = path(index, column) else { continue };
            if path.len() > MAX_PATH_LEVELS {
                let name = quote(&column.field.name);
                return Err(Fault::refused(format!("column {name}: `from` has more than {MAX_PATH_LEVELS} levels")));
            }
            let mut node = ROOT;
            for key in path {
                node = match child(&nodes, node, key) {
                    UNREAD => {
                        let new = nodes.len();
                        nodes[node].children.push(new);
                        nodes.push(Node { key: key.to_owned(), ..Node::default() });
                        new
                    }
                    known => known,
                };
            }
            nodes[node].columns.push(index);
        }
        let has_shapes = nodes.iter().all(|node| node.columns.is_empty() || node.children.is_empty());
        let (model, slots, tape) = Default::default();
        Ok(Self { nodes, walks: 0, model, slots, tail: 0, has_shapes, tape, envelope: None })
    }

    /// Makes it look into Connect's envelope.
    pub fn opening(self) -> Self {
        Self { envelope: Some(Box::default()), ..self }
    }

    /// Whether a column is from this field of the record.
    pub fn reads(&self, key: &str) -> bool {
        child(&self.nodes, ROOT, key) != UNREAD
    }

    pub fn reads_nothing(&self) -> bool {
        self.nodes[ROOT].children.is_empty()
    }

    /// Has its columns go by a schema, in which the records lie at `within`.
    pub fn mean(&self, meanings: &Meanings, within: Option<&str>, columns: &mut [Column]) {
        self.nodes.iter().flat_map(|node| &node.columns).for_each(|&own| columns[own].mean_nothing());
        for (path, meaning) in meanings {
            let (mut rest, mut node) = (&path[..], ROOT);
            if within.is_none_or(|within| rest.split_off_first().is_some_and(|first| first == within)) {
                while let Some(key) = rest.split_off_first() {
                    node = child(&self.nodes, node, key);
                    self.nodes[node].columns.iter().for_each(|&own| columns[own].mean_at(rest, *meaning));
                }
            }
        }
    }

    /// Adds the row that `record` holds. After an error the caller truncates `rows`.
    #[inline]
    pub fn decode(&mut self, record: &[u8], rows: &mut BatchBuilder) -> Result<(), String> {
        self.fill(record, rows)?;
        rows.end_row();
        Ok(())
    }

    /// Likewise, but leaves the row open.
    #[inline]
    pub fn fill(&mut self, record: &[u8], rows: &mut BatchBuilder) -> Result<(), String> {
        if self.model.is_empty() || self.by_shape(record, &mut rows.columns).is_none() {
            return self.fill_otherwise(record, rows);
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_otherwise(&mut self, record: &[u8], rows: &mut BatchBuilder) -> Result<(), String> {
        self.nodes.iter().flat_map(|node| &node.columns).for_each(|&own| rows.columns[own].truncate(rows.count));
        let Some(mut envelope) = self.envelope.take() else { return self.by_walking(record, &mut rows.columns) };
        let filled = match envelope.open(record) {
            Some((payload, is_new)) => {
                if is_new {
                    self.mean(&envelope.meanings, None, &mut rows.columns);
                }
                self.fill(payload, rows)
            }
            None => self.by_walking(record, &mut rows.columns),
        };
        self.envelope = Some(envelope);
        filled
    }

    #[inline]
    fn by_shape(&mut self, mut rest: &[u8], columns: &mut [Column]) -> Option<()> {
        for slot in &self.slots {
            rest = strip_lead(rest, &self.model[slot.lead.clone()])?;
            let readers = &self.nodes[slot.node].columns[..];
            if let &[only] = readers
                && columns[only].takes_integers()
                && let Some((value, length)) = integer_value(rest)
                && columns[only].push_integer(value)
            {
                rest = &rest[length..];
                continue;
            }
            // An array or object is checked as it is read, which saves a pass.
            if let (&[only], [b'[' | b'{', ..]) = (readers, rest)
                && columns[only].column_type.is_nested()
                && !columns[only].nest.may_be_unchanged
            {
                rest = &rest[nested::push_leading(&mut columns[only], rest).ok()?..];
                continue;
            }
            let (value, after) = rest.split_at(value_length(rest)?);
            for &reader in readers {
                push_value(&mut columns[reader], value, &mut self.tape).ok()?;
            }
            rest = after;
        }
        strip_lead(rest, &self.model[self.tail..])?.is_empty().then_some(())
    }

    fn by_walking(&mut self, record: &[u8], columns: &mut [Column]) -> Result<(), String> {
        self.walks += 1;
        self.model.clear();
        self.slots.clear();
        self.tail = 0;
        let mut json = Jiter::new(record).with_allow_inf_nan();
        if !record.trim_ascii_start().starts_with(b"{") {
            return Err(NOT_AN_OBJECT.to_owned());
        }
        match self.walk(&mut json, ROOT, columns).and_then(|()| Ok(json.finish()?)) {
            Ok(()) if self.has_shapes => self.model.extend_from_slice(record),
            Ok(()) => {}
            Err(Failure::Content(error)) => return Err(error),
            Err(Failure::Syntax(error)) => return Err(syntax_error(record, &error)),
        }
        Ok(())
    }

    /// Reads the next value as `node`. It recurses only as deep as the columns' paths go.
    fn walk(&mut self, json: &mut Jiter<'_>, node: usize, columns: &mut [Column]) -> Result<(), Failure> {
        if node != UNREAD && std::mem::replace(&mut self.nodes[node].seen, self.walks) == self.walks {
            return Err(Failure::Content(format!("the key {} is there twice", quote(&self.nodes[node].key))));
        }
        let peek = json.peek()?;
        let start = json.current_index();
        let has_children = node == ROOT || !self.nodes[node].children.is_empty();
        let is_index = |&child: &usize| self.nodes[child].key.parse::<usize>().is_ok();
        match peek {
            Peek::Object if has_children => {
                let mut next = json.known_object()?.map(|key| child(&self.nodes, node, key));
                while let Some(field) = next {
                    self.walk(json, field, columns)?;
                    next = json.next_key()?.map(|key| child(&self.nodes, node, key));
                }
            }
            Peek::Array if self.nodes[node].children.iter().any(is_index) => {
                let (mut next, mut index) = (json.known_array()?, 0_usize);
                while next.is_some() {
                    self.walk(json, child(&self.nodes, node, itoa::Buffer::new().format(index)), columns)?;
                    (next, index) = (json.array_step()?, index + 1);
                }
            }
            Peek::Null if has_children => json.known_null()?,
            _ if has_children && self.nodes[node].columns.is_empty() => {
                let key = quote(&self.nodes[node].key);
                return Err(Failure::Content(format!("{key} is not an object, but a column's `from` leads into it")));
            }
            _ => {
                json.known_skip(peek)?;
                self.slots.push(Slot { lead: self.tail..start, node });
                self.tail = json.current_index();
            }
        }
        let value = json.slice_to_current(start);
        for &reader in &self.nodes[node].columns {
            let column = &mut columns[reader];
            push_value(column, value, &mut self.tape).map_err(|why| column.refusal(unquoted(value), why))?;
        }
        Ok(())
    }
}

/// A value as a message shows it.
pub fn unquoted(value: &[u8]) -> &[u8] {
    if let [b'"', text @ .., b'"'] = value { text } else { value }
}

fn child(nodes: &[Node], parent: usize, key: &str) -> usize {
    nodes[parent].children.iter().copied().find(|&child| nodes[child].key == key).unwrap_or(UNREAD)
}

/// As `strip_prefix`, without the call to `memcmp` that costs more than these few bytes do.
#[inline]
fn strip_lead<'a>(text: &'a [u8], lead: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(lead.len())?;
    let same = match lead.len() {
        0..4 => start.iter().eq(lead),
        4..8 => start.first_chunk::<4>() == lead.first_chunk() && start.last_chunk::<4>() == lead.last_chunk(),
        8..=16 => start.first_chunk::<8>() == lead.first_chunk() && start.last_chunk::<8>() == lead.last_chunk(),
        _ => start == lead,
    };
    same.then_some(rest)
}

/// The integer at the start of `text` and its length, if it is a whole JSON value of a safe size.
// Left to the compiler it stays a call, which costs a tenth of the time on rows of numbers.
#[inline(always)]
fn integer_value(text: &[u8]) -> Option<(i64, usize)> {
    let (value, length) = leading_integer(text)?;
    let padded = matches!(text, [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..]);
    (!padded && !matches!(text.get(length), Some(b'.' | b'e' | b'E'))).then_some((value, length))
}

/// The length of the valid JSON value at the very start of `text`.
#[inline]
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b' ' | b'\t' | b'\n' | b'\r' => return None,
        b'-' | b'0'..=b'9' if let Some((_, length)) = integer_value(text) => return Some(length),
        _ => {}
    }
    let mut json = Jiter::new(text).with_allow_inf_nan();
    json.next_skip().ok()?;
    Some(json.current_index())
}

/// Adds a JSON value whose syntax has been checked.
#[inline]
pub fn push_value(column: &mut Column, value: &[u8], tape: &mut Vec<u8>) -> Result<(), Why> {
    match value {
        [b'n', ..] => {
            column.push_null();
            Ok(())
        }
        [b'"' | b'{', ..] if column.meaning != Meaning::Plain => push_meant(column, value),
        // Our syntax allows NaN and Infinity, which must not pass on as JSON.
        _ if column.column_type == ColumnType::Json => match memchr::memchr2(b'N', b'I', value) {
            Some(_) => column.push_text(value),
            None => column.push_raw(value),
        },
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => column.push_cell(text),
        [b'"', ..] => {
            let mut json = Jiter::with_tape(value, std::mem::take(tape));
            let outcome = json.next_str().map_err(|_| NOT_UTF8).and_then(|text| column.push_cell(text.as_bytes()));
            *tape = json.into_tape();
            outcome
        }
        [b'{' | b'[', ..] if column.column_type.is_nested() => nested::push_whole(column, value),
        [b'{' | b'[', ..] => {
            Err("is an object or array; declare the column as json, a struct or a list, or name a field with `from`")
        }
        [b't' | b'f', ..] if column.column_type == ColumnType::Bytes => Err("is not base64 text"),
        [b't' | b'f', ..] => column.push_text(value),
        _ => column.push_number(value),
    }
}

/// Adds a string or an object that stands for something else.
#[inline(never)]
fn push_meant(column: &mut Column, value: &[u8]) -> Result<(), Why> {
    #[derive(Deserialize)]
    struct VariableDecimal {
        scale: i16,
        value: String,
    }
    const UNLIKE: Why = "is not what its schema says";
    let mut json = Jiter::new(value);
    match (column.meaning, json.next_str()) {
        (Meaning::Decimal { scale, .. }, Ok(text)) => column.push_unscaled(text.as_bytes(), scale),
        (Meaning::VariableDecimal, Err(_)) => {
            let VariableDecimal { scale, value } = serde_json::from_slice(value).map_err(|_| UNLIKE)?;
            column.push_unscaled(value.as_bytes(), scale)
        }
        (Meaning::Json, _) if is_placeholder(value) => column.push_raw(value),
        (Meaning::Json, Ok(text)) => column.push_text(text.as_bytes()),
        _ => Err(UNLIKE),
    }
}

pub const NOT_AN_OBJECT: &str = "the line is not a JSON object; each line must hold exactly one";

pub fn syntax_error(record: &[u8], error: &JiterError) -> String {
    match error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
            "a value is nested more than 200 levels deep".to_owned()
        }
        _ if str::from_utf8(record).is_err() => format!("the line {NOT_UTF8}"),
        _ => format!("the line is not valid JSON: {} at byte {}", error.error_type, error.index + 1),
    }
}

/// Refuses a file that is one JSON document, since every one of its lines would be rejected.
pub fn check_start(sample: Sample<'_>) -> Result<Poll<usize>, String> {
    let text = sample.text.trim_ascii_start();
    let line = match memchr::memchr2(b'\n', b'\r', text) {
        Some(length) => &text[..length],
        None if sample.growing => return Ok(Poll::Pending),
        None => text,
    };
    match line.trim_ascii_end() {
        [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]) => {
            Err("this is one JSON array, not an object on each line; convert it with `jq -c '.[]'`".to_owned())
        }
        b"{" => Err("this is indented JSON, not an object on each line; convert it with `jq -c .`".to_owned()),
        _ => Ok(Poll::Ready(0)),
    }
}
