//! How rows cross from one stage to the next: as frames in the consumer's partition of its stage's topic.

mod builder;
mod frame;
mod inlet;
#[cfg(test)]
mod tests;

pub(crate) use self::builder::FrameBuilder;
pub(crate) use self::frame::{Frame, FrameSchema};
pub(crate) use self::inlet::{InletPosition, TopicInlet};
