//! Combines the watermarks of a task's channels.

use super::ancestry::Family;

/// What one channel says about event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    /// It has no event time, so it holds nothing back.
    Untimed,
    Active,
    Idle,
    /// It was idle, and counts again once it reaches the combined watermark.
    Resuming,
}

/// Channels whose sources start once those of other channels have ended. Until then they hold nothing back.
#[derive(Debug)]
pub(crate) struct Succession {
    pub earlier: Vec<usize>,
    pub later: Vec<usize>,
}

/// The least watermark of the active channels. It never goes back.
#[derive(Debug)]
pub(super) struct Frontier {
    channels: Vec<(Status, i64)>,
    families: Vec<Family>,
    pub successions: Vec<Succession>,
    watermark: i64,
    idle: bool,
}

impl Frontier {
    pub fn new(timed: impl Iterator<Item = bool>, families: Vec<Family>, restored_watermark: i64) -> Self {
        let channels = timed.map(|timed| (if timed { Status::Active } else { Status::Untimed }, i64::MIN)).collect();
        Self { channels, families, successions: Vec::new(), watermark: restored_watermark, idle: false }
    }

    /// The combined watermark, and whether every channel that has not finished is idle.
    pub fn status(&self) -> (i64, bool) {
        (self.watermark, self.idle)
    }

    /// Whether both channels count, and the first is earlier in event time.
    pub fn lags(&self, channel: usize, other: usize) -> bool {
        matches!((self.channels[channel], self.channels[other]), ((Status::Active, own), (Status::Active, others)) if own < others)
    }

    pub fn has_finished(&self, channel: usize) -> bool {
        self.channels[channel].1 == i64::MAX
    }

    pub fn rows(&mut self, channel: usize) {
        if self.channels[channel].0 == Status::Idle {
            self.advance(channel, i64::MIN);
        }
    }

    pub fn advance(&mut self, channel: usize, watermark: i64) {
        let (status, own) = &mut self.channels[channel];
        let held_back = *status != Status::Active || *own <= self.watermark || watermark == i64::MAX;
        *own = watermark.max(*own);
        *status = match *status {
            Status::Untimed => return,
            Status::Idle | Status::Resuming if *own < self.watermark => Status::Resuming,
            _ => Status::Active,
        };
        if held_back {
            self.combine();
        }
    }

    pub fn idle(&mut self, channel: usize) {
        let (status, own) = &mut self.channels[channel];
        if *status != Status::Untimed && *own != i64::MAX {
            *status = Status::Idle;
            self.combine();
        }
    }

    /// The channels as they count, if some that are idle may only be slow to hear what their kin have.
    fn with_kin(&self) -> Option<Vec<(Status, i64)>> {
        let is_idle = |&channel: &usize| self.channels[channel].0 == Status::Idle;
        let mut counted = None;
        for Family { members, heralds } in &self.families {
            let Some(least) = members.iter().filter(|it| is_idle(it)).map(|&it| self.channels[it].1).min() else {
                continue;
            };
            let counted = counted.get_or_insert_with(|| self.channels.clone());
            if heralds.iter().any(|herald| !is_idle(herald) && self.channels[*herald].1 != i64::MAX) {
                for &member in members.iter().filter(|it| is_idle(it)) {
                    let is_behind = self.channels[member].1 < self.watermark;
                    counted[member].0 = if is_behind { Status::Resuming } else { Status::Active };
                }
            } else {
                // A herald may have woken and gone idle again since they last heard.
                heralds.iter().filter(|it| is_idle(it)).for_each(|&it| counted[it].1 = counted[it].1.min(least));
            }
        }
        counted
    }

    fn combine(&mut self) {
        let mut counted = self.with_kin();
        self.successions.retain(|it| it.earlier.iter().any(|&channel| self.channels[channel].1 != i64::MAX));
        for &channel in self.successions.iter().flat_map(|it| &it.later) {
            counted.get_or_insert_with(|| self.channels.clone())[channel].0 = Status::Untimed;
        }
        let channels = counted.as_ref().unwrap_or(&self.channels);
        let of = |wanted| channels.iter().filter(move |(status, _)| *status == wanted).map(|&(_, own)| own);
        let active = of(Status::Active).filter(|&own| own != i64::MAX).min();
        let resuming = of(Status::Resuming).next().is_some();
        // A finished channel's infinity must not be taken for the others' time while they are only idle.
        let idle = of(Status::Idle).max().filter(|_| active.is_none() && !resuming);
        let finished = (!resuming).then_some(i64::MAX);
        self.watermark = self.watermark.max(active.or(idle).or(finished).unwrap_or(i64::MIN));
        self.idle = idle.is_some();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frontier(timed: &[bool]) -> Frontier {
        Frontier::new(timed.iter().copied(), Vec::new(), i64::MIN)
    }

    #[test]
    fn the_slowest_timed_channel_decides() {
        let mut frontier = frontier(&[true, true, false]);
        frontier.advance(0, 10);
        assert_eq!(frontier.status(), (i64::MIN, false));
        frontier.advance(1, 7);
        assert_eq!(frontier.status(), (7, false));
        frontier.advance(1, i64::MAX);
        assert_eq!(frontier.status(), (10, false));
        frontier.advance(0, i64::MAX);
        assert_eq!(frontier.status(), (i64::MAX, false));
    }

    #[test]
    fn a_resumed_channel_counts_only_once_it_has_caught_up() {
        let mut frontier = frontier(&[true, true]);
        frontier.advance(0, 10);
        frontier.idle(1);
        frontier.advance(1, 5);
        frontier.advance(0, 20);
        assert_eq!(frontier.status(), (20, false));
        frontier.advance(1, 25);
        frontier.advance(0, 30);
        assert_eq!(frontier.status(), (25, false));
    }

    #[test]
    fn a_finished_channel_does_not_end_time_for_an_idle_one() {
        let mut frontier = frontier(&[true, true]);
        frontier.advance(0, 10);
        frontier.advance(1, 50);
        frontier.idle(0);
        frontier.advance(1, i64::MAX);
        assert_eq!(frontier.status(), (50, true));
        frontier.rows(0);
        assert_eq!(frontier.status(), (50, false));
        frontier.advance(0, 60);
        assert_eq!(frontier.status(), (60, false));
    }

    #[test]
    fn an_idle_channel_is_waited_for_once_its_kin_have_woken() {
        let family = Family { members: vec![0, 1], heralds: vec![0, 1] };
        let mut frontier = Frontier::new([true, true].into_iter(), vec![family], i64::MIN);
        for channel in [0, 1] {
            frontier.advance(channel, 10);
            frontier.idle(channel);
        }
        frontier.advance(0, 50);
        assert_eq!(frontier.status(), (10, false));
        frontier.idle(0);
        assert_eq!(frontier.status(), (10, true));
        frontier.advance(1, 50);
        assert_eq!(frontier.status(), (50, false));
    }

    #[test]
    fn a_later_source_counts_once_the_earlier_has_ended_on_every_channel() {
        let mut frontier = frontier(&[true; 4]);
        frontier.successions = vec![Succession { earlier: vec![0, 1], later: vec![2, 3] }];
        frontier.advance(0, 10);
        frontier.advance(1, i64::MAX);
        frontier.advance(2, 50);
        assert_eq!(frontier.status(), (10, false));
        frontier.advance(0, i64::MAX);
        assert_eq!(frontier.status(), (10, false));
        frontier.advance(3, 40);
        assert_eq!(frontier.status(), (40, false));
    }

    #[test]
    fn a_restored_watermark_waits_for_every_channel() {
        let mut frontier = Frontier::new([true, true].into_iter(), Vec::new(), 100);
        frontier.advance(0, 90);
        frontier.advance(1, 200);
        assert_eq!(frontier.status(), (100, false));
    }
}
