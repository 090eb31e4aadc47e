//! The batch that a session is filling, and the position after it.

use wasmill_api::{Batch, Fault, Reject, RejectKind, change};
use wasmill_formats::value::BatchBuilder;

use super::position::Position;
use super::selection::Selection;

/// A batch ends once this much has been read for it.
const BATCH_BYTES: usize = 4 << 20;

pub struct Rows {
    pub builder: BatchBuilder,
    pub position: Position,
    /// What the server has sent for it.
    pub bytes: usize,
    rejects: Vec<Reject>,
    table: String,
}

/// What a session hands to its reader.
pub struct Piece {
    pub batch: Batch,
    pub rejects: Vec<Reject>,
    pub position: Position,
}

impl Piece {
    pub fn is_empty(&self) -> bool {
        self.batch.rows == 0 && self.rejects.is_empty()
    }
}

impl Rows {
    pub fn new(selection: &Selection, position: Position) -> Result<Self, Fault> {
        let table = selection.relation.name.clone();
        Ok(Self { builder: selection.builder()?, position, bytes: 0, rejects: Vec::new(), table })
    }

    #[inline]
    pub fn records(&self) -> usize {
        self.builder.count + self.rejects.len()
    }

    #[inline]
    pub fn is_full(&self, most: usize) -> bool {
        self.records() >= most || self.bytes >= BATCH_BYTES || self.builder.is_full()
    }

    /// Ends a row, with null in the columns that got no value.
    #[inline]
    pub fn end(&mut self, kind: u8) {
        let BatchBuilder { changes, count, .. } = &mut self.builder;
        if kind != change::INSERT || !changes.is_empty() {
            changes.resize(*count, change::INSERT);
            changes.push(kind);
        }
        self.builder.end_row();
    }

    /// Forgets all but so many rows.
    pub fn undo(&mut self, count: usize) {
        self.builder.truncate(count);
    }

    #[cold]
    pub fn reject(&mut self, error: String, raw: Option<Vec<u8>>) {
        let location = Some(locate(&self.table, &self.position));
        self.rejects.push(Reject { kind: RejectKind::Decode, error, location, record: None, raw });
    }

    pub fn finish(&mut self) -> Result<Piece, Fault> {
        self.bytes = 0;
        let (batch, rejects) = (self.builder.finish()?, std::mem::take(&mut self.rejects));
        Ok(Piece { batch, rejects, position: self.position.clone() })
    }
}

/// Names the origin of the rows at a position.
pub fn locate(table: &str, position: &Position) -> String {
    if position.scan.is_some() { format!("{table}, in its snapshot") } else { format!("{table} at {}", position.lsn) }
}
