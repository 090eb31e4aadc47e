//! The history of a job's swaps, which the engine stores with every checkpoint. Every name and type
//! here is part of the stored format, in docs/checkpoint-format.md.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_api::{display_size, quoted, short_hash};
use wasmill_checkpoint::History;
use wasmill_plan::{ModuleCall, ModuleSpec};

use crate::Error;

/// The version of the format that is written, and the newest that is read.
const FORMAT: u64 = 1;
/// Older swaps are forgotten.
const MAX_RECORDS: usize = 100;
/// Every checkpoint repeats the note.
const MAX_NOTE_BYTES: usize = 4 << 20;
const MAX_REASON_CHARS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    /// The steps that a swap has reached, until the job file's module takes over again.
    pub steps: BTreeMap<String, StepSwaps>,
    /// Oldest first.
    pub records: Vec<Record>,
}

/// Where swaps have left one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StepSwaps {
    pub file: InFile,
    /// What runs, or during a trial what a rewind returns to.
    pub settled: Choice,
    /// What a rollback returns to.
    pub previous: Option<Choice>,
    /// Kept from before `settled` changed the state's layout.
    pub savepoint: Option<String>,
    pub trial: Option<Trial>,
}

/// What the job file said of a step when it was overruled. A restart compares it with what it says then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InFile {
    /// Of its module's file.
    pub sha256: String,
    /// Its `sha256` key.
    pub pin: Option<String>,
    pub config: Value,
}

/// A module and its config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Choice {
    /// Only for messages: no file is opened by it.
    pub module: String,
    pub sha256: String,
    /// Whether it shuts out other uploads.
    pub pinned: bool,
    /// Secrets are references.
    pub config: Value,
}

/// A swap in probation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub candidate: Choice,
    pub micros: u64,
    pub savepoint: Option<String>,
}

/// A swap or a rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Record {
    pub number: u64,
    /// In microseconds since 1970.
    pub time: i64,
    pub step: String,
    pub module: String,
    pub sha256: String,
    pub outcome: Outcome,
    pub savepoint: Option<String>,
    /// This and the next two are known only afterwards, so it is the next swap that stores them.
    pub checkpoint: Option<u64>,
    pub pause_seconds: Option<f64>,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Applied,
    OnProbation,
    Passed,
    Rewound,
    RolledBack,
}

impl InFile {
    pub fn of(spec: &ModuleSpec, sha256: String) -> Self {
        Self { sha256, pin: spec.sha256.clone(), config: spec.config.clone() }
    }
}

impl Choice {
    pub fn of(call: &ModuleCall) -> Self {
        Self {
            module: call.module.path.to_string_lossy().into_owned(),
            sha256: call.manifest.sha256.clone(),
            pinned: call.module.sha256.is_some(),
            config: call.module.config.clone(),
        }
    }

    /// Whether it is a config alone, without a module's name or hash.
    pub fn is_transform(&self) -> bool {
        self.sha256.is_empty()
    }

    /// What a message calls it.
    pub fn label(&self) -> String {
        if self.is_transform() {
            quoted(&self.config.to_string())
        } else {
            format!("{:?} ({})", self.module, short_hash(&self.sha256))
        }
    }
}

impl StepSwaps {
    /// What runs.
    pub fn active(&mut self) -> &mut Choice {
        self.trial.as_mut().map_or(&mut self.settled, |trial| &mut trial.candidate)
    }

    /// Makes `choice` what runs. Going over to the same again leaves a rollback its aim.
    pub fn settle(&mut self, choice: Choice, savepoint: Option<String>) {
        let old = std::mem::replace(&mut self.settled, choice);
        if (&old.sha256, &old.config) != (&self.settled.sha256, &self.settled.config) {
            (self.previous, self.savepoint) = (Some(old), savepoint);
        }
    }

    fn choices(&self) -> impl Iterator<Item = &Choice> {
        [&self.settled].into_iter().chain(&self.previous).chain(self.trial.iter().map(|trial| &trial.candidate))
    }
}

impl Record {
    pub fn explain(&mut self, reason: &str) {
        self.reason = Some(reason.chars().take(MAX_REASON_CHARS).collect());
    }
}

impl Note {
    /// Checks all that the rest of the crate relies on, since a savepoint may come from anywhere.
    pub fn read(history: &History) -> Result<Self, Error> {
        if history.note.is_null() {
            return Ok(Self::default());
        }
        Self::parse(history).map_err(|problem| {
            Error::refused(format!(
                "the stored history of swaps {problem}; start from another checkpoint or savepoint, or with --fresh"
            ))
        })
    }

    fn parse(History { note, modules }: &History) -> Result<Self, String> {
        match note["format"].as_u64() {
            Some(FORMAT) => check_size(note)?,
            Some(newer) if newer > FORMAT => return Err(format!("has format {newer}, which needs a newer wasmill")),
            _ => return Err("has no known format".into()),
        }
        // The parser's message may quote a config.
        let note = Self::deserialize(note).map_err(|_| "is malformed")?;
        let mut savepoints = (note.records.iter().flat_map(|record| &record.savepoint))
            .chain(note.steps.values().flat_map(|step| &step.savepoint))
            .chain(note.steps.values().flat_map(|step| &step.trial).flat_map(|trial| &trial.savepoint));
        if savepoints.any(|name| !crate::savepoints::is_name(name)) {
            return Err("names a savepoint outside the state folder".into());
        }
        if note.steps.values().filter(|step| step.trial.is_some()).count() > 1 {
            return Err("has several steps in probation".into());
        }
        if note.hashes().any(|sha256| !modules.contains_key(sha256)) {
            return Err("names a module that is not stored with it".into());
        }
        Ok(note)
    }

    /// The note with its modules, whose files `bytes_of` gives.
    pub fn history(&self, bytes_of: impl Fn(&str) -> Option<Bytes>) -> Result<History, Error> {
        if *self == Self::default() {
            return Ok(History::default());
        }
        let note = serde_json::json!({ "format": FORMAT, "steps": self.steps, "records": self.records });
        check_size(&note).map_err(|problem| {
            Error::refused(format!("the history of swaps {problem}; move large configs into a granted folder"))
        })?;
        let module = |sha256: &String| match bytes_of(sha256) {
            Some(bytes) => Ok((sha256.clone(), bytes)),
            None => Err(Error::refused(format!("the module with SHA-256 {sha256} is no longer held"))),
        };
        Ok(History { note, modules: self.hashes().map(module).collect::<Result<_, _>>()? })
    }

    fn hashes(&self) -> impl Iterator<Item = &String> {
        self.steps
            .values()
            .flat_map(StepSwaps::choices)
            .filter(|choice| !choice.is_transform())
            .map(|choice| &choice.sha256)
    }

    /// Adds the record of a step's going over to `choice`.
    pub fn record(&mut self, step: &str, choice: &Choice, time: i64) -> &mut Record {
        let number = self.records.last().map_or(1, |last| last.number.wrapping_add(1));
        self.records.drain(..self.records.len().saturating_sub(MAX_RECORDS - 1));
        self.records.push(Record {
            number,
            time,
            step: step.into(),
            module: choice.module.clone(),
            sha256: choice.sha256.clone(),
            outcome: Outcome::Applied,
            savepoint: None,
            checkpoint: None,
            pause_seconds: None,
            reason: None,
        });
        self.records.last_mut().expect("one was just added")
    }

    /// Marks the swap that a rollback of `step` undoes.
    pub fn undo(&mut self, step: &str) {
        let stands = |record: &&mut Record| matches!(record.outcome, Outcome::Applied | Outcome::Passed);
        if let Some(record) = self.records.iter_mut().filter(|record| record.step == step).rfind(stands) {
            record.outcome = Outcome::RolledBack;
        }
    }

    /// The step in probation.
    pub fn trial(&self) -> Option<(&String, &Trial)> {
        self.steps.iter().find_map(|(name, step)| Some((name, step.trial.as_ref()?)))
    }

    /// The note as it is once the probation has ended in this way.
    pub fn after_trial(&self, outcome: Outcome) -> Self {
        let mut note = self.clone();
        for step in note.steps.values_mut() {
            if let (Some(trial), Outcome::Passed) = (step.trial.take(), outcome) {
                step.settle(trial.candidate, trial.savepoint);
            }
        }
        let open = note.records.iter_mut().filter(|record| record.outcome == Outcome::OnProbation);
        open.for_each(|record| record.outcome = outcome);
        note
    }
}

fn check_size(note: &Value) -> Result<(), String> {
    if note.to_string().len() > MAX_NOTE_BYTES {
        return Err(format!("is over its limit of {}", display_size(MAX_NOTE_BYTES as u64)));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
