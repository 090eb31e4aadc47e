//! What a start tells its user.

use super::Damage;
use super::catalog::Catalog;
use crate::job::Job;

pub(super) fn announce(job: &Job, checkpoint: u64, is_savepoint: bool) {
    if is_savepoint {
        tracing::info!("starting a new run from the savepoint");
    } else {
        tracing::info!("resuming from checkpoint {checkpoint}");
    }
    if let Some((step, input)) = job.plan.cannot_replay() {
        tracing::warn!(
            "`{step}` cannot read {input} again: all that it is given now counts as new rows, and any that it \
             read after that checkpoint are lost unless they are given again. To start without state, pass --fresh"
        );
    }
}

/// What to do about damage to the checkpoint `damaged`, or else to the newest manifest.
pub(super) fn advice(catalog: &Catalog, damaged: Option<u64>, damage: &Damage) -> String {
    let mut older = catalog.checkpoints().filter(|entry| damaged.is_none_or(|damaged| entry.checkpoint < damaged));
    let way_back = match older.find(|entry| !entry.needs.contains(&damage.file)) {
        Some(entry) => format!(
            "go back with `--from-checkpoint {}`, which repeats the output that was committed after that checkpoint",
            entry.checkpoint
        ),
        None => "since no older checkpoint is left for `--from-checkpoint`, start from a savepoint with --from".into(),
    };
    format!("Nothing was changed. Put back a whole copy of the file; or {way_back}; or start over with --fresh")
}

pub(super) fn module_advice(checkpoint: u64) -> String {
    format!(
        "Nothing was changed. Pass `--from-checkpoint {checkpoint}` to store the job's modules anew and go on; as \
         that is the latest checkpoint, no output is repeated"
    )
}
