//! Keys, chains and exchanges.

use std::collections::BTreeSet;

use super::*;
use crate::harness::{NULL, Sim};

#[test]
fn a_key_goes_to_the_subtask_that_owns_its_group() {
    let rows = || (0..200).chain([NULL]).map(|key| Row { key, ..at(0) });
    for (parallelism, groups) in [(3, 128), (4, 7), (5, 5)] {
        let keys = format!("parallelism = {parallelism}; max-parallelism = {groups}");
        let committed = Sim::finished(&keyed_job(&keys, Split::file(rows()), "", counter())).committed("out");
        let owner = |key: i64| {
            let encoded = if key == NULL { vec![0] } else { [&[1][..], &key.to_le_bytes()].concat() };
            (xxhash_rust::xxh3::xxh3_64(&encoded) % groups * parallelism / groups) as usize
        };
        let placed = sorted(committed.iter().map(|row| (row.number("key"), row.subtask)));
        assert_eq!(placed, sorted(rows().map(|row| (row.key, owner(row.key)))));
    }
}

#[test]
fn steps_chain_only_over_a_sole_forward_edge_at_equal_parallelism() {
    let cases = [
        ("", "input = 'in'", 1),
        ("chain = false", "input = 'in'", 2),
        ("", "input = 'in'; chain = false", 2),
        ("", "input = { from = 'in', exchange = 'forward' }; parallelism = 3", 2),
        ("", "input = { from = 'in', exchange = 'rebalance' }", 2),
        ("", BY_KEY, 2),
        ("", "input = ['in', 'in']", 2),
    ];
    for (source, sink, chains) in cases {
        let file = JobFile::new("parallelism = 2").source("in", Split::file(numbered(0..9)), source).sink("out", sink);
        assert_eq!(file.plan().physical.chains.len(), chains, "{source}; {sink}");
        let ids: BTreeSet<i64> = column(&Sim::finished(&file).committed("out"), "id").into_iter().collect();
        assert_eq!(ids, (0..9).collect(), "{source}; {sink}");
    }
}

#[test]
fn a_keys_rows_keep_their_order_through_batching_recovery_and_rescaling() {
    let file =
        keyed_job(&format!("{OFTEN}; buffer = '1KiB'"), Split::file(numbered(0..900)), "rate = 10000", counter());
    let mut sim = Sim::of(&file);
    for (parallelism, batch_rows) in [(3, 1), (2, 64), (5, 7), (1, 8192)] {
        sim.run_checkpoints(1);
        sim.run_to(sim.now() + ms(4));
        sim.start(&file.clone().set(format!("parallelism={parallelism}")).batch_rows(batch_rows));
    }
    sim.finish();
    let committed = sim.committed("out");
    assert_counted(&committed, 900);
    for key in 0..7 {
        assert!(committed.iter().filter(|row| row.number("key") == key).map(|row| row.number("id")).is_sorted());
    }
}

/// For each producer, the consumers that got its rows; and the number of rows in all.
fn routes(exchange: &str, producers: i64, consumers: usize) -> (Vec<Vec<usize>>, usize) {
    let splits = (0..producers).map(|index| Split::file(numbered(index * 100..index * 100 + 24))).collect();
    let file = JobFile::new("forward-mismatch = 'keep-forward'")
        .source("in", Script { splits, ..Script::default() }, &format!("parallelism = {producers}"))
        .sink("out", &format!("input = {{ from = 'in', exchange = '{exchange}' }}; parallelism = {consumers}"));
    let committed = Sim::finished(&file).committed("out");
    let reached = |producer| {
        let rows = committed.iter().filter(|row| row.number("id") / 100 == producer);
        rows.map(|row| row.subtask).collect::<BTreeSet<_>>().into_iter().collect()
    };
    ((0..producers).map(reached).collect(), committed.len())
}

#[test]
fn each_exchange_reaches_the_consumers_that_it_should() {
    assert_eq!(routes("forward", 2, 4), (vec![vec![0], vec![2]], 48));
    assert_eq!(routes("forward", 3, 2), (vec![vec![0], vec![0], vec![1]], 72));
    assert_eq!(routes("rescale", 2, 4), (vec![vec![0, 1], vec![2, 3]], 48));
    assert_eq!(routes("rescale", 4, 2), (vec![vec![0], vec![0], vec![1], vec![1]], 96));
    assert_eq!(routes("rebalance", 2, 3), (vec![vec![0, 1, 2]; 2], 48));
    assert_eq!(routes("broadcast", 2, 3), (vec![vec![0, 1, 2]; 2], 144));
}
