//! Threads that take on pieces of a reader's or writer's work while some of a job's cores are idle.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

const LONGEST_LULL: Duration = Duration::from_millis(5);

/// One job's. The default has no threads. They start on first use, and end with the last clone.
#[derive(Clone, Default)]
pub struct Helpers(Arc<Owner>);

#[derive(Default)]
struct Owner {
    cores: usize,
    busy_workers: AtomicUsize,
    lull: Mutex<Lull>,
    board: Arc<Board>,
}

/// A worker that is busy for less time than it has just rested leaves most of its core idle.
#[derive(Default)]
struct Lull {
    since: Option<Instant>,
    lasts_until: Option<Instant>,
}

#[derive(Default)]
struct Board {
    state: Mutex<BoardState>,
    posted: Condvar,
}

#[derive(Default)]
struct BoardState {
    pieces: VecDeque<Weak<dyn Runnable>>,
    threads: usize,
    idle_threads: usize,
    is_closed: bool,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.board.state.lock().is_closed = true;
        self.board.posted.notify_all();
    }
}

impl std::fmt::Debug for Helpers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Helpers({})", self.0.cores)
    }
}

impl Helpers {
    /// For a job that may use so many cores.
    pub fn new(cores: usize) -> Self {
        Self(Arc::new(Owner {
            cores,
            busy_workers: AtomicUsize::new(0),
            lull: Mutex::default(),
            board: Arc::default(),
        }))
    }

    /// How many cores the job may use.
    pub fn cores(&self) -> usize {
        self.0.cores
    }

    /// Counts one core as taken meanwhile. `work` does not panic.
    pub fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.0.busy_workers.fetch_add(1, Relaxed) + 1 == self.0.cores {
            let (now, mut lull) = (Instant::now(), self.0.lull.lock());
            lull.lasts_until = lull.since.map(|since| now + (now - since).min(LONGEST_LULL));
        }
        let done = work();
        if self.0.busy_workers.fetch_sub(1, Relaxed) == self.0.cores {
            self.0.lull.lock().since = Some(Instant::now());
        }
        done
    }

    /// Whether the workers are hardly using some core.
    pub fn are_free(&self) -> bool {
        let in_lull = || self.0.lull.lock().lasts_until.is_some_and(|until| Instant::now() < until);
        self.0.cores > 1 && (self.0.busy_workers.load(Relaxed) < self.0.cores || in_lull())
    }

    /// Offers work to them. If none takes it, whoever wants its result does it.
    pub fn offer<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Piece<T> {
        let piece =
            Arc::new(Shared { work: Mutex::new(Some(Box::new(work))), result: Mutex::new(None), done: Condvar::new() });
        if self.are_free() {
            let (board, mut state) = (self.0.board.clone(), self.0.board.state.lock());
            state.pieces.push_back(Arc::downgrade(&piece) as Weak<dyn Runnable>);
            if state.idle_threads > 0 {
                board.posted.notify_one();
            } else if state.threads + 1 < self.0.cores {
                state.threads += 1;
                // Without the thread the work is only slower.
                drop(thread::Builder::new().name("helper".into()).stack_size(8 << 20).spawn(move || board.serve()));
            }
        }
        Piece(piece)
    }
}

impl Board {
    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.is_closed {
            if let Some(piece) = state.pieces.pop_front() {
                parking_lot::MutexGuard::unlocked(&mut state, || piece.upgrade().map(|piece| piece.run()));
            } else {
                state.idle_threads += 1;
                self.posted.wait(&mut state);
                state.idle_threads -= 1;
            }
        }
    }
}

trait Runnable: Send + Sync {
    /// Returns false if another thread has taken it.
    fn run(&self) -> bool;
}

struct Shared<T> {
    work: Mutex<Option<Box<dyn FnOnce() -> T + Send>>>,
    result: Mutex<Option<thread::Result<T>>>,
    done: Condvar,
}

impl<T: Send> Runnable for Shared<T> {
    fn run(&self) -> bool {
        let Some(work) = self.work.lock().take() else { return false };
        let result = catch_unwind(AssertUnwindSafe(work));
        *self.result.lock() = Some(result);
        self.done.notify_one();
        true
    }
}

/// Work that has been offered. Dropping it withdraws the offer.
pub struct Piece<T>(Arc<Shared<T>>);

impl<T: Send> Piece<T> {
    /// The result. While a helper is at it, this thread does those of `later` that nobody has taken.
    pub fn wait<'a>(self, later: impl IntoIterator<Item = &'a Self>) -> T
    where
        T: 'a,
    {
        self.0.run();
        for other in later.into_iter().take_while(|_| self.0.result.lock().is_none()) {
            other.0.run();
        }
        let mut result = self.0.result.lock();
        self.0.done.wait_while(&mut result, |result| result.is_none());
        result.take().expect("the wait is for it").unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// The results of all, in order.
    pub fn wait_all(pieces: Vec<Self>) -> impl Iterator<Item = T> {
        pieces.iter().for_each(|piece| _ = piece.0.run());
        pieces.into_iter().map(|piece| piece.wait([]))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn an_idle_core_takes_work_and_a_busy_job_does_its_own() {
        let (helpers, (sender, started)) = (Helpers::new(2), channel());
        let piece = helpers.offer(move || sender.send(thread::current().id()));
        assert_ne!(started.recv().unwrap(), thread::current().id());
        piece.wait([]).unwrap();
        let piece = helpers.while_busy(|| helpers.while_busy(|| helpers.offer(|| thread::current().id())));
        assert_eq!(piece.wait([]), thread::current().id());
    }

    #[test]
    fn results_keep_their_order_and_a_panic_reaches_whoever_waits() {
        let helpers = Helpers::new(4);
        let pieces = (0..1000).map(|number| helpers.offer(move || number)).collect();
        assert!(Piece::wait_all(pieces).eq(0..1000));
        let piece = helpers.offer(|| panic!("in a piece"));
        assert!(catch_unwind(AssertUnwindSafe(|| piece.wait([]))).is_err());
    }
}
