//! Follows timers that set others which are due at once, and breaks a key's chain if it would never end.
//!
//! Nothing here is stored, so the counts begin again after a restart.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hashbrown::HashMap;
use wasmill_api::guest::{Clocks, Failure, TimerWrites};
use wasmill_api::{RejectKind, TimeDomain};
use wasmill_state::{Keys, Small};

/// How often a key's timers may set one that is no later than themselves, before a later one has fired.
const MAX_STALLS: u32 = 10_000;
/// How often they may set another once the input has ended, and they have passed its latest event time.
const LINKS_PAST_END: RangeInclusive<u32> = 1_000..=100_000;
/// Keys go on side by side, so within that range they share so many.
const SHARED_LINKS_PAST_END: u32 = 2_000_000;
/// Bounds the memory. Other keys are followed as these leave.
const MAX_FOLLOWED_KEYS: usize = 1 << 18;

/// The timers of one call.
pub(super) struct Fired<'a> {
    pub domain: TimeDomain,
    pub keys: &'a Keys,
    pub times: &'a [i64],
    /// A timer is due up to these times.
    pub until: Clocks,
    pub latest_time: i64,
    pub is_ending: bool,
}

/// The slots whose chains are broken, each with its failure unless that has been reported.
pub(super) type Breaks = BTreeMap<usize, Option<Failure>>;

impl Fired<'_> {
    /// Whether the timer that the call's write number `index` sets is kept.
    pub fn may_set(&self, writes: &TimerWrites, index: usize, breaks: &Breaks) -> bool {
        // At the end each wall-clock timer fires once, or one that repeats would never let the job end.
        let repeats_at_end = self.is_ending && [self.domain, writes.clock(index)] == [TimeDomain::Processing; 2];
        !(repeats_at_end || (self.is_due(writes, index) && breaks.contains_key(&(writes.slots[index] as usize))))
    }

    fn is_due(&self, writes: &TimerWrites, index: usize) -> bool {
        writes.times[index] <= self.until.of(writes.clock(index))
    }

    fn is_past_end(&self, slot: usize) -> bool {
        match self.domain {
            TimeDomain::Event => self.until.watermark == i64::MAX && self.times[slot] > self.latest_time,
            TimeDomain::Processing => self.is_ending,
        }
    }
}

/// What one timer has set.
#[derive(Clone, Copy, Default)]
struct Link {
    due: u32,
    /// One of those is no later than itself, or on the other clock.
    stalls: bool,
}

struct Chain {
    /// About how many of the due timers that it has set are yet to fire.
    pending: u32,
    /// The latest time that has fired, on each clock.
    furthest: [i64; 2],
    stalls: u32,
    links_past_end: u32,
    has_no_end: bool,
}

/// The chains of one subtask, since it last had no timer due.
#[derive(Default)]
pub(super) struct Chains {
    /// Only those that have stalled or passed the end.
    by_key: HashMap<Small, Chain>,
    /// The most that there have been at once.
    most_keys: u32,
    is_running: bool,
}

impl Chains {
    /// Whether a timer has set a due one.
    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// No timer is due.
    pub fn end(&mut self) {
        if std::mem::take(&mut self.is_running) {
            self.forget();
        }
    }

    /// Begins the counts again.
    pub fn forget(&mut self) {
        (self.by_key, self.most_keys) = (HashMap::new(), 0);
    }

    /// Takes in what a call has set.
    pub fn follow(&mut self, fired: &Fired<'_>, writes: Option<&TimerWrites>) -> Breaks {
        let (mut links, mut breaks) = (Vec::new(), Breaks::new());
        if let Some(writes) = writes {
            for index in writes.sets().filter(|&at| fired.is_due(writes, at) && fired.may_set(writes, at, &breaks)) {
                links.resize(fired.keys.len(), Link::default());
                let slot = writes.slots[index] as usize;
                links[slot].due += 1;
                links[slot].stalls |= writes.clock(index) != fired.domain || writes.times[index] <= fired.times[slot];
            }
        }
        self.is_running |= !links.is_empty();
        if links.is_empty() && self.by_key.is_empty() {
            return breaks;
        }
        self.most_keys = self.most_keys.max(self.by_key.len() as u32);
        let most_links =
            (SHARED_LINKS_PAST_END / self.most_keys.max(1)).clamp(*LINKS_PAST_END.start(), *LINKS_PAST_END.end());
        for (slot, key) in fired.keys.iter().enumerate() {
            let link = links.get(slot).copied().unwrap_or_default();
            let is_past_end = link.due > 0 && fired.is_past_end(slot);
            if (link.stalls || is_past_end) && self.by_key.len() < MAX_FOLLOWED_KEYS && !self.by_key.contains_key(key) {
                let chain =
                    Chain { pending: 0, furthest: [i64::MIN; 2], stalls: 0, links_past_end: 0, has_no_end: false };
                self.by_key.insert(key.into(), chain);
            }
            let Some(chain) = self.by_key.get_mut(key) else { continue };
            let furthest = &mut chain.furthest[usize::from(fired.domain == TimeDomain::Event)];
            if fired.times[slot] > *furthest {
                (*furthest, chain.stalls) = (fired.times[slot], 0);
            }
            chain.stalls = chain.stalls.saturating_add(link.stalls.into());
            chain.links_past_end = chain.links_past_end.saturating_add(is_past_end.into());
            chain.pending = chain.pending.saturating_sub(1);
            if link.stalls && chain.stalls > MAX_STALLS {
                breaks.insert(slot, (chain.stalls == MAX_STALLS + 1).then(no_progress));
            } else if is_past_end && chain.links_past_end > most_links {
                breaks.insert(slot, (!std::mem::replace(&mut chain.has_no_end, true)).then(|| no_end(most_links)));
            } else {
                chain.pending = chain.pending.saturating_add(link.due);
            }
            if chain.pending == 0 {
                self.by_key.remove(key);
            }
        }
        breaks
    }
}

fn no_progress() -> Failure {
    let message = format!(
        "the key's timers make no progress: more than {MAX_STALLS} times in a row, one has set another that is due at \
         once and no later than itself. Have the module set each next timer for a later time"
    );
    Failure { kind: RejectKind::Timer, message, row: None }
}

fn no_end(most_links: u32) -> Failure {
    let message = format!(
        "the key's timers never end: the input has, and past its latest event time they have set more than \
         {most_links} others. Have the module set no further timer once the watermark is at its maximum"
    );
    Failure { kind: RejectKind::Timer, message, row: None }
}
