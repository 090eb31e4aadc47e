//! `wasmill job-schema`.

use super::Done;
use crate::terminal;

pub fn execute() -> Done {
    terminal::stdout(&format!("{:#}\n", wasmill_plan::job_schema(&wasmill_runtime::connectors())))
}
