//! What the engine sees of an attempt.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use wasmill_api::Fault;
use wasmill_engine::portion::{Awaited, Inlet, Lane, Latch, Links};
use wasmill_plan::Input;

use super::attempt::Attempt;
use super::outbound::Destination;
use crate::repartition::{FrameBuilder, FrameSchema, InletPosition, TopicInlet};

pub(super) struct TaskLinks(pub Arc<Attempt>);

impl Links for TaskLinks {
    fn inlet(&self, channels: &[&Input], position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn Inlet>, Fault> {
        let Self(attempt) = self;
        let fetcher = attempt.fetcher.clone().expect("a stage with inputs has a topic");
        let position = position.map(InletPosition::decode).transpose()?.unwrap_or_default();
        let layouts = channels.iter().map(|input| FrameSchema::of(input)).collect();
        Ok(Box::new(TopicInlet::open(
            &attempt.cx.cluster.connection,
            fetcher,
            attempt.partition(),
            layouts,
            position,
            waker,
        )?))
    }

    fn sender(&self) -> Waker {
        self.0.wakeup.clone().into()
    }

    fn add_lane(&self, lane: Lane) {
        let plan = self.0.cx.current().job.plan;
        let step = &plan.logical.steps[lane.step];
        let (topic, layout) = (self.0.cx.stage_topic(&step.name).into(), FrameSchema::of(&step.inputs[lane.input]));
        let builder = FrameBuilder::new(lane.channel, plan.stages[plan.physical.steps[lane.step].chain].tasks);
        self.0.outbound.lock().routes.push(Destination { lane, topic, layout, builder });
    }

    fn add_latch(&self, awaited: Awaited, latch: Arc<Latch>) {
        self.0.latches.lock().push((awaited, latch));
    }

    fn announce(&self, barrier: u64) {
        self.0.announced.store(barrier, Ordering::Release);
        self.0.wakeup.notify();
    }
}
