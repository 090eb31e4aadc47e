//! One machine: what outlives a process, and the process that runs a job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use wasmill_api::{Clock, EarlierOutput, Fault};
use wasmill_checkpoint::StartFrom;
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::metrics::{Reading, StepMetrics};
use wasmill_engine::run::{Figures, Outcome, Progress, Request, RunHandle, RunOptions, Supervisor, Ticket};
use wasmill_plan::{Step, StepKind};

use super::disk::{backend, first_budget};
use super::guest::FakeModule;
use super::job_file::module_file;
use super::scheduler::Scheduler;
use super::service::FakeLookup;
use super::sink::{Committed, FakeSink, Folder};
use super::source::FakeSource;
use super::{FakeStorage, JobFile, World, Written};

/// A wait that takes more steps than this is a livelock.
pub const MAX_STEPS: usize = 200_000;

struct Process {
    job: JobGraph,
    handle: RunHandle,
    /// Dropped once the run is over, as `run` does.
    supervisor: Option<Supervisor>,
    scheduler: Scheduler,
    progress: Progress,
    /// A task has had a turn, or something was asked for, since the supervisor's last step.
    has_news: bool,
}

pub struct Sim {
    pub world: Arc<World>,
    pub storage: Arc<FakeStorage>,
    /// How many barriers a sink's files stay open for.
    pub roll_barriers: u32,
    /// The most time that a turn takes, beside what its calls cost.
    pub turn_time: Duration,
    /// The chance that a task gets its turn before the supervisor, when both are owed one.
    pub supervisor_lag: f64,
    /// Gives every task the same share of the turns, for a test of how long something takes.
    pub has_even_turns: bool,
    /// If present, the next process keeps its state on disk.
    pub disk_budget_bytes: Option<u64>,
    folders: BTreeMap<String, Arc<Mutex<Folder>>>,
    process: Option<Process>,
    rng: Rng,
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = Arc::new(World::new(rng.u64(..)));
        Self {
            storage: FakeStorage::new(&world),
            world,
            roll_barriers: 0,
            turn_time: Duration::from_micros(20),
            supervisor_lag: 0.0,
            has_even_turns: false,
            disk_budget_bytes: first_budget(),
            folders: BTreeMap::new(),
            process: None,
            rng,
        }
    }

    /// A new machine on which `file` is about to run.
    pub fn of(file: &JobFile) -> Self {
        let mut sim = Self::new(0);
        sim.start(file);
        sim
    }

    /// As [`Self::of`], with even turns.
    pub fn evenly(file: &JobFile) -> Self {
        Self { has_even_turns: true, ..Self::of(file) }
    }

    /// A new machine on which `file` has run to its end.
    pub fn finished(file: &JobFile) -> Self {
        let mut sim = Self::of(file);
        sim.finish();
        sim
    }

    /// Kills the process, if there is one, and starts another that resumes.
    pub fn start(&mut self, file: &JobFile) {
        self.start_from(file, StartFrom::Latest);
    }

    pub fn start_from(&mut self, file: &JobFile, start: StartFrom) {
        self.kill();
        let job = self.job(file, self.world.clone());
        self.launch(job, start);
    }

    pub(super) fn kill(&mut self) {
        self.process = None;
        self.folders.values().for_each(|folder| folder.lock().lose_unsynced(&self.world));
        self.world.revive();
    }

    pub(super) fn launch(&mut self, job: JobGraph, start: StartFrom) {
        let handle = RunHandle::default();
        let supervisor = Some(Supervisor::new(job.clone(), self.options(start), handle.clone()));
        let (scheduler, progress) = (Scheduler::new(self.rng.fork()), Progress::Wait(Some(Duration::ZERO)));
        self.process = Some(Process { job, handle, supervisor, scheduler, progress, has_news: true });
    }

    pub fn job(&mut self, file: &JobFile, clock: Arc<dyn Clock>) -> JobGraph {
        let plan = file.plan();
        let bindings = plan.logical.steps.iter().map(|step| self.part(file, step)).collect();
        JobGraph {
            tuning: file.tuning,
            seed: self.rng.get_seed(),
            backend: backend(&self.world, self.disk_budget_bytes),
            ..JobGraph::new(plan, bindings, clock)
        }
    }

    pub fn options(&mut self, start: StartFrom) -> RunOptions {
        RunOptions {
            storage: self.storage.clone(),
            committer: None,
            earlier_output: matches!(start, StartFrom::Savepoint(_)).then_some(EarlierOutput::Keep),
            start,
            drop_state: Vec::new(),
            keep_state: Vec::new(),
            place: None,
            new_run: format!("{:016x}", self.rng.u64(..)),
            modules: [module_file(0)].into(),
        }
    }

    fn part(&mut self, file: &JobFile, step: &Step) -> Binding {
        let world = self.world.clone();
        match (&step.kind, file.modules.get(&step.name)) {
            (_, Some(logic)) => Binding::Module(Arc::new(FakeModule { world, logic: logic.clone() })),
            (StepKind::Transform(call), _) => Binding::Module(wasmill_relational::module(call).unwrap()),
            (StepKind::Lookup(_), _) => Binding::Lookup(Arc::new(FakeLookup(world, file.services[&step.name].clone()))),
            (StepKind::Source(spec), _) => {
                Binding::Source(Arc::new(FakeSource::new(&world, &file.scripts[&step.name], spec)))
            }
            (StepKind::Sink(_), _) => {
                let folder = self.folders.entry(step.name.clone()).or_default().clone();
                let columns = step.inputs[0].schema.iter().map(|field| field.name.clone()).collect();
                Binding::Sink(Arc::new(FakeSink { world, folder, columns, roll_barriers: self.roll_barriers }))
            }
            _ => Binding::None,
        }
    }

    fn process(&self) -> &Process {
        self.process.as_ref().expect("a job has been started")
    }

    /// Gives a task or the supervisor a turn, or else lets time pass as far as `limit`. Returns false
    /// if the run is over, or if nothing will ever happen again.
    fn step_until(&mut self, limit: Option<Duration>) -> bool {
        let process = self.process.as_mut().expect("a job has been started");
        let Progress::Wait(alarm) = process.progress else { return false };
        let (now, wake_up) = (self.world.elapsed(), self.world.wake_due());
        let is_owed = process.has_news || alarm.is_some_and(|alarm| alarm <= now);
        if (!is_owed || self.rng.f64() < self.supervisor_lag) && process.scheduler.turn(&self.world) {
            process.has_news = true;
            self.world.pass(Duration::from_nanos(self.rng.u64(1..=self.turn_time.as_nanos() as u64)));
        } else if is_owed {
            process.scheduler.is_even = self.has_even_turns;
            let supervisor = process.supervisor.as_mut().expect("the run is not over");
            (process.progress, process.has_news) = (supervisor.step(&mut process.scheduler), false);
            process.supervisor.take_if(|_| matches!(process.progress, Progress::Done(_)));
        } else {
            let alarms = [alarm, wake_up, process.scheduler.next_alarm(), limit];
            let Some(next) = alarms.into_iter().flatten().min() else { return false };
            self.world.pass(next - now);
        }
        true
    }

    /// Takes up to `steps` steps, and fewer if the run ends or the process dies.
    pub fn take_steps(&mut self, steps: usize) {
        for _ in 0..steps {
            if self.world.is_dead() || self.result().is_some() {
                return;
            }
            assert!(self.step_until(None), "stuck: no task is woken, and no alarm is set");
        }
    }

    #[track_caller]
    fn wait(&mut self, limit: Option<Duration>, is_met: impl Fn(&Self) -> bool) {
        for _ in 0..MAX_STEPS {
            if is_met(self) {
                return;
            }
            if !self.step_until(limit) {
                panic!("stuck at {:?}: nothing more will happen; the result is {:?}", self.now(), self.result());
            }
        }
        panic!("stuck at {:?}: {MAX_STEPS} steps did not meet the condition", self.now());
    }

    #[track_caller]
    pub fn run_until(&mut self, is_met: impl Fn(&Self) -> bool) {
        self.wait(None, is_met);
    }

    /// Runs until the world's clock reads `time`.
    #[track_caller]
    pub fn run_to(&mut self, time: Duration) {
        self.wait(Some(time), |sim| sim.now() >= time);
    }

    /// Runs until `count` more checkpoints have completed.
    #[track_caller]
    pub fn run_checkpoints(&mut self, count: u64) {
        let wanted = self.figures().checkpoints_completed + count;
        self.run_until(|sim| sim.figures().checkpoints_completed >= wanted);
    }

    #[track_caller]
    pub fn run(&mut self) -> Result<Outcome, Fault> {
        self.run_until(|sim| sim.result().is_some());
        self.result().expect("the run is over").clone()
    }

    #[track_caller]
    pub fn finish(&mut self) {
        assert_eq!(self.run(), Ok(Outcome::Finished));
    }

    pub fn ask_to_stop(&mut self) {
        self.process().handle.stop();
        self.process.iter_mut().for_each(|process| process.has_news = true);
    }

    pub fn request(&mut self, request: Request) -> Ticket {
        self.process.iter_mut().for_each(|process| process.has_news = true);
        self.process().handle.request(request)
    }

    /// The job as it now runs.
    pub fn running(&self) -> JobGraph {
        self.process().handle.job().expect("a supervisor shows its job from the start")
    }

    /// Withholds turns from all the tasks of a step's chain, or from none.
    pub fn stall(&mut self, step: Option<&str>) {
        let physical = &self.process().job.plan.physical;
        let tasks = step.map_or(0..0, |step| {
            let chain = physical.steps[self.step_id(step)].chain;
            let first = physical.chains[..chain].iter().map(|chain| chain.parallelism).sum();
            first..first + physical.chains[chain].parallelism
        });
        self.process.as_mut().expect("a job has been started").scheduler.stalled = tasks;
    }

    pub fn now(&self) -> Duration {
        self.world.elapsed()
    }

    pub fn result(&self) -> Option<&Result<Outcome, Fault>> {
        if let Progress::Done(result) = &self.process().progress { Some(result) } else { None }
    }

    pub fn figures(&self) -> Figures {
        self.process().handle.figures()
    }

    /// Of each step.
    pub fn parallelisms(&self) -> Vec<usize> {
        let job = &self.process().job;
        (0..job.bindings.len()).map(|step| job.parallelism(step)).collect()
    }

    fn step_id(&self, name: &str) -> usize {
        self.process().job.plan.logical.steps.iter().position(|step| step.name == name).expect("the step exists")
    }

    /// A step's figures in this process.
    pub fn metrics(&self, step: &str) -> &StepMetrics {
        &self.process().job.metrics[self.step_id(step)]
    }

    /// A step's figures, by subtask.
    pub fn readings(&self, step: &str) -> Vec<Reading> {
        self.metrics(step).subtasks().iter().map(|(_, subtask)| subtask.read(self.now())).collect()
    }

    /// Each sink's committed files.
    pub fn files(&self) -> impl Iterator<Item = (&str, Vec<Committed>)> {
        self.folders.iter().map(|(sink, folder)| (sink.as_str(), folder.lock().committed.clone()))
    }

    /// In the order of their commits.
    pub fn committed(&self, sink: &str) -> Vec<Written> {
        self.folders[sink].lock().committed_rows().cloned().collect()
    }

    /// Committed or not, in the order of writing.
    pub fn written(&self, sink: &str) -> Vec<Written> {
        self.folders[sink].lock().written_rows()
    }
}
