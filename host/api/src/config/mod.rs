//! The keys of a job file, as the planner and connectors read them: values that know their place, and flaws in them.

mod key;
mod node;
mod read;

pub use key::*;
pub use node::*;
pub use read::*;

/// Where a key or value was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// This byte of the job file.
    File(usize),
    /// This byte of the text of the string that starts at that byte of the job file.
    Within(usize, usize),
    /// This one of the overrides.
    Override(usize),
    /// The job as a whole.
    Job,
}

impl Place {
    /// A byte of the string that is here.
    pub fn within(self, offset: usize) -> Self {
        match self {
            Self::File(start) => Self::Within(start, offset),
            Self::Within(start, before) => Self::Within(start, before + offset),
            _ => self,
        }
    }

    /// A flaw here.
    pub fn flaw(self, message: impl Into<String>) -> Flaw {
        Flaw { place: self, message: message.into(), hint: None }
    }
}

/// A problem or warning whose line has not been looked up yet.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// Where it is.
    pub place: Place,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Flaw {
    /// Says what to do next.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<Flaw> for Vec<Flaw> {
    fn from(flaw: Flaw) -> Self {
        vec![flaw]
    }
}

/// A value, or the flaw in its way.
pub type Checked<T> = Result<T, Flaw>;
