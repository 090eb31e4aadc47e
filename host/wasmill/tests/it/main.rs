//! End-to-end tests: each runs the real binary in a folder of its own.

mod bench;
mod cluster;
mod control;
mod crash;
mod disk_state;
mod forward;
mod isolation;
mod kafka;
mod languages;
mod migration;
mod nexmark;
mod operator_tests;
mod privacy;
mod projects;
mod replay;
mod results;
mod running;
mod s3;
mod samples;
mod support;
mod swap;
mod time;
mod unaligned;
mod validation;
