//! The steps and edges of a job's status.

use wasmill_api::text::timestamp;
use wasmill_control::{EdgeStatus, HotKey, StepStatus};
use wasmill_engine::metrics::{Doing, EdgeEnd, EdgeReading, Phase, Reading};
use wasmill_plan::{Edge, Plan, Port, Step, StepId};

use super::window::{Window, lag, slot_lag, watermark};

pub(crate) fn steps(window: &Window) -> Vec<StepStatus> {
    let step = |(id, step): (usize, &Step)| {
        let (totals, busiest) = (&window.totals[id], &window.recent[id][window.busiest(id)]);
        let phases = Phase::ALL.into_iter().map(|(phase, name)| (name.to_owned(), busiest.phase_share(phase)));
        StepStatus {
            name: step.name.clone(),
            kind: <&str>::from(&step.kind).into(),
            parallelism: totals.len(),
            sha256: step.module_hash().map(str::to_owned),
            rows_in: window.total(id, |own| &own.rows_in, |reading| reading.rows_in),
            rows_out: window.total(id, |own| &own.rows_out, |reading| reading.rows_out),
            errors: window.total(id, |own| &own.errors, |reading| reading.errors),
            late: late(window, id),
            rows_per_second: window.rate(id),
            load: Doing::ALL.into_iter().map(|(doing, name)| (name.to_owned(), busiest.share(doing))).collect(),
            work: phases.filter(|(_, share)| *share > 0.0).collect(),
            work_skew: window.work_skew(id),
            state_bytes: window.sum(id, |reading| reading.state_bytes),
            state_skew: window.state_skew(id),
            watermark: watermark(totals).map(timestamp),
            watermark_lag_seconds: watermark(totals).map(|time| window.age(time)),
            lag_messages: lag(totals),
            slot_lag_bytes: slot_lag(totals),
            hot_keys: busiest.hot_keys.iter().map(|(key, share)| HotKey { key: key.clone(), share: *share }).collect(),
        }
    };
    window.steps().map(step).collect()
}

pub(super) fn drops_late_rows(step: &Step) -> bool {
    step.output(Port::Late).is_none()
}

/// What the run has dropped, and what has gone to a reader of `late` since the step's counts began.
pub(super) fn late(window: &Window, id: StepId) -> u64 {
    let is_read = !drops_late_rows(&window.job.plan.logical.steps[id]);
    let read = if is_read { window.total(id, |own| &own.late, |reading| reading.late) } else { 0 };
    window.sum(id, |reading| reading.late_dropped).saturating_add(read)
}

pub(crate) fn edges(window: &Window) -> Vec<EdgeStatus> {
    let plan = &window.job.plan;
    let status = |(to, edge): (EdgeEnd, &Edge)| {
        let rate = |count: fn(&EdgeReading) -> u64| {
            window.recent[edge.from].iter().map(|reading| reading.rate(sent(reading, to, count))).sum()
        };
        EdgeStatus {
            from: plan.logical.steps[edge.from].name.clone(),
            output: plan.origin(edge),
            to: plan.logical.steps[to.0].name.clone(),
            rows_per_second: rate(|sent| sent.rows),
            bytes_per_second: rate(|sent| sent.bytes),
        }
    };
    all_edges(plan).map(status).collect()
}

/// Each with its consumer, input and place.
pub(super) fn all_edges(plan: &Plan) -> impl Iterator<Item = (EdgeEnd, &Edge)> {
    let steps = plan.logical.steps.iter().enumerate();
    let inputs =
        steps.flat_map(|(id, step)| step.inputs.iter().enumerate().map(move |(index, input)| (id, index, input)));
    inputs
        .flat_map(|(id, index, input)| input.edges.iter().enumerate().map(move |(nth, edge)| ((id, index, nth), edge)))
}

pub(super) fn sent(reading: &Reading, to: EdgeEnd, count: fn(&EdgeReading) -> u64) -> u64 {
    reading.edges.iter().find(|edge| edge.to == to).map_or(0, count)
}
