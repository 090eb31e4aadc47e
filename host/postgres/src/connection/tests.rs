use wasmill_api::Scrubber;

use super::address::{Address, SslMode};
use super::{Blame, Error, identifier, literal};

fn refusal(url: &str) -> String {
    Address::parse(url).err().expect("it is refused")
}

#[test]
fn a_url_gives_its_parts() {
    let address = Address::parse("postgresql://a%40b:p@ss+%2F@[::1]:6432/my%20db?application_name=x").unwrap();
    assert_eq!((&*address.user, address.password.as_deref()), ("a@b", Some("p@ss+/")));
    assert_eq!((&*address.host, address.port, &*address.database), ("::1", 6432, "my db"));
    for url in ["postgres://me@/shop?host=/run/postgresql", "postgres://me@%2Frun%2Fpostgresql/shop"] {
        let address = Address::parse(url).unwrap();
        assert_eq!((&*address.host, address.port, address.is_unix()), ("/run/postgresql", 5432, true));
    }
}

#[test]
fn only_this_machine_is_trusted_without_a_certificate() {
    let mode = |rest: &str| Address::parse(&format!("postgres://me@{rest}")).unwrap().ssl_mode;
    assert_eq!(mode("db.example"), SslMode::VerifyFull);
    assert_eq!(mode("localhost.example"), SslMode::VerifyFull);
    assert_eq!(mode("127.0.0.1"), SslMode::Prefer);
    assert_eq!(mode("localhost?sslrootcert=ca.pem"), SslMode::VerifyFull);
    assert_eq!(mode("db.example?sslmode=require&sslrootcert=ca.pem"), SslMode::VerifyCa);
}

#[test]
fn a_refusal_names_the_cause_and_nothing_of_a_password() {
    for (url, cause) in [
        ("mysql://me:hunter2@h/d", "must look like"),
        ("postgres://me:12/hunter2@h/d", "%2F"),
        ("postgres://me:1?hunter2=@h/d", "%3F"),
        ("postgres://me:hunter2", "port"),
        ("postgres://me@h/d?password=a&hunter2=b", "after the password"),
        ("postgres://me:hunter2@h/d?ssl=true", "\"ssl\" is not one of"),
        ("postgres://me:hunter2@h/d?sslmode=on", "sslmode must be"),
        ("postgres://me:hunter2@h/d?sslmode=verify-ca", "verify-full"),
        ("postgres://me:hunter2%00@h/d", "not text"),
        ("postgres://me:hunter2@a:1,b:2/d", "several hosts"),
        ("postgres://h/d", "no user"),
    ] {
        let said = refusal(url);
        assert!(said.contains(cause) && !said.contains("hunter2"), "{url}: {said}");
    }
}

#[test]
fn a_servers_error_is_sorted_and_scrubbed() {
    let scrubber = Scrubber::of_server(&["hunter2".into()]);
    let read = |body: &[u8]| Error::of_server(body, &scrubber);
    let (error, is_fatal) = read(b"VERROR\0C23505\0Mduplicate hunter2\0DKey (a)=(1) exists.\0\0");
    assert_eq!((error.blame, is_fatal), (Blame::Row, false));
    assert_eq!(error.to_string(), "duplicate <secret>: Key (a)=(1) exists");
    let (error, is_fatal) = read(b"VFATAL\0C57P01\0Mbye\0\0");
    assert_eq!((error.blame, is_fatal), (Blame::Passing, true));
    assert_eq!(read(b"C42501\0\0").0.blame, Blame::Lasting);
    assert_eq!(read(b"C\xff\0").0.blame, Blame::Lasting);
}

#[test]
fn quotes_stay_inside() {
    assert_eq!(identifier("a\"b"), r#""a""b""#);
    assert_eq!(literal(r"it's \n"), r"'it''s \n'");
}
