//! What is wrong with a job, and where.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;
use wasmill_api::config::{Flaw, Place};
use wasmill_api::{one_line, printable};

use crate::JobText;

/// More problems than this are left for the next attempt.
pub(crate) const MAX_PROBLEMS: usize = 20;

/// A long line is shown only this far on each side of the problem.
const CONTEXT_CHARS: usize = 100;

/// Why a job was refused. It serializes as a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(transparent)]
#[display("{}", problems.iter().join("\n\n"))]
pub struct PlanErrors {
    /// At least one, in the order of the file.
    pub problems: Vec<Problem>,
}

/// One thing that is wrong with a job. Displaying it escapes control characters; its fields are raw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The job file's name.
    pub file: String,
    /// From 1. Absent for a problem in an override, or with the job as a whole.
    pub line: Option<usize>,
    /// In characters, from 1.
    pub column: Option<usize>,
    /// The argument of the `--set` at fault, if one is.
    pub set: Option<String>,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The source line, cut in two at the column.
    #[serde(skip)]
    excerpt: (String, String),
}

impl PlanErrors {
    pub(crate) fn new(job: &JobText, mut flaws: Vec<Flaw>) -> Self {
        for flaw in &mut flaws {
            if let Place::Within(string, offset) = flaw.place {
                flaw.place = Place::File(string + within(job.body().get(string..).unwrap_or_default(), offset));
            }
        }
        flaws.sort_by_key(|flaw| flaw.place);
        Self { problems: flaws.into_iter().take(MAX_PROBLEMS).map(|flaw| Problem::new(job, flaw)).collect() }
    }
}

/// Where a byte of a string's text is in `written`, which starts with that string. After an escape or a variable
/// the two differ, so then it is the string's start.
fn within(written: &str, offset: usize) -> usize {
    let openings = ["\"\"\"\n", "'''\n", "\"\"\"", "'''", "\"", "'"];
    let Some(opening) = openings.into_iter().find(|opening| written.starts_with(opening)) else { return 0 };
    let is_literal = |before: &&str| !before.contains("${") && (opening.starts_with('\'') || !before.contains('\\'));
    written.get(..opening.len() + offset).filter(is_literal).map_or(0, str::len)
}

/// The first warnings, each as one line that starts with its place.
pub(crate) fn warnings(job: &JobText, flaws: Vec<Flaw>) -> Vec<String> {
    let unshown = flaws.len().saturating_sub(MAX_PROBLEMS);
    let line = |problem: &Problem| format!("{}: {}", problem.place(), one_line(&problem.message));
    let shown = PlanErrors::new(job, flaws).problems;
    shown.iter().map(line).chain((unshown > 0).then(|| format!("and {unshown} more"))).collect()
}

impl Problem {
    fn new(job: &JobText, Flaw { place, message, hint }: Flaw) -> Self {
        let file = job.file_name.to_owned();
        let mut problem = Self { file, line: None, column: None, set: None, message, hint, excerpt: <_>::default() };
        match place {
            Place::File(offset) | Place::Within(offset, _) => {
                let text = job.body();
                let (before, after) = text.split_at(text.floor_char_boundary(offset));
                let start = before.rsplit('\n').next().unwrap_or_default();
                let column = start.chars().count();
                problem.line = Some(before.matches('\n').count() + 1);
                problem.column = Some(column + 1);
                problem.excerpt = (
                    start.chars().skip(column.saturating_sub(CONTEXT_CHARS)).collect(),
                    after.lines().next().unwrap_or_default().chars().take(CONTEXT_CHARS).collect(),
                );
            }
            Place::Override(index) => problem.set = Some(job.overrides[index].clone()),
            Place::Job => {}
        }
        problem
    }

    fn place(&self) -> String {
        match (&self.set, self.line.zip(self.column)) {
            (Some(set), _) => format!("--set {}", one_line(set)),
            (None, Some((line, column))) => format!("{}:{line}:{column}", one_line(&self.file)),
            (None, None) => one_line(&self.file).into_owned(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A module's message may have several lines; indented, none can pass for a problem of its own.
        write!(f, "{}: {}", self.place(), printable(&self.message).replace('\n', "\n    "))?;
        if let Some(line) = self.line {
            let show = |part: &str| one_line(&part.replace('\t', " ")).into_owned();
            let (start, end) = (show(&self.excerpt.0), show(&self.excerpt.1));
            write!(f, "\n{line:>5} | {start}{end}\n{:>5} | {}^", "", " ".repeat(start.chars().count()))?;
        }
        match &self.hint {
            Some(hint) => write!(f, "\n  hint: {}", one_line(hint)),
            None => Ok(()),
        }
    }
}

impl std::error::Error for PlanErrors {}
