//! The saver around a guest that is not Wasm, so that every kind of call can be made to fail.

use std::borrow::Cow;
use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};
use std::{fs, iter};

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use tempfile::TempDir;
use wasmill_api::guest::{Call, CallError, Clocks, Due, Effects, Failure, Guest, Keyed, MapReader, Module, Scan};
use wasmill_api::{ColumnType, Field, RejectKind, Text, TimeDomain};
use wasmill_plan::{InputDescription, Manifest, ModuleCall, StateKind, StateManifest};

use super::cells::{Column, Hex};
use super::folder::{FailedCalls, MAX_FILES};
use super::maps::{Playback, Recorder, SavedMap};
use super::record::{Function, Given, Record, State};
use super::{file, fit, saver};

/// Fails every call on its row, after reading the entry `k0001` of state 1. It migrates by adding a `+`.
#[derive(Clone, Default)]
struct Failing {
    row: Option<usize>,
    calls: Arc<AtomicUsize>,
}

impl Failing {
    fn fail<T>(&self) -> Result<T, CallError> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        Err(CallError::Failed(Failure { kind: RejectKind::Error, message: "no hunter2".into(), row: self.row }))
    }
}

impl Module for Failing {
    fn guest(&self, _: usize, _: usize) -> Box<dyn Guest> {
        Box::new(self.clone())
    }
}

impl Guest for Failing {
    fn process(&mut self, _: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        maps.get(1, 0, b"k0001");
        self.fail()
    }

    fn fire(&mut self, _: &Due<'_>, _: &dyn MapReader) -> Result<Effects, CallError> {
        self.fail()
    }

    fn add(&mut self, _: &[ArrayRef], _: &[u32], _: &BinaryArray) -> Result<BinaryArray, CallError> {
        self.fail()
    }

    fn merge(&mut self, _: &BinaryArray, _: &[u32], _: usize) -> Result<BinaryArray, CallError> {
        self.fail()
    }

    fn finish(&mut self, _: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        self.fail()
    }

    fn migrate(&mut self, _: usize, _: u32, values: &BinaryArray) -> Result<BinaryArray, CallError> {
        match self.row {
            Some(_) => self.fail(),
            None => Ok(BinaryArray::from_iter_values(values.iter().flatten().map(|value| [value, b"+"].concat()))),
        }
    }

    fn take_guest_time(&mut self) -> Duration {
        Duration::ZERO
    }
}

fn hex(text: &str) -> Hex {
    Hex(text.into())
}

fn bytes(values: &[&str]) -> BinaryArray {
    BinaryArray::from_iter_values(values)
}

fn cells(column: &Column) -> Vec<Hex> {
    column.cells.iter().flatten().cloned().collect()
}

/// A value state, and a map with the keys `k0000` and up.
fn states(entries: usize, value_bytes: usize) -> Vec<State> {
    let entries = (0..entries).map(|index| (hex(&format!("k{index:04}")), Hex(vec![7; value_bytes]))).collect();
    let map =
        State { name: "seen".into(), kind: StateKind::Map, map: SavedMap { entries, known: None }, ..State::default() };
    vec![State { name: "total".into(), ..State::default() }, map]
}

fn module_call() -> ModuleCall {
    let state = |state: State| StateManifest { name: state.name, kind: state.kind, ..StateManifest::default() };
    let (fields, key) = (vec![Field::new("word", ColumnType::String)], vec![Field::new("id", ColumnType::String)]);
    ModuleCall {
        inputs: vec![InputDescription {
            name: "input".into(),
            fields,
            key,
            timed: true,
            changelog: false,
            broadcast: false,
        }],
        manifest: Manifest {
            reads: vec![vec!["word".into()]],
            states: states(0, 0).into_iter().map(state).collect(),
            ..Manifest::default()
        },
        ..ModuleCall::default()
    }
}

struct Bench {
    folder: TempDir,
    failing: Failing,
    guest: Box<dyn Guest>,
    maps: Vec<State>,
}

impl Bench {
    /// Its module has the secret `hunter2`.
    fn blaming(row: Option<usize>) -> Self {
        let (folder, failing) = (tempfile::tempdir().unwrap(), Failing { row, ..Failing::default() });
        fs::write(folder.path().join("token"), "hunter2\n").unwrap();
        let mut call = module_call();
        call.module.variables.insert("TOKEN".into(), Text::SecretFile { secret_file: "token".into() });
        let saved = Arc::new(FailedCalls::new("job", folder.path(), folder.path()));
        let guest = saver::wrap(Arc::new(failing.clone()), "module".into(), &saved, "step", &call).guest(0, 1);
        Self { folder, failing, guest, maps: states(3, 1) }
    }

    /// Rows take turns between two keys. Returns the failure's message.
    fn process(&mut self, words: &[&str]) -> String {
        let columns: [ArrayRef; 1] = [Arc::new(StringArray::from(words.to_vec()))];
        let slots: Vec<u32> = (0..words.len() as u32).map(|row| row % 2).collect();
        let keyed = Keyed { count: 2, slots: &slots, keys: &[], values: &[bytes(&["even", "odd"])] };
        let call = Call { rows: words.len(), columns: &columns, keyed, ..Call::default() };
        match self.guest.process(&call, &Playback::new(&self.maps)) {
            Err(CallError::Failed(failure)) => failure.message,
            other => panic!("{other:?}"),
        }
    }

    fn saved(&self) -> Vec<Record> {
        let files = fs::read_dir(self.folder.path().join("failed-calls")).into_iter().flatten();
        files.map(|entry| file::parse(&fs::read(entry.unwrap().path()).unwrap()).unwrap().0).collect()
    }

    #[track_caller]
    fn only_call(&self) -> Given {
        let [record] = self.saved().try_into().unwrap();
        assert!(record.given.arguments().is_ok());
        record.given
    }
}

#[test]
fn a_call_is_cut_down_to_the_guilty_row_and_the_earlier_rows_of_its_key() {
    let mut bench = Bench::blaming(Some(3));
    bench.process(&["a", "b", "c", "d", "e", "f"]);
    let given = bench.only_call();
    assert_eq!(cells(&given.columns[0]), [hex("b"), hex("d")]);
    assert_eq!((&given.states[0].value, &given.states[1]), (&Some(hex("odd")), &bench.maps[1]));
    assert_eq!(bench.failing.calls.load(Ordering::Relaxed), 1, "a small map needs no second call");
}

#[test]
fn nothing_is_saved_until_the_row_is_known() {
    let mut bench = Bench::blaming(None);
    assert_eq!((bench.process(&["a", "b"]).as_str(), bench.saved().len()), ("no hunter2", 0));
    let message = bench.process(&["a"]);
    assert!(message.contains("failed-calls/step-"), "{message}");
    assert_eq!((bench.process(&["a"]), bench.saved().len()), (message, 1));
}

#[test]
fn a_call_that_a_migration_interrupts_is_not_saved() {
    /// A scan meets an old entry.
    struct Unmigrated(Cell<bool>);

    impl MapReader for Unmigrated {
        fn get(&self, _: usize, _: u32, _: &[u8]) -> Option<Cow<'_, [u8]>> {
            None
        }

        fn scan(&self, _: usize, _: Scan<'_>, _: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
            self.0.set(true);
        }

        fn is_interrupted(&self) -> bool {
            self.0.get()
        }
    }

    let columns: [ArrayRef; 1] = [Arc::new(StringArray::from(vec!["a"]))];
    let keyed = Keyed { count: 1, slots: &[0], keys: &[], values: &[bytes(&["x"])] };
    let call = Call { rows: 1, columns: &columns, keyed, ..Call::default() };
    for is_interrupted_before_the_copy in [true, false] {
        let mut bench = Bench::blaming(None);
        bench.guest.process(&call, &Unmigrated(Cell::new(is_interrupted_before_the_copy))).unwrap_err();
        assert_eq!(bench.saved().len(), 0);
    }
}

#[test]
fn timers_accumulators_and_migrations_are_saved_by_the_one_that_failed() {
    let abc = bytes(&["a", "b", "c"]);
    let saved = |call: &dyn Fn(&mut dyn Guest) -> bool| {
        let mut bench = Bench::blaming(Some(1));
        assert!(call(bench.guest.as_mut()));
        let given = bench.only_call();
        (given.function, cells(&given.columns[0]), given.states[0].value.clone(), given.times)
    };
    let (domain, values) = (TimeDomain::Processing, [bytes(&["x", "y", "z"])]);
    let keyed = Keyed { count: 3, slots: &[0, 1, 2], keys: &[], values: &values };
    let due = Due { domain, times: &[5, 6, 7], tags: &abc, keyed, clocks: Clocks::default() };
    assert_eq!(
        saved(&|guest| guest.fire(&due, &Playback::new(&states(0, 0))).is_err()),
        (Function::Fire { domain }, vec![hex("b")], Some(hex("y")), vec![6])
    );
    let words: [ArrayRef; 1] = [Arc::new(StringArray::from(vec!["p", "q", "r"]))];
    assert_eq!(
        saved(&|guest| guest.add(&words, &[0, 2, 2], &abc).is_err()),
        (Function::Add, vec![hex("q")], Some(hex("c")), vec![])
    );
    assert_eq!(
        saved(&|guest| guest.merge(&abc, &[1, 0, 1], 2).is_err()),
        (Function::Merge, vec![hex("a"), hex("c")], None, vec![])
    );
    assert_eq!(saved(&|guest| guest.finish(&abc).is_err()), (Function::Finish, vec![hex("b")], None, vec![]));
    assert_eq!(
        saved(&|guest| guest.migrate(0, 4, &abc).is_err()),
        (Function::Migrate { state: 0 }, vec![hex("b")], None, vec![])
    );
}

#[test]
fn a_timer_that_an_earlier_one_may_have_deleted_is_saved_only_once_it_fails_alone() {
    let (mut bench, values) = (Bench::blaming(Some(1)), [bytes(&["x", "y"])]);
    for (slots, tags) in [([0, 0, 1], ["a", "stale", "c"]), ([0, 1, 0], ["a", "first", "c"])] {
        let keyed = Keyed { count: 2, slots: &slots, keys: &[], values: &values };
        let (domain, clocks) = (TimeDomain::Event, Clocks::default());
        let due = Due { domain, times: &[5, 6, 7], tags: &bytes(&tags), keyed, clocks };
        assert!(bench.guest.fire(&due, &Playback::new(&states(0, 0))).is_err());
    }
    assert_eq!(cells(&bench.only_call().columns[0]), [hex("first")]);
}

#[test]
fn of_a_large_map_only_what_the_call_read_is_saved() {
    let mut bench = Bench { maps: states(1000, 1000), ..Bench::blaming(Some(0)) };
    bench.process(&["a"]);
    let states = bench.only_call().states;
    assert_eq!(states[1].map.entries.keys().collect::<Vec<_>>(), [&hex("k0001")]);
    let playback = Playback::new(&states);
    assert!(playback.get(1, 0, b"k0001").is_some() && playback.missed().is_none());
    assert!(playback.get(1, 0, b"k0002").is_none() && playback.missed().is_some());
}

#[test]
fn a_replayed_scan_is_right_or_is_known_to_have_missed() {
    let mut random = fastrand::Rng::with_seed(7);
    let whole = states(8, 1);
    let mut any_scan = || {
        let mut key = || format!("k{:04}", random.usize(..10)).into_bytes();
        (key(), Some(key()).filter(|_| random.bool()), random.bool(), random.usize(1..5))
    };
    let read = |maps: &dyn MapReader, (start, end, reverse, limit): &(Vec<u8>, Option<Vec<u8>>, bool, usize)| {
        let mut keys = Vec::new();
        maps.scan(1, Scan { slot: 0, start, end: end.as_deref(), reverse: *reverse }, &mut |key, _| {
            keys.push(key.to_vec());
            keys.len() < *limit
        });
        keys
    };
    let mut misses = 0;
    for _ in 0..500 {
        let (job, mut saved) = (Playback::new(&whole), states(0, 0));
        saved[1].map.known = Some([].into());
        let recorder = Recorder::new(&job, 0, &saved);
        let made = [any_scan(), any_scan(), any_scan()].map(|scan| (read(&recorder, &scan), scan));
        saved[1].map = recorder.finish().unwrap().remove(1);
        let playback = Playback::new(&saved);
        assert!(made.iter().all(|(keys, scan)| read(&playback, scan) == *keys) && playback.missed().is_none());
        let other = any_scan();
        assert!(read(&playback, &other) == read(&job, &other) || playback.missed().is_some());
        misses += usize::from(playback.missed().is_some());
    }
    assert!((1..400).contains(&misses), "{misses}");
}

#[test]
fn a_secret_is_masked_in_the_message_and_in_a_row_stops_the_save() {
    let mut bench = Bench::blaming(Some(0));
    assert_eq!((bench.process(&["my hunter2!"]).as_str(), bench.saved().len()), ("no hunter2", 0));
    bench.process(&["harmless"]);
    assert_eq!(bench.saved()[0].failure.message, "no ***");
}

#[test]
fn a_call_past_the_size_limit_is_not_saved() {
    let mut bench = Bench::blaming(Some(0));
    assert_eq!(bench.process(&[&"x".repeat(file::MAX_RECORD_BYTES / 2)]), "no hunter2");
    assert!(bench.saved().is_empty());
}

#[test]
fn a_full_folder_loses_its_oldest_calls_and_no_other_file() {
    let old_file = |path: &Path, age: usize, bytes: u64| {
        let file = fs::File::create(path).unwrap();
        file.set_len(bytes).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60 + age as u64)).unwrap();
    };
    for (count, bytes, kept) in [(MAX_FILES, 1, MAX_FILES - 1), (5, 64 << 20, 3)] {
        let mut bench = Bench::blaming(Some(0));
        let folder = bench.folder.path().join("failed-calls");
        fs::create_dir(&folder).unwrap();
        let calls: Vec<_> = (0..count).map(|age| folder.join(format!("{age}.call"))).collect();
        calls.iter().enumerate().for_each(|(age, path)| old_file(path, age, bytes));
        old_file(&folder.join("notes.txt"), 1000, 1);
        bench.process(&["a"]);
        let expected = iter::repeat_n(true, kept).chain(iter::repeat_n(false, count - kept));
        assert!(calls.iter().map(|path| path.exists()).eq(expected));
        assert!(folder.join("notes.txt").exists());
    }
}

#[test]
fn every_type_comes_back_as_it_was() {
    let decimal = Decimal128Array::from(vec![None, Some(1 - 10i128.pow(38))]).with_precision_and_scale(38, 4).unwrap();
    let arrays: [(&str, ArrayRef); 8] = [
        ("bool", Arc::new(BooleanArray::from(vec![None, Some(true)]))),
        ("int64", Arc::new(Int64Array::from(vec![None, Some(i64::MIN)]))),
        ("float64", Arc::new(Float64Array::from(vec![None, Some(f64::NAN)]))),
        ("decimal(38,4)", Arc::new(decimal)),
        ("timestamp", Arc::new(TimestampMicrosecondArray::from(vec![None, Some(-1)]).with_timezone("UTC"))),
        ("string", Arc::new(StringArray::from(vec![None, Some("")]))),
        ("json", Arc::new(StringArray::from(vec![None, Some("{\"é\":\n1}")]))),
        ("bytes", Arc::new(BinaryArray::from(vec![None, Some(&[0, 255][..])]))),
    ];
    for (column_type, array) in arrays {
        let column = Column::copy(Field::new("c", column_type.parse().unwrap()), &array, &[0, 1]);
        let column: Column = serde_json::from_str(&serde_json::to_string(&column).unwrap()).unwrap();
        assert_eq!(column.array(2).unwrap().to_data(), array.to_data(), "{column_type}");
    }
}

#[test]
fn a_fixed_module_gets_its_states_by_name_and_migrates_them() {
    let mut bench = Bench::blaming(Some(0));
    bench.process(&["a"]);
    let (saved, ModuleCall { inputs, mut manifest, .. }) = (bench.only_call(), module_call());
    manifest.states.reverse();
    manifest.states.push(StateManifest { name: "new".into(), ..StateManifest::default() });
    manifest.states[1].version = 2;
    let refusal = fit::fit(&saved, &inputs, &manifest).unwrap_err();
    assert_eq!(refusal, "neither reads nor migrates version 0 of state \"total\"");

    manifest.states[1].migrates_versions = vec![0];
    let mut given = fit::fit(&saved, &inputs, &manifest).unwrap();
    fit::migrate(&mut given, &manifest, &mut Failing::default()).unwrap();
    let values: Vec<_> = given.states.iter().map(|state| (state.name.as_str(), state.value.clone())).collect();
    assert_eq!(values, [("seen", None), ("total", Some(hex("even+"))), ("new", None)]);

    for (reads_key, reads_time, what) in [(true, false, "reads the key"), (false, true, "reads event times")] {
        let manifest = Manifest { reads_key, reads_time, ..manifest.clone() };
        assert!(fit::fit(&saved, &inputs, &manifest).unwrap_err().starts_with(what));
    }
}
