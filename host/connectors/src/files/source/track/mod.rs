//! The source of files, which knows each by what it is and not by its name. docs/sources.md states the rules.
//!
//! A file gets its splits' names when it is first seen, and keeps them wherever its text goes. Each start matches a
//! listing with the checkpoint's files. Under `watch` a thread goes on doing so, and no task waits for it.

mod content;
mod heirs;
mod known;
mod newcomers;
mod reader;
mod restore;
mod tracker;

use std::any::Any;
use std::collections::HashSet;
use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use wasmill_api::{Admits, Fault, FaultKind, Source, SplitChange, SplitReader, SplitState};
use xxhash_rust::xxh3::xxh3_64;

use self::known::{Known, Progress, Splits};
use self::reader::Follower;
use self::tracker::Tracker;
use super::Files;
use super::identity::Identity;
use super::split::{FileRange, first_place};

/// How often subtasks ask for what the tracker has found. That costs nothing.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// A listing that finds nothing new is followed by a rest of so many times its CPU time, if `watch` is shorter.
const REST_FACTOR: u32 = 40;

pub struct Tracked {
    files: Arc<Files>,
    admits: Mutex<Option<Admits>>,
    /// Each start of the job's tasks has its own.
    run: Mutex<Option<Arc<Run>>>,
}

struct Run {
    splits: Arc<Splits>,
    /// Those of the files that `path` matched at the start, in the order of reading.
    first: Vec<String>,
    found: Arc<Mutex<Result<Vec<SplitChange>, Fault>>>,
    /// Dropping it ends the tracker's thread.
    watching: Mutex<Option<mpsc::Sender<()>>>,
}

impl Tracked {
    pub fn new(files: Files) -> Self {
        Self { files: Arc::new(files), admits: Mutex::default(), run: Mutex::default() }
    }

    fn run(&self) -> Result<Arc<Run>, Fault> {
        if self.run.lock().is_none() {
            self.begin(Vec::new())?;
        }
        self.run.lock().clone().ok_or_else(|| Fault::passing("the source is starting again"))
    }

    fn stop_watching(&self) {
        self.run.lock().iter().for_each(|run| *run.watching.lock() = None);
    }
}

impl Source for Tracked {
    fn restrict(&self, admits: Admits) {
        *self.admits.lock() = Some(admits);
    }

    fn begin(&self, mut restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        self.stop_watching();
        let mut tracker = Tracker {
            files: self.files.clone(),
            splits: Arc::default(),
            known: Vec::new(),
            waiting: Default::default(),
            admits: self.admits.lock().clone(),
            is_starting: true,
            rotated: Default::default(),
            now: Instant::now(),
            changes: Vec::new(),
        };
        // A cluster's mark is no file.
        let marks: Vec<_> = restored.extract_if(.., |split| split.finished && split.position.is_none()).collect();
        let listed = self.files.list()?;
        tracker.restore(&restored, &listed)?;
        tracker.look(listed)?;
        let (mut first, mut kept) = (Vec::new(), HashSet::new());
        for known in &tracker.known {
            let mut known = known.lock();
            let is_listed = known.lost.is_none() && !known.identity.is_astray;
            let names = known.splits.iter().map(|split| split.name.clone());
            kept.extend(names.clone().filter(|_| known.lost.is_none() || known.is_begun() || known.is_placeholder()));
            first.extend(is_listed.then(|| (known.path.clone(), names.collect::<Vec<_>>())));
            if known.lost.is_none() || !tracker.watches() {
                let stalled = known.splits.iter_mut().filter(|split| matches!(split.progress, Progress::Stalled(_)));
                stalled.for_each(|split| split.progress = Progress::Reading);
            }
        }
        first.sort();
        self.files.sort(&mut first, |(path, _)| path);
        restored.retain(|split| kept.contains(&split.name));
        for split in restored.iter_mut().filter(|split| split.finished) {
            let Some((known, index)) = tracker.splits.lock().get(&split.name).cloned() else { continue };
            let known = known.lock();
            match &known.splits[index].progress {
                Progress::Finished(position) => split.position = Some(known.identity.before(position)),
                _ => split.finished = false,
            }
        }
        // The board deals the files outside `path` that are new when it first looks.
        let listed: HashSet<&String> = first.iter().flat_map(|(_, names)| names).collect();
        tracker.changes.retain(|change| matches!(change, SplitChange::Add { name, .. } if !listed.contains(name)));
        let (splits, found) = (tracker.splits.clone(), Arc::new(Mutex::new(Ok(std::mem::take(&mut tracker.changes)))));
        let watching = self.files.declared.watch.map(|interval| watch(tracker, interval, found.clone())).transpose()?;
        let first = first.into_iter().flat_map(|(_, names)| names).collect();
        *self.run.lock() = Some(Arc::new(Run { splits, first, found, watching: Mutex::new(watching) }));
        Ok(restored.into_iter().chain(marks).collect())
    }

    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(self.run()?.first.clone())
    }

    fn changes(&self) -> Result<Option<Vec<SplitChange>>, Fault> {
        self.run()?.found.lock().as_mut().map(|changes| Some(std::mem::take(changes))).map_err(|fault| fault.clone())
    }

    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let position = position.unwrap_or_default();
        let (_, inner) = Identity::in_position(position)?;
        let Some((known, index)) = self.run()?.splits.lock().get(split).cloned() else {
            // Its subtask is about to hear that it is forgotten.
            return Ok(Box::new(reader::Forgotten(position.into())));
        };
        Ok(self.files.unblocked(Box::new(Follower::new(self.files.clone(), known, index, inner)), waker))
    }

    fn memory(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        Some(self.run.lock().clone()?)
    }

    fn take_over(&self, memory: Arc<dyn Any + Send + Sync>) {
        *self.run.lock() = memory.downcast().ok();
    }

    fn home(&self, split: &str) -> u64 {
        (xxh3_64(first_place(split).as_bytes()) >> 32) + FileRange::in_name(split).1.map_or(0, FileRange::index)
    }

    /// One task must see all the names that a file may get. An object keeps the last part of its key.
    fn lasting_home(&self, split: &str) -> u64 {
        match (self.files.declared.watch, self.files.listing()) {
            (None, _) => self.home(split),
            (Some(_), Some(_)) => 0,
            (Some(_), None) => xxh3_64(first_place(split).rsplit('/').next().unwrap_or_default().as_bytes()) >> 32,
        }
    }

    fn watch_interval(&self) -> Option<Duration> {
        self.files.declared.watch.map(|interval| interval.min(LOOK_INTERVAL))
    }

    fn size(&self, split: &str) -> Option<u64> {
        let (known, index) = self.run().ok()?.splits.lock().get(split).cloned()?;
        let known = known.lock();
        let range = known.splits[index].part.map_or(0..u64::MAX, FileRange::range);
        let is_due = matches!(known.splits[index].progress, Progress::Reading);
        is_due.then(|| known.identity.facts.length.min(range.end).saturating_sub(range.start))
    }

    fn checkpointed(&self, _splits: &mut dyn Iterator<Item = SplitState>, is_last: bool) {
        if is_last {
            self.stop_watching();
        }
    }
}

/// Lists the files again and again on a thread of its own, until the result is dropped.
fn watch(
    mut tracker: Tracker,
    interval: Duration,
    found: Arc<Mutex<Result<Vec<SplitChange>, Fault>>>,
) -> Result<mpsc::Sender<()>, Fault> {
    let (watching, stop) = mpsc::channel();
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let work = move || {
        let mut rest = interval;
        while stop.recv_timeout(rest) == Err(mpsc::RecvTimeoutError::Timeout) {
            let began = cpu_time();
            let listed = tracker.files.list();
            let listing_time = cpu_time() - began;
            let looked = match listed {
                // The outage has been logged, and what is known can still be read.
                Err(fault) if fault.kind == FaultKind::Passing && tracker.files.listing().is_none() => Ok(()),
                listed => listed.and_then(|listed| tracker.look(listed)),
            };
            let spent = if tracker.changes.is_empty() { cpu_time() - began } else { listing_time };
            rest = interval.max(spent * REST_FACTOR);
            let mut found = found.lock();
            match (looked, &mut *found) {
                (Ok(()), Ok(changes)) => changes.append(&mut tracker.changes),
                (looked, _) => return *found = looked.map(|()| Vec::new()),
            }
        }
    };
    let started = thread::Builder::new().name("file-watch".into()).spawn(work);
    started.map(|_| watching).map_err(|error| Fault::io("cannot start a thread", &error))
}

fn gone(known: &Known) -> Fault {
    Fault::lasting(format!(
        "{} is gone, has been overwritten or no longer matches `path`, and was not read to its end; a last line \
         without an end waits for `settle`. Put it back; or go on without its other rows by naming this step in \
         `--keep-state`; or start again with --fresh",
        known.identity.place
    ))
}
