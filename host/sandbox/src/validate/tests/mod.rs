//! Seeded properties of the validation, and a case for each of its rules.

mod properties;
mod rules;
mod sound;

pub use self::properties::array;
pub use self::sound::{CALL, manifest};
use super::CallShape;
