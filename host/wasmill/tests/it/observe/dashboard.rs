//! The dashboard, in headless Chromium. `tests/web/dashboard.mjs` does the looking.

use std::fs;
use std::path::Path;

use super::{Watched, add_probe, web};
use crate::support::{BINARY, Folder, Process, samples};

const JOB: &str = "
    name = 'auctions'
    parallelism = 2
    checkpoints.interval = '500ms'
    max-errors.share = 1
    source.bids = { type = 'bids', event-time.column = 'ts' }
    source.commands = { type = 'file', path = 'commands.csv', rate = 8, parallelism = 1, columns = { who = 'string', do = 'string' } }
    operator.totals = { input = 'bids', key-by = 'auction', module = '${SAMPLES}/running-total.wasm', config.column = 'price' }
    operator.probe.inputs.commands = { from = 'commands', key-by = 'who' }
    operator.probe.parallelism = 1
    sink.out = { input = 'totals', type = 'discard', rate = 20000, chain = false }
    sink.said = { input = 'probe', type = 'discard' }
    sink.failed = { input = 'probe.errors', type = 'discard' }
";

#[test]
fn the_page_shows_the_job_and_its_text_stays_text() {
    let (job, markup) = (Folder::with_job(JOB), "<img src=x onerror=alert(1)>");
    add_probe(&job);
    let lines = format!("{markup},log {markup}\n{markup},calls\n{markup},fail {markup}\u{202e}\n{markup},calls\n");
    job.write("commands.csv", "who,do\n".to_owned() + &lines.repeat(5000));
    let mut watched = Watched::start(job, "");
    watched.status_when("a checkpoint", |status| status["checkpoint"].is_u64());
    let candidate = format!("swap job.toml totals {}", samples().join("running-total-v2.wasm").display());
    watched.job.call(&format!("{candidate} --shadow 1s"), 0);
    watched.job.call(&candidate, 0);

    let printed = watched.run.printed().stderr;
    let link = printed.lines().find_map(|line| line.strip_prefix("Dashboard: ")).unwrap();
    let screenshots = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dashboard");
    fs::create_dir_all(&screenshots).unwrap();
    Process::start(web(&watched.job, "dashboard").arg(link).arg(screenshots).args([BINARY, "stop", "job.toml"]))
        .finish(0);
    assert!(!watched.run.finish(0).stderr.contains('\u{202e}'));
}
