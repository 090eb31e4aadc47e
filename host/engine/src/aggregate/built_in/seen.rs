//! `count(distinct)` where no value ever leaves. It needs no order, so values are found by their hash, and the
//! aggregates that have seen one value share its entry.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use wasmill_api::guest::CallError;
use wasmill_api::{Fault, Field};
use wasmill_state::{Encoder, Value};

use super::total::Count;
use super::{Folding, Rows, States, write_count};
use crate::aggregate::blobs::Blobs;
use crate::aggregate::sets::{Sets, Tag, count_of, shortest};

/// So many aggregates share an entry, with a bit of it each.
const SHARERS: Tag = u64::BITS as Tag;
/// A call remembers about so many integers, and passes over their repeats.
const RECENT: usize = 1024;

/// One aggregate, with the values of one call.
pub(super) struct Seen {
    counts: States<Count>,
    tag: Tag,
    /// For each row that has a value.
    cells: Vec<u32>,
    subkeys: Blobs,
    hashes: Vec<u64>,
}

impl Seen {
    pub fn new(tag: Tag) -> Self {
        let (cells, subkeys, hashes) = Default::default();
        Self { counts: States(Count, Vec::new()), tag, cells, subkeys, hashes }
    }
}

impl Folding for Seen {
    fn load(&mut self, rests: &mut [&[u8]], targets: &[u32], count: usize) -> Option<()> {
        self.counts.load(rests, targets, count)
    }

    fn add(&mut self, argument: Option<&ArrayRef>, rows: &Rows<'_>, sets: &mut Sets) -> Result<(), CallError> {
        self.cells.clear();
        self.subkeys.truncate(0);
        let Some(column) = argument else { return Ok(()) };
        let encoder = Encoder::keys(std::slice::from_ref(column));
        let (words, mut recent) = (column.as_primitive_opt::<Int64Type>(), [(usize::MAX, 0); RECENT]);
        rows.try_for_each(column.nulls(), |row, cell, _| {
            if let Some(word) = words.map(|words| words.value(row))
                && std::mem::replace(&mut recent[(word as usize ^ cell) % RECENT], (cell, word)) == (cell, word)
            {
                return Ok(());
            }
            self.cells.push(cell as u32);
            self.subkeys.push_with(|out| {
                write_count((self.tag / SHARERS).into(), out);
                encoder.append(row, out);
                // No value begins with another, so this loses nothing. Most names then fit in their entry.
                while out.pop_if(|byte| *byte == 0).is_some() {}
            });
            let subkey = self.subkeys.get(self.cells.len() - 1);
            sets.check_length(rows.keys.get(cell), subkey, "an aggregate's value", row).map_err(CallError::Failed)
        })
    }

    fn commit(&mut self, rows: &Rows<'_>, sets: &mut Sets) -> Result<(), Fault> {
        let (seen, bit) = (&mut sets.seen, 1 << (self.tag % SHARERS));
        let names =
            || self.cells.iter().zip(self.subkeys.iter()).map(|(&cell, subkey)| (rows.keys.get(cell as usize), subkey));
        self.hashes.clear();
        self.hashes.extend(names().map(|(key, subkey)| seen.hash(key, subkey)));
        for (index, ((key, subkey), &hash)) in names().zip(&self.hashes).enumerate() {
            seen.prefetch_ahead(&self.hashes, index);
            let id = match seen.find(hash, key, subkey) {
                None => seen.fetch(hash, key, subkey)?,
                found => found,
            };
            let bits = id.map_or(0, |id| count_of(seen.store().get(id)));
            if bits & bit == 0 {
                self.counts.1[self.cells[index] as usize] += 1;
                let bits = (bits | bit).to_le_bytes();
                match id {
                    Some(id) => seen.store_mut().update(id, Value::plain(shortest(&bits))),
                    None => _ = seen.insert(hash, key, subkey, Value::plain(shortest(&bits))),
                }
            }
        }
        Ok(())
    }

    fn write(&self, cell: usize, out: &mut Vec<u8>) {
        self.counts.write(cell, out);
    }

    fn finish(&self, field: &Field) -> Result<ArrayRef, CallError> {
        self.counts.finish(field)
    }
}
