//! Runs one step's real module through the turns of a test file. docs/operator-tests.md has the format.

mod compare;
mod file;
mod json;
mod logs;
mod rows;
mod stage;

use std::path::Path;

use serde::Serialize;
use wasmill_api::Fault;
use wasmill_runtime::Error;

use self::file::{TestFile, Turn};
use self::stage::Stage;

/// The first turn that did not give what its file expects.
#[derive(Debug, Serialize)]
pub struct Mismatch {
    /// Where the turn starts.
    pub line: usize,
    /// It went well as long as one instance served every turn.
    pub only_with_fresh_instances: bool,
    pub problems: Vec<String>,
    /// What the guest logged in that turn.
    pub logs: Vec<String>,
}

/// Plays a test file twice: on one instance, and with a fresh one for each turn.
///
/// # Errors
/// A refusal, if the file is not a valid test or its module does not suit it.
pub fn run(path: &Path) -> Result<Option<Mismatch>, Error> {
    let file = TestFile::read(path)?;
    let sandbox = file.steps.sandbox()?;
    // What a test sees must not depend on how fast it runs.
    sandbox.lift_log_bound();
    for renews in [false, true] {
        let mut stage = Stage::new(&file, sandbox.clone())?;
        for (line, turn) in &file.turns {
            let (played, logs) = logs::capture(|| play(&mut stage, turn, renews));
            let mut problems = played.map_err(|fault| Error::refused(format!("{}:{line}: {fault}", path.display())))?;
            problems.extend(compare::logs(&turn.logs, &logs));
            if !problems.is_empty() {
                return Ok(Some(Mismatch { line: *line, only_with_fresh_instances: renews, problems, logs }));
            }
        }
    }
    Ok(None)
}

/// How the turn differs from what it expects. An error is the test file's own.
fn play(stage: &mut Stage, turn: &Turn, renews: bool) -> Result<Vec<String>, Fault> {
    if let Some(swap) = &turn.swap {
        match (stage.swap(swap), &turn.refused) {
            (Ok(()), None) => {}
            (Err(refusal), Some(words)) if refusal.contains(words) => {}
            (Ok(()), Some(words)) => return Ok(vec![format!("the swap was not refused with {words:?}")]),
            (Err(refusal), _) => return Ok(vec![format!("the swap was refused: {refusal}")]),
        }
    }
    let clock = turn.clock.as_ref().map(|time| rows::time("clock", time)).transpose()?;
    let watermark = turn.watermark.as_ref().map(|time| rows::time("watermark", time)).transpose()?;
    let batches = turn.rows.as_ref().map(|text| stage.read(turn.from.as_deref(), text)).transpose()?;

    let before = stage.metrics();
    let solo = &mut stage.solo;
    let ran = (|| {
        renews.then(|| solo.renew_guest()).transpose()?;
        clock.map(|now| solo.pass_time(now)).transpose()?;
        batches.iter().flatten().try_for_each(|(input, batch)| solo.push(*input, batch))?;
        watermark.map_or(Ok(()), |time| solo.pass_watermark(time))
    })();
    if let Err(fault) = ran {
        return Ok(vec![format!("the step failed: {fault}")]);
    }

    let given = stage.solo.take_given();
    let mut problems = compare::errors(&turn.errors, &given.rejects);
    problems.extend(compare::outputs(turn, stage.step(), &given.batches)?);
    problems.extend(compare::metrics(turn, &before, &stage.metrics()));
    Ok(problems)
}
