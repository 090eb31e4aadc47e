//! Where hopping windows start and end.

use std::collections::BTreeMap;
use std::ops::Range;

use wasmill_plan::Calendar;

/// A calendar is asked only about times this near to 1970, some 73,000 years, so that no reading overflows.
const CALENDAR_MICROS: i64 = 1 << 61;
/// No window lasts this much longer than its length says.
const CLOCK_CHANGE_MICROS: i64 = 2 * 86_400_000_000;
const REMEMBERED_PANES: usize = 4096;

/// Windows that are regular in time, or in the readings of a calendar.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    regular: Regular,
    calendar: Option<Calendar>,
}

/// Windows of one size at regular intervals.
#[derive(Clone, Copy, Debug)]
struct Regular {
    size: i64,
    slide: i64,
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
        Self { regular: Regular::new(size, slide, offset), calendar: None }
    }

    pub fn of_calendar(calendar: Calendar) -> Self {
        Self { regular: Regular::new(calendar.size, calendar.slide, 0), calendar: Some(calendar) }
    }

    /// About how long a window and a slide are.
    pub fn lengths(&self) -> (i64, i64) {
        let Regular { size, slide, .. } = self.regular;
        self.calendar.map_or((size, slide), |calendar| (calendar.micros(size), calendar.micros(slide)))
    }

    /// Two panes of one window start less than this far apart. It is 0 if a window has one pane.
    pub fn reach(&self) -> i64 {
        match self.lengths() {
            (size, slide) if size <= slide => 0,
            (size, _) => size + self.calendar.map_or(0, |_| CLOCK_CHANGE_MICROS),
        }
    }

    pub fn pane(&self, time: i64) -> Result<Pane, NoPane> {
        let Some(calendar) = &self.calendar else { return self.regular.pane(time) };
        let reading = calendar.reading(time.clamp(-2 * CALENDAR_MICROS, 2 * CALENDAR_MICROS));
        let Pane { start, last, first_end, last_end } = self.regular.pane(reading)?;
        let [start, end, first_end, last_end] = [start, last + 1, first_end, last_end].map(|it| calendar.instant(it));
        let pane = Pane { start, last: end - 1, first_end, last_end };
        Some(pane).filter(|_| start.abs() <= CALENDAR_MICROS).ok_or(NoPane::OutOfRange)
    }

    /// The end of the first window that has not fired at `watermark`, if it is in range.
    pub fn first_open_end(&self, watermark: i64) -> Option<i64> {
        self.end_after(watermark.checked_add(1)?)
    }

    /// The first end of a window that is later than `time`, if it is in range.
    pub fn end_after(&self, time: i64) -> Option<i64> {
        let Some(calendar) = &self.calendar else { return self.regular.end_after(time) };
        Some(calendar.instant(self.reading_after(calendar, time)?))
    }

    /// The end of the window after the one that ends at `end`, if it is in range.
    #[inline]
    pub fn next_end(&self, end: i64) -> Option<i64> {
        if self.calendar.is_some() { self.end_after(end) } else { end.checked_add(self.regular.slide) }
    }

    /// The end of the window before it.
    pub fn previous_end(&self, end: i64) -> i64 {
        self.back_from(end, self.regular.slide)
    }

    /// Its own start. Where the clocks skip so far that two windows end together, the longer counts.
    #[inline]
    pub fn start_of(&self, end: i64) -> i64 {
        self.back_from(end, self.regular.size)
    }

    #[inline]
    fn back_from(&self, end: i64, length: i64) -> i64 {
        let Some(calendar) = &self.calendar else { return end.saturating_sub(length) };
        self.reading_after(calendar, end - 1).map_or(end, |reading| calendar.instant(reading - length))
    }

    /// The reading at which the first window ends that is later than `time`.
    fn reading_after(&self, calendar: &Calendar, time: i64) -> Option<i64> {
        let time = Some(time.max(-2 * CALENDAR_MICROS)).filter(|&time| time <= 2 * CALENDAR_MICROS)?;
        self.regular.end_after(calendar.reading(time))
    }
}

impl Regular {
    fn new(size: i64, slide: i64, offset: i64) -> Self {
        let end_phase = (i128::from(offset) + i128::from(size)).rem_euclid(slide.into()) as i64;
        Self { size, slide, start_phase: offset.rem_euclid(slide), end_phase }
    }

    fn pane(&self, time: i64) -> Result<Pane, NoPane> {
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

    fn end_after(&self, time: i64) -> Option<i64> {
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
    /// By their starts, for a calendar. So rows in any order are spared its look-ups.
    known: BTreeMap<i64, Pane>,
    /// Likewise the last time between two windows that a row fell in.
    gap: Range<i64>,
}

impl Panes {
    pub fn new(grid: Grid) -> Self {
        Self { grid, recent: [None; 2], known: BTreeMap::new(), gap: 0..0 }
    }

    #[inline]
    pub fn of(&mut self, time: i64) -> Result<Pane, NoPane> {
        if let Some(pane) = self.recent.iter().flatten().find(|pane| pane.contains(time)) {
            return Ok(*pane);
        }
        let pane = if self.grid.calendar.is_some() { self.of_calendar(time) } else { self.grid.regular.pane(time) }?;
        self.recent = [Some(pane), self.recent[0]];
        Ok(pane)
    }

    #[inline(never)]
    fn of_calendar(&mut self, time: i64) -> Result<Pane, NoPane> {
        if let Some((_, pane)) = self.known.range(..=time).next_back().filter(|(_, pane)| pane.contains(time)) {
            return Ok(*pane);
        }
        if self.gap.contains(&time) {
            return Err(NoPane::BetweenWindows);
        }
        if self.known.len() == REMEMBERED_PANES {
            self.known.clear();
        }
        let (grid, pane) = (&self.grid, self.grid.pane(time));
        match pane {
            Ok(pane) => _ = self.known.insert(pane.start, pane),
            Err(NoPane::BetweenWindows) => {
                self.gap = grid.end_after(time).map_or(0..0, |end| grid.previous_end(end)..grid.start_of(end));
            }
            Err(NoPane::OutOfRange) => {}
        }
        pane
    }
}
