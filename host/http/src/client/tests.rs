use std::time::{Duration, UNIX_EPOCH};

use percent_encoding::percent_decode_str;

use super::outcome::retry_after;
use super::template::UrlTemplate;
use super::*;

fn fill(template: &str, value: &str) -> Result<url::Url, Unfit> {
    UrlTemplate::parse(template).unwrap().fill(&|_, out| {
        out.extend_from_slice(value.as_bytes());
        true
    })
}

#[test]
fn any_value_is_one_segment_and_one_parameter_or_is_refused() {
    let marks = ["", ".", "/", "\\", "%", "2e", "?", "#", "&", "=", "+", " ", "@", "\n", "é"];
    for value in marks.iter().flat_map(|a| marks.iter().flat_map(move |b| marks.map(|c| format!("{a}{b}{c}")))) {
        let Ok(url) = fill("http://host/a/{v}/z?q={v}&r=1", &value) else {
            assert!(["", ".", ".."].contains(&&*value), "{value:?}");
            continue;
        };
        let segments =
            Vec::from_iter(url.path_segments().unwrap().map(|it| percent_decode_str(it).decode_utf8_lossy()));
        assert_eq!(segments, ["a", &value, "z"]);
        assert_eq!(Vec::from_iter(url.query_pairs()), [("q".into(), (&*value).into()), ("r".into(), "1".into())]);
    }
}

#[test]
fn a_segment_is_judged_whole() {
    for (template, value) in [("/a/.{v}", "."), ("/a/{v}{v}/z", "."), ("/%2E{v}", ""), ("/{v}?q", "")] {
        assert!(matches!(fill(&format!("http://host{template}"), value), Err(Unfit::Bad(_))), "{template}");
    }
    assert_eq!(fill("http://host/id-{v}?q={v}&{{x}}", "").unwrap().as_str(), "http://host/id-?q=&{x}");
    assert_eq!(fill("http://host?q=/{v}", "..").unwrap().as_str(), "http://host/?q=/..");
    assert!(matches!(fill("http://host/{v}", &"x".repeat(9000)), Err(Unfit::Bad(_))));
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = UNIX_EPOCH + Duration::from_secs(60);
    let values = ["7", "Thu, 01 Jan 1970 00:01:30 GMT", "Thu, 01 Jan 1970 00:00:01 GMT", "999999", "-1", "soon"];
    let waits = values.map(|value| retry_after(value, now).map(|wait| wait.as_secs()));
    assert_eq!(waits, [Some(7), Some(30), Some(0), Some(3600), None, None]);
}

#[test]
fn a_secret_is_masked_in_each_spelling_and_before_any_cut() {
    let mut secrets = Secrets::default();
    secrets.hide_header("Bearer a/b+c=d");
    assert_eq!(secrets.quote("a/b+c=d, a\\/b+c=d, a%2Fb%2Bc%3Dd"), "<secret>, <secret>, <secret>");
    assert!(!secrets.quote(&format!("{}a/b+c=d", "x".repeat(297))).contains("a/b"));
}
