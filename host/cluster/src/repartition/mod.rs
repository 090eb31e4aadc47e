//! How rows cross from one stage to the next: as frames in the consumer's partition of its stage's topic.

mod draft;
mod frame;
mod inlet;
#[cfg(test)]
mod tests;

pub(crate) use self::draft::Draft;
pub(crate) use self::frame::{Frame, Layout};
pub(crate) use self::inlet::{Position, TopicInlet};
