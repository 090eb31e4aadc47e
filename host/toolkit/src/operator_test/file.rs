//! A test file: steps as a job file spells them, and then turns.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::{Spanned, Table, Value};
use wasmill_runtime::{Error, JobFile};

pub(super) struct TestFile {
    /// The text before the first turn, so that the planner's messages give the file's own lines.
    pub steps: JobFile,
    pub sources: Vec<String>,
    /// `operator`, `transform` or `window`, and the step's name.
    pub tested: (&'static str, String),
    /// Each with its line.
    pub turns: Vec<(usize, Turn)>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Outline {
    source: BTreeMap<String, Spanned<IgnoredAny>>,
    operator: BTreeMap<String, Spanned<IgnoredAny>>,
    transform: BTreeMap<String, Spanned<IgnoredAny>>,
    window: BTreeMap<String, Spanned<IgnoredAny>>,
    turn: Vec<Spanned<Turn>>,
}

/// What happens next, and all that must come of it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Turn {
    pub swap: Option<Swap>,
    pub clock: Option<Value>,
    pub from: Option<String>,
    pub rows: Option<String>,
    pub watermark: Option<Value>,

    pub refused: Option<String>,
    pub expect: String,
    pub expect_side: BTreeMap<String, String>,
    pub any_order: bool,
    pub errors: Vec<String>,
    pub logs: Vec<String>,
    pub counters: BTreeMap<String, u64>,
    pub gauges: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Swap {
    pub module: Option<String>,
    pub config: Option<Table>,
}

impl TestFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let whole = JobFile::read(path)?;
        let text = whole.with_text(|job| job.text.to_owned());
        let line_at = |offset: usize| text.as_bytes()[..offset.min(text.len())].split(|&byte| byte == b'\n').count();
        let refuse =
            |offset: usize, problem: &str| Error::refused(format!("{}:{}: {problem}", path.display(), line_at(offset)));
        let outline: Outline = toml::from_str(&text)
            .map_err(|error| refuse(error.span().map_or(0, |span| span.start), error.message().trim_end()))?;

        let Some(first_turn) = outline.turn.first().map(|turn| turn.span().start) else {
            return Err(refuse(text.len(), "a test needs at least one `[[turn]]`"));
        };
        let kinds = [("operator", &outline.operator), ("transform", &outline.transform), ("window", &outline.window)];
        let steps = outline.source.values().chain(kinds.iter().flat_map(|(_, steps)| steps.values()));
        if !text[first_turn..].starts_with("[[") || steps.map(|step| step.span().start).max() > Some(first_turn) {
            return Err(refuse(first_turn, "write the steps first, and then each turn under a `[[turn]]`"));
        }
        let tested =
            Vec::from_iter(kinds.iter().flat_map(|(kind, steps)| steps.keys().map(|name| (*kind, name.clone()))));
        let Ok([tested]) = <[_; 1]>::try_from(tested) else {
            return Err(refuse(0, "a test has exactly one `[operator.NAME]`, `[transform.NAME]` or `[window.NAME]`"));
        };
        for turn in &outline.turn {
            turn.get_ref().check().map_err(|problem| refuse(turn.span().start, problem))?;
        }
        Ok(Self {
            steps: whole.up_to(first_turn),
            sources: outline.source.into_keys().collect(),
            tested,
            turns: outline.turn.into_iter().map(|turn| (line_at(turn.span().start), turn.into_inner())).collect(),
        })
    }
}

impl Turn {
    fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { refused: Some(_), swap: None, .. } => Err("`refused` needs a `swap`"),
            Self { from: Some(_), rows: None, .. } => Err("`from` needs `rows`"),
            Self { swap: None, clock: None, rows: None, watermark: None, .. } => {
                Err("a turn needs `rows`, `watermark`, `clock` or `swap`")
            }
            _ => Ok(()),
        }
    }
}
