//! A stateful stream processor whose operators are sandboxed WebAssembly components.
