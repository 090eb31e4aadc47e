//! SQL expressions, and the transform that runs them.
//!
//! DataFusion plans and evaluates each expression. This crate narrows its language to what `docs/transforms.md`
//! promises, and its types to those of columns.

mod arrays;
mod expression;
mod floats;
mod functions;
mod groups;
mod guest;
mod json;
mod lower;
mod parse;
mod program;
mod run;
#[cfg(test)]
mod tests;
mod times;
mod types;
mod vocabulary;
mod zones;

pub use guest::module;
pub use program::check;

use datafusion_common::DataFusionError;

/// A mistake in one expression.
#[derive(Debug)]
struct Slip {
    /// In bytes from the expression's start.
    offset: usize,
    message: String,
    hint: Option<String>,
}

impl Slip {
    fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into(), hint: None }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// An error's own words, without those that say which layer raised it.
fn cause(error: &DataFusionError) -> String {
    const MAX_CHARS: usize = 500;
    let message = error.find_root().message();
    let line = message.lines().next().unwrap_or_default();
    let line =
        ["Compute error: ", "Cast error: ", "Parser error: "].iter().fold(line, |line, it| line.trim_start_matches(it));
    line[..line.floor_char_boundary(MAX_CHARS)].to_owned()
}
