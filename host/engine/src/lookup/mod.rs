//! The lookup step: rows wait in line for a service's answers, and no thread waits with them.

mod answers;
mod given;
mod requests;
mod suspicion;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::config::micros;
use wasmill_api::guest::{Failure, Guest};
use wasmill_api::{Batch, Clock, Fault, Lookup, Prepared, RejectKind, Room, change, gather};
use wasmill_checkpoint::restore::PastRows;
use wasmill_plan::{LookupSpec, Port, Step};
use wasmill_state::{Encoder, Order, Overflow, Scope, Store, decode};

use self::answers::{Answers, SlotId, State};
use self::given::{Given, Names};
use self::requests::Requests;
use self::waiting::Notes;
use crate::barrier::Barrier;
use crate::context::{Context, Sources};
use crate::operator::Operator;

/// A subtask takes no more rows while those that wait, with their answers, are this large.
const WAITING_BYTES: usize = 16 << 20;
/// A full subtask looks this often for a barrier that is held up behind its rows.
pub(crate) const FULL: Room = Room::Full(Some(Duration::from_millis(20)));

/// Many rows may share one large answer, and each gets a copy.
const CALL_BYTES: usize = 4 << 20;

/// What one call may still give.
struct Allowance {
    rows: usize,
    bytes: usize,
}

impl Allowance {
    fn is_spent(&self) -> bool {
        self.rows == 0 || self.bytes == 0
    }
}

/// Rows that came together.
struct Chunk {
    rows: Batch,
    /// For each row. A retraction asks nothing.
    slots: Vec<Option<SlotId>>,
    /// How many have gone on.
    passed: usize,
    bytes: usize,
    watermark: i64,
    read_at: Option<Duration>,
}

/// One subtask of a lookup.
pub(crate) struct LookupOperator {
    step: Arc<Step>,
    line: VecDeque<Chunk>,
    line_bytes: usize,
    answers: Answers,
    requests: Requests,
    /// Present on a changelog.
    given: Option<Given>,
    /// The line, as of the last barrier.
    stored: Store,
    has_changed: bool,
    clock: Arc<dyn Clock>,
}

fn spec_of(step: &Step) -> &LookupSpec {
    step.lookup().expect("a swap keeps each step's kind")
}

impl LookupOperator {
    pub fn new(lookup: Arc<dyn Lookup>, scope: Scope, parallelism: usize, history: PastRows, cx: &Context) -> Self {
        let spec = spec_of(&cx.step);
        Self {
            step: cx.step.clone(),
            line: VecDeque::new(),
            line_bytes: 0,
            answers: Answers::new(scope.hasher(), spec.cache, spec.cache_bytes as usize / parallelism),
            requests: Requests::new(spec, lookup, cx.waker.clone(), cx.own.clone()),
            given: spec.identity.is_some().then(|| Given::new(scope.clone(), &spec.columns, history)),
            stored: Store::new("waiting", scope),
            has_changed: false,
            clock: cx.clock.clone(),
        }
    }

    fn line_up(&mut self, rows: Batch, watermark: i64, read_at: Option<Duration>) {
        let columns = rows.project(&spec_of(&self.step).keys).columns;
        let (keys, mut key) = (Encoder::values(&columns), Vec::new());
        self.answers.expire(self.clock.elapsed());
        let slot = |row| {
            matches!(rows.change(row), change::INSERT | change::UPDATE_AFTER).then(|| {
                keys.encode(row, &mut key);
                let (id, is_new) = self.answers.want(&key);
                if is_new {
                    self.requests.add(id);
                }
                id
            })
        };
        let slots: Vec<_> = (0..rows.rows).map(slot).collect();
        // A small batch costs more than its rows.
        let bytes = rows.bytes() + size_of_val(&slots[..]) + 128 * (1 + rows.columns.len());
        (self.line_bytes, self.has_changed) = (self.line_bytes + bytes, true);
        self.line.push_back(Chunk { rows, slots, passed: 0, bytes, watermark, read_at });
    }

    /// How many of the first chunk's rows can go on, within about what is left of a call. An update goes whole.
    fn ready_rows(&self, left: &mut Allowance) -> usize {
        let Some(Chunk { rows, slots, passed, .. }) = self.line.front() else { return 0 };
        let mut ready = 0;
        for (row, slot) in slots.iter().enumerate().skip(*passed) {
            let bytes = match slot.map(|id| self.answers.state(id)) {
                Some(State::Unanswered) => break,
                Some(State::Found(columns)) => columns.len(),
                Some(State::Refused(cause)) => cause.len(),
                None => 0,
            };
            *left = Allowance { rows: left.rows.saturating_sub(1), bytes: left.bytes.saturating_sub(bytes) };
            if row + 1 == rows.rows || rows.change(row) != change::UPDATE_BEFORE {
                ready = row + 1 - passed;
                if left.is_spent() {
                    break;
                }
            }
        }
        ready
    }

    fn has_ready_rows(&self) -> bool {
        self.ready_rows(&mut Allowance { rows: 1, bytes: 1 }) > 0
    }

    /// Passes on about so many of the rows that are ready, as far as the next watermark.
    fn pass_ready(&mut self, rows: usize, cx: &mut Context) -> Result<(), Fault> {
        let (watermark, mut left) = (self.held_watermark(), Allowance { rows, bytes: CALL_BYTES });
        while !left.is_spent()
            && self.held_watermark() == watermark
            && let count @ 1.. = self.ready_rows(&mut left)
            && let Some(mut chunk) = self.line.pop_front()
        {
            let slots = &chunk.slots[chunk.passed..][..count];
            self.pass(chunk.rows.slice(chunk.passed, count), slots, cx)?;
            slots.iter().flatten().for_each(|&id| self.answers.release(id));
            (chunk.passed, self.has_changed, cx.read_at) = (chunk.passed + count, true, chunk.read_at);
            if chunk.passed < chunk.rows.rows {
                self.line.push_front(chunk);
            } else {
                self.line_bytes -= chunk.bytes;
            }
        }
        Ok(())
    }

    fn pass(&mut self, rows: Batch, slots: &[Option<SlotId>], cx: &mut Context) -> Result<(), Fault> {
        let spec = spec_of(&self.step);
        let names = spec.identity.as_ref().map(|identity| Names::of(&rows, &self.step.inputs[0], identity));
        let (mut given, mut key) = (self.given.as_mut().zip(names.as_ref().map(Names::encoder)), Vec::new());
        let (mut kept, mut encoded, mut ends) = (Vec::with_capacity(rows.rows), Vec::new(), vec![0]);
        for (row, slot) in slots.iter().enumerate() {
            let answer = slot.map(|id| match self.answers.state(id) {
                State::Found(columns) => &columns[..],
                State::Refused(cause) => {
                    let failure = Failure { kind: RejectKind::Refused, message: cause.to_string(), row: None };
                    cx.reject_row(0, &rows, row, failure);
                    &[]
                }
                State::Unanswered => unreachable!("only rows that are ready go on"),
            });
            let start = encoded.len();
            if let Some((given, name)) = &mut given {
                let subkey = name(row, &mut key);
                given.apply((&key, subkey.as_ref().map_or(&[], |it| it)), answer, &spec.columns, &mut encoded)?;
            } else {
                encoded.extend_from_slice(answer.unwrap_or_default());
            }
            if encoded.len() > start {
                kept.push(row as u32);
                ends.push(encoded.len());
            }
        }
        let made = decode(&spec.columns, ends.windows(2).map(|ends| &encoded[ends[0]..ends[1]]))?;
        let sources = Sources { input: &rows.columns, made: &made, ..Sources::default() };
        if kept.len() == rows.rows {
            return cx.emit(Port::Main, rows.rows, sources, rows.times.clone(), rows.changes.clone());
        }
        let times = rows.times.as_ref().map(|times| gather(times, &kept));
        let changes = rows.changes.as_ref().map(|kinds| kept_kinds(kinds, &kept).into());
        cx.emit(Port::Main, kept.len(), Sources { parents: Some(&kept.into()), ..sources }, times, changes)
    }

    fn send(&mut self) -> Result<(), Fault> {
        self.requests.send(&self.answers, self.answers.answered_bytes() < WAITING_BYTES, self.clock.elapsed())
    }
}

/// An update that has lost one half is a delete or an insert.
fn kept_kinds(kinds: &[u8], kept: &[u32]) -> Vec<u8> {
    let is_lost = |row: u32, kind| kinds.get(row as usize) == Some(&kind) && kept.binary_search(&row).is_err();
    let kind = |&row: &u32| match kinds[row as usize] {
        change::UPDATE_BEFORE if is_lost(row + 1, change::UPDATE_AFTER) => change::DELETE,
        change::UPDATE_AFTER if is_lost(row.wrapping_sub(1), change::UPDATE_BEFORE) => change::INSERT,
        kind => kind,
    };
    kept.iter().map(kind).collect()
}

impl Operator for LookupOperator {
    fn process(&mut self, _input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let is_first = self.line.is_empty();
        self.line_up(batch.clone(), cx.clocks.watermark, cx.read_at);
        self.pass_ready(if is_first { batch.rows } else { 0 }, cx)?;
        self.send().map(|()| batch.rows)
    }

    fn room(&mut self, _cx: &mut Context) -> Result<Room, Fault> {
        let is_full = self.requests.has_enough() || self.line_bytes + self.answers.uncached_bytes() >= WAITING_BYTES;
        Ok(if is_full { FULL } else { Room::Free })
    }

    fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        self.requests.receive(&mut self.answers, self.clock.elapsed())?;
        self.pass_ready(cx.max_rows, cx)?;
        self.send().map(|()| !self.has_ready_rows())
    }

    fn is_behind(&self, _watermark: i64) -> bool {
        self.has_ready_rows()
    }

    fn wake_at(&self) -> Option<i64> {
        let wait = self.requests.due_at()?.saturating_sub(self.clock.elapsed());
        Some(if wait.is_zero() { i64::MIN } else { self.clock.now_micros().saturating_add(micros(wait) + 1) })
    }

    fn held_watermark(&self) -> Option<i64> {
        self.line.front().map(|chunk| chunk.watermark)
    }

    fn prepare(&mut self, _barrier: Barrier) -> Result<Prepared, Fault> {
        if std::mem::take(&mut self.has_changed) {
            let watermark = self.held_watermark().unwrap_or_default();
            let witness = self.requests.evidence.witness.as_deref().map(<[u8]>::to_vec);
            let rest = self.line.iter().map(|it| it.rows.slice(it.passed, it.rows.rows - it.passed));
            waiting::store(&mut self.stored, &self.step.inputs[0], Notes { watermark, witness }, rest);
        }
        Ok(Prepared::default())
    }

    fn rebind(&mut self, step: &Arc<Step>, _guest: Option<Box<dyn Guest>>) {
        let old = std::mem::replace(&mut self.step, step.clone());
        for Chunk { rows, .. } in &mut self.line {
            *rows = waiting::conform(std::mem::take(rows), &old.inputs[0].schema, &step.inputs[0].schema);
        }
        self.has_changed = true;
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        [&mut self.stored].into_iter().chain(self.given.as_mut().map(|given| given.table.store_mut())).collect()
    }

    fn restored(&mut self, watermark: i64) -> Result<(), Fault> {
        self.given.iter_mut().for_each(|given| given.table.reindex());
        if let Some((rows, notes)) = waiting::load(&self.stored, &self.step)? {
            // It may now get the rows of a subtask that was further back.
            self.line_up(rows, notes.watermark.min(watermark), None);
            notes.witness.iter().for_each(|key| self.requests.recall(key));
        }
        Ok(())
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.given.iter_mut().for_each(|given| given.table.store_mut().use_disk(overflow, Order::ByKey));
    }

    fn evict(&mut self) -> Result<(), Fault> {
        Ok(self.given.iter_mut().try_for_each(|given| given.table.evict())?)
    }
}
