//! The requests that wait for their answers: to be read, and then for a checkpoint that holds their rows.

use std::collections::VecDeque;
use std::task::Waker;

use bytes::Bytes;
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use wasmill_api::Urge;

use crate::server::Refusal;

/// How many rows a request has added, or why none.
pub(super) type Verdict = Result<usize, Refusal>;

pub(super) struct Posted {
    pub number: u64,
    pub key: Option<String>,
    pub body: Bytes,
    /// Dropping it says that the job has ended.
    pub answer: oneshot::Sender<Verdict>,
}

struct Taken {
    /// The count of taken requests that includes it.
    count: u64,
    rows: usize,
    posted: Posted,
}

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    /// A request has been read.
    pub has_taken: Notify,
}

#[derive(Default)]
struct State {
    is_open: bool,
    last_number: u64,
    unread: VecDeque<Posted>,
    taken: VecDeque<Taken>,
    reader: Option<Waker>,
    urge: Option<Urge>,
}

pub(super) fn unavailable(why: &str) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{why}; send the request again"))
}

impl Inbox {
    /// The job starts from a checkpoint that holds `count` requests, so later ones are read again.
    pub fn rewind(&self, count: u64) {
        self.confirm(count);
        let state = &mut *self.state.lock();
        state.taken.drain(..).rev().for_each(|taken| state.unread.push_front(taken.posted));
        state.is_open = true;
    }

    /// Turns away all that wait, and all that come.
    pub fn close(&self) {
        let mut state = self.state.lock();
        *state = State { last_number: state.last_number, ..State::default() };
    }

    /// Returns the request's number.
    pub fn post(&self, key: Option<String>, body: Bytes, answer: oneshot::Sender<Verdict>) -> u64 {
        let mut state = self.state.lock();
        state.last_number += 1;
        let number = state.last_number;
        if state.is_open {
            state.unread.push_back(Posted { number, key, body, answer });
            state.reader.take().into_iter().for_each(Waker::wake);
        }
        number
    }

    /// Takes a request back, unless it has been read.
    pub fn withdraw(&self, number: u64) -> bool {
        let unread = &mut self.state.lock().unread;
        unread.iter().position(|posted| posted.number == number).and_then(|place| unread.remove(place)).is_some()
    }

    /// The oldest that is unread. If there is none, the next wakes `reader`.
    pub fn next(&self, reader: &Waker) -> Option<Posted> {
        let mut state = self.state.lock();
        let next = state.unread.pop_front();
        state.reader = next.is_none().then(|| reader.clone());
        next
    }

    pub fn unread(&self) -> usize {
        self.state.lock().unread.len()
    }

    /// The job has a request's rows, as the last of `count`.
    pub fn keep(&self, posted: Posted, count: u64, rows: usize) {
        self.state.lock().taken.push_back(Taken { count, rows, posted });
        self.has_taken.notify_one();
    }

    /// A complete checkpoint holds `count` requests.
    pub fn confirm(&self, count: u64) {
        let mut state = self.state.lock();
        while let Some(taken) = state.taken.pop_front_if(|taken| taken.count <= count) {
            let _ = taken.posted.answer.send(Ok(taken.rows));
        }
    }

    pub fn urge_with(&self, urge: Urge) {
        self.state.lock().urge = Some(urge);
    }

    /// Asks for a checkpoint, if a request waits for one, and says whether it has.
    pub fn urge(&self) -> bool {
        let state = self.state.lock();
        let urge = state.urge.clone().filter(|_| !state.taken.is_empty());
        drop(state);
        urge.map(|urge| urge()).is_some()
    }
}
