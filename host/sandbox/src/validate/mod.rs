//! Checks what a guest returned, and wraps it as Arrow buffers without copying it again.
//!
//! Everything here is a pure function of plain buffers. An error says what is malformed, and never
//! quotes the data. Loops over rows have no early exit, so that they vectorise; the row at fault is
//! looked for only once there is known to be one.

mod column;
mod effects;

pub use column::{binary, columns, full_binary, indices, scalars};
pub use effects::{CallShape, effects};

/// What is wrong with a result.
pub type Malformed = String;

/// The position of the first of `values` that is `bad`.
fn first_bad<T: Copy>(values: &[T], bad: impl Fn(T) -> bool) -> Option<usize> {
    let any = values.iter().fold(false, |any, &value| any | bad(value));
    if any { values.iter().position(|&value| bad(value)) } else { None }
}

/// Says which part of a result an error is about.
pub fn about(part: &str) -> impl FnOnce(Malformed) -> Malformed {
    move |error| format!("{part}: {error}")
}

/// The row that a guest blames, of the call's `rows`.
pub fn blamed_row(row: Option<u32>, rows: usize) -> Result<Option<usize>, Malformed> {
    match row.map(|row| row as usize) {
        Some(row) if row >= rows => Err(format!("a failure names row {row}, but the call has {rows}")),
        row => Ok(row),
    }
}

#[cfg(test)]
pub(crate) mod tests;
