//! What the engine asks of a sink: writes on the data path, then a commit in two phases.

use crate::batch::Batch;
use crate::fault::Fault;

/// One sink step, shared by its subtasks and the checkpointer.
pub trait Sink: Send + Sync {
    /// Refuses a start that would mix two runs' output. It changes nothing.
    fn check(&self, _start: &Start<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Commits what the restored checkpoint holds, then discards all other uncommitted output. It
    /// runs before any writer exists, and may be repeated after a crash at any point.
    fn start(&self, _start: &Start<'_>) -> Result<(), Fault> {
        Ok(())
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
    /// What to do about output that another run committed. `Keep` when the job resumes.
    pub earlier_output: EarlierOutput,
    /// The restored checkpoint's [`Prepared::ready`] and [`Prepared::open`], of all old subtasks.
    pub recovered: &'a [String],
}

/// What to do about another run's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EarlierOutput {
    /// Do not start.
    #[default]
    Refuse,
    /// Write beside it.
    Keep,
    /// Delete it, and nothing else.
    Delete,
}

/// Writes one subtask's rows.
pub trait SinkWriter: Send {
    /// Takes rows of the sink's input schema.
    fn write(&mut self, batch: &Batch) -> Result<(), Fault>;

    /// The barrier of `checkpoint` has arrived: later rows belong to the next. With `close`,
    /// nothing may stay open. Slow work belongs in [`Prepared::sync`].
    fn prepare(&mut self, _checkpoint: u64, _close: bool) -> Result<Prepared, Fault> {
        Ok(Prepared::default())
    }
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
