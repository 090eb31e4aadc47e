//! One seed: a random job is started, mistreated and started again, then left to finish.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use wasmill_checkpoint::{StartFrom, savepoint};
use wasmill_engine::run::Outcome;

use super::deploy::job_file;
use super::generate::Graph;
use super::pick;
use super::requests::{meddle, swap_once};
use super::verify::verify;
use crate::check::permanence::Permanence;
use crate::harness::{FakeStorage, Faults, JobFile, Sim, Site, Swapper, Tally, Written, ms};

/// A stop may never complete among faults. It is cut short by a crash after this many steps.
const STOP_STEPS: usize = 1_000;

struct Life {
    rng: Rng,
    sim: Sim,
    graph: Graph,
    swapper: Swapper,
    next_start: StartFrom,
    /// Each step's parallelism at the last start.
    parallelisms: Vec<usize>,
    /// The last process restored some, and completed a checkpoint.
    had_rows_in_flight: bool,
    permanence: BTreeMap<String, Permanence<std::sync::Arc<[Written]>>>,
    is_verbose: bool,
}

/// Runs one seed, and panics if a check fails. Returns its trace and what it exercised.
pub fn live(seed: u64, is_verbose: bool) -> (u64, Tally) {
    let mut rng = Rng::with_seed(seed);
    let mut sim = Sim::new(rng.u64(..));
    (sim.roll_barriers, sim.turn_time) = (pick(&mut rng, [0, 0, 2]), Duration::from_micros(200));
    sim.supervisor_lag = pick(&mut rng, [0.0, 0.5, 0.9]);
    let graph = Graph::random(&mut rng);
    let swapper = Swapper::new(graph.subject.clone(), is_verbose);
    let (next_start, parallelisms, had_rows_in_flight, permanence) = Default::default();
    let mut life =
        Life { rng, sim, graph, swapper, next_start, parallelisms, had_rows_in_flight, permanence, is_verbose };
    for _ in 0..life.rng.u8(0..5) {
        life.suffer();
    }
    life.finish();
    (life.sim.world.trace(), life.sim.world.tally())
}

impl Life {
    fn start(&mut self, may_time_out: bool) {
        let file = job_file(&mut self.rng, &self.graph, may_time_out);
        // From evicting after every call to seldom.
        self.sim.disk_budget_bytes = pick(&mut self.rng, [None, None, None, Some(0), Some(3_000), Some(20_000)]);
        self.describe(&file);
        self.sim.world.set_faults(Faults::default());
        let start = std::mem::take(&mut self.next_start);
        let is_from_savepoint = matches!(start, StartFrom::Savepoint(_));
        self.swapper.start(&mut self.sim, file, start);
        if is_from_savepoint {
            // The next start resumes, which is right only once this one has recorded where it came from.
            self.sim.run_until(|sim| sim.figures().restored.is_some() || sim.result().is_some());
        }
    }

    fn describe(&self, file: &JobFile) {
        if self.is_verbose {
            println!(
                "--- a start at {:?}, with {:?} and a disk budget of {:?}\n{}",
                self.sim.now(),
                file.tuning,
                self.sim.disk_budget_bytes,
                file.text
            );
        }
    }

    /// Runs a process among faults, until it crashes or stops.
    fn suffer(&mut self) {
        self.start(true);
        let Self { rng, sim, swapper, graph, .. } = self;
        let [storage, sink, source, slow_write] =
            [0.04, 0.015, 0.01, 0.05].map(|most| most * pick(rng, [0.0, 0.0, 0.3, 1.0]));
        sim.world.set_faults(Faults { storage, sink, source, slow_write, slow_write_time: ms(5) });
        let steps = pick(rng, [30, 150, 400]);
        if graph.subject.steps.is_empty() {
            sim.take_steps(rng.usize(1..steps));
        } else {
            meddle(rng, sim, swapper, graph);
        }
        match rng.u8(..4) {
            0 => {}
            1 => {
                sim.ask_to_stop();
                swapper.take_steps(sim, STOP_STEPS);
            }
            _ => {
                sim.world.crash_in(pick(rng, [Site::Storage, Site::Sink]), rng.u32(..8));
                swapper.take_steps(sim, steps);
            }
        }
        // Where storage never fails, a checkpoint can only have timed out.
        sim.world
            .add("timeouts", if storage == 0.0 && !sim.world.is_dead() { sim.figures().checkpoints_failed } else { 0 });
        swapper.review(sim);
        match sim.result().filter(|_| !sim.world.is_dead()) {
            None => sim.world.count("crashes"),
            Some(Ok(Outcome::Stopped)) => self.after_stop(),
            Some(Ok(Outcome::Finished | Outcome::AlreadyFinished)) => sim.world.count("ends among faults"),
            Some(Err(fault)) => panic!("passing faults failed the job: {fault}"),
        }
        self.review();
    }

    /// Perhaps moves the job, through a savepoint, to a storage that holds nothing else.
    fn after_stop(&mut self) {
        let world = self.sim.world.clone();
        world.count("stops");
        // A stop between two restarts takes no checkpoint, and may leave the last one's output uncommitted.
        if self.sim.figures().restarts == 0 && self.rng.bool() {
            world.set_faults(Faults::default());
            world.revive();
            let saved = FakeStorage::new(&world);
            savepoint(&*self.sim.storage, saved.clone()).expect("a stopped job has a checkpoint to save");
            (self.sim.storage, self.next_start) = (FakeStorage::new(&world), StartFrom::Savepoint(saved));
            world.count("savepoints");
        }
    }

    /// Runs a process that meets no fault, and so has no excuse.
    fn finish(&mut self) {
        self.start(false);
        if !self.graph.subject.steps.is_empty() {
            swap_once(&mut self.rng, &mut self.sim, &mut self.swapper, &self.graph);
        }
        let result = self.sim.run();
        assert!(matches!(result, Ok(Outcome::Finished | Outcome::AlreadyFinished)), "the job ended with {result:?}");
        let figures = self.sim.figures();
        assert_eq!((figures.restarts, figures.checkpoints_failed), (0, 0), "something failed without a fault");
        self.review();
        verify(&self.graph, &self.sim).unwrap_or_else(|error| panic!("{error}"));
        if !self.graph.subject.steps.is_empty() {
            self.swapper.verify(&self.sim);
        }
    }

    /// Checks and counts what the process did.
    fn review(&mut self) {
        let (world, figures) = (&self.sim.world, self.sim.figures());
        if self.is_verbose {
            println!("--- it ended at {:?} with {:?}: {figures:?}", self.sim.now(), self.sim.result());
        }
        for (sink, files) in self.sim.files() {
            let checked = self.permanence.entry(sink.to_owned()).or_default().check(&files);
            checked.unwrap_or_else(|error| panic!("sink {sink}: {error}"));
        }
        let parallelisms = self.sim.parallelisms();
        let has_state = figures.restored.is_some_and(|restored| restored.entries > 0);
        let is_rescaled = !self.parallelisms.is_empty() && self.parallelisms != parallelisms;
        self.parallelisms = parallelisms;
        world.add("restores of state", has_state.into());
        world.add("rescales of state", (has_state && is_rescaled).into());
        let had_rows = figures.restored.is_some_and(|restored| restored.in_flight_bytes > 0);
        world.add("restores of rows in flight", had_rows.into());
        world.add("rescales of rows in flight", (had_rows && is_rescaled).into());
        world.add("restores of rows in flight after a restore of them", (had_rows && self.had_rows_in_flight).into());
        self.had_rows_in_flight = had_rows && figures.checkpoints_completed > 0;
        world.add("restarts in process", figures.restarts);
        world.add("checkpoints", figures.checkpoints_completed);
    }
}
