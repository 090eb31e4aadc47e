//! Exactly-once: a subtask's messages wait in the checkpoint, or in files of its storage.

use std::sync::Arc;
use std::task::Waker;

use wasmill_api::parcel::{PARCEL_BYTES, Stager};
use wasmill_api::{Fault, Prepared, Room};

use super::marker::Target;
use super::{Outlet, Session, Shared};

pub(super) struct Staged {
    shared: Arc<Shared>,
    target: Target,
    stager: Stager,
}

impl Staged {
    pub fn new(shared: Arc<Shared>, run: &str, subtask: usize) -> Result<Self, Fault> {
        Ok(Self { target: shared.target(run), stager: Stager::new(shared.storage()?.clone(), run, subtask), shared })
    }
}

impl Outlet for Staged {
    fn enough_bytes(&self) -> usize {
        PARCEL_BYTES
    }

    fn offer(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        self.stager.offer(buffer)
    }

    fn room(&mut self, buffered_bytes: usize, waker: &Waker) -> Result<Room, Fault> {
        self.stager.wake_when_stored(waker);
        let is_full = self.stager.is_full(buffered_bytes, self.shared.committing.wakes(waker));
        Ok(if is_full { Room::Full(None) } else { Room::Free })
    }

    fn prepare(&mut self, checkpoint: u64, buffer: &mut Vec<u8>) -> Result<Prepared, Fault> {
        let (shared, writer) = (self.shared.clone(), *self.shared.writer.lock());
        let mut prepared = self.stager.prepare(&self.target, writer, checkpoint, std::mem::take(buffer));
        let store = prepared.sync.take();
        let sync = move || {
            store.map_or(Ok(()), |store| store())?;
            // So that no checkpoint depends on a marker that is about to expire.
            let mut session = shared.session.lock();
            session.as_mut().map_or(Ok(()), Session::refresh_if_due).inspect_err(|_| *session = None)
        };
        Ok(Prepared { sync: Some(Box::new(sync)), ..prepared })
    }
}
