//! Where hopping windows start and end.

/// Windows of one size at regular intervals.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    pub size: i64,
    pub slide: i64,
    /// The remainder by `slide` of every window's start.
    start_phase: i64,
    /// And of every window's end.
    end_phase: i64,
}

/// A stretch of time within which no window starts or ends, so its rows share their windows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pane {
    pub start: i64,
    /// Its last instant.
    pub last: i64,
    /// The end of its first window.
    pub first_end: i64,
    /// The end of its last window.
    pub last_end: i64,
}

/// Why a time has no pane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NoPane {
    BetweenWindows,
    OutOfRange,
}

impl Pane {
    #[inline]
    pub fn contains(&self, time: i64) -> bool {
        (self.start..=self.last).contains(&time)
    }

    /// How many of the first `times` are in the pane. Subtractions vectorise where comparisons do not.
    pub fn leading(&self, times: &[i64]) -> usize {
        let signs = |signs, &time: &i64| signs | time.wrapping_sub(self.start) | self.last.wrapping_sub(time);
        let whole_chunks = times.chunks(128).take_while(|chunk| chunk.iter().fold(0, signs) >= 0);
        let (known, rest) = times.split_at(whole_chunks.map(<[i64]>::len).sum());
        known.len() + rest.iter().take_while(|&&time| self.contains(time)).count()
    }
}

impl Grid {
    pub fn new(size: i64, slide: i64, offset: i64) -> Self {
        let end_phase = (i128::from(offset) + i128::from(size)).rem_euclid(slide.into()) as i64;
        Self { size, slide, start_phase: offset.rem_euclid(slide), end_phase }
    }

    pub fn pane(&self, time: i64) -> Result<Pane, NoPane> {
        let remainder = time.rem_euclid(self.slide);
        let (since_start, since_end) = (self.since(remainder, self.start_phase), self.since(remainder, self.end_phase));
        if since_start >= self.size {
            return Err(NoPane::BetweenWindows);
        }
        let pane = || {
            let first_end = time.checked_add(self.slide - since_end)?;
            let last_end = time.checked_add(self.size - since_start)?;
            first_end.checked_sub(self.size)?;
            let start = time - since_start.min(since_end);
            Some(Pane { start, last: time + (self.slide - since_start.max(since_end) - 1), first_end, last_end })
        };
        pane().ok_or(NoPane::OutOfRange)
    }

    /// The end of the first window that has not fired at `watermark`, if it is in range.
    pub fn first_open_end(&self, watermark: i64) -> Option<i64> {
        self.end_after(watermark.checked_add(1)?)
    }

    /// The first end of a window that is later than `time`, if it is in range.
    pub fn end_after(&self, time: i64) -> Option<i64> {
        time.checked_add(self.slide - self.since(time.rem_euclid(self.slide), self.end_phase))
    }

    fn since(&self, remainder: i64, phase: i64) -> i64 {
        if remainder >= phase { remainder - phase } else { remainder - phase + self.slide }
    }
}

/// A grid that remembers two panes, which spares nearly every row a division.
pub(super) struct Panes {
    pub grid: Grid,
    recent: [Option<Pane>; 2],
}

impl Panes {
    pub fn new(grid: Grid) -> Self {
        Self { grid, recent: [None; 2] }
    }

    #[inline]
    pub fn of(&mut self, time: i64) -> Result<Pane, NoPane> {
        if let Some(pane) = self.recent.iter().flatten().find(|pane| pane.contains(time)) {
            return Ok(*pane);
        }
        let pane = self.grid.pane(time)?;
        self.recent = [Some(pane), self.recent[0]];
        Ok(pane)
    }
}
