//! Brings the rows of an interrupted snapshot up to the moment at which its rest is read.
//!
//! The changes in between count only for the keys that it has covered, since the rest shows all others. Only the server
//! knows its types' order, so it is asked which those are.

use std::collections::BTreeSet;
use std::time::Duration;

use super::changes::Decoder;
use super::pgoutput::{self, Lsn, Message, Parser};
use super::position::Key;
use super::selection::Gives;
use super::session::Session;
use super::stream::Stream;
use crate::connection::{Connection, Error, literal};

/// The most messages, and the most bytes of them, that one query is about.
const HELD_MESSAGES: usize = 2048;
const HELD_BYTES: usize = 4 << 20;

/// The most keys that a position owes. Past that the snapshot starts again.
const MAX_OWED: usize = 16_384;

/// Those among some keys that the snapshot has passed.
pub type Covered = BTreeSet<Key>;

impl Session<'_> {
    /// Reads the transactions before `until`, which are those that the transaction of `snapshot` sees.
    pub fn catch_up(&mut self, snapshot: &mut Connection, until: Lsn) -> Result<(), Error> {
        let selection = &self.reading.selection;
        let mut stream = self.start_stream(self.reading.server.connect_for_replication()?)?;
        let (mut decoder, mut parser) = (Decoder::new(selection), Parser::default());
        loop {
            let held = self.hold(&mut stream)?;
            let mut keys = BTreeSet::new();
            for payload in &held {
                match (parser.parse(payload)?, &decoder.layout) {
                    (Message::Begin(commit), _) if commit >= until => break,
                    (Message::Change(oid, change), Some(layout)) if oid == selection.relation.oid => {
                        keys.extend(layout.keys(&change)?.into_iter().flatten());
                    }
                    _ => {}
                }
            }
            let covered = self.covered(snapshot, keys)?;
            for payload in &held {
                self.apply(&mut decoder, &mut parser, payload, Some(&covered))?;
                if let Some(scan) = self.rows.position.scan.as_mut().filter(|scan| scan.owed.len() > MAX_OWED) {
                    if selection.gives != Gives::Table {
                        let message =
                            "too many rows have changed their keys during the snapshot; start over with --fresh";
                        return Err(Error::lasting(message));
                    }
                    (scan.last, scan.overwrites) = (None, false);
                    decoder.truncate(&mut self.rows);
                    self.rows.position.reach(until);
                }
                if self.rows.position.lsn >= until {
                    // Nothing commits between the two. The next stream starts at the earlier.
                    self.rows.position.lsn = until;
                    self.hand_over(Some(&mut stream))?;
                    return stream.connection.end_copy().map(drop);
                }
                self.hand_over_if_full(Some(&mut stream))?;
            }
            self.hand_over(Some(&mut stream))?;
        }
    }

    /// The next messages. The table's changes among them have one layout.
    fn hold(&mut self, stream: &mut Stream<'_>) -> Result<Vec<Vec<u8>>, Error> {
        let (mut held, mut bytes) = (Vec::<Vec<u8>>::new(), 0);
        while held.len() < HELD_MESSAGES
            && bytes < HELD_BYTES
            && !held.last().is_some_and(|it| pgoutput::is_relation(it))
        {
            let Some(payload) = stream.next(Duration::from_millis(if held.is_empty() { 100 } else { 1 }))? else {
                break;
            };
            bytes += payload.len();
            held.push(payload.to_vec());
        }
        Ok(held)
    }

    fn covered(&self, connection: &mut Connection, keys: BTreeSet<Key>) -> Result<Covered, Error> {
        let last = self.rows.position.scan.as_ref().and_then(|scan| scan.last.as_ref());
        let Some(last) = last.filter(|_| !keys.is_empty()) else { return Ok(Covered::new()) };
        let selection = &self.reading.selection;
        let row = |(number, key): (usize, &Key)| {
            format!("({number}, {})", Vec::from_iter(key.iter().map(|value| literal(value))).join(", "))
        };
        let passed = connection.query(&format!(
            "SELECT column1 FROM (VALUES {}) keys WHERE ({}) <= ({})",
            Vec::from_iter(keys.iter().enumerate().map(row)).join(", "),
            selection.as_key((2..).map(|column| format!("column{column}"))),
            selection.key_values(last)
        ))?;
        let passed: BTreeSet<usize> = passed.iter().filter_map(|row| row.number(0)).collect();
        Ok(keys.into_iter().enumerate().filter(|(number, _)| passed.contains(number)).map(|(_, key)| key).collect())
    }
}
