//! An aggregate that sums the column `n`, in accumulators of decimal text.
//!
//! It fails on a negative row and panics on an accumulator that is not a number. Every call sleeps
//! for 20 ms, so that its time can be told from the boundary's. Version 0 kept its sums in hexadecimal.

use buffers::{Column, column, i64s, texts, u32s};
use exports::wasmill::operator::{aggregate, migrate, setup};
use wasmill::operator::types::{Failure, Field};

wit_bindgen::generate!({ path: "../../../wit", world: "migrating-aggregator" });
export!(Sum);

struct Sum;

impl setup::Guest for Sum {
    fn describe(_: String, _: Vec<setup::Input>) -> Result<setup::Manifest, String> {
        let fields = vec![Field { name: "sum".into(), type_: "int64".into() }];
        let (name, kind) = (String::from("sum"), "value".into());
        Ok(setup::Manifest {
            reads: vec![vec!["n".into()]],
            outputs: vec![setup::Output {
                name: "".into(),
                fields,
                keeps: "key".into(),
                primary_key: vec![],
                traits: vec![],
            }],
            states: vec![setup::State {
                name,
                kind,
                version: 1,
                reads_versions: vec![],
                migrates_versions: vec![0],
                ttl_micros: None,
                traits: vec![],
            }],
            traits: vec![],
        })
    }

    fn open(_: String, _: setup::Context) -> Result<(), String> {
        Ok(())
    }
}

#[inline(never)]
fn sums(accumulators: &Column) -> Vec<i64> {
    wasip2::clocks::monotonic_clock::subscribe_duration(20_000_000).block();
    texts(accumulators).into_iter().map(|text| text.map_or(0, |text| text.parse().unwrap())).collect()
}

impl aggregate::Guest for Sum {
    fn add(_: u32, columns: Vec<Column>, slots: Vec<u8>, accumulators: Column) -> Result<Column, Failure> {
        let mut sums = sums(&accumulators);
        for (row, (n, slot)) in i64s(&columns[0][1]).into_iter().zip(u32s(&slots)).enumerate() {
            if n < 0 {
                return Err(Failure { message: "negative".into(), row: Some(row as u32) });
            }
            sums[slot] += n;
        }
        Ok(column(sums.iter().map(i64::to_string)))
    }

    fn merge(parts: Column, targets: Vec<u8>, count: u32) -> Result<Column, Failure> {
        let mut merged = vec![0; count as usize];
        sums(&parts).into_iter().zip(u32s(&targets)).for_each(|(part, target)| merged[target] += part);
        Ok(column(merged.iter().map(i64::to_string)))
    }

    fn finish(accumulators: Column) -> Result<Vec<Column>, Failure> {
        Ok(vec![vec![vec![], sums(&accumulators).into_iter().flat_map(i64::to_le_bytes).collect()]])
    }
}

/// Some values are commands to break the rules.
impl migrate::Guest for Sum {
    fn migrate(state: u32, from_version: u32, values: Column) -> Result<Column, Failure> {
        assert_eq!((state, from_version), (0, 0));
        wasip2::clocks::monotonic_clock::subscribe_duration(20_000_000).block();
        let mut migrated = Vec::new();
        for (row, text) in texts(&values).into_iter().flatten().enumerate() {
            match (&*text, i64::from_str_radix(&text, 16)) {
                ("skip", _) => {}
                ("null", _) => return Ok(vec![vec![0], vec![0; 8], vec![]]),
                ("grow", _) => migrated.push("0".repeat(2 << 20)),
                (_, Ok(sum)) => migrated.push(sum.to_string()),
                (_, Err(error)) => return Err(Failure { message: error.to_string(), row: Some(row as u32) }),
            }
        }
        Ok(column(migrated))
    }
}
