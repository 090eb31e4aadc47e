//! Keys, keyed state, timers and their snapshot format for wasmill.
