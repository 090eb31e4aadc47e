//! Sources and sinks in the code of a program that embeds wasmill.

mod channel;
pub(crate) mod sink;
pub(crate) mod source;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use wasmill_api::config::Checked;
use wasmill_api::{Endpoints, Fault};

pub use self::channel::{BatchSender, channel};
pub use self::sink::Sink;
pub use self::source::Source;

/// Why a [`Source`] or [`Sink`] cannot go on. It fails the run, which resumes from its last checkpoint next time.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Drops a program's source or sink, so that the other end of its channel notices the end of the run.
pub(crate) trait Release: Send + Sync {
    fn release(&self);
}

/// The program's own value, until its run ends.
struct Slot<T> {
    /// Its `type`.
    name: String,
    value: Mutex<Option<T>>,
}

impl<T> Slot<T> {
    fn new(name: &str, value: T) -> Self {
        Self { name: name.into(), value: Mutex::new(Some(value)) }
    }

    fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R, BoxError>) -> Result<R, Fault> {
        let (name, mut value) = (&self.name, self.value.lock());
        let gone = || Fault::refused(format!("`{name}` has ended with an earlier run; register a new one"));
        let value = value.as_mut().ok_or_else(gone)?;
        let done = catch_unwind(AssertUnwindSafe(|| work(value))).unwrap_or_else(|_| Err("it has panicked".into()));
        done.map_err(|error| Fault::lasting(format!("`{name}`: {error}")))
    }
}

impl<T: Send> Release for Slot<T> {
    fn release(&self) {
        self.value.lock().take();
    }
}

/// A connector's config, which has no keys.
struct Config<T>(std::sync::Arc<T>);

impl<T> Serialize for Config<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

/// Two steps would take each other's rows, or mix their columns.
pub(crate) fn check(job: &Endpoints<'_>) -> Checked<()> {
    let sources = job.sources_of::<Config<source::Registered>>().map(|(step, it)| (step, ("source", &it.0.slot.name)));
    let sinks = job.sinks_of::<Config<sink::Registered>>().map(|(step, it)| (step, ("sink", &it.0.name)));
    let mut seen = BTreeMap::new();
    for (step, (kind, name)) in sources.chain(sinks) {
        if let Some(first) = seen.insert((kind, name), step.name()) {
            let flaw =
                step.name().place.flaw(format!("{kind}s {first} and {} both have the type `{name}`", step.name()));
            return Err(flaw.hint(format!("a program's own {kind} serves one step; register another")));
        }
    }
    Ok(())
}
