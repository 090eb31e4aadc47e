//! All that one task writes to Kafka, and the transaction that it is in.

use std::sync::Arc;

use wasmill_api::{Fault, display_size};
use wasmill_engine::portion::Lane;
use wasmill_kafka::{Postbag, Transactor};

use crate::repartition::{Draft, Frame, Layout};

/// A lane, with where it leads.
pub(super) struct Route {
    pub lane: Lane,
    pub topic: Arc<str>,
    pub layout: Layout,
    pub draft: Draft,
}

pub(super) struct Outbound {
    pub transactor: Transactor,
    pub routes: Vec<Route>,
    bags: Vec<Arc<Postbag>>,
    /// The barrier of the last commit. Nothing is sent before the first, which holds no rows.
    pub committed: Option<u64>,
    /// After one, what was sent is no longer known.
    failure: Option<Fault>,
    frames: Vec<Frame>,
    value: Vec<u8>,
}

impl Outbound {
    pub fn new(transactor: Transactor, bags: Vec<Arc<Postbag>>) -> Self {
        Self {
            transactor,
            routes: Vec::new(),
            bags,
            committed: None,
            failure: None,
            frames: Vec::new(),
            value: Vec::new(),
        }
    }

    /// Does `work` unless any has failed.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.failure.clone().map_or(Ok(()), Err)?;
        work(self).inspect_err(|fault| self.failure = Some(fault.clone()))
    }

    /// Sends what lies ahead of `barrier`, but for drafts that are still small.
    pub fn pump(&mut self, barrier: u64) -> Result<(), Fault> {
        for index in 0..self.routes.len() {
            while let Some(message) = self.routes[index].lane.next_before(barrier) {
                self.routes[index].draft.push(message, &mut self.frames)?;
                self.send_frames(index)?;
            }
        }
        // Under a quota, all the drafts together could outlast the transaction.
        if self.routes.iter().map(|route| route.draft.bytes()).sum::<usize>() > self.transactor.room_bytes() {
            self.send_drafts()?;
        }
        self.bags.iter().try_for_each(|bag| self.transactor.empty(bag, barrier))?;
        self.transactor.poll()
    }

    /// Sends all that lies ahead of `barrier`, and returns whether that has reached every lane.
    pub fn flush(&mut self, barrier: u64) -> Result<bool, Fault> {
        self.pump(barrier)?;
        self.send_drafts()?;
        Ok(self.routes.iter().all(|route| route.lane.has_reached(barrier)))
    }

    fn send_drafts(&mut self) -> Result<(), Fault> {
        for index in 0..self.routes.len() {
            self.routes[index].draft.flush(&mut self.frames)?;
            self.send_frames(index)?;
        }
        Ok(())
    }

    fn send_frames(&mut self, index: usize) -> Result<(), Fault> {
        let Route { lane, topic, layout, .. } = &self.routes[index];
        for frame in self.frames.drain(..) {
            let key = frame.encode(layout, &mut self.value)?;
            if key.len() + self.value.len() > Transactor::MAX_MESSAGE_BYTES - 1024 {
                return Err(Fault::lasting(format!(
                    "{} of {} cannot cross to the next stage: the limit in a cluster is {}",
                    if frame.head.table { "a lookup table" } else { "a row" },
                    display_size(self.value.len() as u64),
                    display_size(Transactor::MAX_MESSAGE_BYTES as u64)
                )));
            }
            self.transactor.send((topic, lane.consumer), &key, Some(&self.value))?;
        }
        Ok(())
    }
}
