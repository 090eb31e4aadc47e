//! A restart with a module that migrates the state.

use rustix::process::Signal;

use crate::support::Folder;
use crate::support::flights::{SOURCE, TOTALS, expected_totals, totals_in};

#[test]
fn a_new_module_carries_on_from_migrated_totals_and_the_old_one_cannot_come_back() {
    let job = Folder::with_job(&[SOURCE, TOTALS].concat());
    let crawl = || {
        let before = job.committed("out").len();
        let mut run = job.start("run job.toml --set source.flights.rate=200 --set checkpoints.interval=50ms");
        run.wait_until("some commits", |_| job.committed("out").len() > before + 50);
        run.signal(Signal::INT);
        run.finish(0);
        job.committed("out").len()
    };
    let name_module = |name| job.write("job.toml", [SOURCE, &TOTALS.replace("running-total", name)].concat());
    let by_version_1 = crawl();
    name_module("running-total-v2");
    crawl();

    name_module("running-total");
    job.call("run job.toml", 2).says(&["`totals`", "cannot read or migrate", "of version 2"]);

    name_module("running-total-v2");
    job.call("run job.toml --set parallelism=3", 0).says(&["resumed"]);
    let rows = job.committed("out");
    assert_eq!(totals_in(&rows), expected_totals(|_| true));
    assert_eq!(rows.iter().filter(|row| row["version"] == 1).count(), by_version_1);
}
