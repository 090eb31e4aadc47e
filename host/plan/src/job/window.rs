//! Reads a window step.

use wasmill_api::config::Kind::{Keys, OneOf, Period, Text, Time};
use wasmill_api::config::{Checked, Key, Node, Table, micros};
use wasmill_api::{TimeDomain, Zone, parse_duration, quoted};

use super::aggregate::{AGGREGATE, DeclaredAggregate, aggregates};
use super::keys::{CONSUMER, LATE, MODULE, REJECTS, STEP};
use super::module::{self, DeclaredModule};
use crate::logical::DAY_MICROS;
use crate::{Calendar, Late, WindowShape, WindowSpec};

pub(super) const KEYS: &[&[Key]] = &[CONSUMER, WINDOW_SHAPES, OF_WINDOW, MODULE, STEP, REJECTS];
const WINDOW_SHAPES: &[Key] = &[
    Key("tumble", Period, "Windows of this length, end to end"),
    Key("hop", Keys(&[HOP]), "Windows that overlap"),
    Key("session", Time, "Rows at most this far apart share a window"),
];
const OF_WINDOW: &[Key] = &[
    Key("offset", Time, "Shifts windows from the epoch"),
    Key("time-zone", Text, "The zone whose days, weeks and months they are"),
    Key("time", OneOf("event processing"), "The clock that windows go by"),
    Key("allowed-lateness", Time, "How long after its end a window still takes rows"),
    LATE,
    AGGREGATE,
];
const HOP: &[Key] =
    &[Key("size", Period, "A window's length"), Key("slide", Period, "From one window's start to the next's")];

/// A window is merged from its panes each time it fires.
const MAX_PANES: i64 = 10_000;
/// Like the longest duration, these are under 300 years.
const MAX_WEEKS: i64 = 14_000;
const MAX_MONTHS: i64 = 3_000;
/// 1970 began on a Thursday.
const FIRST_MONDAY_MICROS: i64 = 4 * DAY_MICROS;
const HOUR_MICROS: i64 = DAY_MICROS / 24;
/// The start of 2025, when a zone's offset is taken for windows of a fixed length.
const ALIGNED_AT_MICROS: i64 = 20_089 * DAY_MICROS;

pub(crate) type DeclaredWindow = WindowSpec<DeclaredAggregation>;

pub(crate) enum DeclaredAggregation {
    BuiltIn(Vec<DeclaredAggregate>),
    Module(Box<DeclaredModule>),
}

/// What a length is written in.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Duration,
    Weeks,
    Months,
}

pub(super) fn read(step: Table, of_job: Late) -> Checked<DeclaredWindow> {
    let domain = step.read("time", Node::variant)?.unwrap_or_default();
    if domain == TimeDomain::Processing {
        step.forbid(&["allowed-lateness", "late"], "with `time = \"processing\"`, where no row is late")?;
    }
    Ok(DeclaredWindow {
        shape: shape(step)?,
        domain,
        allowed_lateness_micros: step.read("allowed-lateness", Node::duration)?.map_or(0, micros),
        late: step.read("late", Node::variant)?.unwrap_or(of_job),
        aggregation: aggregation(step)?,
        identity: None,
    })
}

fn shape(step: Table) -> Checked<WindowShape> {
    let mut shapes = WINDOW_SHAPES.iter().filter_map(|key| step.get(key.0));
    let rule = || format!("window {} needs exactly one of `tumble`, `hop` and `session`", quoted(&step.0.key));
    let node = shapes.next().ok_or_else(|| step.0.key_place.flaw(rule()))?;
    if let Some(second) = shapes.next() {
        return Err(second.key_place.flaw(rule()));
    }
    let (size, slide) = match &*node.key {
        "session" => {
            step.forbid(&["offset", "time-zone"], "to sessions")?;
            return Ok(WindowShape::Session { gap_micros: micros(node.period()?) });
        }
        "tumble" => (node, node),
        _ => {
            let hop = node.table(&[HOP])?;
            (hop.need("size")?, hop.need("slide")?)
        }
    };
    let ((size, size_unit), (slide, slide_unit)) = (length(size)?, length(slide)?);
    let in_months = size_unit == Unit::Months;
    if in_months != (slide_unit == Unit::Months) {
        return Err(node.place.flaw("months differ in length, so `size` and `slide` must both be months, or neither"));
    }
    let panes = size / num_integer::gcd(size, slide);
    if panes > MAX_PANES {
        let flaw = node.place.flaw(format!("each window would have {panes} panes; the limit is {MAX_PANES}"));
        return Err(flaw.hint("a pane is the longest time that divides both `size` and `slide`: choose rounder ones"));
    }
    let from_monday = if [size_unit, slide_unit].contains(&Unit::Weeks) { FIRST_MONDAY_MICROS % slide } else { 0 };
    let offset_micros = step.read("offset", offset)?.unwrap_or(0) + from_monday;
    let zone = step.read("time-zone", Zone::read)?.unwrap_or(Zone::UTC);
    // By the local clock, a short window would last an hour longer whenever the clocks go back.
    if in_months || (zone != Zone::UTC && slide > HOUR_MICROS) {
        return Ok(WindowShape::Calendar(Calendar { zone, in_months, size, slide, offset_micros }));
    }
    let offset_micros = offset_micros + (-zone.offset_at(ALIGNED_AT_MICROS)).rem_euclid(slide);
    Ok(WindowShape::Hop { size_micros: size, slide_micros: slide, offset_micros })
}

/// In months, or else in microseconds.
fn length(node: &Node) -> Checked<(i64, Unit)> {
    let text = node.string().unwrap_or_default().trim();
    let (count, unit, most, scale) = match (text.strip_suffix("mo"), text.strip_suffix('w')) {
        (Some(count), _) => (count, Unit::Months, MAX_MONTHS, 1),
        (_, Some(count)) => (count, Unit::Weeks, MAX_WEEKS, 7 * DAY_MICROS),
        _ => {
            let period =
                node.period().map_err(|flaw| flaw.hint("a window may also be weeks or months, as in `1w` or `12mo`"));
            return Ok((micros(period?), Unit::Duration));
        }
    };
    let whole = count.trim_end().parse().ok().filter(|count| (1..=most).contains(count));
    let message =
        || format!("{} must be a whole number from 1 to {most} before `{}`", quoted(text), &text[count.len()..]);
    whole.map(|count: i64| (count * scale, unit)).ok_or_else(|| node.place.flaw(message()))
}

fn offset(node: &Node) -> Checked<i64> {
    match node.string().ok().and_then(|text| text.strip_prefix('-')) {
        Some(back) => parse_duration(back).map(|back| -micros(back)).map_err(|message| node.place.flaw(message)),
        None => node.duration().map(micros),
    }
}

fn aggregation(step: Table) -> Checked<DeclaredAggregation> {
    if step.get("module").is_some() {
        step.forbid(&["aggregate"], "beside `module`, which is the window's aggregate")?;
        return Ok(DeclaredAggregation::Module(Box::new(module::read(step)?)));
    }
    let node = step
        .need("aggregate")
        .map_err(|flaw| flaw.hint("write `aggregate = { rows = \"count\" }`, or name an aggregate in `module`"))?;
    let aggregates = aggregates(node)?;
    step.forbid_all(MODULE, "without `module`")?;
    Ok(DeclaredAggregation::BuiltIn(aggregates))
}
