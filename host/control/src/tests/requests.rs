//! Requests that are turned away before they reach the job.

use std::net::IpAddr;

use super::*;
use crate::server::{Hosts, reachable};

#[test]
fn every_route_needs_the_token() {
    let rig = Rig::new();
    let other = format!("Authorization: Bearer {}\n", Token::random().unwrap().reveal());
    for route in ["status", "plan", "swap?step=a", "rollback?step=a", "rescale", "savepoint?dir=/a", "stop", "none"] {
        for method in ["GET", "POST"] {
            for header in ["", &other, "Authorization: Bearer TOKEN0\n", "Authorization: Basic TOKEN\n"] {
                expect(rig.send(&format!("{method} /v1/{route} HTTP/1.1\nHost: localhost\n{header}\n")), 401, "token");
            }
        }
    }
    assert!(rig.calls.try_recv().is_err());
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let rig = Rig::new();
    let ask = |headers: &str| rig.send(&format!("GET /v1/status HTTP/1.1\nAuthorization: Bearer TOKEN\n{headers}\n"));
    for hosts in ["", "Host: site.example\n", "Host: localhost.example\n", "Host: localhost\nHost: site.example\n"] {
        expect(ask(hosts), 403, "Host");
    }
    expect(rig.ask("GET http://site.example/v1/status", "\n"), 403, "Host");
    for origin in ["http://site.example", "null", "http://localhost:81", "https://localhost:80"] {
        expect(ask(&format!("Host: localhost:80\nOrigin: {origin}\n")), 403, "Origin");
    }
    expect(ask("Host: localhost:80\nOrigin: http://localhost:80\n"), 200, "no-store");
}

#[test]
fn other_addresses_and_names_are_hosts_only_if_the_user_chose_them() {
    let values = ["[::1]:9", "LOCALHOST", "192.0.2.7:9", "mill.example:9", "site.example", "a@localhost"];
    let taken =
        |listen: &str, bound: [u8; 4]| values.map(|value| Hosts::new(listen, IpAddr::from(bound)).contains(value));
    assert_eq!(taken("127.0.0.1:0", [127, 0, 0, 1]), [true, true, false, false, false, false]);
    assert_eq!(taken("0.0.0.0:9", [0; 4]), [true, true, true, false, false, false]);
    assert_eq!(taken("mill.example:9", [192, 0, 2, 7]), [true, true, true, true, false, false]);
}

#[test]
fn a_wildcard_address_is_published_as_loopback() {
    for (bound, published) in [("0.0.0.0:9", "127.0.0.1:9"), ("[::]:9", "[::1]:9"), ("192.0.2.7:9", "192.0.2.7:9")] {
        assert_eq!(reachable(bound.parse().unwrap()).to_string(), published);
    }
}

#[test]
fn an_oversized_upload_is_refused_after_the_token_and_before_its_body() {
    let rig = Rig::new();
    let length = format!("Content-Length: {}\nExpect: 100-continue\n\n", MAX_MODULE_BYTES + 1);
    expect(rig.ask("POST /v1/swap?step=a&module=m", &length), 413, "the limit is 256MiB");
    expect(rig.ask("POST /v1/swap?step=a", &length), 413, "the limit is 4MiB");
    expect(rig.send(&format!("POST /v1/swap?step=a&module=m HTTP/1.1\nHost: localhost\n{length}")), 401, "token");
    expect(rig.ask("POST /v1/swap?step=a&module=m", "Transfer-Encoding: chunked\n\n"), 411, "Content-Length");
}

#[test]
fn a_client_that_is_still_uploading_gets_its_refusal() {
    let rig = Rig::new();
    let client = Client::new(Endpoint { token: Token::random().unwrap(), ..rig.server.endpoint().clone() }).unwrap();
    let module = Some(Module { name: "m".into(), bytes: vec![0; 32 << 20] });
    let request = SwapRequest { step: "a".into(), module, config: None, mode: SwapMode::DryRun };
    assert!(
        matches!(client.swap(request), Err(Fault { kind: FaultKind::Refused, message }) if message.contains("token"))
    );
}

#[test]
fn a_malformed_request_says_what_is_wrong_and_does_nothing() {
    let rig = Rig::new();
    let deep = "[".repeat(10_000);
    for (target, body, problem) in [
        ("swap?step=a&dry_run=true", "", "unknown parameter"),
        ("swap?step=a&dry-run", "", "true or false"),
        ("swap?step=a&step=b", "", "twice"),
        ("swap", "", "`step` is missing"),
        ("swap?step=a&dry-run=true&probation=1s", "", "only one of"),
        ("swap?step=a&shadow=0s", "", "longer than zero"),
        ("swap?step=a&wait=true", "", "needs `probation`"),
        ("swap?step=a&probation=soon", "", "not a duration"),
        ("swap?step=a&module=../m.wasm", "x", "file's name"),
        ("swap?step=a&module=m%1b", "x", "file's name"),
        ("swap?step=a&module=m&config-bytes=2", "x", "the body has 1"),
        ("swap?step=a&config-bytes=2", "{}x", "the body has 3"),
        ("swap?step=a", "\0asm", "module=NAME"),
        ("swap?step=a", "[]", "JSON object"),
        ("swap?step=a", &deep, "not JSON"),
        ("rescale?step=a&parallelism=-1", "", "not a count"),
        ("savepoint?dir=here", "", "absolute"),
        ("savepoint?dir=/%ff", "", "UTF-8"),
        ("stop", "drain=true", "no body"),
    ] {
        expect(
            rig.ask(&format!("POST /v1/{target}"), &format!("Content-Length: {}\n\n{body}", body.len())),
            400,
            problem,
        );
    }
    expect(rig.ask("GET /v1/stop", "\n"), 405, "POST");
    expect(rig.ask("GET /status", "\n"), 404, "/v1");
    expect(rig.ask("POST /v1/stop", &format!("Padding: {}\n\n", "x".repeat(200_000))), 431, "");
    assert!(rig.calls.try_recv().is_err());
}
