//! The progress bar of a running job.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressStyle};
use wasmill_connectors::stdio::StdinSource;
use wasmill_plan::{Plan, Step};
use wasmill_runtime::Handle;

use super::{count, counted, is_quiet, log};

/// Made at the first update, so that a short job draws nothing.
static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Does something while the bar is off the screen.
pub(super) fn suspend(work: impl FnOnce()) {
    match BAR.get() {
        Some(bar) => bar.suspend(work),
        None => work(),
    }
}

/// Shows how far a run is, until it is dropped.
pub struct Progress {
    /// Every source has an end, and knows its size.
    is_bounded: bool,
}

impl Progress {
    /// Absent unless standard error is a terminal on which nothing else of the job's appears.
    pub fn new(plan: &Plan, prints_rows: bool) -> Option<Self> {
        let sources = || plan.logical.steps.iter().filter_map(Step::source);
        let is_typed_at = io::stdin().is_terminal() && sources().any(|it| it.connector.get::<StdinSource>().is_some());
        // Rows that go down a pipe most often end on the terminal too.
        let shows_rows = prints_rows && !stdout_is_a_file();
        let is_bounded = sources().all(|source| source.abilities().is_bounded);
        (io::stderr().is_terminal() && !is_quiet() && !log::is_json() && !is_typed_at && !shows_rows)
            .then_some(Self { is_bounded })
    }

    pub fn update(&self, run: &Handle) {
        let summary = run.summary();
        let rows = summary.rows_read();
        let bar = BAR.get_or_init(|| {
            let template = if self.is_bounded { "{bar:24} {percent:>3}%  {wide_msg}" } else { "{spinner} {wide_msg}" };
            ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        });
        let steps = || run.step_metrics().iter();
        bar.update(|state| {
            state.set_len(steps().map(|step| step.input_size.get()).sum::<u64>().max(1));
            state.set_pos(steps().map(|step| step.input_read.get()).sum());
        });
        bar.set_message(format!(
            "{} read, {} a second, {}",
            counted(rows, "row"),
            count((rows as f64 / summary.seconds) as u64),
            counted(summary.checkpoints.completed, "checkpoint")
        ));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = BAR.get() {
            bar.finish_and_clear();
        }
    }
}

fn stdout_is_a_file() -> bool {
    let metadata = io::stdout().as_fd().try_clone_to_owned().and_then(|stream| File::from(stream).metadata());
    metadata.is_ok_and(|metadata| metadata.is_file())
}
