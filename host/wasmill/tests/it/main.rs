//! End-to-end tests: each runs the real binary in a folder of its own.

mod bench;
mod isolation;
mod privacy;
mod projects;
mod results;
mod running;
mod samples;
mod support;
mod validation;
