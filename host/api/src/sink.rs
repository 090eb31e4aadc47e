//! What the engine asks of a sink: writes on the data path, then a commit in two phases.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::{Batch, Fault, Reject, SinkStep, Storage};

/// Where a sink may keep pending output in the checkpoints' storage, named for the run, then `-` and
/// 16 hex digits. If a string of [`Prepared::ready`] starts with such a file's full name and a space,
/// the file belongs to its checkpoint: savepoints copy it, and it is deleted after its commit.
pub const SPILL_FOLDER: &str = "pending";

/// The file that a string of [`Prepared::ready`] starts with, if it does.
pub fn spilled_file(ready: &str) -> Option<&str> {
    ready.split_once(' ').map(|(name, _)| name).filter(|name| is_spill_name(name))
}

/// Whether a file in [`SPILL_FOLDER`] could have this name.
pub fn is_spill_name(name: &str) -> bool {
    let own = name.strip_prefix(SPILL_FOLDER).and_then(|rest| rest.strip_prefix('/')).unwrap_or_default();
    let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    own.split_once('-').is_some_and(|(run, rest)| is_hex(run) && is_hex(rest) && rest.len() == 16)
}

/// One sink step, shared by its subtasks and the checkpointer.
pub trait Sink: Send + Sync {
    /// Lends it the checkpoints' storage, for [`SPILL_FOLDER`], before each check and start.
    fn attach(&self, _storage: &Arc<dyn Storage>) {}

    /// The sink that follows this one when a swap changes the columns of `step`, if it must inherit
    /// anything: that sink is never started.
    fn successor(&self, _step: SinkStep<'_>) -> Option<Result<Arc<dyn Sink>, Fault>> {
        None
    }

    /// The latest barrier whose output it has committed for a run, if it can tell. It changes nothing.
    fn newest_commit(&self, _run: &str) -> Result<Option<u64>, Fault> {
        Ok(None)
    }

    /// Whether some of a run's `recovered` output can no longer be committed as it is. If so, the next start leaves
    /// it to [`SinkWriter::resume`], for which even a finished job runs again.
    fn reclaim(&self, _run: &str, _recovered: &[String]) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Refuses a start that would mix two runs' output. It changes nothing.
    fn check(&self, _start: &Start<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Commits what the restored checkpoint holds, then discards the job's other uncommitted output. It
    /// runs before any writer exists, and may be repeated after a crash at any point.
    fn start(&self, _start: &Start<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Follows [`Self::start`] with the number of the restored checkpoint, or 0. Starts that give the same rows
    /// again have the same.
    fn resumes_from(&self, _checkpoint: u64) {}

    /// The run is over, however it has ended.
    fn release(&self) {}

    /// Why its server cannot be used at present, while it keeps trying. See [`crate::Outage`].
    fn outage(&self) -> Option<String> {
        None
    }

    /// A writer for one subtask. Its first rows belong to `checkpoint`.
    fn writer(&self, run: &str, subtask: usize, checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault>;

    /// Durably publishes output from [`Prepared::ready`], in order, once a checkpoint that holds
    /// it is complete. It runs off the data path, and may be repeated.
    fn commit(&self, _ready: &[String]) -> Result<(), Fault> {
        Ok(())
    }
}

/// How a job is starting.
#[derive(Clone, Copy, Debug)]
pub struct Start<'a> {
    /// Lower-case hex that names the run. It lasts across restarts, until a fresh start or one
    /// from a savepoint.
    pub run: &'a str,
    /// The runs that it has replaced. What any other has left uncommitted may be another job's.
    pub earlier_runs: &'a [String],
    /// What to do about output that another run committed. `Keep` when the job resumes.
    pub earlier_output: EarlierOutput,
    /// The restored checkpoint's [`Prepared::ready`] and [`Prepared::open`], of all old subtasks.
    pub recovered: &'a [String],
}

/// What to do about another run's output. Checkpoints store its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EarlierOutput {
    /// Do not start.
    #[default]
    Refuse,
    /// Write beside it.
    Keep,
    /// Delete the files that the same sink of the same job committed, and nothing else.
    Delete,
}

/// Writes one subtask's rows.
pub trait SinkWriter: Send {
    /// Takes rows of the sink's input schema.
    fn write(&mut self, batch: &Batch) -> Result<(), Fault>;

    /// Writes, or rejects, the output that [`Sink::reclaim`] has taken back. It comes before any row or barrier,
    /// and for the subtasks in order.
    fn resume(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// The rows of the last write that cannot be written, and were left out.
    fn take_rejects(&mut self) -> Vec<Reject> {
        Vec::new()
    }

    /// What there is to know of rows that only a commit can refuse. The end of the input waits for all of it.
    fn verdicts(&self) -> Verdicts {
        Verdicts::Given
    }

    /// Takes some of those that are [`Verdicts::Ready`], and says among how many rows they were. `waker` is woken
    /// when a commit brings more.
    fn take_verdicts(&mut self, _waker: &Waker) -> (Vec<Reject>, u64) {
        (Vec::new(), 0)
    }

    /// What has gone wrong in the background, for which it says [`Verdicts::Ready`].
    fn fault(&self) -> Option<Fault> {
        None
    }

    /// Whether so much waits for a commit that the next periodic checkpoint should not wait for its interval.
    fn has_piled_up(&self) -> bool {
        false
    }

    /// Whether it takes further rows now. One that does not holds no worker meanwhile.
    fn room(&mut self, _waker: &Waker) -> Result<Room, Fault> {
        Ok(Room::Free)
    }

    /// The barrier of `checkpoint` has arrived: later rows belong to the next. With `close`,
    /// nothing may stay open, unless it [stores a backlog](crate::SinkAbilities::stores_backlog).
    /// Slow work belongs in [`Prepared::sync`].
    fn prepare(&mut self, _checkpoint: u64, _close: bool) -> Result<Prepared, Fault> {
        Ok(Prepared::default())
    }
}

/// How far a writer has got with the rows that its commits refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdicts {
    /// None is left to give.
    Given,
    /// The commit of some checkpoint may bring some.
    Awaited,
    /// A service may bring some, with or without a checkpoint.
    Coming,
    /// Some can be taken now.
    Ready,
}

/// Whether a step takes rows, or waits for something outside the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// It takes them.
    Free,
    /// Rows wait. Ask again when woken, or after this long.
    Full(Option<Duration>),
}

/// Work that must succeed before a checkpoint completes. It runs off the data path.
pub type Deferred = Box<dyn FnOnce() -> Result<(), Fault> + Send>;

/// A writer's part of a checkpoint. The strings are stored in it, and mean something only to the sink.
#[derive(Default)]
pub struct Prepared {
    /// Output to commit when this checkpoint, or a later one, completes. Each is given once.
    pub ready: Vec<String>,
    /// Output that is still growing, as far as this barrier. It is committed, cut back to here,
    /// only if this checkpoint is restored.
    pub open: Vec<String>,
    /// Makes both durable.
    pub sync: Option<Deferred>,
}
