//! Native modules: a manifest and a closure for each row or timer, behind the engine's `Guest`.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{Array, ArrayRef, BinaryArray};
use parking_lot::Mutex;
use wasmill_api::guest::{Call, CallError, Due, Effects, Failure, Guest, MapReader, Module};
use wasmill_api::{ColumnType, Field, RejectKind};
use wasmill_plan::{
    InputDescription, Keeps, Manifest, OutputChanges, OutputManifest, Role, StateKind, StateManifest, Ttl,
};

use super::effects::{Cx, decode, encode, load, store};
use super::job_file::module_file;
use super::sink::numbers;
use super::source::integers;
use super::{Edition, Row, World};

type OnRow = dyn Fn(&mut Cx<'_>, Row) + Send + Sync;
/// Takes a timer's time and tag.
type OnTimer = dyn Fn(&mut Cx<'_>, i64, i64) + Send + Sync;
/// Takes a version and a stored value. An error says whether the failure names its row.
type OnMigrate = dyn Fn(u32, Vec<i64>) -> Result<Vec<i64>, bool> + Send + Sync;

/// A module. Each reads the columns `key`, `id` and `value` of every input, and makes only integers.
#[derive(Clone)]
pub struct Logic {
    pub(super) manifest: Manifest,
    pub(super) edition: Option<Edition>,
    pub(super) on_row: Arc<OnRow>,
    on_timer: Arc<OnTimer>,
    on_migrate: Arc<OnMigrate>,
    cost: Duration,
    migration_cost: Duration,
    most_rows: usize,
    /// The size of each call so far.
    pub calls: Arc<Mutex<Vec<usize>>>,
}

impl Logic {
    pub fn new(on_row: impl Fn(&mut Cx<'_>, Row) + Send + Sync + 'static) -> Self {
        Self {
            manifest: Manifest { reads_time: true, ..Manifest::default() },
            edition: None,
            on_row: Arc::new(on_row),
            on_timer: Arc::new(|_, _, _| unreachable!("the module sets no timers")),
            on_migrate: Arc::new(|_, _| unreachable!("the module migrates nothing")),
            cost: Duration::ZERO,
            migration_cost: Duration::ZERO,
            most_rows: usize::MAX,
            calls: Arc::default(),
        }
    }

    /// Gives each row as it came.
    pub fn identity() -> Self {
        Self::new(|cx, _| cx.emit(0, &[])).output("", Keeps::Row, &[])
    }

    /// A window's aggregate: `id` is the number of rows, and `value` their sum, which must not be negative.
    pub fn aggregate() -> Self {
        let mut logic = Self::new(|_, _| unreachable!("an aggregate takes no calls on rows"));
        (logic.manifest.role, logic.manifest.reads_time) = (Role::Aggregate, false);
        logic.output("", Keeps::Nothing, &["id", "value"]).state(StateKind::Value, None)
    }

    pub fn output(mut self, name: &str, keeps: Keeps, fields: &[&str]) -> Self {
        let fields = fields.iter().map(|&name| Field::new(name, ColumnType::Int64)).collect();
        let (name, changes) = (name.to_owned(), OutputChanges::Inherited);
        self.manifest.outputs.push(OutputManifest { name, fields, keeps, primary_key: Vec::new(), changes });
        self
    }

    pub fn state(mut self, kind: StateKind, ttl: Option<Ttl>) -> Self {
        let name = format!("state-{}", self.manifest.states.len());
        self.manifest.states.push(StateManifest { name, kind, version: 1, ttl, ..StateManifest::default() });
        self
    }

    pub fn timers(mut self, on_timer: impl Fn(&mut Cx<'_>, i64, i64) + Send + Sync + 'static) -> Self {
        (self.manifest.sets_timers, self.manifest.reads_key) = (true, true);
        Self { on_timer: Arc::new(on_timer), ..self }.groups_timers(true)
    }

    pub fn groups_timers(mut self, groups: bool) -> Self {
        self.manifest.groups_timers = groups;
        self
    }

    /// Each state so far has this version, and reads those others as they are.
    pub fn version(mut self, version: u32, reads: &[u32]) -> Self {
        for state in &mut self.manifest.states {
            (state.version, state.reads_versions) = (version, reads.to_vec());
        }
        self
    }

    /// Each state so far has this version, to which it migrates those others.
    pub fn migrates(
        mut self,
        version: u32,
        from: &[u32],
        on_migrate: impl Fn(u32, Vec<i64>) -> Result<Vec<i64>, bool> + Send + Sync + 'static,
    ) -> Self {
        for state in &mut self.manifest.states {
            (state.version, state.migrates_versions) = (version, from.to_vec());
        }
        Self { on_migrate: Arc::new(on_migrate), ..self }
    }

    /// Each value takes this long to migrate.
    pub fn migration_cost(self, migration_cost: Duration) -> Self {
        Self { migration_cost, ..self }
    }

    pub fn takes_retractions(mut self) -> Self {
        self.manifest.takes_retractions = true;
        self
    }

    /// Each row or timer takes this long.
    pub fn cost(self, cost: Duration) -> Self {
        Self { cost, ..self }
    }

    /// A call on more rows runs out of memory, though no row is to blame.
    pub fn most_rows(self, most_rows: usize) -> Self {
        Self { most_rows, ..self }
    }

    pub fn describe(&self, inputs: &[InputDescription]) -> Manifest {
        let mut reads = vec![["key", "id", "value"].map(str::to_owned).to_vec(); inputs.len()];
        reads[0].extend(self.edition.iter().filter(|edition| edition.is_wide).map(|_| "extra".to_owned()));
        let (sha256, _) = module_file(self.edition.as_ref().map_or(0, |edition| edition.number));
        Manifest { sha256, reads, ..self.manifest.clone() }
    }
}

#[derive(Clone)]
pub struct FakeModule {
    pub world: Arc<World>,
    pub logic: Logic,
}

impl Module for FakeModule {
    fn guest(&self, subtask: usize, _parallelism: usize) -> Box<dyn Guest> {
        Box::new(FakeGuest { world: self.world.clone(), logic: self.logic.clone(), subtask })
    }
}

struct FakeGuest {
    world: Arc<World>,
    logic: Logic,
    subtask: usize,
}

impl FakeGuest {
    fn run(&self, mut cx: Cx<'_>, count: usize, each: impl Fn(&mut Cx<'_>, usize)) -> Result<Effects, CallError> {
        self.logic.calls.lock().push(count);
        self.world.record(count);
        self.world.pass(self.logic.cost * count as u32);
        if count > self.logic.most_rows {
            return Err(CallError::Failed(Failure { kind: RejectKind::Memory, message: "too many".into(), row: None }));
        }
        for parent in 0..count {
            cx.begin(parent);
            each(&mut cx, parent);
            if let Some(failure) = cx.failure.take() {
                return Err(CallError::Failed(failure));
            }
        }
        Ok(cx.into_effects(count))
    }

    /// Adds each pair of a count and a sum to the accumulator of its slot.
    fn accumulate(
        &self,
        mut sums: Vec<[i64; 2]>,
        slots: &[u32],
        pairs: impl IntoIterator<Item = [i64; 2]>,
    ) -> BinaryArray {
        for (&slot, [count, sum]) in slots.iter().zip(pairs) {
            sums[slot as usize][0] += count;
            sums[slot as usize][1] += sum;
        }
        BinaryArray::from_iter_values(sums.iter().map(|pair| store(pair, self.logic.shift())))
    }

    fn pairs(&self, accumulators: &BinaryArray) -> Vec<[i64; 2]> {
        let pair = |bytes| load(bytes, self.logic.shift()).try_into().expect("an accumulator is a count and a sum");
        accumulators.iter().map(|bytes| bytes.map_or([0, 0], pair)).collect()
    }
}

impl Guest for FakeGuest {
    fn process(&mut self, call: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let [keys, ids, values] = [0, 1, 2].map(|column| numbers(&call.columns[column]));
        let mut cx = Cx::new(&self.logic, call.keyed, call.clocks, maps);
        (cx.input, cx.subtask) = (call.input, self.subtask);
        let extras = call.columns.get(3).map(numbers);
        self.run(cx, call.rows, |cx, row| {
            cx.extra = extras.as_ref().map_or(0, |extras| extras[row]);
            let time = call.times.get(row).copied().unwrap_or_default();
            (self.logic.on_row)(cx, Row { key: keys[row], id: ids[row], value: values[row], time });
        })
    }

    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let mut keys = numbers(&due.keyed.keys[0]);
        let cx = Cx::new(&self.logic, due.keyed, due.clocks, maps);
        let effects = self.run(cx, due.tags.len(), |cx, timer| {
            cx.timer_key = keys[due.keyed.slots[timer] as usize];
            (self.logic.on_timer)(cx, due.times[timer], decode(due.tags.value(timer))[0]);
        });
        keys.sort_unstable();
        assert!(keys.is_sorted_by(|a, b| a < b), "a key has one slot");
        assert!(self.logic.manifest.groups_timers || due.keyed.slots.iter().copied().eq(0..keys.len() as u32));
        effects
    }

    fn add(&mut self, columns: &[ArrayRef], slots: &[u32], sums: &BinaryArray) -> Result<BinaryArray, CallError> {
        Ok(self.accumulate(self.pairs(sums), slots, numbers(&columns[2]).into_iter().map(|value| [1, value])))
    }

    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        Ok(self.accumulate(vec![[0, 0]; count], targets, self.pairs(parts)))
    }

    fn finish(&mut self, accumulators: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        let (pairs, edition) = (self.pairs(accumulators), self.logic.edition.as_ref());
        if pairs.iter().any(|&[count, sum]| sum < 0 || edition.is_some_and(|edition| edition.fails_on(count, sum))) {
            return Err(CallError::Failed(Failure { kind: RejectKind::Trap, message: "negative".into(), row: None }));
        }
        let results = [0, 1].map(|field| pairs.iter().map(|pair| pair[field]).collect());
        let stamps = edition.map(|edition| vec![edition.number as i64; pairs.len()]);
        Ok(results.into_iter().chain(stamps).map(integers).collect())
    }

    fn migrate(&mut self, _state: usize, version: u32, values: &BinaryArray) -> Result<BinaryArray, CallError> {
        let failed = |kind, message: &str, row| CallError::Failed(Failure { kind, message: message.into(), row });
        self.world.pass(self.logic.migration_cost * values.len() as u32);
        if values.len() > self.logic.most_rows {
            return Err(failed(RejectKind::Memory, "too many", Some(self.logic.most_rows)));
        }
        let migrate = |row| match (self.logic.on_migrate)(version, decode(values.value(row))) {
            Ok(new) => Ok(Some(encode(&new))),
            Err(true) => Err(failed(RejectKind::Error, "poisoned", Some(row))),
            Err(false) => Err(failed(RejectKind::Trap, "poisoned", None)),
        };
        (0..values.len()).map(migrate).collect()
    }

    fn take_guest_time(&mut self) -> Duration {
        Duration::ZERO
    }
}
