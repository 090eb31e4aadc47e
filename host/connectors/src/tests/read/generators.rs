use super::resume::assert_resumes_anywhere;
use super::*;
use crate::generators::{Generated, NexmarkTable};

fn generator(generated: Generated, declared: &str) -> Result<Arc<dyn Source>, Fault> {
    generated.source(&columns(declared))
}

/// The peer's definition of a bid, one event at a time.
fn bid(number: u64) -> String {
    let mut hash = (number + 1).wrapping_mul(0x9E3779B97F4A7C15);
    for (shift, factor) in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)] {
        hash = (hash ^ (hash >> shift)).wrapping_mul(factor);
    }
    let (base, pick) = (number / 1000, (hash >> 1) & 0xFFFFF);
    let auction = if hash & 1 == 0 { (base / 100 + 1 + pick % 10) * 100 } else { base + pick % 1000 };
    format!("{auction}|{}|{}|@{}", (hash >> 21) % 1_000_000, 1 + (hash >> 44) % 10_000, number / 10 * 1000)
}

#[test]
fn bids_are_the_peers_events_dealt_in_turn() {
    let declared = "auction:int64 bidder:int64 price:int64 ts:timestamp";
    let source = generator(Generated { table: None, events: Some(102_001) }, declared).unwrap();
    let expected: Vec<_> = (0..3).flat_map(|first| (first..102_001).step_by(3)).map(bid).collect();
    assert!(read_all(&*source, 3).unwrap().rows == expected);
    assert_eq!(source.splits(5, &["1/2"]).unwrap(), ["0/2", "1/2"]);
    assert_resumes_anywhere(&*generator(Generated { table: None, events: Some(20) }, "price:int64").unwrap(), 3);
    assert_fault(generator(Generated { table: None, events: None }, "ts:int64"), FaultKind::Refused, "as timestamp");
}

#[test]
fn nexmark_tables_share_the_events_at_any_parallelism() {
    let tables = [
        (NexmarkTable::Person, "id:int64 name:string date_time:timestamp", 3),
        (NexmarkTable::Auction, "id:int64 expires:timestamp item_name:string", 8),
        (NexmarkTable::Bid, "auction:int64 url:string", 92),
    ];
    for (table, declared, count) in tables {
        let source = generator(Generated { table: Some(table), events: Some(103) }, declared).unwrap();
        let [mut alone, mut divided] = [1, 4].map(|parallelism| read_all(&*source, parallelism).unwrap().rows);
        if table == NexmarkTable::Person {
            assert_eq!(alone[0], "1000|vicky noris|@1436918400000000");
        }
        alone.sort();
        divided.sort();
        assert_eq!((alone.len(), alone), (count, divided));
        assert_resumes_anywhere(&*source, 2);
    }
}
