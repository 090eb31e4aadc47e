//! Attends a run: turns signals into a stop, and gives the command regular turns.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use wasmill_plan::StateBackend;
use wasmill_runtime::{Handle, Run, Summary};

use crate::terminal;

/// `timeout` and some supervisors signal both the process and its group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(50);

/// Completes the run on this thread. Meanwhile another calls `turn` after `first_wait`, and again
/// after each wait that it returns.
pub fn complete(run: Run, first_wait: Duration, mut turn: impl FnMut() -> Duration + Send) -> Result<Summary> {
    if run.handle().plan().settings.state.backend == StateBackend::Disk {
        crate::allocator::be_frugal();
    }
    stop_on_signal(run.handle()).context("cannot listen for signals")?;
    thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        let turns = move || {
            let mut wait = first_wait;
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                wait = turn();
            }
        };
        thread::Builder::new().name("watch".into()).spawn_scoped(scope, turns).context("cannot start a thread")?;
        Ok(run.complete()?)
    })
}

/// The thread lives as long as the process.
fn stop_on_signal(run: Handle) -> std::io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let listen = move || {
        signals.forever().next();
        run.stop();
        thread::sleep(ECHO);
        signals.pending().for_each(drop);
        // Printing may block, and must not keep the second signal waiting.
        let notice = || terminal::say("Stopping at a checkpoint. Interrupt again to exit at once.");
        drop(thread::Builder::new().spawn(notice));
        signals.forever().next();
        signal_hook::low_level::exit(1);
    };
    thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
}
