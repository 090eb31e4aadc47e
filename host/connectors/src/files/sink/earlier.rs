//! What earlier attempts and other runs have left in a sink's folder.

use std::collections::HashSet;

use wasmill_api::{EarlierOutput, Fault, Start};

use super::folder::Folder;
use super::names::{Committed, Pending, Receipt};
use super::{Shared, commit};

/// What a start removes.
#[derive(Default)]
pub(super) struct Doomed {
    pub names: Vec<String>,
    /// How many files of other jobs and steps stay.
    pub foreign: usize,
}

impl Shared {
    /// Fails if other runs' output is refused and there is some, or committing the recovered output would add some.
    pub(super) fn survey(&self, start: &Start<'_>) -> Result<Doomed, Fault> {
        let recovered = Receipt::read_all(start.recovered)?;
        commit::refuse_stranded(&self.folder, &recovered)?;
        let (mut doomed, mut hidden) = (Doomed::default(), HashSet::new());
        self.folder.walk(start.earlier_output != EarlierOutput::Keep, |name| {
            hidden.extend(Pending::parse(name).map(|_| name.to_owned()));
            self.judge(name, start, &mut doomed)
        })?;
        for to_come in recovered.iter().filter(|it| hidden.contains(&it.pending) || hidden.contains(&it.joined())) {
            self.judge(&to_come.name, start, &mut doomed)?;
        }
        Ok(doomed)
    }

    fn judge(&self, name: &str, start: &Start<'_>, doomed: &mut Doomed) -> Result<(), Fault> {
        match (Committed::at(name).filter(|file| file.run != start.run), start.earlier_output) {
            (None, _) => doomed.names.extend(self.is_leftover(name, start)?.then(|| name.to_owned())),
            (Some(_), EarlierOutput::Keep) => {}
            (Some(_), EarlierOutput::Refuse) => return Err(refusal(&self.folder)),
            (Some(file), EarlierOutput::Delete) if file.owner == self.owner => doomed.names.push(name.into()),
            (Some(_), EarlierOutput::Delete) => doomed.foreign += 1,
        }
        Ok(())
    }

    /// Whether a start removes the file of this name, unless its checkpoint commits it. A hidden file of an unknown run
    /// may be that of a job with the same name, so it counts as earlier output.
    fn is_leftover(&self, name: &str, start: &Start<'_>) -> Result<bool, Fault> {
        let Some(file) = Pending::parse(name).filter(|file| file.owner == self.owner) else { return Ok(false) };
        if file.run.is_none_or(|run| run == start.run || start.earlier_runs.iter().any(|earlier| earlier == run)) {
            return Ok(self.only_subtask.is_none_or(|own| own == file.subtask));
        }
        match start.earlier_output {
            EarlierOutput::Refuse => Err(refusal(&self.folder)),
            choice => Ok(choice == EarlierOutput::Delete),
        }
    }
}

fn refusal(folder: &Folder) -> Fault {
    Fault::refused(format!(
        "{} holds the output of another run, of this job or of another, perhaps in hidden files; pass `--earlier-output keep|delete` to write beside it or to delete it, \
         or choose another `path`",
        folder.show("")
    ))
}
