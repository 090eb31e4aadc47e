//! Reads the keys by which a step deals with event time.

use std::time::Duration;

use wasmill_api::config::{Checked, Name, Node, Table, micros};
use wasmill_api::{ColumnType, EventTime, Field};

use super::keys;

/// More than any time zone puts a clock ahead.
const DEFAULT_MAX_FUTURE: Duration = Duration::from_secs(24 * 60 * 60);

/// An `event-time` whose column has yet to be found.
pub(crate) struct DeclaredEventTime {
    pub column: Name,
    rule: EventTime,
}

/// What a step says of time, beside a source's own `event-time`.
pub(crate) struct DeclaredTime {
    pub event_time: Option<DeclaredEventTime>,
    pub holds_back_micros: Option<i64>,
    /// The source that must end before this one starts.
    pub after: Option<Name>,
}

impl DeclaredEventTime {
    /// With its column, which is `field`. `hint` says how to make that a timestamp.
    pub fn on(&self, column: usize, field: &Field, hint: &str) -> Checked<EventTime> {
        match (field.column_type, &self.column) {
            (ColumnType::Timestamp, _) => Ok(EventTime { column, ..self.rule.clone() }),
            (found, name) => {
                Err(name.place.flaw(format!("event time must be a timestamp, but {name} is {found}")).hint(hint))
            }
        }
    }
}

pub(super) fn read(step: Table, is_source: bool) -> Checked<DeclaredTime> {
    Ok(DeclaredTime {
        event_time: step.get("event-time").filter(|_| !is_source).map(|node| event_time(node, false)).transpose()?,
        holds_back_micros: step.read("holds-back", Node::duration)?.map(micros),
        after: step.read("after", Node::name)?,
    })
}

/// Times that are made up may run ahead of the wall clock.
pub(super) fn event_time(node: &Node, is_made_up: bool) -> Checked<DeclaredEventTime> {
    let table = node.table(&[keys::EVENT_TIME])?;
    let (column, advance) = (table.need("column")?.name()?, table.read("advance-when-idle", Node::period)?);
    if advance.is_some() {
        table.forbid(&["idle-after"], "beside `advance-when-idle`, which makes a quiet split idle too")?;
    }
    let max_future = table.read("max-future", |node| node.or_off(Node::duration))?;
    let rule = EventTime {
        column: 0,
        max_out_of_order_micros: table.read("max-out-of-order", Node::duration)?.map_or(0, micros),
        idle_after: table.read("idle-after", Node::period)?.or(advance),
        advances_when_idle: advance.is_some(),
        max_drift_micros: table.read("max-drift", Node::period)?.map(micros),
        max_future_micros: max_future.unwrap_or((!is_made_up).then_some(DEFAULT_MAX_FUTURE)).map(micros),
    };
    Ok(DeclaredEventTime { column, rule })
}
