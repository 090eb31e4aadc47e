//! How a client of a schema registry proves who it is.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reqwest::blocking::RequestBuilder;
use wasmill_api::{Fault, Text};

use crate::RegistryLogin;
use crate::http::{self, Http, Issuer, Token};

/// It has no `Debug`, which would print it.
pub enum Login {
    None,
    Basic {
        user: String,
        password: String,
    },
    Token(String),
    /// Read for each request, since whoever put the token there replaces it.
    TokenFile(PathBuf),
    Issued(Issuer, Mutex<Option<Token>>),
}

impl Login {
    /// `folder` is the job file's.
    pub fn new(
        declared: Option<&RegistryLogin>,
        folder: &Path,
        mut reveal: impl FnMut(&Text) -> Result<String, Fault>,
    ) -> Result<Self, Fault> {
        Ok(match declared {
            None => Self::None,
            Some(RegistryLogin::Basic { user, password }) => {
                Self::Basic { user: reveal(user)?, password: reveal(password)? }
            }
            Some(RegistryLogin::Token(text)) => match (checked(&reveal(text)?)?, text) {
                (_, Text::SecretFile { secret_file }) => Self::TokenFile(folder.join(secret_file)),
                (token, _) => Self::Token(token),
            },
            Some(RegistryLogin::Issued { token_url, client_id, client_secret, scope }) => {
                let url = http::url(&reveal(token_url)?, "schema-registry.token-url")?;
                let (client_id, client_secret) = (reveal(client_id)?, reveal(client_secret)?);
                let issuer = Issuer { url, client_id, client_secret, scope: scope.as_ref().map(reveal).transpose()? };
                Self::Issued(issuer, Mutex::default())
            }
        })
    }

    /// The token to send now, if it has tokens. It may wait for the issuer.
    pub fn token(&self, http: &Http) -> Result<Option<String>, Fault> {
        Ok(match self {
            Self::None | Self::Basic { .. } => None,
            Self::Token(token) => Some(token.clone()),
            Self::TokenFile(path) => {
                let text = std::fs::read_to_string(path);
                Some(checked(&text.map_err(|error| Fault::passing(format!("cannot read {path:?}: {error}")))?)?)
            }
            Self::Issued(issuer, kept) => {
                let mut kept = kept.lock();
                let token = kept.take().filter(|token| !token.is_due()).map_or_else(|| issuer.fetch(http), Ok)?;
                Some(kept.insert(token).value.clone())
            }
        })
    }

    /// Forgets a token that was turned down, and returns whether the next may be another.
    pub fn renew(&self) -> bool {
        if let Self::Issued(_, kept) = self {
            *kept.lock() = None;
        }
        matches!(self, Self::Issued(..) | Self::TokenFile(_))
    }

    pub fn sign(&self, request: RequestBuilder, token: Option<&str>) -> RequestBuilder {
        match (self, token) {
            (Self::Basic { user, password }, _) => request.basic_auth(user, Some(password)),
            (_, Some(token)) => request.bearer_auth(token),
            (_, None) => request,
        }
    }
}

fn checked(token: &str) -> Result<String, Fault> {
    let token = Some(token.trim()).filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
    token
        .map(str::to_owned)
        .ok_or_else(|| Fault::refused("`schema-registry.token` has a character that no HTTP header can hold"))
}
