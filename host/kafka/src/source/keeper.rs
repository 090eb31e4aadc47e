//! The thread that does a source's waiting: it finds new partitions, notices outages and has offsets committed.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use wasmill_api::{Fault, FaultKind};

use super::assignment::Assignment;
use super::cluster::{Brokers, Listing};
use super::committer::{Committer, Offsets};
use super::partition::{Partition, Position};
use super::queue::Fetcher;
use crate::{Connection, KafkaSource, Reporter, TopicStart};

const TICK: Duration = Duration::from_millis(200);
/// How often the partitions are listed while that fails, or one of them is missing, or other tasks wait for it.
const RETRY: Duration = Duration::from_secs(1);
/// The least rest after a listing, and how many times its own length, while readers wait for the next.
const LEAST_REST: Duration = Duration::from_millis(50);
const REST_FACTOR: u32 = 4;
/// The time in which every fetcher is connected again, once the cluster answers.
const RECONNECT: Duration = Duration::from_secs(4);

pub struct Keeper {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    connection: Connection,
    lost_offsets: Option<TopicStart>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    asked: Condvar,
}

#[derive(Default)]
struct State {
    assignment: Assignment,
    /// Something that stops the source from finding its partitions, and needs a person.
    fault: Option<Fault>,
    /// When a connection or a listing last failed.
    troubled_at: Option<Instant>,
    is_down: bool,
    /// What waits to be committed, and the listing that must first show that its topics are the same.
    offsets: Option<(Vec<(Partition, Position)>, u64)>,
    /// One for each task, by the address of its waker.
    fetchers: Vec<(usize, Weak<Fetcher>)>,
    stopping: bool,
}

impl Keeper {
    pub fn start(cluster: Brokers, declared: &KafkaSource, assignment: Assignment) -> Result<Arc<Self>, Fault> {
        let is_awaited = assignment.is_timed && assignment.admits.is_some();
        let watch = if is_awaited { declared.watch.min(RETRY) } else { declared.watch };
        let shared =
            Arc::new(Shared { state: Mutex::new(State { assignment, ..State::default() }), ..Shared::default() });
        let connection = cluster.connection.clone();
        let round = Rounds { cluster, shared: shared.clone(), watch, group: declared.group.clone() };
        let thread = std::thread::Builder::new().name("kafka-source".into()).spawn(move || round.run());
        let thread = thread.map_err(|error| Fault::io("cannot start a thread for Kafka", &error))?;
        Ok(Arc::new(Self { shared, thread: Mutex::new(Some(thread)), connection, lost_offsets: declared.lost_offsets }))
    }

    pub fn reporter(&self) -> &Reporter {
        self.connection.reporter()
    }

    pub fn assignment(&self) -> MappedMutexGuard<'_, Assignment> {
        MutexGuard::map(self.shared.state.lock(), |state| &mut state.assignment)
    }

    /// See [`Assignment::ask`].
    pub fn ask(&self) -> u64 {
        let listing = self.assignment().ask();
        self.shared.asked.notify_one();
        listing
    }

    /// Whether silence from a partition means that it has nothing new.
    pub fn can_reach(&self) -> Result<bool, Fault> {
        let state = self.shared.state.lock();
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
        let partitions = state.assignment.partitions.len().max(1);
        drop(state);
        let fetcher = Arc::new(Fetcher::of_source(&self.connection, partitions, self.lost_offsets)?);
        self.shared.state.lock().fetchers.push((task, Arc::downgrade(&fetcher)));
        Ok(fetcher)
    }

    /// Has these committed soon, in place of any that still wait.
    pub fn commit(&self, positions: Vec<(Partition, Position)>) {
        let state = &mut *self.shared.state.lock();
        let listing = state.offsets.take().map_or_else(|| state.assignment.ask(), |(_, listing)| listing);
        state.offsets = Some((positions, listing));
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
    cluster: Brokers,
    shared: Arc<Shared>,
    watch: Duration,
    group: Option<String>,
}

impl Rounds {
    fn run(self) {
        let reporter = self.cluster.connection.reporter();
        let (mut listed_at, mut interval, mut failed_at) = (Instant::now(), self.watch, reporter.failed_at());
        let (mut committer, mut rest) = (None, Duration::ZERO);
        loop {
            let mut state = self.shared.state.lock();
            if !state.stopping {
                let time = if state.assignment.is_wanted { rest.saturating_sub(listed_at.elapsed()) } else { TICK };
                self.shared.asked.wait_for(&mut state, time.min(TICK));
            }
            let is_wanted = state.assignment.is_wanted;
            let (stopping, is_down, fetchers) = (state.stopping, state.is_down, state.fetchers.clone());
            let is_free = committer.as_mut().is_none_or(Committer::is_free);
            // After an outage a commit may be stuck, and the last must not wait behind it.
            let is_stuck = |it: &mut Committer| {
                it.is_stuck(state.troubled_at) || (stopping && !is_free && !is_down && state.troubled_at.is_some())
            };
            let is_free = committer.take_if(is_stuck).is_some() || is_free;
            let listed = state.assignment.listed;
            let due = state.offsets.take_if(|(_, listing)| !is_down && ((is_free && listed >= *listing) || stopping));
            let offsets = due.map(|(positions, _)| state.assignment.still_valid(positions));
            drop(state);
            if let Some(Err(fault)) = offsets.map(|offsets| self.commit(&mut committer, offsets)) {
                reporter.warn("commit", format_args!("cannot commit offsets: {fault}"));
            }
            if stopping {
                return committer.into_iter().for_each(|committer| committer.close(!is_down));
            }
            self.cluster.consumer.drain();
            fetchers.iter().filter_map(|(_, fetcher)| fetcher.upgrade()).for_each(|fetcher| fetcher.poll());
            if std::mem::replace(&mut failed_at, reporter.failed_at()) != failed_at {
                self.shared.state.lock().troubled_at = Some(Instant::now());
                interval = interval.min(RETRY);
            }
            if listed_at.elapsed() >= if is_wanted { rest } else { interval } {
                let began = self.begin_listing();
                let is_whole = self.record(self.cluster.list(), reporter);
                rest = LEAST_REST.max(began.elapsed() * REST_FACTOR).min(self.watch);
                (listed_at, interval) = (Instant::now(), if is_whole { self.watch } else { self.watch.min(RETRY) });
            }
        }
    }

    fn commit(&self, committer: &mut Option<Committer>, offsets: Offsets) -> Result<(), Fault> {
        let Some(group) = &self.group else { return Ok(()) };
        let Brokers { connection, selection, .. } = &self.cluster;
        let committer = match committer {
            Some(running) => running,
            none => none.insert(Committer::start(Brokers::new(connection, Some(group), selection.clone())?)?),
        };
        committer.commit(offsets);
        Ok(())
    }

    fn begin_listing(&self) -> Instant {
        let assignment = &mut self.shared.state.lock().assignment;
        (assignment.begun, assignment.is_wanted) = (assignment.begun + 1, false);
        Instant::now()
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
                state.assignment.record(partitions);
                leaderless.map(|partition| format!("the partition {partition} has no leader"))
            }
        };
        match &trouble {
            Some(why) => reporter.warn("outage", format_args!("{}; trying again", reporter.without_name(why))),
            None if state.is_down => tracing::info!("{} answers again", reporter.name),
            None => {}
        }
        if trouble.is_some() || state.is_down {
            state.troubled_at = Some(now);
        }
        state.is_down = trouble.is_some();
        !state.is_down && state.assignment.is_whole()
    }
}
