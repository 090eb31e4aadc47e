//! The connectors that this build has, and local storage.

use std::path::Path;
use std::sync::Arc;

use wasmill_api::{Connectors, Fault, Storage};

/// Those that a job may name.
pub fn connectors() -> Connectors {
    connectors_in(Path::new(""))
}

/// Those of a job file in `folder`, where a connector finds the secrets and files that it needs while the job is planned.
#[cfg_attr(
    not(any(feature = "kafka", feature = "postgres")),
    expect(unused_variables, reason = "no other connector does")
)]
pub(crate) fn connectors_in(folder: &Path) -> Connectors {
    let mut connectors = wasmill_connectors::built_in();
    #[cfg(feature = "kafka")]
    wasmill_kafka::register(&mut connectors, folder);
    #[cfg(feature = "postgres")]
    wasmill_postgres::register(&mut connectors, folder);
    #[cfg(feature = "http")]
    wasmill_http::register(&mut connectors);
    connectors.checks.push(crate::embedded::check);
    connectors
}

/// Checkpoints or a savepoint in a folder.
pub fn local_storage(folder: &Path) -> Result<Arc<dyn Storage>, Fault> {
    wasmill_connectors::local_storage(folder, None, wasmill_checkpoint::is_stored_name)
}
