//! What `check` refuses.

use crate::support::Folder;

const INPUT: &str =
    "source.in = { type = 'stdin', format = 'jsonl', columns = { id = 'int64', tags = 'list<string>' } }";

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let job = Folder::with_job(text);
    let printed = crate::support::Process::start(job.command("check job.toml").env("URL", "http://127.0.0.1/{id}"));
    let printed = printed.finish(2);
    assert!(!printed.says(&[words]).stderr.contains("hunter2"), "{}", printed.stderr);
}

#[test]
fn a_request_that_cannot_be_right_is_refused() {
    let cases = [
        ("url = 'http://{id}.example/'", "host and port are no column"),
        ("url = 'http://127.0.0.1:{id}'", "host and port are no column"),
        ("url = 'ftp://127.0.0.1/{id}'", "http:// or https://"),
        ("url = 'http://ann:hunter2@127.0.0.1/{id}'", "must be a secret"),
        ("url = 'http://ann:hunter2@{id}/'", "are no column"),
        ("url = 'http://127.0.0.1/{id'", "pair of braces"),
        ("url = 'http://127.0.0.1/{idd}'", "`idd`"),
        ("url = 'http://127.0.0.1/{tags}'", "cannot stand in a URL"),
        ("url = 'http://127.0.0.1/{id}', token = 'hunter2'", "must be a secret"),
        ("url = 'http://127.0.0.1/{id}', headers.Authorization = 'Bearer hunter2'", "must be a secret"),
        ("url = 'http://127.0.0.1/{id}', headers.Host = '{id}'", "cannot be set"),
        ("url = 'http://127.0.0.1/{id}', batch = 5", "does not apply"),
        ("url = 'http://127.0.0.1/{id}', ca-file = 'job.toml'", "holds no PEM certificate"),
        ("url.secret = 'URL', headers.x = '{id}'", "`on` must list the columns"),
    ];
    for (keys, words) in cases {
        let lookup = format!("lookup.l = {{ input = 'in', type = 'http', columns.n = 'int64', {keys} }}");
        assert_refused(&format!("{INPUT}\n{lookup}\nsink.out = {{ input = 'l', type = 'discard' }}"), words);
        assert_refused(&format!("{INPUT}\nsink.out = {{ input = 'in', type = 'http', {keys} }}"), words);
    }
    let sink = "sink.out = { input = 'in', type = 'http', url = 'http://127.0.0.1/', headers.idempotency-key = 'k' }";
    assert_refused(&format!("{INPUT}\n{sink}"), "would take only one");
}

#[test]
fn a_source_that_others_can_reach_needs_a_secret_token() {
    for (keys, words) in [
        ("listen = '0.0.0.0:8080'", "needs a `token`"),
        ("listen = '0.0.0.0:8080', token = 'hunter2'", "must be a secret"),
        ("listen = '127.0.0.1:8080', token.secret = 'UNSET_TOKEN'", "is not set"),
        ("listen = '8080'", "an IP address and a port"),
    ] {
        let source = format!("source.in = {{ type = 'http', columns.n = 'int64', {keys} }}");
        assert_refused(&format!("{source}\nsink.out = {{ input = 'in', type = 'discard' }}"), words);
    }
}
