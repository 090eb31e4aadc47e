//! What a shadow found.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

/// The most examples of each kind.
pub(super) const MAX_EXAMPLES: usize = 5;
/// An example's row or message is cut after this many bytes.
const QUOTED_BYTES: usize = 1000;

/// How a candidate compares with the running module.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ShadowReport {
    /// The step's name.
    pub step: String,
    /// The checkpoint from which the state was forked.
    pub checkpoint: u64,
    /// How long the step's input was watched.
    pub seconds: f64,
    /// Why that ended.
    pub ending: Ending,
    /// The job's key groups.
    pub key_groups: u32,
    /// Those that were followed to the end.
    pub key_groups_followed: u32,
    /// The rows that reached the step meanwhile.
    pub rows_arrived: u64,
    /// Those that both modules finished with.
    pub rows_in: u64,
    /// The private copy of the running module.
    pub running: Performance,
    /// The candidate.
    pub candidate: Performance,
    /// Rows out that one module lacks or has with other values. A changed row counts once.
    pub rows_differing: u64,
    /// How many changed rows differ in each column, where both modules gave equally many.
    pub columns_differing: BTreeMap<String, u64>,
    /// The first few; none if the job is sensitive.
    pub differences: Vec<Difference>,
    /// Columns that only the candidate gives. They are not compared.
    pub columns_added: Vec<String>,
    /// Columns that only the running module gives.
    pub columns_removed: Vec<String>,
    /// The candidate's errors that the running module does not share.
    pub new_errors: u64,
    /// The candidate's guest time for each row over the running module's, if both were measured.
    pub relative_time: Option<f64>,
}

/// Why a shadow ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// Its time was up.
    #[default]
    Duration,
    /// The job finished, stopped or restarted.
    JobEnded,
    /// It could not keep up, even by shedding key groups.
    FellBehind,
    /// Not one key group fits a fork, or a copy's state outgrew its bound.
    StateTooLarge,
    /// One of the modules had a [`Performance::failure`].
    Failure,
}

/// What one of the two modules did.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Performance {
    /// Rows given to the outputs that the job reads.
    pub rows_out: u64,
    /// Rows, timers and windows that failed.
    pub errors: u64,
    /// The first few; none if the job is sensitive.
    pub error_examples: Vec<ErrorExample>,
    /// What would have failed the job whatever reads its errors, such as a failed migration.
    pub failure: Option<String>,
    /// The time in the module's own code for each row that it took.
    pub guest_nanos_per_row: Option<f64>,
}

/// A row that differs, as JSON text. A side is absent if its module gave no such row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The output, as a job file names it.
    pub output: String,
    /// The running module's.
    pub old: Option<String>,
    /// The candidate's.
    pub new: Option<String>,
}

/// One error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ErrorExample {
    /// As in the `kind` column of `errors`.
    pub kind: &'static str,
    /// The cause.
    pub error: String,
    /// The row or key as JSON text, if the failure was traced to one.
    pub record: Option<String>,
}

impl ShadowReport {
    /// Whether the shadow ran its course, compared something, and found no difference or new error.
    pub fn is_clean(&self) -> bool {
        let is_whole = matches!(self.ending, Ending::Duration | Ending::JobEnded);
        is_whole && self.has_compared() && !self.has_failed() && !self.differs()
    }

    /// Whether the candidate failed where the running module did not.
    pub fn has_failed(&self) -> bool {
        self.new_errors > 0 || self.candidate.failure.is_some()
    }

    fn differs(&self) -> bool {
        self.rows_differing > 0 || !self.columns_added.is_empty() || !self.columns_removed.is_empty()
    }

    fn has_compared(&self) -> bool {
        self.rows_in + self.running.rows_out + self.candidate.rows_out > 0
    }

    fn write_coverage(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { rows_in, rows_arrived, seconds, key_groups, key_groups_followed, .. } = self;
        write!(f, "\n  rows in: {rows_in} of the {rows_arrived} that arrived in {seconds:.1} s")?;
        if key_groups_followed < key_groups {
            write!(f, "\n  to stay within its memory it followed {key_groups_followed} of {key_groups} key groups")?;
        }
        let why = match self.ending {
            Ending::Duration => return Ok(()),
            Ending::JobEnded => "the job ended or restarted",
            Ending::FellBehind => "it could not keep up",
            Ending::StateTooLarge => "the state is too large for a fork",
            Ending::Failure => "a module could not go on",
        };
        write!(f, "\n  it ended early, because {why}")
    }

    fn write_differences(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "\n  rows out: {} old, {} new", self.running.rows_out, self.candidate.rows_out)?;
        for (what, columns) in [("added", &self.columns_added), ("removed", &self.columns_removed)] {
            if !columns.is_empty() {
                write!(f, "\n  columns {what}: {}", columns.join(", "))?;
            }
        }
        write!(f, "\n  rows that differ: {}", self.rows_differing)?;
        self.columns_differing.iter().try_for_each(|(column, rows)| write!(f, ", {rows} in `{column}`"))?;
        for Difference { output, old, new } in &self.differences {
            let [old, new] = [old, new].map(|row| row.as_deref().unwrap_or("no row"));
            write!(f, "\n    {output} old: {old}\n    {output} new: {new}")?;
        }
        Ok(())
    }

    fn write_errors(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "\n  errors: {} old, {} new", self.running.errors, self.candidate.errors)?;
        for (side, performance) in [("old", &self.running), ("new", &self.candidate)] {
            for ErrorExample { kind, error, record } in &performance.error_examples {
                write!(f, "\n    {side} ({kind}): {}", error.lines().next().unwrap_or_default())?;
                record.iter().try_for_each(|record| write!(f, "\n      on {record}"))?;
            }
            if let Some(why) = &performance.failure {
                write!(f, "\n  the {side} module would fail the job: {why}")?;
            }
        }
        Ok(())
    }
}

impl Display for ShadowReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verdict = match self {
            _ if self.has_failed() => "fails where the running module does not",
            _ if self.is_clean() => "matches the running module",
            _ if self.differs() => "differs from the running module",
            _ => "was compared too little to judge",
        };
        write!(f, "The candidate for step `{}` {verdict}, from checkpoint {} on.", self.step, self.checkpoint)?;
        self.write_coverage(f)?;
        self.write_differences(f)?;
        self.write_errors(f)?;
        match (self.running.guest_nanos_per_row, self.candidate.guest_nanos_per_row, self.relative_time) {
            (Some(old), Some(new), Some(ratio)) => {
                write!(f, "\n  guest time for each row: {old:.0} ns old, {new:.0} ns new ({ratio:.2} times as long)")
            }
            _ => Ok(()),
        }
    }
}

/// As much of `text` as an example holds.
pub(super) fn quote(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(QUOTED_BYTES)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
}
