//! Reads a window step.

use strum::VariantArray;
use wasmill_api::config::Kind::{Keys, Map, OneOf, Text, Time};
use wasmill_api::config::{Checked, Key, MAX_COLUMNS, Name, Node, Table, column_name, micros};
use wasmill_api::{TimeDomain, parse_duration, quoted, suggest};

use super::keys::{CONSUMER, LATE, MODULE, REJECTS, STEP};
use super::module::{self, DeclaredModule};
use crate::{Function, Late, WindowShape, WindowSpec};

pub(super) const KEYS: &[&[Key]] = &[CONSUMER, WINDOW_SHAPES, OF_WINDOW, MODULE, STEP, REJECTS];
const WINDOW_SHAPES: &[Key] = &[
    Key("tumble", Time, "Windows of this length, end to end"),
    Key("hop", Keys(&[HOP]), "Windows that overlap"),
    Key("session", Time, "Rows at most this far apart share a window"),
];
const OF_WINDOW: &[Key] = &[
    Key("offset", Time, "Shifts windows from the epoch"),
    Key("time", OneOf("event processing"), "The clock that windows go by"),
    Key("allowed-lateness", Time, "How long after its end a window still takes rows"),
    LATE,
    Key("aggregate", Map(&Text), "Result columns, each count, sum, avg, min or max"),
];
const HOP: &[Key] =
    &[Key("size", Time, "A window's length"), Key("slide", Time, "From one window's start to the next's")];

/// A window is merged from its panes each time it fires.
const MAX_PANES: i64 = 10_000;

pub(crate) type DeclaredWindow = WindowSpec<DeclaredAggregation>;

pub(crate) enum DeclaredAggregation {
    BuiltIn(Vec<DeclaredAggregate>),
    Module(Box<DeclaredModule>),
}

pub(crate) struct DeclaredAggregate {
    pub name: Name,
    pub function: Function,
    pub argument: Option<Name>,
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
            step.forbid(&["offset"], "to sessions")?;
            return Ok(WindowShape::Session { gap_micros: micros(node.period()?) });
        }
        "tumble" => (node, node),
        _ => {
            let hop = node.table(&[HOP])?;
            (hop.need("size")?, hop.need("slide")?)
        }
    };
    let (size_micros, slide_micros) = (micros(size.period()?), micros(slide.period()?));
    let panes = size_micros / num_integer::gcd(size_micros, slide_micros);
    if panes > MAX_PANES {
        let flaw = node.place.flaw(format!("each window would have {panes} panes; the limit is {MAX_PANES}"));
        return Err(flaw.hint("a pane is the longest time that divides both `size` and `slide`: choose rounder ones"));
    }
    Ok(WindowShape::Hop { size_micros, slide_micros, offset_micros: step.read("offset", offset)?.unwrap_or(0) })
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
    let aggregates = step
        .need("aggregate")
        .map_err(|flaw| flaw.hint("write `aggregate = { rows = \"count\" }`, or name an aggregate in `module`"))?;
    let aggregates = aggregates.some_entries(MAX_COLUMNS)?.iter().map(aggregate).collect::<Checked<_>>()?;
    step.forbid_all(MODULE, "without `module`")?;
    Ok(DeclaredAggregation::BuiltIn(aggregates))
}

fn aggregate(entry: &Node) -> Checked<DeclaredAggregate> {
    let text = entry.string()?.trim();
    let call = text.strip_suffix(')').and_then(|call| call.split_once('('));
    let (spelled, argument) = call.map_or((text, ""), |(function, argument)| (function.trim(), argument.trim()));
    let is_spelled = |function: &&Function| <&str>::from(*function).eq_ignore_ascii_case(spelled);
    let Some(&function) = Function::VARIANTS.iter().find(is_spelled) else {
        let hint = match &*entry.key {
            "module" => {
                "to aggregate in Wasm, put `module` among the window's own keys, in place of `aggregate`".into()
            }
            _ => suggest(spelled, "aggregates", Function::VARIANTS.iter().map(Into::into)),
        };
        return Err(entry.place.flaw(format!("unknown aggregate {}", quoted(spelled))).hint(hint));
    };
    let argument = match (function, argument) {
        (Function::Count, "" | "*") => None,
        (_, "") => return Err(entry.place.flaw(format!("`{function}` needs a column: `{function}(COLUMN)`"))),
        _ => Some(Name { text: argument.to_owned(), place: entry.place }),
    };
    Ok(DeclaredAggregate { name: column_name(entry)?, function, argument })
}
