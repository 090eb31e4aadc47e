//! SQL expressions, and the transform that runs them.
