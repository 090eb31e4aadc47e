//! Local days, weeks and months, where clocks do odd things.

use wasmill_api::calendar::days;
use wasmill_api::change::INSERT;
use wasmill_plan::Port;

use super::job::{Job, Row};

/// A time in UTC, such as `2024-03-10T05:00`.
fn instant(text: &str) -> i64 {
    let part = Vec::from_iter(text.split(['-', 'T', ':']).map(|part| part.parse::<i64>().unwrap()));
    ((days(part[0], part[1], part[2]).unwrap() * 24 + part[3]) * 60 + part[4]) * 60_000_000
}

fn run(keys: &str, times: &[i64]) -> Job {
    let mut job = Job::new("", &format!("{keys}; aggregate.rows = 'count'"));
    job.feed(&Vec::from_iter(times.iter().map(|&time| (INSERT, Row { time, ..Row::default() }))));
    job.rig.restore(2);
    job.rig.drain();
    job
}

/// Each line of `cases` is a zone, a time, and the starts and ends of its windows.
#[track_caller]
fn assert_windows(keys: &str, cases: &str) {
    for case in cases.trim().lines() {
        let [zone, time, wanted @ ..] = &Vec::from_iter(case.split_whitespace())[..] else { panic!("{case}") };
        let fired = run(&format!("{keys}; time-zone = '{zone}'"), &[instant(time)]).emitted(Port::Main);
        let bounds = fired
            .iter()
            .flat_map(|it| ["window_start", "window_end"].map(|name| &it.row[name].as_str().unwrap()[..16]));
        assert_eq!(Vec::from_iter(bounds), wanted, "{keys} in {zone} at {time}");
    }
}

#[test]
fn a_day_may_be_short_long_without_a_midnight_with_two_or_skipped() {
    assert_windows(
        "tumble = '1d'",
        "America/New_York  2024-03-11T03:59  2024-03-10T05:00 2024-03-11T04:00
         America/New_York  2024-03-11T04:00  2024-03-11T04:00 2024-03-12T04:00
         America/New_York  2024-11-04T04:59  2024-11-03T04:00 2024-11-04T05:00
         America/Sao_Paulo 2018-11-04T02:59  2018-11-03T03:00 2018-11-04T03:00
         America/Sao_Paulo 2018-11-04T03:00  2018-11-04T03:00 2018-11-05T02:00
         America/Sao_Paulo 2018-02-18T02:30  2018-02-17T02:00 2018-02-18T03:00
         America/Havana    2024-11-03T05:00  2024-11-03T04:00 2024-11-04T05:00
         America/St_Johns  2006-10-29T03:00  2006-10-29T02:30 2006-10-30T03:30
         Pacific/Apia      2011-12-30T09:59  2011-12-29T10:00 2011-12-30T10:00
         Pacific/Apia      2011-12-30T10:00  2011-12-30T10:00 2011-12-31T10:00
         Asia/Kolkata      1969-06-01T18:29  1969-05-31T18:30 1969-06-01T18:30",
    );
    assert_windows(
        "hop = { size = '2d', slide = '1d' }",
        "America/New_York 2024-03-10T12:00  2024-03-09T05:00 2024-03-11T04:00  2024-03-10T05:00 2024-03-12T04:00
         Pacific/Apia     2011-12-30T09:00  2011-12-28T10:00 2011-12-30T10:00
         Pacific/Apia     2011-12-30T10:00  2011-12-30T10:00 2011-12-31T10:00  2011-12-30T10:00 2012-01-01T10:00",
    );
}

#[test]
fn an_offset_is_in_local_time_and_a_skipped_one_is_when_the_clocks_jump() {
    assert_windows(
        "tumble = '1d'; offset = '6h'",
        "America/New_York 2024-03-10T09:59 2024-03-09T11:00 2024-03-10T10:00",
    );
    assert_windows(
        "tumble = '1d'; offset = '2h30m'",
        "America/New_York 2024-03-10T07:00 2024-03-10T07:00 2024-03-11T06:30",
    );
    assert_windows(
        "tumble = '1mo'; offset = '14d'",
        "Europe/Berlin 2024-04-01T00:00 2024-03-14T23:00 2024-04-14T22:00",
    );
}

#[test]
fn weeks_start_on_monday_and_months_on_the_first() {
    assert_windows(
        "tumble = '1w'",
        "UTC           2024-03-31T23:59  2024-03-25T00:00 2024-04-01T00:00
         Europe/Berlin 2024-03-31T21:59  2024-03-24T23:00 2024-03-31T22:00",
    );
    assert_windows(
        "tumble = '1mo'",
        "UTC              2024-02-29T23:59  2024-02-01T00:00 2024-03-01T00:00
         UTC              1969-12-31T23:59  1969-12-01T00:00 1970-01-01T00:00
         America/New_York 2024-12-01T04:59  2024-11-01T04:00 2024-12-01T05:00",
    );
    assert_windows("tumble = '3mo'", "UTC 2023-06-30T00:00 2023-04-01T00:00 2023-07-01T00:00");
    assert_windows(
        "hop = { size = '2mo', slide = '1mo' }",
        "UTC 2024-01-31T00:00  2023-12-01T00:00 2024-02-01T00:00  2024-01-01T00:00 2024-03-01T00:00",
    );
}

#[test]
fn an_hour_keeps_its_length_and_starts_on_the_local_hour_but_longer_windows_follow_the_clock() {
    assert_windows(
        "tumble = '1h'",
        "Asia/Kolkata     2024-01-01T00:00  2023-12-31T23:30 2024-01-01T00:30
         America/New_York 2024-11-03T05:30  2024-11-03T05:00 2024-11-03T06:00
         America/New_York 2024-11-03T06:30  2024-11-03T06:00 2024-11-03T07:00",
    );
    assert_windows("tumble = '6h'", "America/New_York 2024-11-03T06:30 2024-11-03T04:00 2024-11-03T11:00");
}

#[test]
fn a_time_beyond_the_calendar_costs_only_its_row() {
    for keys in ["tumble = '3000mo'", "tumble = '100000d'; offset = '-100000d'; time-zone = 'Asia/Tokyo'"] {
        let job = run(keys, &[i64::MIN, i64::MAX, 0, 1 << 60, -1 << 60, 1 << 62]);
        assert_eq!([Port::Main, Port::Errors].map(|port| job.emitted(port).len()), [3, 3], "{keys}");
    }
}

#[test]
fn local_opening_hours_leave_out_the_nights() {
    let hours = Vec::from_iter((0..72).map(|hour| instant("2024-03-09T00:00") + hour * 3_600_000_000));
    let job = run("hop = { size = '8h', slide = '1d' }; offset = '9h'; time-zone = 'America/New_York'", &hours);
    let days = job.emitted(Port::Main).into_iter().map(|it| format!("{} {}", it.row["window_start"], it.row["rows"]));
    let wanted = ["09T14", "10T13", "11T13"].map(|start| format!("\"2024-03-{start}:00:00Z\" 8"));
    assert_eq!(Vec::from_iter(days), wanted);
}
