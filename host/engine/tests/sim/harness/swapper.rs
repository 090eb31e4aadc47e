//! Plays the binary's part in changing a running job, and holds the engine to its answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;
use wasmill_api::{Fault, FaultKind};
use wasmill_checkpoint::{History, StartFrom, stored_history};
use wasmill_engine::job::{JobGraph, Probation};
use wasmill_engine::revision::Switch;
use wasmill_engine::run::{Applied, Figures, Outcome, Request, Ticket};

use super::job_file::module_file;
use super::{Edition, JobFile, Sim, Written, extra_of};
use crate::check::swaps::{Stamp, Standing, check_stamps, check_stored};

/// The name of an edition's side output, and of the sink that must read it.
pub const STAMPS: &str = "stamps";

/// A probation that only the end of the input can pass.
pub const UNTIL_THE_END: Duration = Duration::from_secs(3_600);

/// What is swapped.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// Their modules change together, and the first is the one on probation.
    pub steps: Vec<String>,
    pub is_aggregate: bool,
    /// Its rows come straight from wide sources, each of whose splits has a thousand ids of its own.
    pub reads_sources: bool,
    /// Every edition fails on some rows, which are set aside unless it is on probation.
    pub has_bad_rows: bool,
}

struct Entry {
    edition: Edition,
    /// The edition that it was to replace.
    previous: usize,
    probation: Option<Duration>,
    standing: Standing,
}

enum Asked {
    Swap(usize),
    Rescale(Box<JobFile>),
    /// With the edition that ran, and whether it might have been rewound anyway.
    Rewind(usize, bool),
    /// With what a success counts as.
    Other(&'static str),
}

pub struct Swapper {
    subject: Subject,
    /// By number.
    entries: Vec<Entry>,
    file: JobFile,
    /// With the figures at the time of asking.
    outstanding: Option<(Ticket, Asked, Figures)>,
    pub last_answer: Option<Result<Applied, Fault>>,
    is_verbose: bool,
}

/// A history's edition, and whether that is on probation.
fn read_note(history: &History) -> (usize, bool) {
    (history.note["edition"].as_u64().unwrap_or(0) as usize, history.note["probation"] == true)
}

impl Swapper {
    pub fn new(subject: Subject, is_verbose: bool) -> Self {
        let standing = Standing { since: Some(Duration::ZERO), ..Standing::default() };
        let entries = vec![Entry { edition: Edition::default(), previous: 0, probation: None, standing }];
        Self { subject, entries, file: JobFile::default(), outstanding: None, last_answer: None, is_verbose }
    }

    /// Kills the process, if there is one, and starts another with the edition that is stored.
    pub fn start(&mut self, sim: &mut Sim, file: JobFile, start: StartFrom) {
        sim.kill();
        let (stored, is_on_probation) = self.consult_storage(sim, &start);
        if let Some((_, Asked::Swap(number), _)) = self.outstanding.take() {
            sim.world.count(if number == stored { "swaps kept without an answer" } else { "swaps lost in a crash" });
        }
        let job = self.job(sim, &file, stored, is_on_probation);
        self.file = file;
        sim.launch(job, start);
    }

    /// What is stored between two processes settles each swap whose fate was open.
    fn consult_storage(&mut self, sim: &Sim, start: &StartFrom) -> (usize, bool) {
        if self.entries.len() == 1 {
            return (0, false);
        }
        let history = stored_history(&*sim.storage, start).expect("the history and its modules are whole");
        let (stored, is_on_probation) = read_note(&history);
        assert!(stored == 0 || history == self.history(stored, is_on_probation), "{history:?} was never asked for");
        check_stored(&self.standings(), stored, is_on_probation).unwrap_or_else(|error| panic!("{error}"));
        self.entries[stored].standing.since.get_or_insert(sim.now());
        self.entries[stored + 1..].iter_mut().for_each(|entry| entry.standing.is_barred = true);
        (stored, is_on_probation)
    }

    fn history(&self, number: usize, is_on_probation: bool) -> History {
        if number == 0 {
            return History::default();
        }
        let modules = [number, self.entries[number].previous].map(module_file).into();
        History { note: json!({ "edition": number, "probation": is_on_probation }), modules }
    }

    fn job(&self, sim: &mut Sim, file: &JobFile, number: usize, is_on_probation: bool) -> JobGraph {
        let (Entry { edition, previous, probation, .. }, mut revised) = (&self.entries[number], file.clone());
        for step in &self.subject.steps {
            revised.modules.insert(step.clone(), edition.of(&file.modules[step]));
        }
        let job = sim.job(&revised, sim.world.clone());
        let probation = probation.filter(|_| is_on_probation).map(|duration| {
            let step = job.plan.logical.steps.iter().position(|step| step.name == self.subject.steps[0]);
            let (passed, fallback) = (self.history(number, false), self.job(sim, file, *previous, false));
            Arc::new(Probation { step: step.expect("the subject is a step"), duration, passed, fallback })
        });
        JobGraph { history: self.history(number, is_on_probation), probation, ..job }
    }

    /// The edition that runs, and whether it is on probation.
    pub fn running(&self, sim: &Sim) -> (&Edition, bool) {
        let (number, is_on_probation) = read_note(&sim.running().history);
        (&self.entries[number].edition, is_on_probation)
    }

    /// Asks for the running edition and job file, as `change` leaves them. An error is from [`Switch::prepare`].
    pub fn swap(
        &mut self,
        sim: &mut Sim,
        probation: Option<Duration>,
        change: impl FnOnce(&mut Edition, &mut JobFile),
    ) -> Result<(), Fault> {
        let (running, number) = (self.running(sim).0, self.entries.len());
        let (previous, mut file) = (running.number, self.file.clone());
        let mut edition = Edition { number, is_flawed: false, has_failed: Arc::default(), ..running.clone() };
        change(&mut edition, &mut file);
        self.say(sim, format_args!("a swap to {edition:?}, with a probation of {probation:?}"));
        let standing = Standing { may_rewind: probation.is_some() && self.subject.has_bad_rows, ..Standing::default() };
        self.entries.push(Entry { edition, previous, probation, standing });
        let revised = self.job(sim, &file, number, probation.is_some());
        let switch = Switch::prepare(&sim.running(), revised).inspect_err(|fault| {
            assert_eq!(fault.kind, FaultKind::Refused, "{fault}");
            self.entries[number].standing.is_barred = true;
        })?;
        self.ask(sim, Request::Swap(switch), Asked::Swap(number));
        Ok(())
    }

    pub fn rescale(&mut self, sim: &mut Sim, file: JobFile) {
        self.say(sim, format_args!("a rescale to\n{}", file.text));
        let job = self.job(sim, &file, self.running(sim).0.number, false);
        self.ask(sim, Request::Rescale(Box::new(job)), Asked::Rescale(Box::new(file)));
    }

    pub fn rewind(&mut self, sim: &mut Sim) {
        self.say(sim, format_args!("a rollback"));
        let number = self.running(sim).0.number;
        let might = std::mem::replace(&mut self.entries[number].standing.may_rewind, true);
        self.ask(sim, Request::Rewind, Asked::Rewind(number, might));
    }

    pub fn checkpoint(&mut self, sim: &mut Sim) {
        self.say(sim, format_args!("a checkpoint"));
        self.ask(sim, Request::Checkpoint, Asked::Other("checkpoints on request"));
    }

    pub fn drain(&mut self, sim: &mut Sim) {
        self.ask(sim, Request::Drain, Asked::Other("drains"));
    }

    fn ask(&mut self, sim: &mut Sim, request: Request, asked: Asked) {
        let ticket = sim.request(request);
        if self.is_waiting() {
            let answer = ticket.poll().expect("a second request is answered at once");
            assert!(answer.as_ref().is_err_and(|fault| fault.message.contains("busy")), "{answer:?}");
            sim.world.count("two requests at once");
            self.note_answer(sim, asked, answer, sim.figures());
        } else {
            self.outstanding = Some((ticket, asked, sim.figures()));
            self.collect(sim);
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.outstanding.is_some()
    }

    /// As [`Sim::take_steps`], and notes an answer as soon as there is one.
    pub fn take_steps(&mut self, sim: &mut Sim, steps: usize) {
        let taken = self.await_answer(sim, steps);
        sim.take_steps(steps - taken);
    }

    /// Takes up to `steps` steps while a request is outstanding, and says how many.
    pub fn await_answer(&mut self, sim: &mut Sim, steps: usize) -> usize {
        let mut taken = 0;
        while taken < steps && self.is_waiting() && !sim.world.is_dead() {
            sim.take_steps(1);
            self.collect(sim);
            taken += 1;
        }
        taken
    }

    fn collect(&mut self, sim: &Sim) {
        let answer = self.outstanding.as_ref().and_then(|(ticket, ..)| ticket.poll());
        if let Some(answer) = answer
            && let Some((_, asked, before)) = self.outstanding.take()
        {
            let is_dropped = answer.as_ref().is_err_and(|fault| fault.message.contains("before it could answer"));
            assert!(!is_dropped, "the run ended with {:?}, and left a request unanswered", sim.result());
            self.note_answer(sim, asked, answer, before);
        }
        assert!(!self.is_waiting() || sim.result().is_none(), "a request has outlived the run");
    }

    fn note_answer(&mut self, sim: &Sim, asked: Asked, answer: Result<Applied, Fault>, before: Figures) {
        self.say(sim, format_args!("the answer {answer:?}"));
        let world = &sim.world;
        match (asked, &answer) {
            (Asked::Swap(number), Ok(_)) => {
                self.entries[number].standing.since = Some(sim.now());
                let (new, old) = (&self.entries[number].edition, &self.entries[self.entries[number].previous].edition);
                assert_eq!(self.running(sim).0.number, number);
                world.count("swaps");
                world.add("swaps that migrate", (new.revision > old.revision).into());
                world.add("swaps that widen", (new.is_wide && !old.is_wide).into());
                world.add("swaps of an aggregate", self.subject.is_aggregate.into());
            }
            (Asked::Swap(number), Err(fault)) => {
                self.entries[number].standing.is_barred = true;
                let is_refused = fault.kind == FaultKind::Refused;
                world.count(if is_refused { "swaps refused by the job" } else { "swaps that failed" });
                world.add("swaps that timed out", fault.message.contains("did not pass through").into());
                // The restart found a checkpoint that never counted as complete.
                let (restored, now) = (|figures: Figures| figures.restored.map(|it| it.checkpoint), sim.figures());
                let is_stored = restored(now) > now.last_checkpoint.max(restored(before));
                world.add("swaps stored despite an error", (is_stored && fault.message.contains("Storage")).into());
            }
            (Asked::Rescale(file), Ok(_)) => {
                self.file = *file;
                world.count("live rescales");
            }
            (Asked::Rewind(number, _), Ok(_)) => {
                self.entries[number].standing.is_barred = true;
                world.count("probations rolled back");
            }
            (Asked::Rewind(number, might), Err(_)) => self.entries[number].standing.may_rewind = might,
            (Asked::Other(what), Ok(_)) => world.count(what),
            (Asked::Rescale(_) | Asked::Other(_), Err(_)) => {}
        }
        self.last_answer = Some(answer);
    }

    /// Counts how a process that is over left a probation.
    pub fn review(&self, sim: &Sim) {
        if self.running(sim).1 {
            let has_stopped = sim.result() == Some(&Ok(Outcome::Stopped));
            sim.world.count(if has_stopped { "stops in probation" } else { "crashes in probation" });
        }
    }

    /// Checks the stamps of a job that has finished, and returns their editions in order.
    pub fn verify(&mut self, sim: &Sim) -> Vec<usize> {
        let (_, is_on_probation) = self.consult_storage(sim, &StartFrom::Latest);
        assert!(!is_on_probation, "the job has finished on probation");
        let stamps: Vec<Stamp> = sim.committed(STAMPS).iter().map(|row| self.stamp(row)).collect();
        let standings = self.standings();
        check_stamps(&standings, &stamps).unwrap_or_else(|error| panic!("{error}"));
        for (Entry { probation, .. }, standing) in self.entries.iter().zip(standings) {
            let has_passed = probation.is_some() && standing.binding_since().is_some();
            let how =
                if *probation == Some(UNTIL_THE_END) { "probations that met the end" } else { "probations passed" };
            sim.world.add(how, has_passed.into());
            sim.world.add("probations failed on a row", (standing.has_failed && standing.since.is_some()).into());
        }
        let mut editions: Vec<usize> = stamps.iter().map(|stamp| stamp.edition).collect();
        editions.sort_unstable();
        editions.dedup();
        sim.world.add("swaps with rows on both sides", editions.len().saturating_sub(1) as u64);
        editions
    }

    fn stamp(&self, row: &Written) -> Stamp {
        let (id, edition) = (row.number("id"), row.number("edition") as usize);
        let seen = row.has("seen").then(|| row.number("seen"));
        assert_eq!(seen, self.entries[edition].edition.is_wide.then(|| extra_of(id)), "{row:?}");
        let origin = self.subject.reads_sources.then_some((id / 1_000, id));
        Stamp { edition, barrier: row.checkpoint, origin, written_at: row.written_at }
    }

    fn standings(&self) -> Vec<Standing> {
        let standing =
            |entry: &Entry| Standing { has_failed: entry.edition.has_failed.load(Relaxed), ..entry.standing };
        self.entries.iter().map(standing).collect()
    }

    fn say(&self, sim: &Sim, what: std::fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("--- at {:?}, {what}", sim.now());
        }
    }
}
