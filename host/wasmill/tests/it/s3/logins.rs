//! Logins through a token service, and trust in a private authority. A mock on loopback plays every part.

use std::process::Command;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use serde_json::{Value, json};

use super::mock::{Answer, Mock, Objects, Request, usual};
use crate::support::{Printed, Process};

const MAY_ASK: &str = "--set object-store.instance-credentials=true";

fn reader(mock: &Mock, scheme: &str, arguments: &str) -> Command {
    mock.put("in/0.csv", "n\n0\n");
    let path = format!("--set source.numbers.path={scheme}://bucket/in");
    mock.stranger(&format!("run job.toml --verbose --fresh --earlier-output delete {path} {arguments}"))
}

#[track_caller]
fn finish(mock: &Mock, command: &mut Command, status: i32) -> Printed {
    let printed = Process::start(command).finish(status);
    assert!(!printed.stderr.contains("hush"), "{}", printed.stderr);
    assert!(status != 0 || mock.job.committed("out") == [json!({ "n": 0 })]);
    printed
}

fn store(request: &Request, objects: &mut Objects, token: &str) -> Answer {
    let is_allowed = request.header("authorization") == Some(&format!("Bearer {token}"));
    if is_allowed { usual(request, objects) } else { Answer::error(401, "Unauthorized") }
}

/// Exchanges `hush-own` for tokens that last so long. Once asked for a service account's, it honours only that.
fn google(life_seconds: u64) -> Mock {
    let (mock, mut issued, mut honoured, mut is_busy) = (Mock::new(), 0, "hush-exchanged", true);
    mock.rule(move |request, objects| match &*request.target {
        "/own" if request.header("metadata") == Some("True") => Answer::new(200, r#"{"value": "hush-own"}"#),
        "/exchange" if std::mem::take(&mut is_busy) => Answer::new(503, ""),
        "/exchange" => {
            let wanted = [("subject_token", "hush-own"), ("audience", "//pool"), ("subject_token_type", "urn:jwt")];
            if wanted.iter().any(|(name, value)| request.parameter(name).as_deref() != Some(value)) {
                return Answer::new(400, r#"{"error": "invalid_grant", "error_description": "hush"}"#);
            }
            issued += 1;
            Answer::new(200, json!({ "access_token": "hush-exchanged", "expires_in": life_seconds }).to_string())
        }
        "/account" if request.header("authorization") == Some("Bearer hush-exchanged") => {
            honoured = "hush-account";
            Answer::new(200, json!({ "accessToken": honoured }).to_string())
        }
        _ => {
            objects.insert("issued".into(), vec![issued]);
            store(request, objects, honoured)
        }
    });
    mock.job.write("token", "hush-own\n");
    mock
}

/// Runs the job with an external account, whose file has `changes`.
#[track_caller]
fn federate(mock: &Mock, changes: Value, arguments: &str, status: i32) -> Printed {
    let mut file = json!({
        "type": "external_account",
        "audience": "//pool",
        "subject_token_type": "urn:jwt",
        "token_url": format!("{}/exchange", mock.url),
        "credential_source": { "file": "token" },
    });
    file.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    mock.job.write("login.json", file.to_string());
    finish(mock, reader(mock, "gs", arguments).env("GOOGLE_APPLICATION_CREDENTIALS", "login.json"), status)
}

#[test]
fn an_external_account_logs_in_and_again_when_its_token_expires() {
    let [lasting, brief] = [3600, 0].map(|life_seconds| {
        let mock = google(life_seconds);
        federate(&mock, json!({}), "", 0);
        mock.objects()["issued"][0]
    });
    assert!(2 * lasting < brief, "{lasting} and {brief} tokens");
}

#[test]
fn an_external_account_asks_a_metadata_address_only_if_it_may_and_acts_as_a_service_account() {
    let mock = google(3600);
    let changes = json!({
        "service_account_impersonation_url": format!("{}/account", mock.url),
        "credential_source": {
            "url": format!("{}/own", mock.url),
            "headers": { "Metadata": "True" },
            "format": { "type": "json", "subject_token_field_name": "value" },
        },
    });
    federate(&mock, changes.clone(), "", 2).says(&["instance-credentials = true"]);
    assert_eq!(mock.requests(), 0);
    federate(&mock, changes, MAY_ASK, 0);
}

#[test]
fn a_flawed_external_account_is_refused_with_its_cause() {
    let mock = google(3600);
    let cases = [
        (json!({ "audience": "//other" }), "the login service answers with status 400 (invalid_grant)"),
        (json!({ "audience": null }), "has no `audience`"),
        (json!({ "token_url": "hush" }), "has no HTTP URL in `token_url`"),
        (json!({ "credential_source": { "file": "none" } }), "the token file none"),
        (json!({ "credential_source": { "environment_id": "aws1", "url": mock.url } }), "from AWS"),
        (json!({ "type": "impersonated_service_account" }), "use one of the type `service_account`"),
    ];
    for (changes, cause) in cases {
        federate(&mock, changes, "", 2).says(&[cause]);
    }
}

#[test]
fn azures_identity_endpoint_is_asked_only_if_it_may_be() {
    let (mock, mut is_updating) = (Mock::new(), true);
    mock.rule(move |request, objects| match request.target.starts_with("/identity?") {
        true if std::mem::take(&mut is_updating) => Answer::new(410, ""),
        true if request.header("x-identity-header") == Some("hush-header") => {
            Answer::new(200, r#"{"access_token": "hush-token", "expires_on": "4000000000"}"#)
        }
        _ => store(request, objects, "hush-token"),
    });
    let run = |arguments: &str, header: &str, status: i32| {
        let mut command = reader(&mock, "az", arguments);
        command.env("IDENTITY_ENDPOINT", format!("{}/identity", mock.url)).env("IDENTITY_HEADER", header);
        finish(&mock, &mut command, status)
    };
    run("", "hush-header", 2).says(&["there are no credentials"]);
    run(MAY_ASK, "hush\nheader", 2).says(&["IDENTITY_HEADER", "stray character"]);
    assert_eq!(mock.requests(), 0);
    run(MAY_ASK, "hush-header", 0);
    run(MAY_ASK, "hush-wrong", 2).says(&["the login service answers with status 401"]);
}

/// A server's side of TLS for 127.0.0.1, and the certificate that it has signed itself.
pub fn private_tls() -> Result<(SslAcceptor, Vec<u8>), openssl::error::ErrorStack> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let (mut name, mut certificate) = (X509Name::builder()?, X509::builder()?);
    name.append_entry_by_text("CN", "mock")?;
    let name = name.build();
    certificate.set_version(2)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    let address = SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None))?;
    certificate.append_extension(address)?;
    certificate.sign(&key, MessageDigest::sha256())?;
    let (certificate, mut tls) = (certificate.build(), SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?);
    tls.set_private_key(&key)?;
    tls.set_certificate(&certificate)?;
    Ok((tls.build(), certificate.to_pem()?))
}

#[test]
fn a_ca_bundle_is_trusted_for_the_store_and_for_a_web_identity() {
    let (tls, certificate) = private_tls().unwrap();
    let mock = Mock::start(Some(tls));
    mock.rule(|request, objects| match request.parameter("WebIdentityToken").as_deref() {
        Some("hush-own") => Answer::new(
            200,
            "<Response><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>id</AccessKeyId>\
             <SecretAccessKey>hush</SecretAccessKey><SessionToken>hush-session</SessionToken>\
             <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></Response>",
        ),
        _ if request.header("x-amz-security-token") == Some("hush-session") => usual(request, objects),
        _ => Answer::error(403, "AccessDenied"),
    });
    mock.job.write("token", "hush-own");
    mock.job.write("bundle.pem", certificate);
    let run = |arguments: &str, bundle: &str, status: i32| {
        let mut command = reader(&mock, "s3", arguments);
        command.env("AWS_WEB_IDENTITY_TOKEN_FILE", "token").env("AWS_ROLE_ARN", "role");
        finish(&mock, command.env("AWS_ENDPOINT_URL_STS", &mock.url).env("AWS_CA_BUNDLE", bundle), status)
    };
    run("", "bundle.pem", 0);
    run("--set object-store.variables.AWS_CA_BUNDLE=bundle.pem", "none", 0);
    run("", "none", 2).says(&["AWS_CA_BUNDLE names none, which cannot be read"]);
    run("", "token", 2).says(&["AWS_CA_BUNDLE", "PEM"]);
    run("--set restart.attempts=0", "", 2).says(&["certificate"]);
}
