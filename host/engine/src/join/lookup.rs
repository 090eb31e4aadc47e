//! An as-of join whose right side has finished. Left rows then need not wait, and their columns pass on as they are.

use wasmill_api::{Batch, Fault};
use wasmill_plan::Port;
use wasmill_state::{Hashed, PREFETCH_RUN, Place, decode};

use super::arrivals::Arrivals;
use super::results::{MAX_BYTES, decode_keys};
use super::side::{Side, flagged};
use crate::aggregate::Blobs;
use crate::context::{Context, Sources};

/// The first of a call's versions, which is all nulls.
const NO_VERSION: u32 = 0;

/// Adds a key's last version at or before `time` to `versions`. Returns from when it holds, and its index.
fn find(right: &Side, key: Hashed<'_>, time: i64, versions: &mut Blobs) -> Result<(i64, u32), Fault> {
    let mut found = (i64::MIN, NO_VERSION);
    right.rows.scan(key, Place::between(i64::MIN, time), true, |entry| {
        found.0 = Place::of(entry).rank;
        if let (values, false) = flagged(entry) {
            found.1 = versions.len() as u32;
            versions.push(values);
        }
        false
    })?;
    Ok(found)
}

/// Joins the left rows before the first that is late, as many as fit in a call. Returns how many.
pub(super) fn join(arrivals: &Arrivals<'_>, [left, right]: &[Side; 2], cx: &mut Context) -> Result<usize, Fault> {
    let (mut versions, mut weight, mut taken) = (Blobs::from_iter([&vec![0; right.fields.len()][..]]), 0, 0);
    let (mut latest, mut rows, mut picks) = (Vec::new(), Vec::new(), Vec::new());
    while taken < arrivals.batch.rows && arrivals.time(taken) > arrivals.watermark && weight < MAX_BYTES {
        let (slot, time) = (arrivals.slot(taken), arrivals.time(taken));
        // Slots are numbered in the order of their first rows.
        if slot == latest.len() {
            if slot.is_multiple_of(PREFETCH_RUN) {
                let hashes = &arrivals.slots.keys.hashes()[slot..];
                right.rows.prefetch(&hashes[..hashes.len().min(PREFETCH_RUN)]);
            }
            latest.push(find(right, arrivals.key(taken), i64::MAX, &mut versions)?);
            weight += versions.get(latest[slot].1 as usize).len();
        }
        let (_, version) = match latest[slot] {
            (since, _) if time < since => find(right, arrivals.key(taken), time, &mut versions)?,
            holds => holds,
        };
        if version != NO_VERSION || left.is_outer {
            weight += versions.get(version as usize).len();
            rows.push(taken as u32);
            picks.push(version);
        }
        taken += 1;
    }

    let step = cx.step.clone();
    let Some(output) = step.output(Port::Main).filter(|_| !rows.is_empty()) else {
        cx.count_out(rows.len());
        return Ok(taken);
    };
    let keys = decode_keys(&step, output, rows.iter().map(|&row| arrivals.key(row as usize).key))?;
    let lefts = match rows.len() == taken {
        true => arrivals.batch.slice(0, taken),
        false => arrivals.batch.take(&rows.into())?,
    };
    let versions =
        Batch::new(versions.len(), decode(&right.fields, (0..versions.len()).map(|index| versions.get(index)))?);
    let rights = right.spread(&versions.take(&picks.into())?.columns, step.inputs[1].schema.len());
    let sources = Sources { keys: &keys, sides: &[&lefts.columns, &rights], ..Sources::default() };
    cx.emit(Port::Main, lefts.rows, sources, lefts.times.clone().filter(|_| output.timed), None)?;
    Ok(taken)
}
