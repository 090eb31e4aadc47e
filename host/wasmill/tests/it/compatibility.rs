//! What the first release has built and stored must go on working.
