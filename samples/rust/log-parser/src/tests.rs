use wasmill_sdk::testing::{Feed, Harness, Outcome};

use super::*;

fn parse(lines: &[&str]) -> Result<Outcome> {
    Ok(Harness::new::<LogParser>("{}", [Feed::of::<Line>()])?.push(lines.iter().map(|line| Line { line })))
}

#[test]
fn reads_both_formats() -> Result {
    let out = parse(&[
        r#"192.0.2.7 - ann [02/Jan/1970:01:00:00 +0100] "GET /café?q=1 HTTP/1.1" 200 512 "-" "say \"hi\"""#,
        r#"::1 - - [01/Jan/1970:00:00:01 +0000] "HEAD / HTTP/1.0" 304 -"#,
    ])?;
    let [combined, common] = &out.rows::<Request>()[..] else { panic!("two lines give two rows") };
    let want = Request {
        client: "192.0.2.7",
        user: Some("ann"),
        time: Timestamp(86_400_000_000),
        method: "GET",
        path: "/café?q=1",
        status: 200,
        bytes: Some(512),
        referer: None,
        agent: Some(r#"say \"hi\""#),
    };
    assert_eq!(*combined, want);
    assert_eq!((common.user, common.status, common.bytes, common.agent), (None, 304, None, None));
    Ok(())
}

#[test]
fn a_bad_line_costs_only_itself() -> Result {
    let out = parse(&[
        "hello",
        r#"a - - [31/Feb/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 1"#,
        r#"a - - [29/Feb/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 1"#,
        r#"a - - [29/Feb/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 99999999999999999999"#,
    ])?;
    assert_eq!(out.errors.iter().map(|error| error.index).collect::<Vec<_>>(), [0, 1, 3]);
    assert_eq!(out.main.rows::<Request>().len(), 1);
    Ok(())
}
