//! The messages of a replication stream, which are also read as the lines of a snapshot.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| wasmill_postgres::fuzzing::pgoutput(data));
