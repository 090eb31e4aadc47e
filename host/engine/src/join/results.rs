//! Gathers a call's results as pairs of encoded rows, and decodes them a column at a time.

use std::ops::{Range, RangeInclusive};

use arrow_array::ArrayRef;
use wasmill_api::{Changes, Fault, change};
use wasmill_plan::{JoinSpec, Origin, Output, Port, Step};
use wasmill_state::{Entry, Hashed, MAX_ROWS, Place, decode};

use super::side::Side;
use crate::context::{Context, Sources};

/// A call ends once its results have about this size.
pub(super) const MAX_BYTES: usize = 4 << 20;
/// Or once it has this many for each row that it may take.
const RESULTS_FOR_ROW: usize = 16;

/// Where an encoded key or row lies among the gathered bytes.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: usize,
    len: usize,
}

/// A stored row that has been gathered.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub place: Place,
    pub row: Span,
    pub flag: bool,
}

/// The first matches of a row.
#[derive(Clone)]
pub(super) struct Found {
    matches: Range<usize>,
    /// That of the next, if there are more.
    pub rest: Option<Place>,
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.matches.is_empty()
    }
}

/// The parts of a result: the key, then the left's row and the right's.
#[derive(Clone, Copy)]
pub(super) struct Joined([Span; 3]);

impl Joined {
    /// `own` is the row of `side`.
    #[inline]
    pub fn new(key: Span, side: usize, own: Span, other: Span) -> Self {
        Self(if side == JoinSpec::LEFT { [key, own, other] } else { [key, other, own] })
    }
}

/// The key's columns, if the output has any of them.
pub(super) fn decode_keys<'a>(
    step: &Step,
    output: &Output,
    keys: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
) -> Result<Vec<ArrayRef>, Fault> {
    let has_key = output.origins.iter().any(|origin| matches!(origin, Origin::Key(_)));
    if has_key { decode(&step.key_fields(), keys) } else { Ok(Vec::new()) }
}

/// The results of one call. Its memory is used again by the next.
pub(super) struct Results {
    /// It starts with zeros, which are the encoding of any side's row of nulls.
    bytes: Vec<u8>,
    widths: [usize; 2],
    matches: Vec<Match>,
    rows: Vec<Joined>,
    times: Vec<i64>,
    changes: Vec<u8>,
    /// The size of `rows`, in which a span may repeat.
    weight: usize,
    most_rows: usize,
    has_emitted: bool,
}

impl Results {
    pub fn new(sides: &[Side; 2]) -> Self {
        let widths = sides.each_ref().map(|side| side.fields.len());
        let (matches, rows, times, changes) = Default::default();
        Self {
            bytes: vec![0; widths[0].max(widths[1])],
            widths,
            matches,
            rows,
            times,
            changes,
            weight: 0,
            most_rows: 1,
            has_emitted: false,
        }
    }

    /// Sizes them for a call.
    pub fn begin(&mut self, cx: &Context) {
        self.most_rows = cx.max_rows.saturating_mul(RESULTS_FOR_ROW).clamp(1, MAX_ROWS);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() >= self.most_rows || self.weight >= MAX_BYTES
    }

    /// Keeps a copy of an encoded key or row.
    #[inline]
    pub fn hold(&mut self, bytes: &[u8]) -> Span {
        self.bytes.extend_from_slice(bytes);
        Span { start: self.bytes.len() - bytes.len(), len: bytes.len() }
    }

    /// What stands for a side's row where it has none.
    #[inline]
    pub fn nulls(&self, side: usize) -> Span {
        Span { start: 0, len: self.widths[side] }
    }

    /// Copies a key's rows at `places`, as many as one call can use. `read` gives the values and flag of each.
    #[inline]
    pub fn find(
        &mut self,
        side: &Side,
        key: Hashed<'_>,
        places: RangeInclusive<Place>,
        read: impl Fn(&Entry) -> (&[u8], bool),
    ) -> Result<Found, Fault> {
        let (first, first_byte, mut rest) = (self.matches.len(), self.bytes.len(), None);
        side.rows.scan(key, places, false, |entry| {
            let place = Place::of(entry);
            if self.matches.len() - first >= self.most_rows || self.bytes.len() - first_byte >= MAX_BYTES {
                rest = Some(place);
                return false;
            }
            let (values, flag) = read(entry);
            let row = self.hold(values);
            self.matches.push(Match { place, row, flag });
            true
        })?;
        Ok(Found { matches: first..self.matches.len(), rest })
    }

    /// Has `join` add the results of each match, while there is room. Returns the place of the first that is left.
    #[inline]
    pub fn join_all(
        &mut self,
        found: &Found,
        mut join: impl FnMut(&mut Self, Match) -> Result<(), Fault>,
    ) -> Result<Option<Place>, Fault> {
        for index in found.matches.clone() {
            let next = self.matches[index];
            if self.is_full() {
                return Ok(Some(next.place));
            }
            join(self, next)?;
        }
        Ok(found.rest)
    }

    /// Adds a result of a join on time.
    #[inline]
    pub fn add_at(&mut self, time: i64, row: Joined) {
        self.times.push(time);
        self.add(row);
    }

    /// Adds a row of `side` that has no match, in a join on time.
    pub fn add_alone_at(&mut self, time: i64, key: &[u8], side: usize, values: &[u8]) {
        let row = Joined::new(self.hold(key), side, self.hold(values), self.nulls(1 - side));
        self.add_at(time, row);
    }

    /// Adds a change to the result of a join of tables.
    #[inline]
    pub fn replace(&mut self, old: Option<Joined>, new: Option<Joined>) {
        if let Some(old) = old {
            self.changes.push(if new.is_some() { change::UPDATE_BEFORE } else { change::DELETE });
            self.add(old);
        }
        if let Some(new) = new {
            self.changes.push(if old.is_some() { change::UPDATE_AFTER } else { change::INSERT });
            self.add(new);
        }
    }

    #[inline]
    fn add(&mut self, row: Joined) {
        self.weight += row.0.iter().map(|span| span.len).sum::<usize>();
        self.rows.push(row);
    }

    /// Keeps a batch's columns within what Arrow can hold, where a call cannot end at any row.
    #[inline]
    pub fn emit_if_large(&mut self, sides: &[Side; 2], cx: &mut Context) -> Result<(), Fault> {
        if self.weight >= MAX_BYTES {
            self.emit(sides, cx)?;
            self.has_emitted = true;
        }
        Ok(())
    }

    /// Whether that has happened in this call, which should then end soon.
    pub fn has_emitted(&self) -> bool {
        self.has_emitted
    }

    /// Gives them to the main output, and starts again.
    pub fn emit(&mut self, sides: &[Side; 2], cx: &mut Context) -> Result<(), Fault> {
        let step = cx.step.clone();
        match step.output(Port::Main).filter(|_| !self.rows.is_empty()) {
            Some(output) => {
                let bytes = &self.bytes;
                let part =
                    |part: usize| self.rows.iter().map(move |row| &bytes[row.0[part].start..][..row.0[part].len]);
                let keys = decode_keys(&step, output, part(0))?;
                let values = [decode(&sides[0].fields, part(1))?, decode(&sides[1].fields, part(2))?];
                let inputs = [0, 1].map(|side| sides[side].spread(&values[side], step.inputs[side].schema.len()));
                let times = output.timed.then(|| self.times.clone().into());
                let changes = (output.changes != Changes::InsertOnly).then(|| self.changes.clone().into());
                let sources = Sources { keys: &keys, sides: &[&inputs[0], &inputs[1]], ..Sources::default() };
                cx.emit(Port::Main, self.rows.len(), sources, times, changes)?;
            }
            None => cx.count_out(self.rows.len()),
        }
        self.bytes.truncate(self.widths[0].max(self.widths[1]));
        self.bytes.shrink_to(2 * MAX_BYTES);
        self.matches.clear();
        self.rows.clear();
        self.times.clear();
        self.changes.clear();
        (self.weight, self.has_emitted) = (0, false);
        Ok(())
    }
}
