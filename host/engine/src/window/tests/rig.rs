//! Drives the subtasks of one window or aggregate step as tasks would, with checkpoints and rescales.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, Int64Array};
use fastrand::Rng;
use wasmill_api::guest::Guest;
use wasmill_api::text::timestamp;
use wasmill_api::{Batch, Changes, ColumnType, Field, SystemClock, TimeDomain};
use wasmill_plan::{
    Aggregation, BuiltIn, ErrorCeiling, Function, Input, Late, Manifest, ModuleCall, Origin, Output, OutputManifest,
    Port, StateManifest, Step, StepKind, WindowShape, WindowSpec,
};
use wasmill_state::{Encoder, KeyGroups, Scope, SimulatedDisk, hash_key, latest};

use super::fake::{Fake, Work};
use crate::backend::{Backend, Lease};
use crate::context::Context;
use crate::metrics::StepMetrics;
use crate::operator::Budgeted;

const GROUPS: usize = 8;
pub const VERSION: u32 = 7;

pub fn hop(size_micros: i64, slide_micros: i64, offset_micros: i64) -> WindowShape {
    WindowShape::Hop { size_micros, slide_micros, offset_micros }
}

pub fn session(gap_micros: i64) -> WindowShape {
    WindowShape::Session { gap_micros }
}

/// A step that counts rows and sums their values.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub shape: WindowShape,
    pub domain: TimeDomain,
    pub lateness: i64,
    pub module: bool,
    pub global: bool,
    /// Without a module, it counts distinct values and not rows.
    pub distinct: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            shape: session(1),
            domain: TimeDomain::Event,
            lateness: 0,
            module: false,
            global: false,
            distinct: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub key: Option<i64>,
    pub time: i64,
    pub value: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fired {
    pub key: Option<i64>,
    pub change: u8,
    pub start: i64,
    pub end: i64,
    pub count: i64,
    pub sum: Option<i64>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub windows: Vec<Fired>,
    pub late: Vec<Row>,
    /// Each one's kind, location and record.
    pub errors: Vec<String>,
    pub between_windows: u64,
}

impl Outcome {
    /// Keeps the order of each key's rows, which is all that is promised.
    pub fn sorted(mut self) -> Self {
        self.windows.sort_by_key(|window| window.key);
        self.late.sort_by_key(|row| row.key);
        self.errors.sort();
        self
    }
}

pub fn row_error(row: Row) -> String {
    format!("error  {}", serde_json::json!({ "key": row.key, "value": row.value }))
}

pub fn window_error(setup: Setup, key: Option<i64>, start: i64, end: i64) -> String {
    let record = if setup.global { serde_json::json!({}) } else { serde_json::json!({ "key": key }) };
    format!("error the window from {} to {} {record}", timestamp(start), timestamp(end))
}

fn step(setup: Setup) -> Step {
    let number = |name: &str| Field::new(name, ColumnType::Int64);
    let aggregation = if setup.module {
        let manifest = Manifest {
            outputs: vec![OutputManifest { fields: vec![number("count"), number("sum")], ..Default::default() }],
            states: vec![StateManifest { version: VERSION, ..Default::default() }],
            ..Default::default()
        };
        Aggregation::Module(Box::new(ModuleCall { manifest, reads: vec![vec![1]], ..Default::default() }))
    } else {
        let function = if setup.distinct { Function::CountDistinct } else { Function::Count };
        Aggregation::BuiltIn(vec![
            BuiltIn { field: number("count"), function, column: setup.distinct.then_some(1) },
            BuiltIn { field: number("sum"), function: Function::Sum, column: Some(1) },
        ])
    };
    let key = if setup.global { vec![] } else { vec![0] };
    let output = |port, origins: Vec<Origin>| {
        let (timed, changes) = (port != Port::Errors, Changes::Retract);
        Output { port, schema: Vec::new(), origins, timed, changes, primary_key: Vec::new() }
    };
    let Setup { shape, domain, lateness, .. } = setup;
    Step {
        name: "windows".into(),
        kind: StepKind::Window(WindowSpec {
            shape,
            domain,
            allowed_lateness_micros: lateness,
            late: Late::Fail,
            aggregation,
            identity: None,
        }),
        outputs: vec![
            output(Port::Main, (0..4).map(Origin::Made).chain(key.iter().copied().map(Origin::Key)).collect()),
            output(Port::Late, vec![Origin::Input(0), Origin::Input(1)]),
            output(Port::Errors, [1, 3, 4].map(Origin::Made).into()),
        ],
        inputs: vec![Input { schema: vec![number("key"), number("value")], keyed: true, key, ..Input::default() }],
        error_ceiling: ErrorCeiling { share: 1.0, rows: 1000 },
    }
}

fn batch<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> Batch {
    let column = |of: fn(&Row) -> Option<i64>| Arc::new(rows.clone().map(of).collect::<Int64Array>()) as ArrayRef;
    let columns = vec![column(|row| row.key), column(|row| row.value)];
    Batch { times: Some(rows.map(|row| row.time).collect()), ..Batch::new(columns[0].len(), columns) }
}

/// From no disk, through evicting after every call, to seldom.
fn any_budget(rng: &mut Rng) -> Option<u64> {
    [None, None, Some(0), Some(5_000)][rng.usize(..4)]
}

pub struct Subtask {
    pub operator: Budgeted,
    cx: Context,
    behind: bool,
}

pub struct Rig {
    pub subtasks: Vec<Subtask>,
    pub outcome: Outcome,
    /// In place of that, for a step that no [`Setup`] made.
    pub emitted: Option<Vec<(Port, Batch)>>,
    pub work: Arc<Work>,
    /// The most rows or windows in a call.
    pub max_rows: usize,
    /// If present, subtasks keep their state on disk from the next restore on.
    pub disk_budget_bytes: Option<u64>,
    setup: Setup,
    step: Arc<Step>,
    metrics: Arc<StepMetrics>,
    /// If present, it varies the size of calls and chooses when to restore.
    shaker: Option<Rng>,
    /// The runs of each store and key group.
    checkpoint: BTreeMap<(String, u32), Vec<Vec<u8>>>,
    /// The watermark or the wall clock.
    time: i64,
    ending: bool,
}

impl Rig {
    pub fn new(setup: Setup) -> Self {
        Self::running(setup, step(setup), None)
    }

    /// Any step on event time, without a module.
    pub fn of(step: Step) -> Self {
        Self::running(Setup::default(), step, Some(Vec::new()))
    }

    fn running(setup: Setup, step: Step, emitted: Option<Vec<(Port, Batch)>>) -> Self {
        let (subtasks, outcome, work, metrics, checkpoint, disk_budget_bytes) = Default::default();
        let (step, shaker, time, ending) = (Arc::new(step), None, i64::MIN, false);
        let mut rig = Self {
            subtasks,
            outcome,
            emitted,
            work,
            max_rows: 4096,
            disk_budget_bytes,
            setup,
            step,
            metrics,
            shaker,
            checkpoint,
            time,
            ending,
        };
        rig.restore(1);
        rig
    }

    pub fn shaken(self, seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let mut rig = Self { max_rows: 1 << rng.u32(0..8), disk_budget_bytes: any_budget(&mut rng), ..self };
        rig.restore(rng.usize(1..5));
        Self { shaker: Some(rng), ..rig }
    }

    /// Moves the watermark or the wall clock, and fires what is due.
    pub fn tick(&mut self, time: i64) {
        self.announce(time);
        self.catch_up();
    }

    /// Moves the watermark or the wall clock. Each subtask learns of it with its next call.
    pub fn announce(&mut self, time: i64) {
        self.time = time;
        for subtask in &mut self.subtasks {
            let is_woken = subtask.operator.wake_at().is_some_and(|at| at <= time);
            subtask.behind |= self.setup.domain == TimeDomain::Event || is_woken || self.ending;
        }
    }

    pub fn rows(&mut self, rows: &[Row]) {
        self.feed(&batch(rows.iter()));
    }

    pub fn feed(&mut self, rows: &Batch) {
        let keys = rows.project(&self.step.inputs[0].key);
        let (encoder, mut key, groups) = (Encoder::keys(&keys.columns), Vec::new(), KeyGroups::new(GROUPS));
        let mut group = |row| {
            encoder.encode(row, &mut key);
            groups.group(hash_key(&key))
        };
        let mut waiting: VecDeque<(u32, u32)> = (0..rows.rows).map(|row| (group(row), row as u32)).collect();
        self.catch_up();
        while let Some(&(first, _)) = waiting.front() {
            let owner = |group| groups.owner(group, self.subtasks.len());
            let index = owner(first);
            let own = (0..waiting.len()).filter(|&at| owner(waiting[at].0) == index);
            let offered: Vec<usize> = own.take(self.max_rows).collect();
            let offered = &offered[..offered.len().min(self.call_size())];
            let batch = rows.take(&offered.iter().map(|&at| waiting[at].1).collect()).unwrap();
            let Subtask { operator, cx, behind } = self.enter(index);
            let used = operator.process(0, &batch, cx).unwrap();
            *behind = operator.is_behind(cx.clocks.watermark);
            for (gone, at) in offered[..used].iter().enumerate() {
                waiting.remove(at - gone);
            }
            self.leave(index, used);
            self.catch_up();
        }
    }

    /// One call of `advance`. Returns whether the subtask has caught up.
    pub fn advance(&mut self, index: usize) -> bool {
        let Subtask { operator, cx, behind } = self.enter(index);
        let caught_up = operator.advance(cx).unwrap();
        *behind = !caught_up;
        cx.passed_watermark = cx.clocks.watermark;
        self.leave(index, 0);
        caught_up
    }

    pub fn end_input(&mut self) {
        self.ending = true;
        self.announce(if self.setup.domain == TimeDomain::Event { i64::MAX } else { self.time });
    }

    /// Ends the input, and checks that no state is left.
    pub fn finish(mut self) -> Outcome {
        self.drain();
        Outcome { between_windows: self.metrics.between_windows.get(), ..self.outcome.sorted() }
    }

    /// Likewise, and keeps the rig.
    pub fn drain(&mut self) {
        self.end_input();
        self.catch_up();
        for store in self.subtasks.iter_mut().flat_map(|subtask| subtask.operator.stores()) {
            assert!(store.is_empty() || store.name() == "window:clock", "{} is not empty", store.name());
        }
    }

    /// Takes a checkpoint, and starts new subtasks from it.
    pub fn restore(&mut self, parallelism: usize) {
        self.take_checkpoint();
        let watermark = self.subtasks.iter().map(|subtask| subtask.cx.clocks.watermark).max().unwrap_or(i64::MIN);
        let backend = Arc::new(match self.disk_budget_bytes {
            Some(bytes) => Backend::disk(Arc::new(SimulatedDisk::new(|| Ok(()))), bytes),
            None => Backend::memory(u64::MAX),
        });
        let start = |index| {
            let scope = Scope::keyed(KeyGroups::new(GROUPS), index, parallelism);
            let guest = self.setup.module.then(|| Box::new(Fake(self.work.clone())) as Box<dyn Guest>);
            let lease = Lease::new(backend.clone(), parallelism);
            let mut operator = Budgeted::with(lease, crate::build::operator(&self.step, scope.clone(), guest).unwrap());
            for store in operator.stores() {
                for group in scope.owned.clone() {
                    let runs = self.checkpoint.get(&(store.name().into(), group)).into_iter().flatten();
                    latest(&runs.map(Vec::as_slice).collect::<Vec<_>>(), |record| {
                        record.value.into_iter().for_each(|value| store.load(record.key, record.subkey, value));
                    })
                    .unwrap();
                    if store.passed_load_limit().is_some() {
                        store.evict().unwrap();
                    }
                }
            }
            operator.restored(watermark).unwrap();
            let mut cx = Context::new(self.step.clone(), self.metrics.clone(), Arc::new(SystemClock::default()), false);
            (cx.clocks.watermark, cx.passed_watermark) = (watermark, watermark);
            Subtask { operator, cx, behind: true }
        };
        self.subtasks = (0..parallelism).map(start).collect();
    }

    /// Returns how many bytes it wrote.
    pub fn take_checkpoint(&mut self) -> usize {
        let mut bytes = 0;
        for store in self.subtasks.iter_mut().flat_map(|subtask| subtask.operator.stores()) {
            store.seal(false);
            let delta = store.take_snapshot(usize::MAX).unwrap();
            let version = if self.setup.module && delta.store == "window:accumulators" { VERSION } else { 0 };
            assert!(delta.versions.keys().all(|&stored| stored == version));
            for (index, group) in delta.scope.owned.clone().enumerate() {
                let runs = self.checkpoint.entry((delta.store.clone(), group)).or_default();
                runs.retain(|_| !delta.complete);
                bytes += runs.push_mut(delta.run(index).unwrap()).len();
            }
        }
        bytes
    }

    /// Advances the subtasks in any order, so that a restore finds their bursts at different points.
    fn catch_up(&mut self) {
        loop {
            let behind: Vec<usize> = (0..self.subtasks.len()).filter(|&index| self.subtasks[index].behind).collect();
            if behind.is_empty() {
                return;
            }
            let choice = self.shaker.as_mut().map_or(0, |rng| rng.usize(..behind.len()));
            self.advance(behind[choice]);
        }
    }

    fn call_size(&mut self) -> usize {
        self.shaker.as_mut().map_or(self.max_rows, |rng| rng.usize(1..=self.max_rows))
    }

    fn enter(&mut self, index: usize) -> &mut Subtask {
        let max_rows = self.call_size();
        let subtask = &mut self.subtasks[index];
        (subtask.cx.max_rows, subtask.cx.ending) = (max_rows, self.ending);
        match self.setup.domain {
            TimeDomain::Event => subtask.cx.clocks.watermark = self.time,
            TimeDomain::Processing => subtask.cx.clocks.now = self.time,
        }
        subtask
    }

    fn leave(&mut self, index: usize, rows: usize) {
        for (port, batch) in self.subtasks[index].cx.finish_call(rows).unwrap() {
            match &mut self.emitted {
                Some(emitted) => emitted.push((port, batch)),
                None => (0..batch.rows).for_each(|row| self.collect(port, &batch, row)),
            }
        }
        match self.shaker.as_mut().map(|rng| (rng.u8(..30), rng.usize(1..5), any_budget(rng))) {
            Some((0, parallelism, budget)) => {
                self.disk_budget_bytes = budget;
                self.restore(parallelism);
            }
            Some((1, ..)) => _ = self.take_checkpoint(),
            _ => {}
        }
    }

    fn collect(&mut self, port: Port, batch: &Batch, row: usize) {
        let number = |column: usize| {
            let column = batch.columns.get(column)?.as_primitive::<Int64Type>();
            column.is_valid(row).then(|| column.value(row))
        };
        let time = || batch.times.as_ref().unwrap()[row];
        match port {
            Port::Main => {
                let [start, end] =
                    [0, 1].map(|at| batch.columns[at].as_primitive::<TimestampMicrosecondType>().value(row));
                assert_eq!(time(), end - 1);
                let (key, change, count, sum) = (number(4), batch.change(row), number(2).unwrap(), number(3));
                self.outcome.windows.push(Fired { key, change, start, end, count, sum });
            }
            Port::Late => self.outcome.late.push(Row { key: number(0), time: time(), value: number(1) }),
            _ => {
                let texts = [0, 1, 2].map(|at| batch.columns[at].as_string::<i32>().value(row).trim_end());
                self.outcome.errors.push(texts.join(" "));
            }
        }
    }
}
