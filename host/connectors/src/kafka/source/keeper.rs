//! The thread that does a source's waiting: it finds new partitions, notices outages and has offsets committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use wasmill_engine::fault::{Fault, FaultKind};
use wasmill_plan::KafkaSource;

use super::cluster::{Cluster, Listing};
use super::committer::{Committer, Offsets};
use super::partition::Partition;
use super::queue::Fetcher;
use crate::kafka::{Connection, Reporter};

const TICK: Duration = Duration::from_millis(200);
/// How often the partitions are listed while that fails, or one of them is missing.
const RETRY: Duration = Duration::from_secs(1);
/// The time in which every fetcher is connected again, once the cluster answers.
const RECONNECT: Duration = Duration::from_secs(4);
/// A broker that has just started may not know every topic.
const GONE_AFTER: Duration = Duration::from_secs(5);
/// Sizes the fetchers of a source that has listed nothing yet.
const USUAL_PARTITIONS: usize = 16;

pub struct Keeper {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    connection: Connection,
    cluster_id: u64,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    asked: Condvar,
}

#[derive(Default)]
struct State {
    /// All that were ever listed, each with the time since which it has been missing.
    partitions: BTreeMap<Partition, Option<Instant>>,
    gone: BTreeSet<Partition>,
    /// Something that stops the source from finding its partitions, and needs a person.
    fault: Option<Fault>,
    /// When a connection or a listing last failed.
    troubled_at: Option<Instant>,
    is_down: bool,
    offsets: Option<Offsets>,
    /// One for each task, by the address of its waker.
    fetchers: Vec<(usize, Weak<Fetcher>)>,
    stopping: bool,
}

impl Keeper {
    pub fn start(
        cluster: Cluster,
        declared: &KafkaSource,
        partitions: Vec<Partition>,
        cluster_id: u64,
    ) -> Result<Arc<Self>, Fault> {
        let shared = Arc::new(Shared::default());
        shared.state.lock().partitions = partitions.into_iter().map(|partition| (partition, None)).collect();
        let connection = cluster.connection.clone();
        let (watch, adds, group) = (declared.watch, declared.end.is_none(), declared.group.clone());
        let round = Rounds { cluster, shared: shared.clone(), watch, adds, group };
        let thread = std::thread::Builder::new().name("kafka-source".into()).spawn(move || round.run());
        let thread = thread.map_err(|error| Fault::io("cannot start a thread for Kafka", &error))?;
        Ok(Arc::new(Self { shared, thread: Mutex::new(Some(thread)), connection, cluster_id }))
    }

    pub fn cluster_id(&self) -> u64 {
        self.cluster_id
    }

    pub fn reporter(&self) -> &Reporter {
        self.connection.reporter()
    }

    /// The names of the splits, in order.
    pub fn partitions(&self) -> Vec<String> {
        self.shared.state.lock().partitions.keys().map(Partition::to_string).collect()
    }

    /// Whether silence from a partition means that it has nothing new. It fails if the partition is gone.
    pub fn can_reach(&self, partition: &Partition) -> Result<bool, Fault> {
        let state = self.shared.state.lock();
        if state.gone.contains(partition) {
            // The next start finds out whether it is gone for good, and says what to do.
            return Err(Fault::passing(format!("the cluster no longer lists the partition {partition}")));
        }
        state.fault.clone().map_or(Ok(()), Err)?;
        Ok(!state.is_down && state.troubled_at.is_none_or(|at| at.elapsed() > RECONNECT))
    }

    /// The client that fetches for the task of `waker`. Each task has one, so that fetching scales with them.
    pub fn fetcher(&self, waker: &Waker) -> Result<Arc<Fetcher>, Fault> {
        let (task, mut state) = (waker.data().addr(), self.shared.state.lock());
        state.fetchers.retain(|(_, fetcher)| fetcher.strong_count() > 0);
        if let Some(fetcher) = state.fetchers.iter().find(|(owner, _)| *owner == task).and_then(|(_, it)| it.upgrade())
        {
            return Ok(fetcher);
        }
        let partitions = if state.partitions.is_empty() { USUAL_PARTITIONS } else { state.partitions.len() };
        drop(state);
        let fetcher = Arc::new(Fetcher::new(&self.connection, partitions)?);
        self.shared.state.lock().fetchers.push((task, Arc::downgrade(&fetcher)));
        Ok(fetcher)
    }

    /// Has these committed soon, in place of any that still wait.
    pub fn commit(&self, offsets: Offsets) {
        self.shared.state.lock().offsets = Some(offsets);
        self.shared.asked.notify_one();
    }

    /// Waits for the request under way, and for a last commit.
    pub fn stop(&self) {
        self.shared.state.lock().stopping = true;
        self.shared.asked.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            // A panic there has been printed, and only cost lag monitors their figures.
            let _ = thread.join();
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stop();
    }
}

/// What the thread owns.
struct Rounds {
    cluster: Cluster,
    shared: Arc<Shared>,
    watch: Duration,
    /// Whether new partitions are to be read.
    adds: bool,
    group: Option<String>,
}

impl Rounds {
    fn run(self) {
        let reporter = self.cluster.connection.reporter();
        let (mut listed_at, mut interval, mut failed_at) = (Instant::now(), self.watch, reporter.failed_at());
        let mut committer = None;
        loop {
            let mut state = self.shared.state.lock();
            if !state.stopping {
                self.shared.asked.wait_for(&mut state, TICK);
            }
            let (stopping, is_down, fetchers) = (state.stopping, state.is_down, state.fetchers.clone());
            let is_free = committer.as_mut().is_none_or(Committer::is_free);
            // After an outage a commit may be stuck, and the last must not wait behind it.
            let is_stuck = |it: &mut Committer| {
                it.is_stuck(state.troubled_at) || (stopping && !is_free && !is_down && state.troubled_at.is_some())
            };
            let is_free = committer.take_if(is_stuck).is_some() || is_free;
            let offsets = state.offsets.take_if(|_| !is_down && (is_free || stopping));
            drop(state);
            if let Some(Err(fault)) = offsets.map(|offsets| self.commit(&mut committer, offsets)) {
                reporter.warn("commit", format_args!("cannot commit offsets: {fault}"));
            }
            if stopping {
                return committer.into_iter().for_each(|committer| committer.close(!is_down));
            }
            self.cluster.poll();
            fetchers.iter().filter_map(|(_, fetcher)| fetcher.upgrade()).for_each(|fetcher| fetcher.poll());
            if std::mem::replace(&mut failed_at, reporter.failed_at()) != failed_at {
                self.shared.state.lock().troubled_at = Some(Instant::now());
                interval = interval.min(RETRY);
            }
            if listed_at.elapsed() >= interval {
                let is_whole = self.record(self.cluster.list(), reporter);
                (listed_at, interval) = (Instant::now(), if is_whole { self.watch } else { self.watch.min(RETRY) });
            }
        }
    }

    fn commit(&self, committer: &mut Option<Committer>, offsets: Offsets) -> Result<(), Fault> {
        let Some(group) = &self.group else { return Ok(()) };
        let Cluster { connection, selection, .. } = &self.cluster;
        let committer = match committer {
            Some(running) => running,
            none => none.insert(Committer::start(Cluster::new(connection, Some(group), selection.clone())?)?),
        };
        committer.commit(offsets);
        Ok(())
    }

    /// Returns whether all is well.
    fn record(&self, listed: Result<Listing, Fault>, reporter: &Reporter) -> bool {
        let (now, mut guard) = (Instant::now(), self.shared.state.lock());
        let state = &mut *guard;
        let trouble = match listed {
            Err(fault) if fault.kind != FaultKind::Passing => {
                state.fault = Some(fault);
                return false;
            }
            Err(fault) => Some(fault.message),
            Ok(Listing { partitions, leaderless }) => {
                for (partition, missing_since) in &mut state.partitions {
                    *missing_since = partitions.binary_search(partition).is_err().then(|| missing_since.unwrap_or(now));
                    if missing_since.is_some_and(|since| now - since >= GONE_AFTER) {
                        state.gone.insert(partition.clone());
                    }
                }
                if self.adds {
                    state.partitions.extend(partitions.into_iter().map(|partition| (partition, None)));
                }
                leaderless.map(|partition| format!("the partition {partition} has no leader"))
            }
        };
        match &trouble {
            Some(why) => reporter.warn("outage", format_args!("{}; trying again", reporter.without_name(why))),
            None if state.is_down => tracing::info!("{} answers again", reporter.name()),
            None => {}
        }
        if trouble.is_some() || state.is_down {
            state.troubled_at = Some(now);
        }
        state.is_down = trouble.is_some();
        !state.is_down && state.partitions.values().all(Option::is_none)
    }
}
