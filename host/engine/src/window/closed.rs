//! Where each key's last closed session ended, so that a row which would have joined it is known to be late.
//!
//! That end is the value of the key's entry. A key without sessions stays until such a row is late anyway.

use wasmill_state::{EntryId, PREFETCH_RUN, TimeQueue, Value};

use super::state::{State, at};

/// The keys of one subtask that have only closed sessions.
pub(super) struct Closed {
    /// How long after its last session's end a key stays.
    kept_for: i64,
    /// No later than the step's.
    pub watermark: i64,
    /// For each key, its one place in the queue that counts.
    places: Vec<Option<i64>>,
    queue: TimeQueue,
}

/// The end of a key's last closed session, if that is known.
pub(super) fn closed_end(key: EntryId, state: &State) -> Option<i64> {
    let bytes = state.keys.store().get(key).value().bytes;
    bytes.try_into().ok().map(i64::from_le_bytes)
}

impl Closed {
    pub fn new(kept_for: i64) -> Self {
        Self { kept_for, watermark: i64::MIN, places: Vec::new(), queue: TimeQueue::default() }
    }

    /// A session that ended at `end` has just been removed.
    pub fn note(&mut self, key: EntryId, end: i64, state: &mut State) {
        let end = closed_end(key, state).map_or(end, |earlier| earlier.max(end));
        if state.spans(key).len() == 0 && end.saturating_add(self.kept_for) <= self.watermark {
            self.places.get_mut(key as usize).map(Option::take);
            return state.release_key(key);
        }
        state.keys.store_mut().update(key, Value::plain(&end.to_le_bytes()));
        self.adopt(key, state);
    }

    /// Arranges for a key to go, if it has no session.
    pub fn adopt(&mut self, key: EntryId, state: &State) {
        if let Some(time) = self.kept_until(key, state) {
            *at(&mut self.places, key) = Some(time);
            self.queue.push(time, key);
        }
    }

    /// When a key goes, if it has no session.
    pub fn kept_until(&self, key: EntryId, state: &State) -> Option<i64> {
        closed_end(key, state).filter(|_| state.spans(key).len() == 0).map(|end| end.saturating_add(self.kept_for))
    }

    pub fn next_forgetting(&self) -> Option<i64> {
        self.queue.earliest()
    }

    /// Looks at up to `limit` keys whose time is up at `until`.
    pub fn forget(&mut self, until: i64, limit: usize, state: &mut State) {
        for index in 0..limit {
            if index % PREFETCH_RUN == 0 {
                state.prefetch_keys(self.queue.due_soon(until).take(PREFETCH_RUN));
            }
            let Some((time, key)) = self.queue.pop(until) else { return };
            if self.places[key as usize].take_if(|place| *place == time).is_some() {
                state.release_key(key);
            }
        }
    }
}
