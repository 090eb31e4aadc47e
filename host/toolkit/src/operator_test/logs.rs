//! Collects what a guest logs on this thread.

use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

const MOST_LINES: usize = 10_000;

/// The result of `work`, and the lines logged meanwhile, each after its level, as in `warning: low stock`.
pub(super) fn capture<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let lines = Lines::default();
    let result = tracing::subscriber::with_default(tracing_subscriber::registry().with(lines.clone()), work);
    (result, std::mem::take(&mut lines.0.lock()))
}

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() != "wasmill::guest" || self.0.lock().len() == MOST_LINES {
            return;
        }
        let level = crate::wording::level(*event.metadata().level());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                self.0.lock().push(format!("{level}: {value:?}"));
            }
        });
    }
}
