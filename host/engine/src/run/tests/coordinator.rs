//! The coordinator, by tables of times in seconds, inputs and what must come of them.

use std::time::Duration;

use wasmill_api::Fault;
use wasmill_plan::CheckpointSettings;

use crate::barrier::Barrier;
use crate::run::coordinator::Input::{Backlog, Completed, Damaged, Ended, Gathered, Hasten, Stop, Tick};
use crate::run::coordinator::{Command, Coordinator, Input};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Every 10 s, with a timeout of 100 s.
fn settings(change: impl FnOnce(&mut CheckpointSettings)) -> CheckpointSettings {
    let mut settings = CheckpointSettings { timeout: seconds(100), ..CheckpointSettings::default() };
    change(&mut settings);
    settings
}

fn failed() -> Input {
    Input::Failed(Fault::passing("no disk"))
}

/// Each row gives the commands, then after `@` the alarm.
#[track_caller]
fn check(settings: CheckpointSettings, backlog: bool, table: &[(u64, Input, &str)]) {
    let mut coordinator = Coordinator::new(settings, 1, Duration::ZERO, backlog, None);
    for (time, input, expected) in table {
        let commands = coordinator.handle(seconds(*time), input.clone());
        let words = commands.iter().map(|command| match command {
            Command::Trigger(Barrier { checkpoint, complete: true, .. }) => format!("complete {checkpoint} "),
            Command::Trigger(Barrier { checkpoint, last: true, .. }) => format!("last {checkpoint} "),
            Command::Trigger(Barrier { checkpoint, .. }) => format!("trigger {checkpoint} "),
            Command::Publish { outcome: None } => "publish ".into(),
            Command::Publish { outcome: Some(outcome) } => format!("publish {outcome:?} "),
            Command::Tolerate(_) => "tolerate ".into(),
            Command::Abort(_) => "abort ".into(),
            Command::Finish(outcome) => format!("{outcome:?} "),
        });
        let alarm = coordinator.alarm().map_or("never".into(), |alarm| alarm.as_secs().to_string());
        let actual = format!("{}@{alarm}", words.collect::<String>());
        assert!(
            actual == *expected || (!expected.contains('@') && actual.starts_with(expected)),
            "at {time}, {input:?}: {actual}"
        );
    }
}

#[test]
fn the_interval_runs_from_start_to_start_with_one_checkpoint_at_a_time() {
    check(
        settings(|_| {}),
        false,
        &[
            (9, Tick, "@10"),
            (10, Tick, "trigger 1 @110"),
            (13, Gathered(1), "publish"),
            (14, Completed, "@20"),
            (20, Tick, "trigger 2 @120"),
            (45, Tick, "@120"),
            (46, Gathered(2), "publish"),
            (46, Completed, "@46"),
            (46, Tick, "trigger 3 @146"),
        ],
    );
}

#[test]
fn min_pause_runs_from_the_last_completion_and_never_holds_back_the_last_checkpoint() {
    check(
        settings(|s| s.min_pause = seconds(8)),
        false,
        &[
            (10, Tick, "trigger 1"),
            (15, Gathered(1), "publish"),
            (15, Completed, "@23"),
            (20, Tick, "@23"),
            (21, Ended, "@0"),
            (21, Tick, "last 2"),
        ],
    );
}

#[test]
fn initial_delay_holds_back_only_the_first_periodic_checkpoint() {
    let delayed = || settings(|s| s.initial_delay = seconds(60));
    check(
        delayed(),
        false,
        &[(10, Tick, "@60"), (60, Tick, "trigger 1"), (61, Gathered(1), "publish"), (61, Completed, "@70")],
    );
    check(delayed(), false, &[(1, Stop, "@0"), (1, Tick, "last 1")]);
    check(delayed(), true, &[(1, Backlog(false), "@60")]);
    check(settings(|s| s.initial_delay = seconds(3)), false, &[(3, Tick, "@10")]);
}

#[test]
fn a_change_of_backlog_only_pulls_the_next_checkpoint_earlier() {
    let slower = || settings(|s| s.interval_during_backlog = Some(seconds(50)));
    check(
        slower(),
        true,
        &[
            (10, Tick, "@50"),
            (50, Tick, "trigger 1"),
            (50, Gathered(1), "publish"),
            (50, Completed, "@100"),
            (55, Backlog(false), "@60"),
            (56, Backlog(true), "@60"),
        ],
    );
    check(slower(), true, &[(30, Backlog(false), "@10"), (30, Tick, "trigger 1")]);
}

#[test]
fn off_during_backlog_covers_the_first_checkpoint_too() {
    let off = settings(|s| s.interval_during_backlog = None);
    check(off, true, &[(500, Tick, "@never"), (501, Backlog(false), "@10"), (501, Tick, "trigger 1")]);
}

#[test]
fn interval_off_leaves_only_the_final_checkpoint() {
    check(
        settings(|s| (s.interval, s.interval_during_backlog) = (None, None)),
        false,
        &[
            (500, Tick, "@never"),
            (501, Ended, "@0"),
            (501, Tick, "last 1"),
            (502, Gathered(1), "publish Finished"),
            (502, Completed, "Finished"),
        ],
    );
}

#[test]
fn paused_sources_get_their_barrier_as_soon_as_min_pause_allows() {
    let paused = || settings(|s| (s.pause_sources_until_first, s.min_pause) = (true, seconds(5)));
    check(paused(), true, &[(0, Tick, "trigger 1"), (1, Gathered(1), "publish"), (1, Completed, "@10")]);
    assert_eq!(Coordinator::new(paused(), 1, seconds(20), false, Some(seconds(18))).alarm(), Some(seconds(23)));
}

#[test]
fn a_checkpoint_that_timed_out_is_not_published_when_its_barrier_arrives() {
    check(
        settings(|s| s.tolerable_failures = 1),
        false,
        &[
            (10, Tick, "trigger 1 @110"),
            (110, Tick, "tolerate trigger 2 @210"),
            (111, Gathered(1), "@210"),
            (112, Gathered(2), "publish"),
        ],
    );
}

#[test]
fn only_failures_in_a_row_count() {
    check(
        settings(|s| s.tolerable_failures = 1),
        false,
        &[
            (10, Tick, "trigger 1"),
            (10, Gathered(1), "publish"),
            (10, failed(), "tolerate @20"),
            (20, Tick, "trigger 2"),
            (20, Gathered(2), "publish"),
            (20, Completed, "@30"),
            (30, Tick, "trigger 3"),
            (30, Gathered(3), "publish"),
            (30, failed(), "tolerate @40"),
            (40, Tick, "trigger 4"),
            (140, Tick, "abort @50"),
        ],
    );
}

#[test]
fn a_stop_waits_for_the_checkpoint_under_way_and_an_end_behind_its_barrier_does_not_finish_the_job() {
    check(
        settings(|_| {}),
        false,
        &[
            (10, Tick, "trigger 1"),
            (11, Stop, "@110"),
            (12, Gathered(1), "publish @110"),
            (12, Completed, "@0"),
            (12, Tick, "last 2"),
            (13, Ended, "@112"),
            (14, Gathered(2), "publish Stopped"),
            (14, Completed, "Stopped"),
        ],
    );
}

#[test]
fn the_last_checkpoint_is_awaited_and_written_again_until_too_many_failures() {
    check(
        settings(|s| s.tolerable_failures = 2),
        false,
        &[
            (1, Ended, "@0"),
            (1, Stop, "@0"),
            (1, Tick, "last 1 @101"),
            (101, Tick, "tolerate @201"),
            (150, Gathered(1), "publish Finished"),
            (150, failed(), "tolerate @151"),
            (151, Tick, "publish Finished"),
            (151, failed(), "abort"),
        ],
    );
}

#[test]
fn damage_calls_for_complete_snapshots_until_one_is_stored() {
    check(
        settings(|s| s.tolerable_failures = 1),
        false,
        &[
            (10, Tick, "trigger 1"),
            (11, Gathered(1), "publish"),
            (11, Damaged, "@11"),
            (11, Tick, "complete 2"),
            (12, Gathered(2), "publish"),
            (12, failed(), "tolerate @21"),
            (21, Tick, "complete 3"),
            (22, Gathered(3), "publish"),
            (22, Completed, "@31"),
            (31, Tick, "trigger 4"),
        ],
    );
}

#[test]
fn a_hastened_checkpoint_heeds_all_but_the_interval() {
    check(
        settings(|it| it.min_pause = seconds(2)),
        false,
        &[
            (1, Hasten, "@1"),
            (1, Tick, "trigger 1"),
            (2, Hasten, "@101"),
            (3, Gathered(1), "publish"),
            (3, Completed, "@5"),
        ],
    );
    check(settings(|it| it.interval = None), false, &[(1, Hasten, "@never")]);
}
