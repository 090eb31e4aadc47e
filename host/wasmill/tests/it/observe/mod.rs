//! Metrics, verdicts, logs and the dashboard.
