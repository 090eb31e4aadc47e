//! Changes that the tasks have handed over, and that are not yet in a file.

use std::sync::Arc;

use bytes::Bytes;
use wasmill_api::Fault;
use wasmill_state::{Scope, Spool};

use crate::segment::{Layer, LayerWriter, Packer};

/// One store's runs from one barrier, in the order of their groups.
pub type Changes = Vec<(u32, Change)>;

/// One group's run.
pub struct Change {
    in_memory: Bytes,
    /// What comes before that, and the run's index there.
    spool: Option<(Arc<Spool>, usize)>,
}

/// The runs of a delta that are not empty.
pub fn changes_of(scope: &Scope, runs: Vec<Vec<u8>>, spool: Option<Arc<Spool>>) -> Changes {
    let changes = scope.owned.clone().zip(runs).enumerate().filter_map(|(index, (group, run))| {
        let has_records = !run.is_empty() || spool.as_ref().is_some_and(|spool| spool.has(index));
        has_records.then(|| (group, Change { in_memory: run.into(), spool: spool.clone().map(|spool| (spool, index)) }))
    });
    changes.collect()
}

/// Packs the changes as a layer. What is on disk passes through memory a file at a time.
pub fn pack(changes: &Changes, packer: &mut Packer<'_>) -> Result<Layer, Fault> {
    let mut writer = LayerWriter::default();
    for (group, Change { in_memory, spool }) in changes {
        match spool {
            Some((spool, index)) => {
                writer.push(*group, spool.run(*index, in_memory)?.into());
                writer.flush_if_full(packer)?;
            }
            None => writer.push(*group, in_memory.clone()),
        }
    }
    Ok(writer.finish(packer))
}
