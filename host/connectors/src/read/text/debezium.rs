//! Debezium change events into changelog rows.

use jiter::{Jiter, JiterError};
use wasmill_engine::batch::change;
use wasmill_engine::fault::Fault;
use wasmill_plan::SourceColumn;

use super::json::{Json, NOT_AN_OBJECT, syntax_error};
use crate::read::message::quote;
use crate::read::value::Rows;

const KEYS: [&str; 4] = ["op", "before", "after", "payload"];
const NULL: &[u8] = b"null";

pub struct Debezium {
    images: Json,
    upsert: bool,
}

impl Debezium {
    pub fn new(columns: &[SourceColumn], upsert: bool) -> Result<Self, Fault> {
        Ok(Self { images: Json::new(columns)?, upsert })
    }

    /// Adds the rows of one event. After an error the caller truncates `rows`, so no half stays.
    pub fn decode(&mut self, line: &[u8], rows: &mut Rows) -> Result<(), String> {
        // A tombstone only lets Kafka forget the key that the delete before it removed.
        let Some([op, before, after, _]) = event(line)? else { return Ok(()) };
        let [before, after] = [before, after].map(|image| image.filter(|&image| image != NULL));
        let mut push = |image: Option<&[u8]>, key: &str, kind: u8| {
            let image = image.filter(|image| image.starts_with(b"{"));
            self.images.decode(image.ok_or_else(|| format!("the event has no `{key}` object"))?, rows)?;
            rows.changes.push(kind);
            Ok(())
        };
        match op.ok_or("the line has no `op`, so it is not a Debezium change event; for plain rows use `jsonl`")? {
            br#""c""# | br#""r""# => push(after, "after", change::INSERT),
            br#""d""# => push(before, "before", change::DELETE),
            br#""u""# => {
                if before.is_some() {
                    push(before, "before", change::UPDATE_BEFORE)?;
                } else if !self.upsert {
                    return Err("the update has no `before`; set `upsert = true` on the source, or have the database \
                                log whole rows (in Postgres, REPLICA IDENTITY FULL)"
                        .to_owned());
                }
                push(after, "after", change::UPDATE_AFTER)
            }
            other => Err(format!("`op` is {}, but only c, r, u and d are changes to a row", quote(other))),
        }
    }
}

type Fields<'a> = [Option<&'a [u8]>; KEYS.len()];

/// The row before and after a change, as far as the line has them.
pub fn images(line: &[u8]) -> [Option<&[u8]>; 2] {
    event(line).ok().flatten().map_or([None; 2], |[_, before, after, _]| [before, after])
}

/// The fields of an event, within the schema envelope if there is one.
fn event(line: &[u8]) -> Result<Option<Fields<'_>>, String> {
    match fields(line)? {
        Some([None, _, _, Some(payload)]) => fields(payload),
        bare => Ok(bare),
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
