//! Commits offsets to the group, for lag monitors.
//!
//! librdkafka may never answer a commit that was under way when its broker went, and a client with such a commit
//! cannot be closed. So commits have a thread and a client of their own, which can be left behind.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use wasmill_api::Fault;

use super::cluster::Brokers;
use super::partition::Partition;

/// A commit that takes this long while the cluster answers is given up.
const PATIENCE: Duration = Duration::from_secs(15);
/// Enough to close a client that is not stuck.
const CLOSE_TIME: Duration = Duration::from_secs(1);

pub type Offsets = Vec<(Partition, i64)>;

pub struct Committer {
    offsets: Sender<Offsets>,
    /// Has an item for each commit that is over, and is closed once the client is.
    done: Receiver<()>,
    /// Since when a commit has been under way while the cluster answered.
    busy_since: Option<Instant>,
}

impl Committer {
    pub fn start(cluster: Brokers) -> Result<Self, Fault> {
        let ((offsets, asked), (tell, done)) = (channel::<Offsets>(), channel());
        let work = move || {
            let mut is_first = true;
            for offsets in asked {
                cluster.commit(&offsets, &mut is_first);
                cluster.consumer.drain();
                _ = tell.send(());
            }
            drop(cluster);
            drop(tell);
        };
        let thread = std::thread::Builder::new().name("kafka-offsets".into()).spawn(work);
        thread.map_err(|error| Fault::io("cannot start a thread for Kafka", &error))?;
        Ok(Self { offsets, done, busy_since: None })
    }

    pub fn is_free(&mut self) -> bool {
        if self.done.try_recv().is_ok() {
            self.busy_since = None;
        }
        self.busy_since.is_none()
    }

    /// Whether it should be replaced. `troubled_at` is when the cluster last failed to answer.
    pub fn is_stuck(&self, troubled_at: Option<Instant>) -> bool {
        self.busy_since.is_some_and(|since| troubled_at.map_or(since, |at| at.max(since)).elapsed() > PATIENCE)
    }

    pub fn commit(&mut self, offsets: Offsets) {
        self.busy_since = Some(Instant::now());
        // The thread ends only once this is dropped.
        _ = self.offsets.send(offsets);
    }

    /// Waits a while for the commits under way, if `can_succeed`, and for the client to close.
    pub fn close(self, can_succeed: bool) {
        drop(self.offsets);
        let deadline = Instant::now() + if can_succeed { PATIENCE } else { CLOSE_TIME };
        while self.done.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}
