//! The bids of the core benchmarks. They must stay the same events as those of the Flink peer.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, TimestampMicrosecondArray};
use wasmill_engine::batch::UTC;
use wasmill_engine::fault::Fault;
use wasmill_plan::{ColumnType, SourceColumn};

use super::{Events, Generator, Run, choose};
use crate::read::position::Kind;

const BIDDERS: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Auction,
    Bidder,
    Price,
    Time,
}

#[derive(Clone)]
pub struct Bids {
    fields: Vec<Field>,
    hashes: Vec<u64>,
}

pub fn bids(events: Option<u64>, columns: &[SourceColumn]) -> Result<Generator<Bids>, Fault> {
    let offered = [
        ("auction", ColumnType::Int64, Field::Auction),
        ("bidder", ColumnType::Int64, Field::Bidder),
        ("price", ColumnType::Int64, Field::Price),
        ("ts", ColumnType::Timestamp, Field::Time),
    ];
    Ok(Generator { events: Bids { fields: choose(columns, &offered)?, hashes: Vec::new() }, count: events })
}

impl Events for Bids {
    const NAME: &str = "bids";
    const KIND: Kind = Kind::Bids;
    const MAX_ROWS: usize = 1 << 17;

    fn columns(&mut self, run: Run) -> Vec<ArrayRef> {
        self.hashes.clear();
        if self.fields.iter().any(|&field| field != Field::Time) {
            self.hashes.extend(run.numbers().map(splitmix64));
        }
        let hashes = &self.hashes;
        let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let column = |field: &Field| match field {
            Field::Auction => integers(auctions(run, hashes)),
            Field::Bidder => integers(hashes.iter().map(|hash| ((hash >> 21) % BIDDERS) as i64).collect()),
            Field::Price => integers(hashes.iter().map(|hash| i64::from(1 + (hash >> 44) as u32 % 10_000)).collect()),
            Field::Time => {
                let micros: Vec<i64> = run.numbers().map(|number| (number / 10 * 1000) as i64).collect();
                Arc::new(TimestampMicrosecondArray::from(micros).with_timezone(UTC))
            }
        };
        self.fields.iter().map(column).collect()
    }
}

/// Half of the bids go to ten hot auctions, and the rest to a thousand recent ones.
fn auctions(mut run: Run, mut hashes: &[u64]) -> Vec<i64> {
    let mut auctions = Vec::with_capacity(run.count);
    // The bases change only every 1,000 events, which leaves a loop that vectorises.
    while !hashes.is_empty() {
        let recent = run.first / 1000;
        let hot = (recent / 100 + 1) * 100;
        let count = (((recent + 1) * 1000 - run.first).div_ceil(run.step) as usize).min(hashes.len());
        auctions.extend(hashes[..count].iter().map(|&hash| {
            let pick = (hash as u32 >> 1) & 0xF_FFFF;
            let (hot, recent) = (hot + u64::from(pick % 10 * 100), recent + u64::from(pick % 1000));
            std::hint::select_unpredictable(hash & 1 == 0, hot, recent) as i64
        }));
        (hashes, run.first) = (&hashes[count..], run.first + count as u64 * run.step);
    }
    auctions
}

#[inline]
fn splitmix64(number: u64) -> u64 {
    let hash = (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = (hash ^ (hash >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    hash ^ (hash >> 31)
}
