//! Nested.
