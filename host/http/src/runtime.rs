//! The threads on which all requests are made, so that no worker waits for one.

use std::num::NonZero;
use std::sync::LazyLock;
use std::{io, thread};

use tokio::runtime::{Builder, Runtime};
use wasmill_api::Fault;

/// Each makes some tens of thousands of requests in a second.
const MAX_THREADS: usize = 4;

/// Its threads start at the first call, and last as long as the process.
pub(crate) fn runtime() -> Result<&'static Runtime, Fault> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2).min(MAX_THREADS);
        Builder::new_multi_thread().worker_threads(threads).thread_name("http").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| Fault::lasting(format!("cannot start the threads for HTTP: {error}")))
}
