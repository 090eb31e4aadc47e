//! How much a producer may have on its way.
//!
//! Under a quota, a full queue could take longer to deliver than a transaction may last. So it holds no more than
//! the brokers have lately taken in a second or two.

use std::time::{Duration, Instant};

const STRETCH: Duration = Duration::from_secs(2);
const LEAST_BYTES: usize = 512 << 10;

pub(super) struct Pace {
    /// The bytes that had been delivered when the last stretch began, and this one.
    delivered: [usize; 2],
    began: Instant,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { delivered: [0; 2], began: now }
    }

    /// `delivered` counts all bytes so far.
    pub fn room(&mut self, delivered: usize, now: Instant) -> usize {
        let age = now - self.began;
        if age >= STRETCH {
            (self.delivered, self.began) =
                ([if age < 2 * STRETCH { self.delivered[1] } else { delivered }, delivered], now);
        }
        // A quota lets about ten seconds' worth through before it bites. With less room, each commit would start slowly.
        (delivered.wrapping_sub(self.delivered[0]) / 2).max(LEAST_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_grows_with_deliveries_and_is_forgotten_after_a_pause() {
        let start = Instant::now();
        let (mut pace, at) = (Pace::new(start), |seconds| start + Duration::from_secs(seconds));
        let rooms = [(0, 0), (8, 1), (10, 2), (12, 4), (12, 9)].map(|(mib, time)| pace.room(mib << 20, at(time)) >> 10);
        assert_eq!(rooms, [512, 4096, 5120, 1024, 512]);
    }
}
