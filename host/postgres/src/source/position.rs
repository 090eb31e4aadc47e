//! How far a table has been read, as checkpoints store it.
//!
//! The rows given so far add up to the table as it was at `lsn` and `changes`. During the snapshot that holds for the
//! keys that [`Scan`] has covered, and no row with another key has been given, unless it overwrites them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmill_api::Fault;

use super::pgoutput::Lsn;
use super::shape::Shape;

/// The values of a row's key, as the server writes them.
pub type Key = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Position {
    /// Absent until the slot is made, and if there is none.
    pub origin: Option<Origin>,
    /// Every transaction whose commit starts before this has been read.
    pub lsn: Lsn,
    /// So have this many changes of the one whose commit starts there.
    pub changes: u64,
    /// Absent once the snapshot is complete.
    pub scan: Option<Scan>,
    /// Each column that the job has read, as it first knew it.
    pub columns: Arc<Vec<Known>>,
    /// The table as those rows have it. Absent until the first look, and if there is no slot.
    pub shape: Option<Arc<Shape>>,
}

/// What gives a position its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The server's system identifier.
    pub system: u64,
    pub table: u32,
    /// The catalog's entry that puts the table in the publication. Leaving it and coming back makes another.
    pub membership: u32,
}

/// How far the snapshot has got, in the order of the table's key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// The numbers of that key's columns.
    pub order: Vec<i16>,
    /// The key of the last row given.
    pub last: Option<Key>,
    /// Earlier keys whose rows have yet to be given: they have moved there, and their large values are not in the log.
    pub owed: BTreeSet<Key>,
    /// The later keys have rows from an earlier reading. They still get their deletes, and this one replaces the rest.
    #[serde(default)]
    pub overwrites: bool,
}

impl Scan {
    pub fn has_given_rows(&self) -> bool {
        self.last.is_some() || self.overwrites
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub number: i16,
    /// In the table.
    pub name: String,
    /// In the job.
    pub field: String,
}

impl Position {
    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        serde_json::from_slice(bytes)
            .map_err(|error| Fault::lasting(format!("its stored position is damaged: {error}")))
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a position has text for keys")
    }

    /// Notes that every transaction before `lsn` has been read.
    pub fn reach(&mut self, lsn: Lsn) {
        if lsn > self.lsn {
            (self.lsn, self.changes) = (lsn, 0);
        }
    }
}
