//! Everything outside the job: the time, chance, and the faults that calls meet.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use wasmill_api::{Answer, Clock, Fault, Reply};

/// The wall clock when a world begins.
pub const START_MICROS: i64 = 1_700_000_000_000_000;

/// What a call is made on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Storage,
    Sink,
    Source,
    Disk,
}

/// The chance that one call fails, or is slow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub storage: f64,
    pub sink: f64,
    pub source: f64,
    pub slow_write: f64,
    pub slow_write_time: Duration,
}

/// How often each named thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// A fault that is planned for one call.
#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    pub site: Site,
    /// How many calls at that site come first.
    pub calls: u32,
    /// The process dies in the call.
    pub is_fatal: bool,
    pub takes_effect: bool,
}

enum Fate {
    Succeeds,
    FailsBefore,
    FailsAfter,
}

struct Inner {
    rng: Rng,
    faults: Faults,
    mishap: Option<Mishap>,
    dead: bool,
    trace: DefaultHasher,
    tally: Tally,
    wake_ups: Vec<(Duration, Waker)>,
    replies: Vec<(Duration, Reply, Answer)>,
}

pub struct World {
    elapsed_nanos: AtomicU64,
    inner: Mutex<Inner>,
}

impl Clock for World {
    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.elapsed_nanos.load(Relaxed))
    }

    fn now_micros(&self) -> i64 {
        START_MICROS + (self.elapsed_nanos.load(Relaxed) / 1000) as i64
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let inner = Inner {
            rng: Rng::with_seed(seed),
            faults: Faults::default(),
            mishap: None,
            dead: false,
            trace: DefaultHasher::new(),
            tally: Tally::new(),
            wake_ups: Vec::new(),
            replies: Vec::new(),
        };
        Self { elapsed_nanos: AtomicU64::new(0), inner: Mutex::new(inner) }
    }

    pub fn pass(&self, time: Duration) {
        self.elapsed_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.inner.lock().rng)
    }

    /// Adds to the trace, which is a hash of everything that happened and when.
    pub fn record(&self, what: impl Hash) {
        (self.elapsed_nanos.load(Relaxed), what).hash(&mut self.inner.lock().trace);
    }

    pub fn trace(&self) -> u64 {
        self.inner.lock().trace.finish()
    }

    pub fn count(&self, what: &'static str) {
        self.add(what, 1);
    }

    pub fn add(&self, what: &'static str, count: u64) {
        *self.inner.lock().tally.entry(what).or_default() += count;
    }

    pub fn tally(&self) -> Tally {
        self.inner.lock().tally.clone()
    }

    pub fn set_faults(&self, faults: Faults) {
        self.inner.lock().faults = faults;
    }

    /// The process dies in the call at `site` that follows `calls` others.
    pub fn crash_in(&self, site: Site, calls: u32) {
        self.plan(Some(Mishap { site, calls, is_fatal: true, takes_effect: self.draw(Rng::bool) }));
    }

    /// Returns the mishap that was planned before, if it has not happened.
    pub fn plan(&self, mishap: Option<Mishap>) -> Option<Mishap> {
        std::mem::replace(&mut self.inner.lock().mishap, mishap)
    }

    /// Whether the process has died in a call. Nothing that it does from then on has any effect.
    pub fn is_dead(&self) -> bool {
        self.inner.lock().dead
    }

    /// Starts a new process.
    pub fn revive(&self) {
        let mut inner = self.inner.lock();
        (inner.dead, inner.mishap) = (false, None);
        inner.wake_ups.clear();
        inner.replies.clear();
    }

    /// Lets time pass if this write is a slow one.
    pub fn delay_write(&self) {
        let Faults { slow_write, slow_write_time, .. } = self.inner.lock().faults;
        if self.draw(Rng::f64) < slow_write {
            self.count("slow writes");
            self.pass(slow_write_time);
        }
    }

    /// Makes a call that may fail, before or after it has taken effect.
    pub fn call<T>(&self, site: Site, name: &str, effect: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.record((site, name));
        match self.fate(site) {
            Fate::Succeeds => return effect(),
            Fate::FailsBefore => {}
            Fate::FailsAfter => drop(effect()?),
        }
        Err(Fault::passing(format!("injected fault in {site:?} at {name}")))
    }

    fn fate(&self, site: Site) -> Fate {
        let inner = &mut *self.inner.lock();
        if inner.dead {
            return Fate::FailsBefore;
        }
        if let Some(mishap) = inner.mishap.take_if(|mishap| mishap.site == site && mishap.calls == 0) {
            inner.dead = mishap.is_fatal;
            *inner.tally.entry("crashes in a call").or_default() += u64::from(mishap.is_fatal);
            return if mishap.takes_effect { Fate::FailsAfter } else { Fate::FailsBefore };
        }
        inner.mishap.iter_mut().filter(|mishap| mishap.site == site).for_each(|mishap| mishap.calls -= 1);
        let (chance, what) = match site {
            Site::Storage => (inner.faults.storage, "storage faults"),
            // Its calls are many.
            Site::Disk => (inner.faults.storage / 8.0, "disk faults"),
            Site::Sink => (inner.faults.sink, "sink faults"),
            Site::Source => (inner.faults.source, "source faults"),
        };
        if inner.rng.f64() >= chance {
            return Fate::Succeeds;
        }
        *inner.tally.entry(what).or_default() += 1;
        if inner.rng.bool() { Fate::FailsBefore } else { Fate::FailsAfter }
    }

    /// Wakes `waker` at a time, as a thread that waits for input would.
    pub fn wake_at(&self, time: Duration, waker: &Waker) {
        let wake_ups = &mut self.inner.lock().wake_ups;
        if !wake_ups.iter().any(|(at, known)| *at == time && known.will_wake(waker)) {
            wake_ups.push((time, waker.clone()));
        }
    }

    pub fn reply_at(&self, time: Duration, reply: Reply, answer: Answer) {
        self.inner.lock().replies.push((time, reply, answer));
    }

    /// Wakes or answers those whose time has come, and returns the time of the next.
    pub fn wake_due(&self) -> Option<Duration> {
        let (now, Inner { wake_ups, replies, .. }) = (self.elapsed(), &mut *self.inner.lock());
        wake_ups.extract_if(.., |(at, _)| *at <= now).for_each(|(_, waker)| waker.wake());
        replies.extract_if(.., |(at, ..)| *at <= now).for_each(|(_, reply, answer)| reply.send(answer));
        wake_ups.iter().map(|(at, _)| *at).chain(replies.iter().map(|(at, ..)| *at)).min()
    }
}
