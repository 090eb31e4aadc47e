//! Makes sense of a running job's figures. docs/operations.md says what each means.

mod activity;
mod diagnosis;
mod families;
mod health;
mod monitor;
mod observer;
mod results;
mod stall;
mod status;
mod window;

use self::health::Checkup;
#[cfg(feature = "kafka")]
pub(crate) use self::health::overdue_after;
pub(crate) use self::observer::Observer;
pub(crate) use self::window::Readings;
