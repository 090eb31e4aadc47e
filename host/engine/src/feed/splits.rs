//! One source subtask's splits, and which of them to read next.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use wasmill_api::{SplitReader, SplitState};

use super::queue::Queue;

/// The most splits that one subtask keeps open. Others are opened again at their positions.
const MAX_OPEN: usize = 64;

/// A split that has not ended.
pub(super) struct Split {
    pub state: SplitState,
    pub reader: Option<Box<dyn SplitReader>>,
    /// How much of it the step's metrics have counted.
    pub counted_progress: u64,
    /// Its first rows have been looked at, or need not be.
    pub probed: bool,
    /// The reader that is fetching those rows.
    pub probe: Option<Box<dyn SplitReader>>,
    /// Its last read found data on its way.
    pub fetching: bool,
    /// It must be read to its present end before the subtask is loaded.
    pub loading: bool,
    /// It counts as backlog.
    pub backlog: bool,
    /// As [`wasmill_api::Lag::behind`].
    pub behind: Option<u64>,
    /// As [`wasmill_api::Lag::slot_bytes`].
    pub slot_bytes: Option<u64>,
    /// Since when every read has found nothing. A pause for any other reason ends with rows, so it does not count.
    pub quiet_since: Option<Duration>,
    /// When its last read said to ask again.
    pub retry_at: Option<Duration>,
    pub idle: bool,
    /// It was idle, and counts again once it has caught up with the subtask's watermark.
    pub resuming: bool,
}

impl Split {
    pub fn new(state: SplitState, loading: bool, backlog: bool) -> Self {
        let probed = state.greatest_time != i64::MIN;
        Self {
            state,
            reader: None,
            counted_progress: 0,
            probed,
            probe: None,
            fetching: false,
            loading,
            backlog,
            behind: None,
            slot_bytes: None,
            quiet_since: None,
            retry_at: None,
            idle: false,
            resuming: false,
        }
    }

    /// Lets go of the reader, but not of its position.
    pub fn close(&mut self) {
        (self.state, self.reader, self.probe) = (self.current_state(), None, None);
    }

    pub fn current_state(&self) -> SplitState {
        let position = self.reader.as_ref().map(|reader| reader.position()).or_else(|| self.state.position.clone());
        SplitState { position, ..self.state.clone() }
    }
}

/// The splits of one subtask.
#[derive(Default)]
pub(super) struct Splits {
    /// Those whose turn has come, in the order in which they are read.
    pub open: VecDeque<Split>,
    pub queue: Queue,
    pub finished: BTreeMap<String, SplitState>,
    /// The greatest event time of any of them.
    pub greatest_time: i64,
}

impl Splits {
    pub fn are_all_finished(&self) -> bool {
        self.open.is_empty() && self.queue.is_empty()
    }

    pub fn has_backlog(&self) -> bool {
        self.queue.backlog > 0 || self.open.iter().any(|split| split.backlog)
    }

    pub fn is_loading(&self) -> bool {
        self.queue.loading > 0 || self.open.iter().any(|split| split.loading)
    }

    /// The least of the greatest times of the splits that hold the watermark back, leaving an open one out.
    pub fn slowest_time(&self, except: Option<usize>) -> Option<i64> {
        let others = self.open.iter().enumerate().filter(|&(index, _)| Some(index) != except);
        let counted = others.filter(|(_, split)| !split.idle && !split.resuming);
        counted.map(|(_, split)| split.state.greatest_time).chain(self.queue.slowest_time()).min()
    }

    /// Notes an open split's greatest time, and whether that has caught up with the subtask's watermark.
    pub fn reach(&mut self, index: usize, greatest: i64, has_caught_up: bool) {
        let split = &mut self.open[index];
        (split.state.greatest_time, split.resuming) = (greatest, split.resuming && !has_caught_up);
        self.greatest_time = self.greatest_time.max(greatest);
    }

    pub fn finish(&mut self, index: usize) {
        if let Some(split) = self.open.remove(index) {
            let state = SplitState { finished: true, ..split.current_state() };
            self.finished.insert(state.name.clone(), state);
        }
    }

    pub fn forget(&mut self, name: &str) {
        if self.finished.remove(name).is_none() {
            self.open.retain(|split| split.state.name != name);
            self.queue.remove(name);
        }
    }

    /// Closes the reader that is furthest ahead, if no more may be opened.
    pub fn make_room(&mut self) {
        if self.open.iter().filter(|split| split.reader.is_some()).count() >= MAX_OPEN {
            let readers = self.open.iter_mut().filter(|split| split.reader.is_some());
            if let Some(split) = readers.max_by_key(|split| split.state.greatest_time) {
                split.close();
            }
        }
    }

    pub fn close_all(&mut self) {
        self.open.iter_mut().for_each(Split::close);
        self.queue.close_all();
    }

    pub fn snapshot(&self) -> Vec<SplitState> {
        let unfinished = self.open.iter().chain(self.queue.iter()).map(Split::current_state);
        self.finished.values().cloned().chain(unfinished).collect()
    }
}
