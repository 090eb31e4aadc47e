//! Turns the keys or the values of one partition into a source's columns. Their types may differ from one to the next.

use std::sync::Arc;

use wasmill_api::{Batch, Fault, SourceColumn};

use super::frame::{Frames, Opened};
use super::plan::{Plan, Planner, Take};
use super::schema::{Field, MessageId, Schema};
use super::wire::{Refusal, Scratch, Walk};
use crate::decoding::{READ_COST_BYTES, room_bytes};
use crate::messages::{FieldReader, Message, MessageDecoding, Side, Unread, push_bytes};
use crate::registry::is_framed;
use crate::value::{BatchBuilder, Column};

/// The plans for so many types are kept.
const MAX_PLANS: usize = 64;

enum Goal {
    Columns(Vec<SourceColumn>),
    Whole(SourceColumn),
}

enum Way {
    Columns(Plan),
    Whole(Field, Take),
}

struct Planned {
    schema: Arc<Schema>,
    message: MessageId,
    /// Or why this type cannot give the columns.
    way: Result<Way, String>,
}

impl Planned {
    /// It comes with the reason why a column is null, if one always is.
    #[cold]
    fn new(schema: &Arc<Schema>, message: MessageId, goal: &Goal) -> (Self, Option<String>) {
        let mut planner = Planner::new(schema);
        let way = match goal {
            Goal::Columns(columns) => planner.columns(message, columns).map(Way::Columns),
            Goal::Whole(column) => planner.whole(message, column).map(|take| Way::Whole(Field::whole(message), take)),
        };
        (Self { schema: schema.clone(), message, way }, planner.absent)
    }
}

struct Decoder {
    frames: Frames,
    goal: Goal,
    plans: Vec<Planned>,
    scratch: Scratch,
    room_bytes: usize,
}

impl Decoder {
    /// Refuses columns that a `.proto` cannot give.
    fn new(frames: Frames, goal: Goal, decoding: &MessageDecoding<'_>) -> Result<Self, Fault> {
        let mut plans = Vec::new();
        if let Some(root) = &frames.choice.root {
            match Planned::new(&root.schema, root.message, &goal) {
                (Planned { way: Err(why), .. }, _) => return Err(Fault::refused(why)),
                (_, Some(why)) => {
                    return Err(Fault::refused(format!("{why}. Correct `columns`, or set the column's `from`")));
                }
                (planned, None) => plans.push(planned),
            }
        }
        Ok(Self { frames, goal, plans, scratch: Scratch::default(), room_bytes: room_bytes(decoding.options) })
    }

    /// Adds a value to each column, or none for null, and returns about how many bytes that took.
    #[inline]
    fn push(&mut self, bytes: &[u8], header: Option<&[u8]>, columns: &mut [Column]) -> Result<usize, Unread> {
        let Self { frames, goal, plans, scratch, room_bytes } = self;
        let Opened { id, schema, message, bytes } = frames.open(bytes, header)?;
        let (known, mut absent) =
            (plans.iter().position(|it| it.message == message && Arc::ptr_eq(&it.schema, schema)), None);
        if known.is_none() {
            let planned;
            (planned, absent) = Planned::new(schema, message, goal);
            plans.truncate(MAX_PLANS);
            plans.insert(0, planned);
        }
        let refusal = |why: &str| {
            let of_schema = id.map_or_else(String::new, |id| format!(" of schema {id}"));
            format!("the line, a Protobuf message {}{of_schema}, {why}", schema.messages[message].name)
        };
        let way = plans[known.unwrap_or(0)].way.as_ref().map_err(|why| refusal(&format!("cannot be read: {why}")))?;
        let (mut walk, held) = Walk::new(schema, bytes, scratch, *room_bytes);
        let read = match way {
            Way::Columns(plan) => walk.read(plan, held.chain, columns),
            Way::Whole(field, take) => walk.take(take, field, held, &mut columns[0]),
        };
        let read = read.map(|()| *room_bytes - walk.room).map_err(|refused| match *refused {
            Refusal::Message(why) => refusal(&why),
            Refusal::Value(unfit, place) => unfit.in_column(&columns[place]),
        });
        if let (Some(why), Some(id), Some(writers)) = (absent, id, &frames.writers) {
            writers.schemas.warn_once(id, &why);
        }
        Ok(read?)
    }
}

struct Fields {
    side: Side,
    decoder: Decoder,
    rows: BatchBuilder,
    cost_bytes: usize,
}

pub(super) fn fields(decoding: &MessageDecoding<'_>) -> Result<Box<dyn FieldReader>, Fault> {
    let &MessageDecoding { side, columns, options, .. } = decoding;
    match Frames::new(decoding) {
        Some(frames) => {
            let decoder = Decoder::new(frames, Goal::Columns(columns.to_vec()), decoding)?;
            Ok(Box::new(Fields { side, decoder, rows: BatchBuilder::new(columns, options)?, cost_bytes: 0 }))
        }
        None if side == Side::Key => crate::json::fields(decoding),
        None => Err(Fault::refused("Protobuf messages need a `proto` or a `schema-registry`")),
    }
}

impl FieldReader for Fields {
    fn push(&mut self, message: &dyn Message, bytes: Option<&[u8]>, _: bool) -> Result<usize, (Side, Unread)> {
        if let Some(bytes) = bytes {
            let pushed = self.decoder.push(bytes, message.schema_id(self.side), &mut self.rows.columns);
            self.cost_bytes += pushed.map_err(|unread| (self.side, unread))?;
        }
        self.rows.end_row();
        Ok(1)
    }

    fn is_full(&self) -> bool {
        self.cost_bytes >= READ_COST_BYTES || self.rows.is_full()
    }

    fn truncate(&mut self, count: usize) {
        self.rows.truncate(count);
    }

    fn finish(&mut self, _: &mut Vec<(usize, String)>) -> Result<Batch, Fault> {
        self.cost_bytes = 0;
        self.rows.finish()
    }
}

/// Reads a whole key or value as one column.
pub struct Whole(Decoder);

impl Whole {
    /// Absent unless this side is Protobuf.
    pub(crate) fn new(decoding: &MessageDecoding<'_>, column: &SourceColumn) -> Result<Option<Self>, Fault> {
        Frames::new(decoding)
            .map(|frames| Decoder::new(frames, Goal::Whole(column.clone()), decoding).map(Self))
            .transpose()
    }

    pub(crate) fn push(&mut self, bytes: &[u8], header: Option<&[u8]>, column: &mut Column) -> Result<(), Unread> {
        // Keys are often plain text beside values in a registry's schemas.
        if self.0.frames.choice.root.is_none() && !is_framed(bytes, header) {
            return push_bytes(Some(bytes), column);
        }
        self.0.push(bytes, header, std::slice::from_mut(column)).map(drop)
    }
}
