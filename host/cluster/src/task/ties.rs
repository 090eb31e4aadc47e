//! What the engine sees of a tenure.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use wasmill_api::Fault;
use wasmill_engine::portion::{Awaited, Inlet, Lane, Latch, Links};
use wasmill_plan::Input;

use super::outbound::Route;
use super::tenure::Tenure;
use crate::repartition::{Draft, Layout, Position, TopicInlet};

pub(super) struct Ties(pub Arc<Tenure>);

impl Links for Ties {
    fn inlet(&self, channels: &[&Input], position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn Inlet>, Fault> {
        let Self(tenure) = self;
        let fetcher = tenure.fetcher.clone().expect("a stage with inputs has a topic");
        let position = position.map(Position::decode).transpose()?.unwrap_or_default();
        let layouts = channels.iter().map(|input| Layout::of(input)).collect();
        let client = (&tenure.cluster.site.connection, fetcher);
        Ok(Box::new(TopicInlet::open(client, tenure.partition(), layouts, position, waker)?))
    }

    fn courier(&self) -> Waker {
        self.0.bell.clone().into()
    }

    fn add_lane(&self, lane: Lane) {
        let plan = self.0.cluster.current().job.plan;
        let step = &plan.logical.steps[lane.step];
        let (topic, layout) = (self.0.cluster.stage_topic(&step.name).into(), Layout::of(&step.inputs[lane.input]));
        let draft = Draft::new(lane.channel, plan.stages[plan.physical.steps[lane.step].chain].tasks);
        self.0.outbound.lock().routes.push(Route { lane, topic, layout, draft });
    }

    fn add_latch(&self, awaited: Awaited, latch: Arc<Latch>) {
        self.0.latches.lock().push((awaited, latch));
    }

    fn announce(&self, barrier: u64) {
        self.0.announced.store(barrier, Ordering::Release);
        self.0.bell.ring();
    }
}
