//! Tells a key on which a service always breaks from a service that is broken, or breaks at random.

use wasmill_state::Small;

/// How often the service must break on a request, while it answers others, for its keys to be asked for in
/// halves; and for a single key to be refused.
const STRIKES_TO_HALVE: u32 = 2;
pub(super) const STRIKES_TO_REFUSE: u32 = 8;

/// What a subtask has seen of its service.
#[derive(Default)]
pub(super) struct Evidence {
    /// The key of its last answer, by which to ask whether it still works.
    pub witness: Option<Small>,
    counts: Counts,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    answers: u64,
    /// How often it has both broken on some keys and answered them.
    whims: u64,
}

/// What speaks against one request's keys.
#[derive(Clone, Copy, Default)]
pub(super) struct Suspicion {
    strikes: u32,
    /// As of the last time that the service broke on it.
    counts: Option<Counts>,
}

impl Evidence {
    pub fn note_answer(&mut self, key: &[u8], suspicion: Suspicion) {
        self.counts.answers += 1;
        self.counts.whims += u64::from(suspicion.counts.is_some());
        self.witness = Some(key.into());
    }

    /// The service has broken on a key that was asked for only to try it.
    pub fn note_failed_probe(&mut self, key: &[u8]) {
        self.counts.whims += u64::from(self.witness.as_deref() == Some(key));
    }

    /// It has broken on a request for so many keys. Returns whether those are now to blame.
    pub fn blames(&self, suspicion: &mut Suspicion, keys: usize) -> bool {
        match suspicion.counts.replace(self.counts) {
            Some(before) if keys == 1 && self.counts.whims > before.whims => suspicion.strikes = 0,
            Some(before) if self.counts.answers > before.answers => suspicion.strikes += 1,
            _ => {}
        }
        suspicion.strikes >= if keys == 1 { STRIKES_TO_REFUSE } else { STRIKES_TO_HALVE }
    }
}
