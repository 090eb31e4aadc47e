//! The engine under deterministic simulation: random jobs with faults, and a named test for each rule.

mod behaviour;
mod check;
mod harness;
mod random;
