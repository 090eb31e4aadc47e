//! The commands of the README and the tutorial.
