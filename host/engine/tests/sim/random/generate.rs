//! Makes a random graph and its input.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::deploy::MAX_PARALLELISM;
use super::graph::{Exchange, Form, Input, Kind, Late, Shape, Step, Stream};
use super::{input, pick, requests};
use crate::check::model::{Outcome, arriving, outcome};
use crate::harness::{Row, Subject};

/// A step that would give more rows is left out, which keeps every seed quick.
const MAX_ROWS: usize = 200;

/// Steps, each after those that it reads, with what the model expects of each if no row is late.
#[derive(Default)]
pub struct Graph {
    pub steps: Vec<Step>,
    pub outcomes: Vec<Outcome>,
    pub key_groups: usize,
    pub subject: Subject,
}

impl Graph {
    pub fn random(rng: &mut Rng) -> Self {
        let mut graph = Self::default();
        let keys = pick(rng, [1, 3, 8, 30]);
        let sources = pick(rng, [1, 1, 2, 3]);
        for source in 0..sources {
            // Beside another source, the pending timers and windows of an idle one would be late by any amount.
            graph.add(Step { kind: input::source(rng, source * 10_000, keys, sources == 1), inputs: Vec::new() });
        }
        for _ in 0..rng.usize(1..=5) {
            let step = graph.random_step(rng);
            graph.add(step);
        }
        for stream in graph.streams() {
            let is_read = graph.steps.iter().flat_map(|step| step.inputs.iter().flatten()).any(|edge| edge.0 == stream);
            if !is_read || rng.u8(..8) == 0 {
                let input = graph.input(rng, stream, false);
                graph.add(Step { kind: Kind::Sink, inputs: vec![input] });
            }
        }
        if rng.u8(..8) == 0 {
            graph.add(Step { kind: input::table(rng), inputs: Vec::new() });
        }
        graph.key_groups = pick(rng, [MAX_PARALLELISM, 4, 7, 16]);
        graph.subject = requests::subject(rng, &graph.steps);
        graph
    }

    fn add(&mut self, step: Step) {
        let outcome = outcome(&step, &self.outcomes, None);
        if outcome.main.len() + outcome.joined.len() / 2 <= MAX_ROWS || matches!(step.kind, Kind::Sink) {
            self.steps.push(step);
            self.outcomes.push(outcome);
        }
    }

    fn streams(&self) -> Vec<Stream> {
        let of_step = |(step, Step { kind, .. }): (usize, &Step)| {
            let side = matches!(kind, Kind::Fork).then_some(Stream { step, is_side: true });
            (!matches!(kind, Kind::Sink) && !kind.is_changelog())
                .then_some(Stream { step, is_side: false })
                .into_iter()
                .chain(side)
        };
        self.steps.iter().enumerate().flat_map(of_step).collect()
    }

    /// Later streams are likelier, so that graphs grow deep as well as wide.
    fn random_stream(&self, rng: &mut Rng) -> Stream {
        let streams = self.streams();
        streams[rng.usize(..streams.len()).max(rng.usize(..streams.len()))]
    }

    /// `first`, perhaps in a union with another stream or with itself.
    fn input(&self, rng: &mut Rng, first: Stream, is_keyed: bool) -> Input {
        use Exchange::*;
        let second = pick(rng, [None, None, None, None, None, Some(true), Some(false), Some(false)]);
        let second = second.map(|is_twin| if is_twin { first } else { self.random_stream(rng) });
        let for_all = if is_keyed { Some(Hash) } else { (rng.u8(..12) == 0).then(|| Broadcast(rng.usize(1..=3))) };
        let mut exchange = || for_all.unwrap_or(pick(rng, [Unstated, Forward, Forward, Forward, Rebalance, Rescale]));
        [first].into_iter().chain(second).map(|stream| (stream, exchange())).collect()
    }

    fn random_step(&self, rng: &mut Rng) -> Step {
        let choice = rng.u8(..21);
        let (first, is_keyed) =
            (self.random_stream(rng), (4..17).contains(&choice) || (!(17..19).contains(&choice) && rng.u8(..6) == 0));
        let mut inputs = vec![self.input(rng, first, is_keyed)];
        let is_timed = inputs[0].iter().all(|(from, _)| self.outcomes[from.step].is_timed);
        let kind = match choice {
            0 => Kind::Filter,
            1 => Kind::FlatMap,
            2 => Kind::Fork,
            3 => Kind::Rekey { keys: rng.i64(1..10) },
            4 => {
                let other = self.random_stream(rng);
                inputs.push(self.input(rng, other, true));
                Kind::Join
            }
            5 => {
                let table = (0..rng.i64(0..8)).map(|key| Row { key, value: rng.i64(1..50), ..Row::default() });
                Kind::Lookup { table: table.collect(), reloads: rng.bool() }
            }
            6 | 7 => Kind::Delay { micros: rng.i64(0..20_000), on_wall_clock: !is_timed || rng.u8(..4) == 0 },
            8..=10 if is_timed => {
                use Late::*;
                let late = match inputs[0].iter().any(|(from, _)| self.outcomes[from.step].has_stale_rows) {
                    true => pick(rng, [Read, Read, Drop, Drop, Allow]),
                    false => Fail,
                };
                Kind::Window { shape: shape(rng, late == Drop), in_module: rng.bool(), late }
            }
            14 | 15 => {
                let other = self.random_stream(rng);
                inputs.push(self.input(rng, other, true));
                self.join_step(rng, &inputs)
            }
            19.. if !matches!(inputs[0][0].1, Exchange::Broadcast(_)) => {
                Kind::Ask { poison: rng.bool().then(|| rng.i64(2..20)) }
            }
            17.. => Kind::Transform { poison: rng.bool().then(|| rng.i64(2..20)) },
            16 => Kind::Aggregate { then_window: is_timed && rng.bool() },
            _ => Kind::Ledger {
                // A snapshot is encoded a few dozen entries at a time, so only a large one overlaps with rows.
                entries: pick(rng, [0, 5, 500]) / self.keys_of(first),
                poison: rng.bool().then(|| rng.i64(2..20)),
                names_row: rng.bool(),
            },
        };
        Step { kind, inputs }
    }

    /// A form whose result does not depend on the schedule.
    fn join_step(&self, rng: &mut Rng, inputs: &[Input]) -> Kind {
        let mut earlier = inputs.iter().flatten().map(|(from, _)| &self.outcomes[from.step]);
        let is_on_time = earlier.all(|outcome| outcome.is_timed && !outcome.has_stale_rows);
        let versions = arriving(&inputs[1], &self.outcomes);
        let has_ties = BTreeSet::from_iter(versions.iter().map(|it| (it.row.key, it.row.time))).len() < versions.len();
        let (form, join_type) = match rng.u8(..8) {
            1..5 if is_on_time && !has_ties => (Form::AsOf, pick(rng, ["inner", "left"])),
            1.. if is_on_time => {
                let [before, after] = [(); 2].map(|()| pick(rng, [0, 500, 4_000]));
                (Form::Within { before, after }, pick(rng, ["inner", "left", "full"]))
            }
            _ => (Form::Tables, pick(rng, ["inner", "left", "full"])),
        };
        Kind::JoinStep { form, join_type }
    }

    fn keys_of(&self, stream: Stream) -> i64 {
        self.outcomes[stream.step].main.iter().map(|it| it.row.key).max().unwrap_or(0).max(0) + 1
    }
}

/// With `is_even`, every row is in equally many windows.
fn shape(rng: &mut Rng, is_even: bool) -> Shape {
    // Event times are whole multiples of 500, so rows often fall exactly on a boundary.
    let (length, offset) = (rng.i64(1..20) * 500, pick(rng, [0, 0, 500, -1_300]));
    match rng.u8(..3) {
        0 => Shape::Hop { size: length, slide: length, offset },
        1 if is_even => Shape::Hop { size: length * rng.i64(2..4), slide: length, offset },
        1 => Shape::Hop { size: length + rng.i64(1..20) * 100 * (length / 500), slide: length, offset },
        _ => Shape::Session { gap: length },
    }
}
