//! Stands between the library and the network, and mends the answers that the library would misread.

use async_trait::async_trait;
use bytes::Bytes;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, HeaderValue};
use reqwest::Method;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE};
use wasmill_api::Cloud;

use super::bucket::UnfinishedCopy;
use super::{Trouble, odd_keys};

#[derive(Debug)]
pub(super) struct Connector(pub Cloud);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport { cloud: self.0, network: ReqwestConnector::default().connect(options)? }))
    }
}

#[derive(Debug)]
struct Transport {
    cloud: Cloud,
    network: HttpClient,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// With the XML element that holds a key.
    List(&'static str),
    Copy,
    /// The start or end of an upload in parts, among others.
    Post,
    Get,
    Head,
    Other,
}

impl Purpose {
    fn of(request: &HttpRequest) -> Self {
        let asks = |pair: &str| request.uri().query().is_some_and(|query| query.split('&').any(|it| it == pair));
        match *request.method() {
            Method::GET if asks("list-type=2") => Self::List("Key"),
            Method::GET if asks("comp=list") => Self::List("Name"),
            Method::GET => Self::Get,
            Method::HEAD => Self::Head,
            Method::POST => Self::Post,
            _ if request.headers().keys().any(|name| name.as_str().ends_with("-copy-source")) => Self::Copy,
            _ => Self::Other,
        }
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let purpose = Purpose::of(&request);
        if self.cloud == Cloud::Google && matches!(purpose, Purpose::Get | Purpose::Head) {
            // Otherwise Google unpacks an object that has `Content-Encoding: gzip`, and ignores the range.
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let answer = self.network.execute(request).await?;
        let mended = match purpose {
            _ if !answer.status().is_success() => Ok(answer),
            Purpose::Other => Ok(answer),
            Purpose::Get | Purpose::Head => mend_headers(answer, purpose),
            Purpose::List(_) | Purpose::Copy | Purpose::Post => {
                let (head, body) = answer.into_parts();
                let is_copied = head.headers.get("x-ms-copy-status").is_some_and(|status| status == "success");
                mend_body(body.bytes().await?, purpose, is_copied).map(|it| HttpResponse::from_parts(head, it.into()))
            }
        };
        mended.map_err(|trouble| HttpError::new(HttpErrorKind::Unknown, trouble))
    }
}

fn mend_body(body: Bytes, purpose: Purpose, is_copied: bool) -> Result<Bytes, Trouble> {
    let text = str::from_utf8(&body).unwrap_or_default();
    // S3 sends its status before the work is done, and then reports a failure in the body.
    let root = text.split('<').skip(1).find(|tag| !tag.starts_with('?'));
    if root.is_some_and(|tag| tag.split(['>', ' ']).next() == Some("Error")) {
        return Err(Trouble::of_late_error(text));
    }
    match purpose {
        Purpose::List(element) => Ok(odd_keys::disguise(text, element).map_or(body, Bytes::from)),
        Purpose::Copy if !is_copied && !text.contains("</CopyObjectResult>") => Err(Trouble::unconfirmed()),
        _ => Ok(body),
    }
}

fn mend_headers(mut answer: HttpResponse, purpose: Purpose) -> Result<HttpResponse, Trouble> {
    let header = |name: &str| answer.headers().get(name).and_then(|value| value.to_str().ok());
    let is_packed = header("x-goog-stored-content-encoding") == Some("gzip");
    if is_packed && purpose == Purpose::Get && header(CONTENT_ENCODING.as_str()).is_none() {
        return Err(Trouble::lasting(
            "it is stored with `Content-Encoding: gzip`, and the store sends it only unpacked, which cannot be read \
             in ranges; clear the object's `Content-Encoding`, and it is read as the gzip file that it is",
        ));
    }
    // Google sends a large packed object without its length.
    let length = match header(CONTENT_RANGE.as_str()) {
        Some(range) => length_of(range),
        None => header("x-goog-stored-content-length").and_then(|length| length.parse().ok()),
    };
    let copy = match header("x-ms-copy-status") {
        None | Some("success") => None,
        Some("pending") => Some(UnfinishedCopy::Pending),
        Some(_) => Some(UnfinishedCopy::Failed),
    };
    if let Some(length) = length {
        answer.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
    if let Some(copy) = copy {
        answer.extensions_mut().insert(copy);
    }
    Ok(answer)
}

/// Of a range such as `bytes 0-9/100`.
fn length_of(range: &str) -> Option<u64> {
    let (first, last) = range.strip_prefix("bytes ")?.split_once('/')?.0.split_once('-')?;
    last.parse::<u64>().ok()?.checked_add(1)?.checked_sub(first.parse().ok()?)
}
