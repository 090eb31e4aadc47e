//! All that one task writes to Kafka, and the transaction that it is in.

use std::sync::Arc;

use wasmill_api::{Fault, display_size};
use wasmill_engine::portion::Lane;
use wasmill_kafka::{SendBuffer, Transactor};

use crate::repartition::{Frame, FrameBuilder, FrameSchema};

/// A lane, with where it leads.
pub(super) struct Destination {
    pub lane: Lane,
    pub topic: Arc<str>,
    pub layout: FrameSchema,
    pub builder: FrameBuilder,
}

pub(super) struct Outbound {
    pub transactor: Transactor,
    pub routes: Vec<Destination>,
    buffers: Vec<Arc<SendBuffer>>,
    /// The barrier of the last commit. Nothing is sent before the first, which holds no rows.
    pub committed: Option<u64>,
    /// After one, what was sent is no longer known.
    failure: Option<Fault>,
    frames: Vec<Frame>,
    value: Vec<u8>,
}

impl Outbound {
    pub fn new(transactor: Transactor, buffers: Vec<Arc<SendBuffer>>) -> Self {
        Self {
            transactor,
            routes: Vec::new(),
            buffers,
            committed: None,
            failure: None,
            frames: Vec::new(),
            value: Vec::new(),
        }
    }

    /// Does `work` unless any has failed.
    pub fn unless_failed<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.failure.clone().map_or(Ok(()), Err)?;
        work(self).inspect_err(|fault| self.failure = Some(fault.clone()))
    }

    /// Sends what lies ahead of `barrier`, but for unsent frames that are still small.
    pub fn pump(&mut self, barrier: u64) -> Result<(), Fault> {
        for index in 0..self.routes.len() {
            while let Some(message) = self.routes[index].lane.next_before(barrier) {
                self.routes[index].builder.push(message, &mut self.frames)?;
                self.send_frames(index)?;
            }
        }
        // Under a quota, all the unsent frames together could outlast the transaction.
        if self.routes.iter().map(|route| route.builder.bytes()).sum::<usize>() > self.transactor.room_bytes() {
            self.flush_builders()?;
        }
        self.buffers.iter().try_for_each(|buffer| self.transactor.empty(buffer, barrier))?;
        self.transactor.poll()
    }

    /// Sends all that lies ahead of `barrier`, and returns whether that has reached every lane.
    pub fn flush(&mut self, barrier: u64) -> Result<bool, Fault> {
        self.pump(barrier)?;
        self.flush_builders()?;
        Ok(self.routes.iter().all(|route| route.lane.has_reached(barrier)))
    }

    fn flush_builders(&mut self) -> Result<(), Fault> {
        for index in 0..self.routes.len() {
            self.routes[index].builder.flush(&mut self.frames)?;
            self.send_frames(index)?;
        }
        Ok(())
    }

    fn send_frames(&mut self, index: usize) -> Result<(), Fault> {
        let Destination { lane, topic, layout, .. } = &self.routes[index];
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
            self.transactor.send(topic, lane.consumer, &key, Some(&self.value))?;
        }
        Ok(())
    }
}
