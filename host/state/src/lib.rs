//! Keys, keyed state, timers and their snapshot format for wasmill.
//!
//! Every kind of state is a [`Store`] of entries, which tracks changes and takes snapshots, under an
//! index that suits it: [`Table`], [`Maps`], [`Ranked`] or [`Timers`]. Given a [`Disk`], a store is a cache:
//! its owner fetches entries before it uses them, and evicts them all when memory is short.
//!
//! ```
//! use wasmill_state::{KeyGroups, Scope, Table, Value, records};
//!
//! let mut totals = Table::new("totals", Scope::keyed(KeyGroups::new(1), 0, 1));
//! let id = totals.insert(totals.hash(b"JFK", &[]), b"JFK", &[], Value::plain(&[1]));
//! totals.store_mut().seal(false);
//! totals.store_mut().update(id, Value::plain(&[2]));
//!
//! let delta = totals.store_mut().take_snapshot(usize::MAX).unwrap();
//! let record = records(&delta.runs[0]).next().unwrap().unwrap();
//! assert_eq!(record.value, Some(Value::plain(&[1])));
//! ```

mod columns;
mod disk;
mod hasher;
mod index;
mod key;
mod log;
mod maps;
mod ordered;
mod prefetch;
mod queue;
mod ranked;
mod record;
mod small;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod timers;

pub use columns::{Encoder, MAX_ROWS, Slots, decode, long_keys, too_long};
pub use disk::{
    Disk, DiskAgenda, DiskError, DiskResult, LocalDisk, MAX_KEY_BYTES, Order, Overflow, SimulatedDisk, Tape,
    sort_for_disk,
};
pub use hasher::{KeyHasher, Keys};
pub use index::{PREFETCH_FROM_ENTRIES, PREFETCH_RUN};
pub use key::{KeyGroups, hash_key, map_word_hashes};
pub use log::Spool;
pub use maps::Maps;
pub use prefetch::prefetch;
pub use queue::TimeQueue;
pub use ranked::{Hashed, Place, Ranked};
pub use record::{Malformed, NEVER, Record, Value, latest, merge, records};
pub use small::{Small, append_bytes, same_bytes};
pub use store::{Delta, ENTRY_OVERHEAD_BYTES, Entry, EntryId, Scope, Store, Sweep};
pub use table::Table;
pub use timers::{Timer, Timers};
