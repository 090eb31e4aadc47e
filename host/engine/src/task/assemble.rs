//! Builds a job's tasks and the channels between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_api::{Fault, SourceSpec};
use wasmill_plan::{Chain, Edge, Input, Route, Step, StepId, StepKind};
use wasmill_state::{KeyGroups, Scope};

use super::holding::{Hold, Holding, Reason};
use super::intake::Intake;
use super::pacing::Pacing;
use super::{Head, Node, Outlet, SourceHead, Target, Task, Wait, in_step};
use crate::context::Context;
use crate::control::{Control, Launch};
use crate::exchange::{Ancestries, ChannelSpec, Credit, Gate, Inbox, Lane, Writer, consumers_of, number_channels};
use crate::feed::{Board, Feed, FeedContext, Finish, ParsedTime, Passing};
use crate::job::{Binding, JobGraph};
use crate::latch::Latch;
use crate::lookup::LookupOperator;
use crate::metrics::Presence;
use crate::operator::{Budgeted, Normalize, Operator, Reconcile, SinkOperator};
use crate::portion::{Awaited, Portion};
use crate::sizing::{PACE_TIME, Pace, Ration, Slicer, Throttle};

/// What may wait in the lanes of one edge. It lets a task work on while its last checkpoint is committed.
const LANES_BYTES: usize = 16 << 20;

/// An edge, seen from its producer.
struct Link<'a> {
    to: StepId,
    /// Which input, and which of its edges.
    place: (usize, usize),
    input: &'a Input,
    edge: &'a Edge,
    route: &'a Route,
    /// For each consumer, its first producer on this edge and that producer's channel.
    first_channels: Vec<(usize, usize)>,
}

/// What all the subtasks of one step share.
struct Shared {
    step: Arc<Step>,
    throttle: Option<Arc<Throttle>>,
    board: Option<Arc<Board>>,
    /// Opens when every subtask has its bootstrap inputs.
    bootstrap: Option<Arc<Latch>>,
    /// Present if a source comes after this one.
    ended: Option<Arc<Finish>>,
    /// Present for a lookup, and for a sink that stores its backlog.
    hold: Option<Arc<Hold>>,
    /// For a step with timers, the latest event time that the restored job had read.
    latest_time: i64,
}

struct Assembler<'a> {
    job: &'a JobGraph,
    launch: &'a Launch<'a>,
    groups: KeyGroups,
    control: Arc<Control>,
    steps: Vec<Shared>,
    /// By producer.
    links: Vec<Vec<Link<'a>>>,
    /// By chain, then subtask, for the tasks that run here. Unused by a chain that starts with a source.
    inboxes: Vec<Vec<(Arc<Inbox>, Vec<ChannelSpec>)>>,
    ancestries: Ancestries,
    pacing: Pacing,
    inputs_ended: Arc<Latch>,
    /// For the task being built: the step that gives its source's rows event time, and what the two share.
    parsed: Option<(StepId, Arc<Mutex<Passing>>)>,
}

/// The job's tasks, chain by chain, with their state restored; and what steers them. It writes nothing.
pub fn assemble<'a>(job: &'a JobGraph, launch: &'a Launch<'a>) -> Result<(Vec<Task>, Arc<Control>), Fault> {
    let steps = &job.plan.logical.steps;
    let ending_sources = steps
        .iter()
        .enumerate()
        .filter(|(_, step)| matches!(&step.kind, StepKind::Source(spec) if !spec.abilities().is_lookup));
    let mut assembler = Assembler {
        job,
        launch,
        groups: KeyGroups::new(job.plan.settings.max_parallelism),
        control: Arc::new(Control::new(launch.run)),
        steps: (0..steps.len()).map(|step| share(job, launch, step)).collect::<Result<_, _>>()?,
        links: steps.iter().map(|_| Vec::new()).collect(),
        inboxes: Vec::new(),
        ancestries: Ancestries::of(&job.plan),
        pacing: Pacing::of(job),
        parsed: None,
        inputs_ended: latch(job, ending_sources.map(|(step, _)| job.parallelism(step)).sum()),
    };
    assembler.connect();
    assembler.control.unended_tasks.store(job.task_count(), Ordering::Release);
    let mut tasks = Vec::new();
    for (index, chain) in job.plan.physical.chains.iter().enumerate() {
        for subtask in job.subtasks(chain.steps[0]) {
            tasks.push(assembler.task(index, chain, subtask, tasks.len())?);
        }
    }
    // A subtask with no split ends before any row is read, so that it never decides which rows are late.
    for task in &mut tasks {
        if matches!(&task.head, Head::Source(source) if source.feed.has_nothing_to_read()) {
            task.read(&mut None)?;
        }
    }
    Ok((tasks, assembler.control))
}

/// One that these subtasks count down, unless they run elsewhere.
fn latch(job: &JobGraph, subtasks: usize) -> Arc<Latch> {
    Arc::new(Latch::new(if job.portion.is_some() { 1 } else { subtasks }))
}

fn share(job: &JobGraph, launch: &Launch<'_>, id: StepId) -> Result<Shared, Fault> {
    let (step, parallelism) = (&job.plan.logical.steps[id], job.parallelism(id));
    let here = job.subtasks(id).len();
    let rate =
        job.plan.physical.steps[id].rate.map(|rate| if here < parallelism { rate / parallelism as f64 } else { rate });
    if job.portion.is_none() {
        // The restored count has what was dropped by the subtasks that a rescale has removed.
        job.metrics[id].subtasks().iter().for_each(|(_, old)| old.late_dropped.store(0, Ordering::Relaxed));
    }
    let board = match &job.bindings[id] {
        Binding::Source(source) => Some(
            Board::new(source.clone(), here, launch.restore.splits(id))
                .map_err(|fault| fault.within(format_args!("step `{}`", step.name)))?,
        ),
        _ => None,
    };
    let has_timers = matches!(&step.kind, StepKind::Operator(call) if call.manifest.sets_timers);
    let splits = (0..=id).filter(|_| has_timers).flat_map(|earlier| launch.restore.splits(earlier));
    Ok(Shared {
        latest_time: splits.map(|split| split.greatest_time).filter(|&time| time < i64::MAX).max().unwrap_or(i64::MIN),
        step: Arc::new(step.clone()),
        throttle: rate.map(|rate| Arc::new(Throttle::new(rate))),
        board: board.map(Arc::new),
        hold: (step.lookup().is_some() || step.sink().is_some_and(|it| it.spec.connector.abilities().stores_backlog))
            .then(Arc::default),
        ended: job
            .plan
            .physical
            .steps
            .iter()
            .any(|other| other.after == Some(id))
            .then(|| Arc::new(Finish { latch: latch(job, parallelism), greatest_time: i64::MIN.into() })),
        bootstrap: step.inputs.iter().any(|input| input.bootstrap).then(|| latch(job, parallelism)),
    })
}

impl<'a> Assembler<'a> {
    /// Numbers the channels into each task: edge by edge, and within an edge by producer.
    fn connect(&mut self) {
        let plan = &*self.job.plan;
        let mut wakers = self.launch.wakers.iter();
        for chain in &plan.physical.chains {
            let mut specs = vec![Vec::new(); chain.parallelism];
            for &to in &chain.steps {
                for (index, input) in plan.logical.steps[to].inputs.iter().enumerate() {
                    for (nth, (edge, route)) in
                        input.edges.iter().zip(&plan.physical.steps[to].routes[index]).enumerate()
                    {
                        let spec = |producer| ChannelSpec {
                            edge: (index, nth),
                            timed: input.timed,
                            bootstrap: input.bootstrap,
                            ancestry: self.ancestries.number(edge.from, producer),
                        };
                        let first_channels = number_channels(route, self.job.parallelism(edge.from), spec, &mut specs);
                        self.links[edge.from].push(Link {
                            to,
                            place: (index, nth),
                            input,
                            edge,
                            route,
                            first_channels,
                        });
                    }
                }
            }
            let budget = plan.settings.buffer_bytes as usize;
            let inboxes = specs.drain(self.job.subtasks(chain.steps[0])).zip(&mut wakers);
            self.inboxes.push(
                inboxes
                    .map(|(specs, waker)| {
                        (Arc::new(Inbox::new(&specs, budget, &self.job.tuning, waker.clone())), specs)
                    })
                    .collect(),
            );
        }
    }

    fn task(&mut self, index: usize, chain: &Chain, subtask: usize, number: usize) -> Result<Task, Fault> {
        let waker = &self.launch.wakers[number];
        let credit = Arc::new(Credit::new(waker.clone()));
        let first = chain.steps[0];
        let source =
            if let StepKind::Source(spec) = &self.job.plan.logical.steps[first].kind { Some(spec) } else { None };
        self.parsed = self.job.plan.timed_by(first).map(|step| (step, Arc::default()));
        let node_steps = &chain.steps[usize::from(source.is_some())..];
        let nodes: Vec<Node> =
            node_steps.iter().map(|&step| self.node(step, subtask, waker)).collect::<Result<_, _>>()?;
        let mut intake = None;
        let head = match source {
            Some(spec) => Head::Source(Box::new(self.source(first, spec, subtask, number))),
            None => {
                let (inbox, specs) = &mut self.inboxes[index][subtask - self.job.subtasks(first).start];
                let (watermark, latch) = (nodes[0].cx.clocks.watermark, self.steps[first].bootstrap.clone());
                nodes[0].cx.own.show_inbox(inbox);
                if let Some(Portion { links, .. }) = &self.job.portion {
                    let (restored, mailbox) =
                        (self.launch.restore.splits(first), self.control.add_source(waker.clone()));
                    let step = &self.steps[first].step;
                    intake = Some(Intake::open(&**links, step, inbox.clone(), specs, &restored, mailbox, waker)?);
                }
                let successions = self.pacing.successions(&self.job.plan, first, specs);
                let (specs, tuning) = (std::mem::take(specs), &self.job.tuning);
                let mut gate = Gate::new(inbox.clone(), specs, &self.ancestries, watermark, tuning, latch);
                gate.set_successions(successions);
                Head::Gate(Box::new(gate))
            }
        };
        let outlets_of = |&from: &StepId| {
            self.links[from].iter().map(|link| self.outlet(link, subtask, node_steps, &credit)).collect()
        };
        let rations = nodes[usize::from(source.is_none())..].iter().filter_map(|node| node.ration.as_ref());
        let first_rows = rations.map(|ration| PACE_TIME.div_duration_f64(ration.row_time) as usize).min();
        let subtasks = chain.steps.iter().map(|&step| self.job.metrics[step].subtask(subtask));
        Ok(Task {
            pace: Pace::new(first_rows.unwrap_or(usize::MAX), self.job.tuning.batch_rows),
            overtakes: self.job.plan.overtakes_into(first),
            overtakes_recovery: self.job.plan.settings.checkpoints.during_recovery,
            head,
            intake,
            nodes,
            outlets: node_steps.iter().chain(source.map(|_| &first)).map(outlets_of).collect(),
            holds: self.holds_after(first).iter().map(|hold| hold.subscribe(waker)).collect(),
            outbox: Vec::new(),
            credit,
            control: self.control.clone(),
            events: self.launch.events.clone(),
            clock: self.job.clock.clone(),
            tuning: self.job.tuning,
            presence: Presence::new(subtasks.collect(), self.job.clock.clone()),
            wait: Some(Wait::Other),
            ended: false,
            halting: false,
        })
    }

    fn outlet(&self, link: &Link<'_>, producer: usize, node_steps: &[StepId], credit: &Arc<Credit>) -> Outlet {
        let target = if *link.route == Route::Chained {
            Target::Node(
                node_steps.iter().position(|&step| step == link.to).expect("a chained step is in its input's chain"),
            )
        } else {
            let inboxes = &self.inboxes[self.job.plan.physical.steps[link.to].chain];
            let [producers, consumers] = [link.edge.from, link.to].map(|step| self.job.parallelism(step));
            let consumers = consumers_of(link.route, producer, producers, consumers);
            let lane_bytes = LANES_BYTES / consumers.len();
            let channels = consumers.map(|consumer| {
                let (first_producer, first_channel) = link.first_channels[consumer];
                let channel = first_channel + producer - first_producer;
                let Some(Portion { links, .. }) = &self.job.portion else {
                    return (inboxes[consumer].0.clone(), channel);
                };
                let lane =
                    Lane::new(link.to, link.place, consumer, channel, lane_bytes, &self.job.tuning, links.sender());
                let inbox = lane.inbox.clone();
                links.add_lane(lane);
                (inbox, 0)
            });
            Target::Exchange(Writer::new(link.route, self.groups, producer, channels.collect(), credit.clone()))
        };
        let physical = &self.job.plan.physical;
        let head = physical.chains[physical.steps[link.edge.from].chain].steps[0];
        let edge = (link.to, link.place.0, link.place.1);
        let mut outlet = Outlet {
            edge,
            sent: self.job.metrics[link.edge.from].subtask(producer).edge(edge),
            port: link.edge.port,
            timed: link.input.timed,
            leads_to_time: self.job.plan.time_path(head).any(|step| step == link.to),
            crosses: self.job.portion.is_some() && *link.route != Route::Chained,
            columns: link.edge.columns.clone(),
            stored_key: Vec::new(),
            target,
        };
        outlet.find_stored_key(self.job);
        outlet
    }

    fn context(&self, step: StepId, subtask: usize) -> Context {
        let job = self.job;
        let mut cx = Context::new(
            self.steps[step].step.clone(),
            job.metrics[step].clone(),
            job.clock.clone(),
            job.plan.settings.sensitive,
        );
        cx.own = job.metrics[step].subtask(subtask);
        job.bindings[step].show_outage(&cx.own);
        cx
    }

    fn source(&self, step: StepId, spec: &SourceSpec, subtask: usize, number: usize) -> SourceHead {
        let waker = &self.launch.wakers[number];
        let (bootstraps, here) = (self.awaited_bootstraps(step), self.job.subtasks(step));
        let earlier = self.job.plan.physical.steps[step].after;
        let earlier = earlier.and_then(|source| Some((Awaited::Ended(source), self.steps[source].ended.as_ref()?)));
        let finish = earlier.map(|(_, finish)| finish.clone());
        let earlier = earlier.map(|(awaited, finish)| (awaited, &finish.latch));
        let latches = bootstraps.iter().map(|(step, latch)| (Awaited::Bootstrap(*step), latch)).chain(earlier);
        for (awaited, latch) in
            latches.clone().chain(spec.abilities().is_lookup.then_some((Awaited::InputsEnded, &self.inputs_ended)))
        {
            latch.subscribe(waker);
            self.job.portion.iter().for_each(|portion| portion.links.add_latch(awaited, latch.clone()));
        }
        let feed_context = FeedContext {
            subtask: subtask - here.start,
            board: self.steps[step].board.clone().expect("a source step's part is a source"),
            waker: waker.clone(),
            throttle: self.steps[step].throttle.clone(),
            awaited: latches.map(|(_, latch)| latch.clone()).collect(),
            ended: self.steps[step].ended.clone(),
            earlier: finish,
            peers: self.pacing.peers(step, subtask),
            parsed: self.job.plan.time_rule(step).cloned().zip(self.parsed.as_ref().map(|(_, it)| it.clone())),
            inputs_ended: self.inputs_ended.clone(),
            is_lookup: spec.abilities().is_lookup,
            control: self.control.clone(),
            events: self.launch.events.clone(),
        };
        let cx = self.context(step, subtask);
        // A barrier waits for the batch ahead of it to leave the chain, which a rate would drag out.
        let physical = &self.job.plan.physical;
        let chain = &physical.chains[physical.steps[step].chain];
        let throttles = chain.steps[1..].iter().filter_map(|&later| self.steps[later].throttle.as_ref());
        let bursts = throttles.map(|throttle| throttle.burst_rows().div_ceil(here.len()));
        SourceHead {
            step,
            subtask,
            feed: Feed::new(spec, feed_context, &cx),
            cx,
            slicer: Slicer::new(bursts.fold(self.job.tuning.batch_rows, usize::min)),
            mailbox: self.control.add_source(waker.clone()),
            // A probation has no barrier to wait for.
            paused: self.job.plan.settings.checkpoints.pause_sources_until_first && self.job.probation.is_none(),
        }
    }

    /// Those of the lookups that a step's rows reach, if its task is one that reads from outside.
    fn holds_after(&self, first: StepId) -> Vec<&Arc<Hold>> {
        let reads = self.steps[first].step.source().is_some() || self.job.portion.is_some();
        if !reads || self.steps.iter().all(|step| step.hold.is_none()) {
            return Vec::new();
        }
        let reached = self.steps.iter().zip(self.job.plan.reached_from(first));
        reached.filter_map(|(step, is_reached)| step.hold.as_ref().filter(|_| is_reached)).collect()
    }

    /// The latches of the steps that a source's rows reach by another input than a bootstrap one.
    fn awaited_bootstraps(&self, source: StepId) -> BTreeMap<StepId, Arc<Latch>> {
        let mut latches = BTreeMap::new();
        if self.steps.iter().all(|step| step.bootstrap.is_none()) {
            return latches;
        }
        let reached = self.job.plan.reached_from(source);
        let links = self.links.iter().zip(reached).filter(|(_, is_reached)| *is_reached).flat_map(|(links, _)| links);
        for link in links.filter(|link| !link.input.bootstrap) {
            latches.extend(self.steps[link.to].bootstrap.clone().map(|latch| (link.to, latch)));
        }
        latches
    }

    fn node(&self, step: StepId, subtask: usize, waker: &Waker) -> Result<Node, Fault> {
        let mut cx = self.context(step, subtask);
        cx.waker = waker.clone();
        (cx.is_on_trial, cx.latest_time) = (self.job.is_on_probation(step), self.steps[step].latest_time);
        let restore = self.launch.restore;
        cx.clocks.watermark = restore.watermark(step, subtask, self.job.parallelism(step));
        (cx.passed_watermark, cx.late.stored_watermark) = (cx.clocks.watermark, cx.clocks.watermark);
        cx.late.in_cluster = self.job.portion.is_some();
        let here = self.job.subtasks(step);
        cx.count_dropped(if subtask == here.start { restore.late(step) } else { 0 });
        let restored = self.operator(step, subtask, &cx).and_then(|operator| {
            let mut operator = Budgeted::with(self.job.lease(), operator);
            operator.stores().into_iter().try_for_each(|store| restore.load(step, store))?;
            operator.restored(cx.clocks.watermark)?;
            Ok(operator)
        });
        let operator = restored.map_err(|fault| in_step(fault, &cx))?;
        let ration = self.steps[step].throttle.clone().map(|it| Ration::new(it, subtask, here.len()));
        let mut node = Node::new(step, subtask, operator, cx, ration, self.job.tuning.batch_rows);
        node.holds_back = self.job.plan.physical.steps[step].holds_back_micros.unwrap_or(0);
        node.keeps_replicas = subtask == here.start;
        node.holding = self.steps[step].hold.clone().map(Holding::new);
        if here.len() > 1 && !node.cx.step.inputs[0].keyed && node.operator.held_watermark().is_some() {
            node.holding.iter_mut().for_each(|holding| holding.begin(Reason::Restored));
        }
        Ok(node)
    }

    fn operator(&self, id: StepId, subtask: usize, cx: &Context) -> Result<Box<dyn Operator>, Fault> {
        let (step, parallelism) = (&self.steps[id].step, self.job.parallelism(id));
        let scope = Scope { seed: self.job.seed, ..Scope::keyed(self.groups, subtask, parallelism) };
        Ok(match (&step.kind, &self.job.bindings[id]) {
            (_, Binding::Module(module)) => {
                crate::build::operator(step, scope, Some(module.guest(subtask, parallelism)))?
            }
            (StepKind::Normalize, ..) => {
                let abilities = self.job.plan.normalized_by(id).map(|source| source.abilities()).unwrap_or_default();
                let normalize = Normalize::new(scope, abilities.is_change_feed, self.launch.restore.history(id));
                Box::new(normalize.literal(abilities.names_kept_values))
            }
            (StepKind::EventTime(rule), _) => {
                Box::new(ParsedTime::new(rule, self.parsed.clone().filter(|(step, _)| *step == id).map(|(_, it)| it)))
            }
            (StepKind::Reconcile, ..) => Box::new(Reconcile::new(scope)),
            (_, Binding::Lookup(lookup)) => {
                Box::new(LookupOperator::new(lookup.clone(), scope, parallelism, self.launch.restore.history(id), cx))
            }
            (_, Binding::Sink(sink)) => {
                Box::new(SinkOperator::new(sink.writer(self.launch.run, subtask, self.launch.first_checkpoint)?))
            }
            _ => crate::build::operator(step, scope, None)?,
        })
    }
}
