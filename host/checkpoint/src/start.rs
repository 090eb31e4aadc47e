//! What a run starts from, and what to do if that is damaged.

use std::sync::Arc;

use itertools::Itertools;
use wasmill_api::{Fault, Storage};

use crate::Damage;
use crate::catalog::{Catalog, read_manifest};
use crate::manifest::Manifest;
use crate::savepoint::{SAVEPOINT_ADVICE, read_latest};

/// What to do about damage to the checkpoint `damaged`, or else to the newest manifest.
pub fn advice(catalog: &Catalog, damaged: Option<u64>, damage: &Damage) -> String {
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

pub fn module_advice(checkpoint: u64) -> String {
    format!(
        "Nothing was changed. Pass `--from-checkpoint {checkpoint}` to store the job's modules anew and go on; as \
         that is the latest checkpoint, no output is repeated"
    )
}

/// The state that a run starts from.
#[derive(Clone, Default)]
pub enum StartFrom {
    /// The latest checkpoint, or nothing if there is none.
    #[default]
    Latest,
    /// Nothing, as a new run: `--fresh`.
    Fresh,
    /// A savepoint, as a new run: `--from`.
    Savepoint(Arc<dyn Storage>),
    /// A retained checkpoint, which repeats the output committed since: `--from-checkpoint`.
    Checkpoint(u64),
}

/// Fails as a run would, if the manifest that it starts from is damaged or missing. It changes nothing.
pub fn check_start(storage: &Arc<dyn Storage>, start: &StartFrom) -> Result<(), Fault> {
    match start {
        StartFrom::Fresh => Ok(()),
        StartFrom::Savepoint(from) => read_savepoint(&**from).map(drop),
        StartFrom::Latest => {
            let catalog = Catalog::open(storage.clone(), "")?;
            let newest = catalog.newest().map(|number| read_manifest(&**storage, number)).transpose();
            newest.map(drop).map_err(|trouble| trouble.advise(|damage| advice(&catalog, None, damage)))
        }
        &StartFrom::Checkpoint(wanted) => manifest_number(&Catalog::open(storage.clone(), "")?, wanted).map(drop),
    }
}

pub fn read_savepoint(from: &dyn Storage) -> Result<Manifest, Fault> {
    let manifest = read_latest(from).map_err(|trouble| trouble.advise(|_| SAVEPOINT_ADVICE.into()))?;
    // Whoever names a savepoint means it for the job file at hand.
    Ok(Manifest { job_file: None, ..manifest })
}

/// Of the manifest that holds the checkpoint `wanted`.
pub fn manifest_number(catalog: &Catalog, wanted: u64) -> Result<u64, Fault> {
    catalog.checkpoints().find(|entry| entry.checkpoint == wanted).map(|entry| entry.number).ok_or_else(|| {
        let kept = catalog.checkpoints().map(|entry| entry.checkpoint).join(", ");
        let kept = if kept.is_empty() { "none" } else { &kept };
        Fault::refused(format!("there is no readable checkpoint {wanted}; those that are kept: {kept}"))
    })
}
