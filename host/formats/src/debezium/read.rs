//! Debezium change events into changelog rows.

use jiter::{Jiter, JiterError};
use wasmill_api::{Fault, SourceColumn, Upserts, change};

use crate::ReadOptions;
use crate::json::connect::Envelope;
use crate::json::read::{Json, NOT_AN_OBJECT, syntax_error, unquoted};
use crate::names::{path_in_data, quote};
use crate::value::meaning::Meanings;
use crate::value::{BatchBuilder, Column};

const KEYS: [&str; 4] = ["op", "before", "after", "payload"];
const NULL: &[u8] = b"null";
const KEEP_ROWS: &str =
    "give the source a `primary-key` that it does not drop, and no `upsert`, so that it stores its rows";

pub struct Debezium {
    envelope: Envelope,
    /// These read the columns of the row, those of the event around it, and the row's primary key from a message's key.
    images: Json,
    events: Json,
    keys: Json,
    upsert: Option<Upserts>,
    /// No other split has rows of the table, so a truncate has a place among them.
    pub is_alone: bool,
}

/// What an event has been.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// It has no rows. It follows a delete, so that Kafka may forget the key.
    Tombstone,
    Delete,
    Other,
}

impl Debezium {
    /// `upsert` has the places of the primary key in `columns`.
    pub fn new(columns: &[SourceColumn], upsert: Option<Upserts>) -> Result<Self, Fault> {
        let is_key = |place: usize| upsert.as_ref().is_some_and(|upsert| upsert.primary_key.contains(&place));
        Ok(Self {
            envelope: Envelope::default(),
            images: Json::of_some(columns, |_, column| {
                crate::debezium::in_event(column).is_none().then(|| path_in_data(column))
            })?,
            events: Json::of_some(columns, |_, column| Some(crate::debezium::in_event(column)?.split('.').collect()))?,
            keys: Json::of_some(columns, |place, column| is_key(place).then(|| path_in_data(column)))?.opening(),
            is_alone: !upsert.as_ref().is_some_and(|upsert| upsert.is_divided),
            upsert,
        })
    }

    /// The builder that its rows go into.
    pub fn rows(columns: &[SourceColumn], options: &ReadOptions) -> Result<BatchBuilder, Fault> {
        let mut rows = BatchBuilder::new(columns, options)?;
        rows.columns.iter_mut().for_each(Column::expect_debezium);
        Ok(rows)
    }

    /// Whether it needs this field of an event.
    pub fn reads(&self, field: &str) -> bool {
        KEYS.contains(&field) || self.events.reads(field)
    }

    /// Goes by the schema of the events that follow.
    pub fn mean(&self, meanings: &Meanings, rows: &mut BatchBuilder) {
        self.images.mean(meanings, Some("after"), &mut rows.columns);
        self.events.mean(meanings, None, &mut rows.columns);
    }

    /// Likewise, by that of their keys.
    pub fn mean_keys(&self, meanings: &Meanings, rows: &mut BatchBuilder) {
        self.keys.mean(meanings, None, &mut rows.columns);
    }

    /// Adds the rows of one event. After an error the caller truncates `rows`, so no half stays.
    pub fn decode(&mut self, line: &[u8], rows: &mut BatchBuilder) -> Result<Event, String> {
        let (payload, is_new) = self.envelope.open(line).unwrap_or((line, false));
        if is_new {
            self.mean(&self.envelope.meanings, rows);
        }
        let (text, Some([op, before, after, _])) = event(payload)? else { return Ok(Event::Tombstone) };
        let [before, after] = [before, after].map(|image| image.filter(|&image| image != NULL));
        let needed = |image: Option<_>, key: &str| {
            image.filter(|it: &&[u8]| it.starts_with(b"{")).ok_or_else(|| format!("the event has no `{key}` object"))
        };
        match op.ok_or("the line has no `op`, so it is not a Debezium change event; for plain rows use `jsonl`")? {
            br#""c""# | br#""r""# => self.push(text, needed(after, "after")?, change::INSERT, rows)?,
            br#""d""# => {
                return self.push(text, needed(before, "before")?, change::DELETE, rows).map(|()| Event::Delete);
            }
            br#""u""# => {
                if before.is_some() {
                    self.push(text, needed(before, "before")?, change::UPDATE_BEFORE, rows)?;
                } else if self.upsert.is_none() {
                    return Err(format!(
                        "the update has no `before`; {KEEP_ROWS}, or have the database log whole rows (in Postgres, \
                         REPLICA IDENTITY FULL)"
                    ));
                }
                self.push(text, needed(after, "after")?, change::UPDATE_AFTER, rows)?;
            }
            br#""t""# if !self.is_normalized() => return Err(format!("the event is a truncate; {KEEP_ROWS}")),
            br#""t""# if !self.is_alone => {
                return Err("the event is a truncate, which has no place among the changes in the source's other \
                            partitions or subtasks; read the table alone and in order, or empty it with DELETE"
                    .to_owned());
            }
            br#""t""# => self.push(text, b"{}", change::TRUNCATE, rows)?,
            other => {
                let op = quote(unquoted(other));
                return Err(format!("`op` is {op}, but only c, r, u, d and t are changes to a table"));
            }
        }
        Ok(Event::Other)
    }

    fn is_normalized(&self) -> bool {
        self.upsert.as_ref().is_some_and(|upsert| upsert.is_normalized)
    }

    fn push(&mut self, event: &[u8], image: &[u8], kind: u8, rows: &mut BatchBuilder) -> Result<(), String> {
        if !self.events.reads_nothing() {
            self.events.fill(event, rows)?;
        }
        self.images.decode(image, rows)?;
        rows.changes.push(kind);
        // The retraction of an upsert counts only by its key.
        let is_checked =
            !self.is_normalized() && (self.upsert.is_none() || matches!(kind, change::INSERT | change::UPDATE_AFTER));
        match rows.columns.iter().filter(|_| is_checked).find(|column| column.ends_in_placeholder()) {
            Some(column) => {
                Err(format!("Debezium has left out the unchanged value of {}; {KEEP_ROWS}", quote(&column.name)))
            }
            None => Ok(()),
        }
    }

    /// Adds the delete that a tombstone stands for, if the source upserts. Only `may_be_alone` says that its own
    /// delete may be gone; otherwise a key that does not give the primary key is no error.
    pub fn bury(&mut self, key: Option<&[u8]>, may_be_alone: bool, rows: &mut BatchBuilder) -> Result<(), String> {
        let Some(upsert) = &self.upsert else { return Ok(()) };
        let filled = key.filter(|_| !self.keys.reads_nothing()).map_or(Ok(()), |key| self.keys.fill(key, rows));
        let is_whole =
            filled.is_ok() && upsert.primary_key.iter().all(|&place| rows.columns[place].has_value(rows.count));
        if !is_whole && !may_be_alone {
            rows.truncate(rows.count);
            return Ok(());
        }
        filled?;
        rows.end_row();
        rows.changes.push(if upsert.is_normalized { change::TOMBSTONE } else { change::DELETE });
        Ok(())
    }
}

type Fields<'a> = [Option<&'a [u8]>; KEYS.len()];

/// The row before and after a change, as far as the line has them.
pub fn images(line: &[u8]) -> [Option<&[u8]>; 2] {
    event(line).ok().and_then(|(_, fields)| fields).map_or([None; 2], |[_, before, after, _]| [before, after])
}

/// An event's text and fields, also where it is the `payload` of something that is not quite Connect's envelope.
fn event(line: &[u8]) -> Result<(&[u8], Option<Fields<'_>>), String> {
    match fields(line)? {
        Some([None, _, _, Some(payload)]) => Ok((payload, fields(payload)?)),
        bare => Ok((line, bare)),
    }
}

/// The text of the values of [`KEYS`] in an object. Absent if it is null.
fn fields(text: &[u8]) -> Result<Option<Fields<'_>>, String> {
    match text.trim_ascii() {
        NULL => return Ok(None),
        [b'{', ..] => {}
        _ => return Err(NOT_AN_OBJECT.to_owned()),
    }
    let (mut found, mut twice): (Fields<'_>, _) = Default::default();
    let mut json = Jiter::new(text).with_allow_inf_nan();
    let place = |key: &str| KEYS.iter().position(|&known| known == key);
    let mut walk = || -> Result<(), JiterError> {
        let mut next = json.next_object()?.map(place);
        while let Some(key) = next {
            let peek = json.peek()?;
            let start = json.current_index();
            json.known_skip(peek)?;
            if let Some(key) = key
                && found[key].replace(json.slice_to_current(start)).is_some()
            {
                twice = Some(KEYS[key]);
            }
            next = json.next_key()?.map(place);
        }
        json.finish()
    };
    walk().map_err(|error| syntax_error(text, &error))?;
    twice.map_or(Ok(Some(found)), |key: &str| Err(format!("the key {} is there twice", quote(key))))
}
