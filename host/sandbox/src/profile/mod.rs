//! Samples the stacks of a job's guests, for the Firefox Profiler.
//!
//! Wasmtime's profiler follows one guest. Here each subtask has one, which outlives its instances.

mod merge;
mod thinning;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::{AsContext, GuestProfiler};

use self::merge::Merged;
use self::thinning::Thinning;
use crate::step::StepModule;

const INTERVAL: Duration = Duration::from_millis(1);

/// Where the guests of a [`crate::Sandbox`] spend their time. Clones share their samples.
#[derive(Clone, Debug, Default)]
pub struct Profile(Arc<Shared>);

type StepAndSubtask = (String, usize);

#[derive(Debug, Default)]
struct Shared {
    tracks: Mutex<BTreeMap<StepAndSubtask, Arc<Mutex<Track>>>>,
    thinning: Thinning,
}

/// One subtask's samples.
#[derive(Debug)]
struct Track {
    /// Absent once it has been written.
    profiler: Option<GuestProfiler>,
    ticks_since_sample: u32,
}

/// Adds one instance's samples to its subtask's.
pub(crate) struct Sampler {
    profile: Profile,
    track: Arc<Mutex<Track>>,
    /// Where the thread's stack stood when the call began.
    entered_at: usize,
}

impl Profile {
    /// Writes the samples so far as JSON, in the processed profile format, and forgets them.
    ///
    /// # Errors
    ///
    /// If no guest was made, or `output` cannot be written.
    pub fn write(&self, job: &str, output: impl io::Write) -> io::Result<()> {
        let mut merged = Merged::new(job);
        let tracks = std::mem::take(&mut *self.0.tracks.lock());
        if tracks.is_empty() {
            return Err(io::Error::other("no guest was started"));
        }
        for ((step, subtask), track) in tracks {
            let Some(profiler) = track.lock().profiler.take() else { continue };
            let mut json = Vec::new();
            profiler.finish(&mut json).map_err(io::Error::other)?;
            merged.add(&format!("{step} #{subtask}"), serde_json::from_slice(&json)?);
        }
        Ok(serde_json::to_writer(output, &merged.finish())?)
    }

    /// Gives a subtask its thread, unless it has one from before a restart.
    pub(crate) fn follow(&self, step: &StepModule, subtask: usize) {
        let (linked, mut tracks) = (&step.compiled.linked, self.0.tracks.lock());
        let Entry::Vacant(entry) = tracks.entry((step.name.clone(), subtask)) else { return };
        let profiler =
            GuestProfiler::new_component(linked.engine(), &step.name, INTERVAL, linked.component().clone(), []);
        let profiler = profiler.expect("only guest debugging, which is off, rules a profile out");
        entry.insert(Arc::new(Mutex::new(Track { profiler: Some(profiler), ticks_since_sample: 0 })));
        step.compiled.ticker.tick_steadily(INTERVAL);
    }

    /// For an instance of a subtask that is followed.
    pub(crate) fn sampler(&self, step: &StepModule, subtask: usize) -> Option<Sampler> {
        let track = self.0.tracks.lock().get(&(step.name.clone(), subtask))?.clone();
        Some(Sampler { profile: self.clone(), track, entered_at: 0 })
    }
}

impl Sampler {
    /// A call is about to begin.
    pub fn enter(&mut self) {
        self.entered_at = stack_position();
    }

    /// A tick has interrupted the guest in `store`.
    pub fn tick(&self, store: impl AsContext) {
        let thinning = &self.profile.0.thinning;
        let Track { profiler: Some(profiler), ticks_since_sample } = &mut *self.track.lock() else { return };
        let Some(ticks_a_sample) = thinning.ticks_a_sample() else { return };
        *ticks_since_sample += 1;
        if *ticks_since_sample >= ticks_a_sample {
            profiler.sample(store, INTERVAL * std::mem::take(ticks_since_sample));
            thinning.spend(self.entered_at.abs_diff(stack_position()));
        }
    }
}

/// A guest runs on its caller's stack, so two of these tell how deep it is.
#[inline(never)]
fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}
