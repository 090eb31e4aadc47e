//! Object stores: S3, Google's and Azure's. docs/object-stores.md states the rules.
#![cfg_attr(not(feature = "object-stores"), expect(dead_code, reason = "only the clients use some of it"))]

mod access;
mod bucket;
#[cfg(feature = "object-stores")]
mod clients;
pub(crate) mod config;
#[cfg(feature = "object-stores")]
mod federation;
mod odd_keys;
mod reader;
mod storage;
#[cfg(test)]
mod tests;
#[cfg(feature = "object-stores")]
mod transport;
mod trouble;

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

pub use self::access::ObjectStores;
pub(crate) use self::bucket::{Bucket, Entry};
pub(crate) use self::odd_keys::is_odd;
pub(crate) use self::reader::{Object, ObjectReader};
pub(crate) use self::trouble::Trouble;

/// They only sign requests and move bytes.
const MAX_THREADS: usize = 4;

/// Runs every request of the process. A job without an object store never starts it.
pub(crate) fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let start = || {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        Builder::new_multi_thread().worker_threads(threads).thread_name("object-store").enable_all().build()
    };
    RUNTIME.get_or_init(start).as_ref().map_err(|error| io::Error::other(format!("cannot start threads: {error}")))
}

/// Does `work` on this thread, with the runtime's sockets and timers. So it may borrow, as an [`Errand`] may not.
pub(crate) fn wait<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let _context = runtime()?.enter();
    // A program may call from a task of its own, whose budget would not be renewed meanwhile.
    let work = AssertUnwindSafe(tokio::task::unconstrained(work));
    futures::executor::block_on(work.catch_unwind()).unwrap_or_else(|_| panicked())
}

fn panicked<T>() -> io::Result<T> {
    Err(Trouble::lasting("the work has panicked").into())
}

/// Work that goes on in the background, until it is done or this is dropped.
pub(crate) struct Errand<T>(io::Result<JoinHandle<io::Result<T>>>);

impl<T: Send + 'static> Errand<T> {
    pub fn start(work: impl Future<Output = io::Result<T>> + Send + 'static) -> Self {
        Self(runtime().map(|runtime| runtime.spawn(work)))
    }

    /// For work that blocks. Once it has begun, it runs to its end.
    pub fn on_thread(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self(runtime().map(|runtime| runtime.spawn_blocking(|| Ok(work()))))
    }

    pub fn is_done(&self) -> bool {
        self.0.as_ref().map_or(true, JoinHandle::is_finished)
    }

    /// The result, if it is there. Otherwise `waker` is woken when it is. It is given only once.
    pub fn poll(&mut self, waker: &std::task::Waker) -> Option<io::Result<T>> {
        let mut context = std::task::Context::from_waker(waker);
        match std::pin::pin!(self.result()).poll(&mut context) {
            std::task::Poll::Ready(result) => Some(result),
            std::task::Poll::Pending => None,
        }
    }

    /// Blocks until it is done.
    pub fn wait(mut self) -> io::Result<T> {
        futures::executor::block_on(self.result())
    }

    async fn result(&mut self) -> io::Result<T> {
        match &mut self.0 {
            Ok(handle) => handle.await.unwrap_or_else(|_| panicked()),
            Err(error) => Err(Trouble::passing(error.to_string()).into()),
        }
    }
}

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        self.0.iter().for_each(JoinHandle::abort);
    }
}
