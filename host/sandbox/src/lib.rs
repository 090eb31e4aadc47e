//! Runs wasmill operators as WebAssembly components, within limits.
