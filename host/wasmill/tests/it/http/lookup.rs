//! What a lookup sends, and what it makes of each answer.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::service::{Response, Service};
use super::{errors_of, job_with, refused};
use crate::support::{Folder, Process};

/// Looks `risk` up for rows with these values of `name`.
fn lookup(names: Value, keys: &str) -> Folder {
    let rows = Vec::from_iter(names.as_array().unwrap().iter().map(|name| json!({ "name": name })));
    let steps = format!(
        "lookup.risk = {{ input = 'in', type = 'http', columns.risk = 'int64', {keys} }}
         sink.out = {{ input = 'risk', type = 'file', path = 'out' }}
         {}",
        errors_of("risk")
    );
    job_with(&rows, "name = 'string'", &steps)
}

fn risks(job: &Folder) -> Value {
    job.committed("out").into_iter().map(|row| json!([row["name"], row["risk"]])).collect()
}

#[track_caller]
fn assert_refused(job: &Folder, expected: &[(&str, &str)]) {
    let found = refused(job);
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for ((row, error), (name, words)) in found.iter().zip(expected) {
        assert!(row["name"] == *name && error.contains(words), "{row}: {error}");
    }
}

#[test]
fn values_stay_values_in_the_url_and_headers() {
    let service = Service::start(|_| Response::ok(json!({"risk": 1})));
    let names = json!(["a/b?c#d&e=%", "é", "..", "", null, "x\r\nevil: 1", "../up"]);
    let keys = format!("url = '{}/m/{{name}}/r?q={{name}}', headers.x-name = '<{{name}}>'", service.url);
    let job = lookup(names, &keys);
    job.call("run job.toml", 0);
    assert_eq!(risks(&job), json!([["a/b?c#d&e=%", 1], ["é", 1], [null, null], ["../up", 1]]));
    assert_refused(
        &job,
        &[("..", "would change the URL's path"), ("", "is empty"), ("x\r\nevil: 1", "control character")],
    );
    let sent = service.requests();
    let sent = BTreeSet::from_iter(sent.iter().map(|it| (it.target().to_owned(), it.header("x-name").unwrap())));
    let expected = [("a%2Fb%3Fc%23d%26e%3D%25", "<a/b?c#d&e=%>"), ("%C3%A9", "<é>"), ("..%2Fup", "<../up>")];
    assert_eq!(sent, expected.map(|(value, header)| (format!("/m/{value}/r?q={value}"), header)).into());
}

#[test]
fn each_answer_gives_values_nulls_or_a_refusal() {
    let service = Service::start(|request| match request.target() {
        "/known" => Response::new(200, "{\n  \"other\": [1],\n  \"risk\": 7\n}\n"),
        "/unknown" => Response::new(404, "<html>"),
        "/nothing" => Response::new(200, "null"),
        "/invalid" => Response::new(422, "no such\u{1b} merchant"),
        "/mistyped" => Response::ok(json!({"risk": "high"})),
        "/page" => Response::new(200, "<html>"),
        "/private" => Response::status(403),
        "/moved" => Response::status(302).header("location", "/known"),
        _ => Response::ok(json!({"risk": 1, "more": "x".repeat(2000)})),
    });
    let names = json!(["known", "unknown", "nothing", "invalid", "mistyped", "page", "private", "moved", "large"]);
    let job = lookup(names, &format!("url = '{}/{{name}}', max-answer-size = '1KiB', refusals = [403]", service.url));
    job.call("run job.toml", 0);
    assert_eq!(risks(&job), json!([["known", 7], ["unknown", null], ["nothing", null], ["moved", 7]]));
    assert_refused(
        &job,
        &[
            ("invalid", "422 Unprocessable Entity: no such\\u{1b} merchant"),
            ("mistyped", "high"),
            ("page", "the answer is not a JSON object"),
            ("private", "403"),
            ("large", "larger than `max-answer-size`, 1KiB"),
        ],
    );
}

#[test]
fn many_rows_share_a_request_and_a_bad_one_is_found() {
    let service = Service::start(|request| {
        let names = Vec::from_iter(request.json().as_array().unwrap().iter().map(|row| row["name"].clone()));
        let answer = |name: &Value| match name.as_str() {
            Some("odd") => Some(json!({"risk": true})),
            Some("skipped") => None,
            name => Some(name.map_or(Value::Null, |name| json!({"risk": name.len()}))),
        };
        if names.contains(&json!("bad")) {
            Response::status(400)
        } else {
            Response::ok(names.iter().filter_map(answer).collect())
        }
    });
    let names = json!(["a", "bb", null, "odd", "bad", "ccc", "skipped", "dddd"]);
    let job = lookup(names, &format!("url = '{}/', body = 'name', batch = 4", service.url));
    job.call("run job.toml", 0);
    assert_eq!(risks(&job), json!([["a", 1], ["bb", 2], [null, null], ["ccc", 3], ["dddd", 4]]));
    assert_refused(&job, &[("odd", "true"), ("bad", "400"), ("skipped", "an array of 0")]);
    let first = json!([{"name": "a"}, {"name": "bb"}, {"name": null}, {"name": "odd"}]);
    let sent = service.requests().into_iter().find(|request| request.json() == first).unwrap();
    assert_eq!((sent.method(), sent.header("content-type")), ("POST", Some("application/json")));
}

#[test]
fn a_busy_service_is_left_alone_for_as_long_as_it_asks() {
    let seen = parking_lot::Mutex::new(BTreeSet::new());
    let service = Service::start(move |request| match request.target() {
        target if !seen.lock().insert(target.to_owned()) => Response::ok(json!({"risk": 1})),
        "/busy" => Response::status(429).header("retry-after", "1"),
        "/slow" => Response::status(200).after(Duration::from_secs(60)),
        _ => Response::hang_up(),
    });
    let job = lookup(json!(["busy", "slow", "gone"]), &format!("url = '{}/{{name}}', timeout = '2s'", service.url));
    job.call("run job.toml", 0);
    assert_eq!(risks(&job), json!([["busy", 1], ["slow", 1], ["gone", 1]]));
    let times = Vec::from_iter(service.requests().iter().filter(|it| it.target() == "/busy").map(|it| it.at));
    assert!(times[1] - times[0] >= Duration::from_secs(1));
}

#[test]
fn what_every_row_would_meet_stops_the_job_and_fills_no_errors() {
    let other = Service::start(|_| Response::ok(json!({"risk": 1})));
    let elsewhere = other.url.clone();
    let service = Service::start(move |request| match request.target() {
        "/away" => Response::status(307).header("location", &elsewhere),
        "/circle" => Response::status(307).header("location", "/circle"),
        status => Response::status(status[1..].parse().unwrap()),
    });
    for (name, words) in
        [("401", "check `token`"), ("403", "refusals = [403]"), ("away", "redirect"), ("circle", "redirect")]
    {
        let job = lookup(json!([name]), &format!("url = '{}/{{name}}'", service.url));
        job.call("run job.toml", 1).says(&[words]);
        assert_refused(&job, &[]);
    }
    assert_eq!(other.count(), 0);
}

#[test]
fn secrets_are_sent_and_never_shown_even_if_echoed() {
    let service = Service::start(|request| {
        let echo = format!("{:?} {}", request.headers, request.target());
        if request.target().contains("/a?") { Response::new(400, echo) } else { Response::ok(json!({"risk": echo})) }
    });
    let job = lookup(json!(["a", "b"]), "url.secret = 'URL', on = 'name', headers.x-api-key.secret = 'KEY'");
    let url = service.url.replace("//", "//ann:open%20sesame@") + "/hook-sesame/{name}?key=query-sesame";
    let call = |arguments| Process::start(job.command(arguments).env("URL", &url).env("KEY", "key-sesame")).finish(0);
    let printed = format!("{:?}", ["plan job.toml", "run job.toml"].map(call));
    assert_refused(&job, &[("a", "<secret>"), ("b", "holds a secret")]);
    let login = "YW5uOm9wZW4gc2VzYW1l";
    let request = &service.requests()[0];
    assert_eq!(request.header("authorization"), Some(&*format!("Basic {login}")));
    assert_eq!(request.header("x-api-key"), Some("key-sesame"));
    let files = job.contents().into_iter().map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned());
    for text in files.chain([printed]) {
        assert!(!text.contains("sesame") && !text.contains(login), "{text}");
    }
}

#[test]
fn a_server_is_trusted_only_by_its_authority() {
    let (tls, certificate) = crate::s3::logins::private_tls().unwrap();
    let service = Service::start_with(Some(tls), |_| Response::ok(json!({"risk": 1})));
    let job = lookup(json!(["a"]), &format!("url = '{}/{{name}}'", service.url));
    job.call("run job.toml", 1).says(&["is not trusted", "`ca-file`"]);
    assert_eq!(service.count(), 0);
    job.write("ca.pem", certificate);
    job.call("run job.toml --set lookup.risk.ca-file=ca.pem", 0);
    assert_eq!(risks(&job), json!([["a", 1]]));
}

#[test]
fn a_proxy_of_the_environment_is_used_but_not_for_loopback() {
    let [proxy, service] = [1, 2].map(|risk| Service::start(move |_| Response::ok(json!({"risk": risk}))));
    for (url, risk) in [("http://risk.invalid", 1), (&service.url, 2)] {
        let job = lookup(json!(["a"]), &format!("url = '{url}/{{name}}'"));
        let mut run = job.command("run job.toml");
        run.envs(["HTTP_PROXY", "http_proxy"].map(|name| (name, &proxy.url)))
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        Process::start(&mut run).finish(0);
        assert_eq!(risks(&job), json!([["a", risk]]));
    }
    assert_eq!(proxy.requests()[0].target(), "http://risk.invalid/a");
}

#[test]
fn a_column_that_no_answer_has_gets_a_warning() {
    let service = Service::start(|_| Response::ok(json!({"riks": 1})));
    let job = lookup(json!(["a", "b"]), &format!("url = '{}/{{name}}'", service.url));
    job.call("run job.toml", 0).says(&["none of 2 answers has had `risk`"]);
}

#[test]
fn answers_that_are_seen_to_be_in_another_order_reach_their_own_rows() {
    let service = Service::start(|request| {
        let items = request.json().as_array().unwrap().clone().into_iter().rev();
        Response::ok(items.map(|it| json!({"name": it["name"], "risk": it["name"].as_str().unwrap().len()})).collect())
    });
    let job = lookup(json!(["a", "bb", "ccc"]), &format!("url = '{}/', body = 'name', batch = 3", service.url));
    job.call("run job.toml", 0);
    assert_eq!(risks(&job), json!([["a", 1], ["bb", 2], ["ccc", 3]]));
}
