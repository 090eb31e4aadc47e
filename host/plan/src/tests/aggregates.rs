//! Aggregates, and windows in local time.
