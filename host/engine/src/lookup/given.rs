//! What was added to each live row of a changelog.
//!
//! A service may answer otherwise by the time of a retraction, which must equal the row that it takes back.

use std::ops::Range;

use wasmill_api::{Batch, Fault, Field};
use wasmill_checkpoint::restore::PastRows;
use wasmill_plan::Input;
use wasmill_state::{Encoder, Scope, Table, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::stored::{LENGTH_BYTES, by_name, columns_by_name, locate, malformed, push_item};

const COUNT_BYTES: usize = 8;

/// An entry is a list, oldest first, as equal rows may have had several answers. Each item is a count and the
/// encoded columns, or no bytes for a row that went to `errors`.
pub(super) struct Given {
    pub table: Table,
    history: PastRows,
    /// For a row that is older than the step.
    nulls: Vec<u8>,
    list: Vec<u8>,
    items: Vec<Range<usize>>,
}

/// The key and subkey of each row's entry.
pub(super) struct Names {
    keys: Batch,
    /// Absent if the key says it all.
    identity: Option<Batch>,
}

impl Names {
    pub fn of(rows: &Batch, input: &Input, identity: &[usize]) -> Self {
        Self { keys: rows.project(&input.key), identity: (identity != input.key).then(|| rows.project(identity)) }
    }

    /// Gives a row's subkey, and puts its key in a buffer.
    pub fn encoder(&self) -> impl Fn(usize, &mut Vec<u8>) -> Option<[u8; 16]> {
        let keys = Encoder::keys(&self.keys.columns);
        let identity = self.identity.as_ref().map(|identity| Encoder::keys(&identity.columns));
        move |row, key| {
            let subkey = identity.as_ref().map(|identity| {
                identity.encode(row, key);
                xxh3_128(key).to_le_bytes()
            });
            keys.encode(row, key);
            subkey
        }
    }
}

impl Given {
    pub fn new(scope: Scope, columns: &[Field], history: PastRows) -> Self {
        let mut nulls = Vec::new();
        Encoder::values(&columns_by_name(1, &[], &[], columns)).encode(0, &mut nulls);
        Self { table: Table::new("answers", scope), history, nulls, list: Vec::new(), items: Vec::new() }
    }

    /// Notes the `answer` of a new row, or if there is none forgets a retracted row's. Adds either to `out`.
    pub fn apply(
        &mut self,
        (key, subkey): (&[u8], &[u8]),
        answer: Option<&[u8]>,
        columns: &[Field],
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let Self { table, history, nulls, list, items } = self;
        let hash = table.hash(key, subkey);
        table.fetch(hash, key, subkey)?;
        let id = table.find(hash, key, subkey);
        let stored = id.map_or(Value::plain(&[]), |id| table.store().get(id).value());
        locate(stored.bytes, items)?;
        list.clear();
        for item in &mut *items {
            let (count, mut old) = stored.bytes[item.clone()].split_at_checked(COUNT_BYTES).ok_or_else(malformed)?;
            let earlier = history.earlier.get(stored.version as usize).filter(|_| !old.is_empty());
            let converted = earlier.map(|earlier| by_name(old, earlier, columns)).transpose()?;
            old = converted.as_deref().unwrap_or(old);
            *item = push(list, count, old);
        }
        let columns_of = |item: &Range<usize>| item.start + COUNT_BYTES..item.end;
        match (answer, items.first(), items.last()) {
            (Some(answer), _, Some(last)) if list[columns_of(last)] == *answer => _ = recount(list, last, 1),
            (Some(answer), ..) => _ = push(list, &1u64.to_le_bytes(), answer),
            (None, None, _) => out.extend_from_slice(nulls),
            (None, Some(first), _) => {
                out.extend_from_slice(&list[columns_of(first)]);
                if recount(list, first, -1) == 0 {
                    list.drain(..first.end);
                }
            }
        }
        out.extend_from_slice(answer.unwrap_or_default());
        let value = Value { version: history.earlier.len() as u32, ..Value::plain(list) };
        match id {
            Some(id) if list.is_empty() => drop(table.remove(id)),
            Some(id) => table.store_mut().update(id, value),
            None if list.is_empty() => {}
            None => drop(table.insert(hash, key, subkey, value)),
        }
        Ok(())
    }
}

/// Returns where the new item lies.
fn push(list: &mut Vec<u8>, count: &[u8], answer: &[u8]) -> Range<usize> {
    let start = list.len() + LENGTH_BYTES;
    push_item(list, &[count, answer]);
    start..list.len()
}

fn recount(list: &mut [u8], item: &Range<usize>, change: i64) -> u64 {
    let bytes = list[item.start..].first_chunk_mut().expect("an item starts with its count");
    let count = u64::from_le_bytes(*bytes).saturating_add_signed(change);
    *bytes = count.to_le_bytes();
    count
}
