//! Formats, sources, sinks and checkpoint storage for wasmill.
