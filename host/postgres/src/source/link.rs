//! What a session's thread shares with its reader, and with the checkpoints.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use wasmill_api::{Fault, Outage};

use super::output::Piece;
use super::pgoutput::Lsn;
use crate::connection::{Error, Interrupter};

/// The most batches that wait for the task.
const QUEUED: usize = 2;

/// What outlasts a step's sources, of which a swap makes new ones.
#[derive(Default)]
pub struct Progress {
    pub outage: Outage,
    /// Since when the server has been making a slot.
    pub making_slot: Mutex<Option<Instant>>,
    pub confirmation: Mutex<Confirmation>,
    pub confirmed: Condvar,
}

#[derive(Default)]
pub struct Confirmation {
    /// The position of the last complete checkpoint.
    pub due: Lsn,
    /// What the server has been told. Absent while there is no stream to tell it on.
    pub sent: Option<Lsn>,
}

/// Between a reader and its session.
pub struct Link {
    pub state: Mutex<LinkState>,
    /// There is room, or the reader is gone.
    pub changed: Condvar,
    /// The rows that the task last asked for.
    pub wanted: AtomicUsize,
    pub waker: Waker,
    pub progress: Arc<Progress>,
}

#[derive(Default)]
pub struct LinkState {
    pub pieces: VecDeque<Piece>,
    pub end: Option<Result<(), Fault>>,
    pub is_closed: bool,
    /// Those of the session's connections.
    pub interrupters: Vec<Interrupter>,
    /// The end of the server's log when the session first saw it.
    pub first_end: Option<Lsn>,
    pub slot_bytes: Option<u64>,
}

pub fn closed() -> Error {
    Error::passing("the source has been closed")
}

impl Link {
    /// Queues a piece, or gives it back if there is no room within `patience`.
    pub fn offer(&self, piece: Piece, patience: Duration) -> Result<Option<Piece>, Error> {
        let mut state = self.state.lock();
        if let Some(last) = state.pieces.back_mut().filter(|_| piece.is_empty()) {
            last.position = piece.position;
            return Ok(None);
        }
        self.changed.wait_while_for(&mut state, |it| it.pieces.len() >= QUEUED && !it.is_closed, patience);
        if state.is_closed {
            return Err(closed());
        }
        if state.pieces.len() >= QUEUED {
            return Ok(Some(piece));
        }
        state.pieces.push_back(piece);
        drop(state);
        self.waker.wake_by_ref();
        Ok(None)
    }

    /// Waits so long, unless the reader is gone. Returns whether it is.
    pub fn is_closed_after(&self, pause: Duration) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |it| !it.is_closed, pause);
        state.is_closed
    }
}
