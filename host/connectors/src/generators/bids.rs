//! The bids of the core benchmarks. They must stay the same events as those of the Flink peer.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, TimestampMicrosecondArray};
use wasmill_api::{ColumnType, Fault, SourceColumn, UTC};
use wasmill_formats::position::Kind;

use super::{Events, Generator, Offer, Run, choose};

const BIDDERS: u64 = 1_000_000;
const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Clone, Copy)]
pub(super) enum Field {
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

pub(super) const COLUMNS: &[Offer<Field>] = &[
    ("auction", ColumnType::Int64, Field::Auction),
    ("bidder", ColumnType::Int64, Field::Bidder),
    ("price", ColumnType::Int64, Field::Price),
    ("ts", ColumnType::Timestamp, Field::Time),
];

pub(super) fn bids(events: Option<u64>, columns: &[SourceColumn]) -> Result<Generator<Bids>, Fault> {
    Ok(Generator { events: Bids { fields: choose(columns, COLUMNS)?, hashes: Vec::new() }, count: events })
}

impl Events for Bids {
    const NAME: &str = "bids";
    const KIND: Kind = Kind::Bids;
    const MAX_ROWS: usize = 1 << 17;

    fn columns(&mut self, run: Run) -> Vec<ArrayRef> {
        let array = |(field, values): (&Field, Vec<i64>)| match field {
            Field::Time => Arc::new(TimestampMicrosecondArray::from(values).with_timezone(UTC)) as ArrayRef,
            _ => Arc::new(Int64Array::from(values)),
        };
        self.fields.iter().zip(compute(&self.fields, run, &mut self.hashes)).map(array).collect()
    }
}

/// Most of the time goes on products that only AVX2 and its successor do several at once. It has plain loops, since
/// iterator adapters might be compiled apart from the caller and its features.
#[multiversion::multiversion(targets("x86_64+avx512dq", "x86_64+avx2"))]
fn compute(fields: &[Field], run: Run, hashes: &mut Vec<u64>) -> Vec<Vec<i64>> {
    hashes.resize(run.count, 0);
    let mut seed = (run.first + 1).wrapping_mul(GOLDEN_GAMMA);
    for hash in hashes.iter_mut() {
        *hash = splitmix64(seed);
        seed = seed.wrapping_add(run.step.wrapping_mul(GOLDEN_GAMMA));
    }
    let mut columns = vec![Vec::new(); fields.len()];
    for (field, values) in fields.iter().zip(&mut columns) {
        values.resize(run.count, 0);
        match field {
            Field::Auction => auctions(run, hashes, values),
            Field::Bidder => fill(values, hashes, |hash| (hash >> 21) % BIDDERS),
            Field::Price => fill(values, hashes, |hash| (1 + (hash >> 44) as u32 % 10_000).into()),
            Field::Time => {
                for (value, index) in values.iter_mut().zip(0..) {
                    *value = ((run.first + index * run.step) / 10 * 1000) as i64;
                }
            }
        }
    }
    columns
}

#[inline(always)]
fn fill(values: &mut [i64], hashes: &[u64], of_hash: impl Fn(u64) -> u64) {
    for (value, &hash) in values.iter_mut().zip(hashes) {
        *value = of_hash(hash) as i64;
    }
}

/// Half of the bids go to ten hot auctions, and the rest to a thousand recent ones.
#[inline(always)]
fn auctions(run: Run, hashes: &[u64], values: &mut [i64]) {
    let mut done = 0;
    // The bases change only every 1,000 events, which leaves a loop that vectorises.
    while done < run.count {
        let number = run.first + done as u64 * run.step;
        let recent = number / 1000;
        let hot = (recent / 100 + 1) * 100;
        let end = run.count.min(done + ((recent + 1) * 1000 - number).div_ceil(run.step) as usize);
        fill(&mut values[done..end], &hashes[done..end], |hash| {
            let pick = (hash as u32 >> 1) & 0xF_FFFF;
            let (hot, recent) = (hot + u64::from(pick % 10 * 100), recent + u64::from(pick % 1000));
            std::hint::select_unpredictable(hash & 1 == 0, hot, recent)
        });
        done = end;
    }
}

#[inline(always)]
fn splitmix64(seed: u64) -> u64 {
    let hash = (seed ^ (seed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    hash ^ (hash >> 31)
}
