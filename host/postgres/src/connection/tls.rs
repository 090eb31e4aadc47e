//! The TLS handshake, and the hash that binds a login to it.

use std::path::Path;
use std::time::Instant;

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{ErrorCode, HandshakeError, SslConnector, SslMethod, SslStream, SslVerifyMode, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509VerifyResult};
use rustix::event::PollFlags;
use wasmill_api::read_text;

use super::Error;
use super::address::{Address, SslMode};
use super::socket::Socket;

const MAX_PEM_BYTES: u64 = 4 << 20;

/// `folder` is where the URL's files are looked for.
pub fn handshake(socket: &Socket, address: &Address, folder: &Path) -> Result<SslStream<Socket>, Error> {
    let mut session = connector(address, folder)?.configure()?;
    session.set_verify_hostname(address.ssl_mode == SslMode::VerifyFull);
    let deadline = Instant::now() + address.connect_timeout;
    let mut step = session.connect(&address.host, socket.clone());
    loop {
        step = match step {
            Ok(stream) => return Ok(stream),
            Err(HandshakeError::SetupFailure(error)) => return Err(error.into()),
            Err(HandshakeError::WouldBlock(paused)) => {
                let writes = paused.error().code() == ErrorCode::WANT_WRITE;
                if !socket.wait(if writes { PollFlags::OUT } else { PollFlags::IN }, Some(deadline)).unwrap_or(false) {
                    return Err(Error::passing("the TLS handshake timed out"));
                }
                paused.handshake()
            }
            Err(HandshakeError::Failure(failed)) => {
                let verdict = failed.ssl().verify_result();
                if address.ssl_mode >= SslMode::VerifyCa && verdict != X509VerifyResult::OK {
                    return Err(Error::lasting(format!(
                        "its certificate is not trusted: {verdict}; it must bear the URL's host name, and come from an \
                         authority of the system's or of the file in sslrootcert"
                    )));
                }
                return Err(Error::passing(format!("the TLS handshake failed: {}", failed.error())));
            }
        };
    }
}

/// Files are read for each connection, so that they can be renewed.
fn connector(address: &Address, folder: &Path) -> Result<SslConnector, Error> {
    let bad = |name: &str, problem: &str| Error::lasting(format!("cannot use the file in {name}: {problem}"));
    let read = |name: &str, file: &str| read_text(&folder.join(file), MAX_PEM_BYTES).map_err(|why| bad(name, &why));
    let certificates = |name: &str, file: &str| match X509::stack_from_pem(read(name, file)?.as_bytes()) {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(bad(name, "it holds no certificate in PEM")),
    };
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    builder.set_read_ahead(true);
    if address.ssl_mode < SslMode::VerifyCa {
        builder.set_verify(SslVerifyMode::NONE);
    } else if let Some(file) = address.root_certificate.as_deref().filter(|file| *file != "system") {
        let mut store = X509StoreBuilder::new()?;
        certificates("sslrootcert", file)?.into_iter().try_for_each(|root| store.add_cert(root))?;
        builder.set_cert_store(store.build());
    }
    if let Some((certificate, key)) = address.certificate.as_ref().zip(address.key.as_ref()) {
        let mut chain = certificates("sslcert", certificate)?;
        builder.set_certificate(&chain.remove(0))?;
        chain.into_iter().try_for_each(|link| builder.add_extra_chain_cert(link))?;
        // Without a password, even an empty one, OpenSSL would ask at the terminal.
        let password = address.key_password.as_deref().unwrap_or_default();
        let key = PKey::private_key_from_pem_passphrase(read("sslkey", key)?.as_bytes(), password.as_bytes());
        let key = key.map_err(|_| bad("sslkey", "it holds no key in PEM, or sslpassword does not open it"))?;
        builder.set_private_key(&key).map_err(|_| bad("sslkey", "it is not the key of sslcert"))?;
    }
    Ok(builder.build())
}

/// RFC 5929's `tls-server-end-point`. Some kinds of certificate have none.
pub fn end_point(stream: &SslStream<Socket>) -> Option<Vec<u8>> {
    let certificate = stream.ssl().peer_certificate()?;
    let digest = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
        Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
        other => MessageDigest::from_nid(other)?,
    };
    Some(certificate.digest(digest).ok()?.to_vec())
}

impl From<ErrorStack> for Error {
    fn from(error: ErrorStack) -> Self {
        Self::lasting(format!("cannot set TLS up: {error}"))
    }
}
