//! The Postgres source, sink and lookup.

mod catalog;
mod connection;
mod fit;
mod lookup;
mod sink;
mod source;
mod text;
mod types;

use std::path::Path;
use std::sync::Arc;

use wasmill_api::Connectors;

use self::catalog::Catalogs;
#[cfg(fuzzing)]
pub use self::source::fuzzing;

/// Adds them to those that a job may name. Its secrets are found from `folder`.
pub fn register(connectors: &mut Connectors, folder: &Path) {
    let catalogs = Arc::new(Catalogs::new(folder));
    source::register(connectors, &catalogs);
    connectors.sinks.push(sink::factory(catalogs.clone()));
    connectors.lookups.push(lookup::factory(catalogs));
}
