//! The thread that lets a running guest be interrupted.
//!
//! Each tick makes every running guest look at its deadline. While none runs, the thread is parked,
//! unless the ticks also drive a profile.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(10);

/// Its thread ends when this is dropped.
pub struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    running_calls: AtomicUsize,
    parked: AtomicBool,
    stopped: AtomicBool,
    steady_tick: OnceLock<Duration>,
}

/// Keeps the ticks coming for as long as it lives.
pub struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let theirs = shared.clone();
        let thread = thread::Builder::new().name("wasmill-ticker".into()).spawn(move || theirs.run(&engine))?;
        Ok(Self { shared, thread: thread.thread().clone() })
    }

    /// From now on it ticks this often, and never parks: ticks that a call set off would favour the same code.
    pub fn tick_steadily(&self, tick: Duration) {
        self.shared.steady_tick.get_or_init(|| tick.min(TICK));
        self.thread.unpark();
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        // Each side writes its own flag before it reads the other's, so one of them sees the other.
        self.shared.running_calls.fetch_add(1, SeqCst);
        if self.shared.parked.load(SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.shared)
    }
}

impl Shared {
    fn run(&self, engine: &Engine) {
        while !self.stopped.load(SeqCst) {
            self.parked.store(true, SeqCst);
            if self.running_calls.load(SeqCst) == 0 && self.steady_tick.get().is_none() {
                thread::park();
            }
            self.parked.store(false, SeqCst);
            thread::sleep(*self.steady_tick.get().unwrap_or(&TICK));
            engine.increment_epoch();
        }
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running_calls.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
