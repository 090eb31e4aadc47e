//! Plans a job, and runs it on the test's own thread and clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmill_api::{Clock, Fault, FaultKind, Storage};
use wasmill_checkpoint::{DumpOptions, Summary, dump, summarize};
use wasmill_plan::{JobText, Step, StepKind};

use super::memory::Memory;
use super::parts::{Connector, Counter, MODULE, World};
use crate::control::Events;
use crate::job::{Binding, JobGraph};
use crate::run::{Executor, Outcome, Progress, RunHandle, RunOptions, Supervisor};
use crate::task::{Task, Turn};

pub const JOB: &str = r#"
    parallelism = 2
    max-parallelism = 8
    checkpoints.interval = "1s"
    operator.counts = { input = "rows", key-by = ["key"], module = "counter.wasm" }
    sink.out = { input = "counts", type = "file", path = "out", format = "jsonl" }
    [source.rows]
    type = "file"
    path = "rows.csv"
    columns = { key = "int64", n = "int64", at = "timestamp" }
    event-time = { column = "at", max-out-of-order = "0s" }
"#;
pub const SECOND: Duration = Duration::from_secs(1);
/// More rounds of turns than any message needs to cross a test's job.
const QUIET_ROUNDS: usize = 8;

#[derive(Default)]
pub struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn elapsed(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }

    fn now_micros(&self) -> i64 {
        self.0.load(Relaxed) as i64
    }
}

/// A job file with its storage and its world.
pub struct Rig {
    pub text: String,
    pub storage: Arc<Memory>,
    pub world: Arc<Mutex<World>>,
    pub tuning: crate::sizing::Tuning,
    overrides: Vec<String>,
    processes: AtomicU64,
}

impl Rig {
    pub fn new(overrides: &[&str]) -> Self {
        let (storage, world, tuning, processes) = Default::default();
        let mut rig = Self { text: JOB.into(), storage, world, tuning, overrides: Vec::new(), processes };
        rig.set(overrides);
        rig
    }

    /// One that has been stopped after a checkpoint of each of these runs of keys.
    pub fn stopped_after(overrides: &[&str], rounds: &[std::ops::Range<i64>]) -> Self {
        let rig = Self::new(overrides);
        let mut process = rig.start();
        for keys in rounds {
            rig.feed(keys.clone());
            process.checkpoint();
        }
        assert_eq!(process.stop(), Ok(Outcome::Stopped));
        rig
    }

    pub fn set(&mut self, overrides: &[&str]) {
        self.overrides.extend(overrides.iter().map(|&text| text.into()));
    }

    pub fn feed(&self, keys: impl IntoIterator<Item = i64>) {
        self.world.lock().keys.extend(keys);
    }

    pub fn job(&self, clock: Arc<dyn Clock>) -> JobGraph {
        let (text, overrides) = (&self.text, &self.overrides);
        let text = JobText {
            file_name: "test.toml",
            text,
            overrides,
            variable: &|_| None,
            cores: 2,
            connectors: &wasmill_connectors::built_in(),
        };
        let plan = wasmill_plan::plan(&text, &Counter::default()).unwrap_or_else(|errors| panic!("{errors}"));
        let part = |step: &Step| {
            let connector = |schema| Arc::new(Connector::new(&self.world, &step.name, schema));
            match &step.kind {
                StepKind::Source(spec) => {
                    Binding::Source(connector(spec.columns.iter().map(|c| c.field.clone()).collect()))
                }
                StepKind::Sink(_) => Binding::Sink(connector(step.inputs[0].schema.clone())),
                StepKind::Operator(call) => Binding::Module(Arc::new(Counter {
                    limit: call.module.config["limit"].as_i64(),
                    has_rules: step.inputs.len() > 1,
                })),
                _ => Binding::None,
            }
        };
        let bindings = plan.logical.steps.iter().map(part).collect();
        JobGraph { tuning: self.tuning, ..JobGraph::new(plan, bindings, clock) }
    }

    pub fn options(&self) -> RunOptions {
        RunOptions {
            storage: self.storage.clone(),
            committer: None,
            start: Default::default(),
            drop_state: Vec::new(),
            keep_state: Vec::new(),
            place: None,
            earlier_output: None,
            new_run: format!("{:x}", 0xa0 + self.processes.fetch_add(1, Relaxed)),
            modules: [(format!("{:x}", Sha256::digest(MODULE)), Bytes::from_static(MODULE))].into(),
        }
    }

    pub fn start(&self) -> Process {
        self.start_with(|_| {})
    }

    pub fn start_with(&self, choose: impl FnOnce(&mut RunOptions)) -> Process {
        let (clock, handle, mut options) = (Arc::<ManualClock>::default(), RunHandle::default(), self.options());
        choose(&mut options);
        let supervisor = Supervisor::new(self.job(clock.clone()), options, handle.clone());
        Process { supervisor, tasks: Tasks(Vec::new()), clock, handle, world: self.world.clone() }
    }

    /// The message of a start that must be refused, with nothing changed.
    #[track_caller]
    pub fn refusal(&self, choose: impl FnOnce(&mut RunOptions)) -> String {
        let before = (self.storage.contents(), self.world.lock().sink_starts);
        let Progress::Done(Err(fault)) = self.start_with(choose).step() else { panic!("the job was not refused") };
        assert_eq!(fault.kind, FaultKind::Refused, "{fault}");
        assert!(before == (self.storage.contents(), self.world.lock().sink_starts), "something changed: {fault}");
        fault.message
    }

    pub fn summary(&self) -> Summary {
        summarize(&*self.storage).unwrap()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.storage.list(folder).unwrap()
    }

    /// The committed rows, sorted.
    pub fn output(&self) -> Vec<String> {
        let mut rows: Vec<String> = self.world.lock().committed.iter().map(|(_, row)| row.clone()).collect();
        rows.sort();
        rows
    }

    /// What [`JOB`] must give for the rows so far, sorted.
    pub fn expected(&self, limit: i64) -> Vec<String> {
        let mut seen = BTreeMap::<i64, i64>::new();
        let row = |&key: &i64| {
            let before = seen.entry(key).and_modify(|before| *before += 1).or_default();
            format!(r#"{{"key":{key},"count":{}}}"#, *before % limit + 1)
        };
        let mut rows: Vec<String> = self.world.lock().keys.iter().map(row).collect();
        rows.sort();
        rows
    }

    #[track_caller]
    pub fn assert_exactly_once(&self) {
        assert_eq!(self.output(), self.expected(i64::MAX));
    }
}

pub fn dumped(storage: &dyn Storage, options: DumpOptions<'_>) -> Result<Vec<String>, Fault> {
    let mut lines = Vec::new();
    let mut keep = |line: &str| {
        lines.push(line.to_owned());
        Ok(())
    };
    dump(storage, options, &mut keep).map(|()| lines)
}

struct Tasks(Vec<Task>);

impl Executor for Tasks {
    fn prepare(&mut self, tasks: usize) -> Vec<Waker> {
        vec![Waker::noop().clone(); tasks]
    }

    fn start(&mut self, tasks: Vec<Task>, _: &Events) -> Result<(), Fault> {
        self.0 = tasks;
        Ok(())
    }

    fn halt(&mut self) {
        self.0.clear();
    }
}

/// One run. Dropping it is a crash.
pub struct Process {
    pub handle: RunHandle,
    supervisor: Supervisor,
    tasks: Tasks,
    clock: Arc<ManualClock>,
    world: Arc<Mutex<World>>,
}

impl Process {
    /// Lets the supervisor work, and no task.
    pub fn step(&mut self) -> Progress {
        self.supervisor.step(&mut self.tasks)
    }

    pub fn pass(&mut self, time: Duration) -> Progress {
        self.clock.0.fetch_add(time.as_micros() as u64, Relaxed);
        self.step()
    }

    /// Lets the tasks work until none has anything to do, and not the supervisor.
    pub fn work(&mut self) {
        let mut quiet_rounds = 0;
        while quiet_rounds < QUIET_ROUNDS {
            quiet_rounds += 1;
            self.tasks.0.retain_mut(|task| {
                let turn = task.turn();
                quiet_rounds *= usize::from(turn != Turn::Again);
                turn != Turn::Halted
            });
        }
    }

    /// Processes the rows so far, and then lets one interval's barrier through.
    pub fn checkpoint(&mut self) -> Progress {
        self.step();
        self.work();
        self.pass(SECOND);
        self.work();
        self.step()
    }

    pub fn stop(self) -> Result<Outcome, Fault> {
        self.handle.stop();
        self.run_out()
    }

    /// Ends the input, and runs to the end.
    pub fn finish(self) -> Result<Outcome, Fault> {
        self.world.lock().has_ended = true;
        self.run_out()
    }

    pub fn run_out(mut self) -> Result<Outcome, Fault> {
        for _ in 0..1000 {
            if let Progress::Done(result) = self.checkpoint() {
                return result;
            }
        }
        panic!("the job does not end")
    }
}
