//! The lookup step through crashes, rescales and changes of the job.
