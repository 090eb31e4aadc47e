//! The rig must measure the same work whichever parts it swaps.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const TARGET: &str = "wasm32-unknown-unknown";
const TO_FILES: [&str; 4] = ["--set", "sink.out.type=file", "--set", "sink.out.path=out"];

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A job file in a temporary folder, with its modules beside it.
struct Job(TempDir);

impl Job {
    fn new(text: &str) -> Self {
        let job = Self(tempfile::tempdir().unwrap());
        fs::write(job.path("job.toml"), text).unwrap();
        job
    }

    fn nexmark(query: &str, guests: &[&str]) -> Self {
        let text = fs::read_to_string(checkout(&format!("benches/nexmark/{query}.toml"))).unwrap();
        let text = text.replace("../../target/bench-guests/", "");
        Self::new(&text.replace("type = \"nexmark\"", "type = \"nexmark\"\nevents = 10000"))
            .with_guests("benches/guests", guests)
    }

    fn with_guests(self, workspace: &str, names: &[&str]) -> Self {
        if names.is_empty() {
            return self;
        }
        let built = Command::new(checkout("scripts/guest-cargo"))
            .current_dir(checkout(workspace))
            .args(["build", "--locked", "--release", "--target", TARGET])
            .args(names.iter().flat_map(|name| ["--package", name]))
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let folder = std::env::var_os("GUEST_TARGET_DIR").map_or_else(|| checkout("target/guests"), PathBuf::from);
        for name in names {
            let core = fs::read(folder.join(format!("{TARGET}/release/{}.wasm", name.replace('-', "_")))).unwrap();
            fs::write(self.path(&format!("{name}.wasm")), wasmill_sandbox::componentize(&core).unwrap()).unwrap();
        }
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn attempt(&self, arguments: &[&str]) -> Output {
        let mut rig = Command::new(env!("CARGO_BIN_EXE_wasmill-rig"));
        rig.arg(self.path("job.toml")).args(arguments).env("WASMILL_CACHE", self.path("cache")).output().unwrap()
    }

    fn report(&self, arguments: &[&str]) -> Value {
        let output = self.attempt(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The sorted rows of the sink `out`, which the report must have counted.
    fn rows(&self, arguments: &[&str]) -> Vec<String> {
        let report = self.report(&[arguments, &TO_FILES].concat());
        let files = fs::read_dir(self.path("out")).unwrap().map(|entry| entry.unwrap().path());
        let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        let text: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
        fs::remove_dir_all(self.path("out")).unwrap();
        let mut rows: Vec<_> = text.lines().map(str::to_owned).collect();
        rows.sort();
        assert!(!rows.is_empty() && report["results"] == rows.len(), "{} rows, but {report}", rows.len());
        rows
    }
}

#[test]
fn native_windows_and_timers_give_the_sandboxs_rows() {
    let job = Job::nexmark("q5", &["count", "q5-hottest"]);
    assert_eq!(job.rows(&["--laps", "8", "--native"]), job.rows(&["--laps", "8"]));
}

#[test]
fn native_maps_give_the_sandboxs_rows() {
    let job = Job::new(
        "parallelism = 1
        source.orders = { type = 'file', path = 'orders.csv', columns = { id = 'string', op = 'string', name = 'string', amount = 'int64' } }
        operator.ledger = { input = 'orders', key-by = ['id'], module = 'ledger.wasm', config = { label = '', big = 0 } }
        sink.out = { input = 'ledger' }",
    );
    let job = job.with_guests("tests/conformance/rust", &["ledger"]);
    // More than a batch, so that later calls read what earlier ones stored.
    let ops = ["put", "get", "put", "before", "put", "remove", "sum", "add", "put", "get", "list"];
    let orders = (0..10_000).map(|n| format!("k{},{},n{},{}\n", n % 199, ops[n % ops.len()], n % 13, n % 7));
    fs::write(job.path("orders.csv"), format!("id,op,name,amount\n{}", orders.collect::<String>())).unwrap();
    assert_eq!(job.rows(&["--native"]), job.rows(&[]));
}

#[test]
fn results_leave_out_rows_that_were_taken_back() {
    // Each sale revises the average of one of five categories.
    let report = Job::nexmark("q4", &["q4-sales", "q4-average"]).report(&["--laps", "2", "--native"]);
    assert_eq!((&report["rows"], &report["results"]), (&(2 * 9800).into(), &5.into()));
}

#[test]
fn a_sum_leaves_out_rows_that_were_taken_back() {
    for (query, column) in [("q12", "bid_count"), ("q17", "total_bids")] {
        let report = Job::nexmark(query, &[]).report(&["--laps", "3", "--sum", column]);
        assert_eq!((&report["rows"], &report["results"]), (&(3 * 9200).into(), &(3 * 9200).into()), "{query}");
    }
}

#[test]
fn other_sources_are_read_once_beside_the_laps() {
    let report = Job::nexmark("q13", &[]).report(&["--laps", "2"]);
    assert_eq!((&report["rows"], &report["results"]), (&(2 * 9200 + 1).into(), &(2 * 9200).into()));
}

#[test]
fn the_second_lap_is_the_first_with_later_ids_and_times() {
    // 10,000 events hold 200 people and 600 auctions, and last a second.
    let tables = [
        ("person", "'id', 'name'", &[("id", 200)][..]),
        ("auction", "'id', 'seller', 'category', 'expires'", &[("id", 600), ("seller", 200)]),
        ("bid", "'auction', 'bidder', 'price'", &[("auction", 600), ("bidder", 200)]),
    ];
    for (table, columns, id_shifts) in tables {
        let job = Job::new(&format!(
            "parallelism = 3
            source.events = {{ type = 'nexmark', table = '{table}', events = 10000 }}
            sink.out = {{ input = 'events', select = [{columns}, 'date_time'] }}"
        ));
        let first_lap = job.rows(&[]);
        let second_lap = first_lap.iter().map(|row| {
            let mut row: Value = serde_json::from_str(row).unwrap();
            for (column, shift) in id_shifts {
                row[column] = (row[column].as_i64().unwrap() + shift).into();
            }
            for column in ["date_time", "expires"] {
                row.get_mut(column).into_iter().for_each(|time| *time = a_second_after(time.as_str().unwrap()).into());
            }
            row.to_string()
        });
        let mut expected: Vec<_> = second_lap.chain(first_lap.clone()).collect();
        expected.sort();
        assert!(job.rows(&["--laps", "2"]) == expected, "the laps of {table} differ");
    }
}

/// For a time early in the generator's first minute.
fn a_second_after(time: &str) -> String {
    let (minute, rest) = time.rsplit_once(':').unwrap();
    format!("{minute}:{:02}{}", rest[..2].parse::<u8>().unwrap() + 1, &rest[2..])
}

#[test]
fn a_source_that_cannot_be_replayed_is_refused() {
    let uneven = "type = 'nexmark', table = 'bid', events = 51";
    for (source, cause) in [("type = 'bids'", "`nexmark`"), (uneven, "step `in`: `events` is the length of a lap")] {
        let job = Job::new(&format!("source.in = {{ {source} }}\nsink.out = {{ input = 'in', type = 'discard' }}"));
        let output = job.attempt(&["--laps", "1"]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{message}");
    }
}
