//! Makes each cloud's client, with the credentials that the job allows.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpConnector, ReqwestConnector};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{Certificate, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use serde_json::Value;
use wasmill_api::{Cloud, ObjectUrl};

use super::access::{IDENTITY_ENDPOINT, is_secret};
use super::bucket::Clients;
use super::federation::Federation;
use super::transport::Connector;
use super::{ObjectStores, Trouble};

/// The library does not know this one.
const CA_BUNDLE: &str = "AWS_CA_BUNDLE";

type Client = Result<Arc<dyn ObjectStore>, Trouble>;

impl ObjectStores {
    pub(super) fn client(
        &self,
        url: &ObjectUrl,
        bucket: &str,
        variables: &[(String, String)],
    ) -> Result<Clients, Trouble> {
        check_values(variables)?;
        let mut pages = None;
        let objects = match url.cloud {
            Cloud::S3 => pages.insert(Arc::new(self.s3(bucket, variables)?)).clone(),
            Cloud::Google => self.google(bucket, variables)?,
            Cloud::Azure => self.azure(url.root, variables)?,
        };
        Ok(Clients { objects, pages: pages.map(|pages| pages as _) })
    }

    /// The variables as the library's keys. Only the environment may hold others.
    fn keys<K: FromStr>(&self, variables: &[(String, String)]) -> Result<Vec<(K, String)>, Trouble> {
        let mut keys = Vec::new();
        for (name, value) in variables.iter().filter(|(name, _)| name != CA_BUNDLE && name != IDENTITY_ENDPOINT) {
            match name.to_ascii_lowercase().parse() {
                Ok(key) => keys.push((key, value.clone())),
                Err(_) if self.variables.iter().any(|(own, _)| own == name) => {
                    return Err(Trouble::lasting(format!("{name} in `object-store.variables` is not a known setting")));
                }
                Err(_) => {}
            }
        }
        Ok(keys)
    }

    /// Without credentials the library would ask the metadata address, which only the job may allow.
    fn need_credentials(&self, has_some: bool, advice: &str) -> Result<(), Trouble> {
        if has_some || self.anonymous || self.instance_credentials {
            return Ok(());
        }
        Err(Trouble::lasting(format!(
            "there are no credentials; {advice}. Or set `object-store.instance-credentials = true` to ask this \
             machine's metadata address for some, or `object-store.anonymous = true` for a public bucket"
        )))
    }

    fn s3(&self, bucket: &str, variables: &[(String, String)]) -> Result<AmazonS3, Trouble> {
        use AmazonS3ConfigKey as Key;
        let roots = value_of(variables, CA_BUNDLE).map(read_certificates).transpose()?.unwrap_or_default();
        let options = roots.into_iter().fold(client_options(), ClientOptions::with_root_certificate);
        let base = AmazonS3Builder::new().with_client_options(options).with_retry(no_retries());
        let builder = self.keys(variables)?.into_iter().fold(base, |builder, (key, it)| builder.with_config(key, it));
        let has = |key: Key| builder.get_config_value(&key).is_some();
        self.need_credentials(
            has(Key::AccessKeyId) || has(Key::SecretAccessKey) || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn)),
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or their keys under `[object-store]`",
        )?;
        let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
        let builder = builder
            .with_config(Key::Client(ClientConfigKey::AllowHttp), is_plain_http(endpoint)?.to_string())
            .with_skip_signature(self.anonymous)
            // Objects go one at a time, which every imitation of S3 understands.
            .with_disable_bulk_delete(true);
        Ok(builder.with_http_connector(Connector(Cloud::S3)).with_bucket_name(bucket).build()?)
    }

    fn google(&self, bucket: &str, variables: &[(String, String)]) -> Client {
        use GoogleConfigKey as Key;
        let base = GoogleCloudStorageBuilder::new().with_client_options(client_options()).with_retry(no_retries());
        let builder = self.keys(variables)?.into_iter().fold(base, |builder, (key, it)| builder.with_config(key, it));
        let keys = [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken];
        let has_key = keys.iter().any(|key| builder.get_config_value(key).is_some());
        let file = builder.get_config_value(&Key::ApplicationCredentials).map(PathBuf::from).or_else(gcloud_login);
        self.need_credentials(
            has_key || file.is_some(),
            "set GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_SERVICE_ACCOUNT_KEY",
        )?;
        let builder = match file.filter(|_| !has_key).map(|it| self.federation(&it, variables)).transpose()?.flatten() {
            Some(federation) => builder.with_credentials(Arc::new(federation)),
            None => builder,
        };
        let allows_http = is_plain_http(builder.get_config_value(&Key::BaseUrl))?;
        let builder = builder
            .with_config(Key::Client(ClientConfigKey::AllowHttp), allows_http.to_string())
            .with_config(Key::SkipSignature, self.anonymous.to_string());
        Ok(Arc::new(builder.with_http_connector(Connector(Cloud::Google)).with_bucket_name(bucket).build()?))
    }

    /// The login that Google's credentials file describes, unless the library knows its type or its flaw.
    fn federation(&self, path: &Path, variables: &[(String, String)]) -> Result<Option<Federation>, Trouble> {
        let file: Value = std::fs::read(path).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        match file["type"].as_str() {
            None | Some("service_account" | "authorized_user") => Ok(None),
            Some("external_account") => {
                let options = self.keys(variables)?.into_iter().fold(client_options(), |options, key| match key {
                    (GoogleConfigKey::Client(key), value) => options.with_config(key, value),
                    _ => options,
                });
                let network = ReqwestConnector::default().connect(&options.with_allow_http(true))?;
                // An anonymous job never logs in.
                Federation::new(&file, network, self.instance_credentials || self.anonymous).map(Some)
            }
            Some(other) => Err(Trouble::lasting(format!(
                "Google's credentials file has the type `{other:.64}`; use one of the type `service_account`, \
                 `authorized_user` or `external_account`"
            ))),
        }
    }

    fn azure(&self, root: &str, variables: &[(String, String)]) -> Client {
        use AzureConfigKey as Key;
        let base = MicrosoftAzureBuilder::new().with_client_options(client_options()).with_retry(no_retries());
        // AZURE_MSI_ENDPOINT overrides it. The library reads the header's value by itself.
        let base = value_of(variables, IDENTITY_ENDPOINT).into_iter().fold(base, |base, it| base.with_msi_endpoint(it));
        let builder = self.keys(variables)?.into_iter().fold(base, |builder, (key, it)| builder.with_config(key, it));
        let has = |key: Key| builder.get_config_value(&key).is_some();
        let is = |key: Key, wanted: &str| builder.get_config_value(&key).is_some_and(|value| value == wanted);
        let has_client =
            has(Key::ClientId) && has(Key::AuthorityId) && (has(Key::ClientSecret) || has(Key::FederatedTokenFile));
        let has_some = has(Key::AccessKey) || has(Key::SasKey) || has(Key::Token) || has_client;
        self.need_credentials(
            (has_some || is(Key::UseAzureCli, "true")) && !is(Key::CredentialType, "managed_identity"),
            "set AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN",
        )?;
        is_plain_http(value_of(variables, IDENTITY_ENDPOINT).map(str::to_owned))
            .map_err(|trouble| Trouble::lasting(format!("{IDENTITY_ENDPOINT}: {trouble}")))?;
        let allows_http = is_plain_http(builder.get_config_value(&Key::Endpoint))?;
        let builder = builder
            .with_config(Key::Client(ClientConfigKey::AllowHttp), allows_http.to_string())
            .with_config(Key::SkipSignature, self.anonymous.to_string());
        Ok(Arc::new(builder.with_http_connector(Connector(Cloud::Azure)).with_url(root).build()?))
    }
}

fn value_of<'a>(variables: &'a [(String, String)], wanted: &str) -> Option<&'a str> {
    variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
}

fn gcloud_login() -> Option<PathBuf> {
    let path = Path::new(&std::env::var_os("HOME")?).join(".config/gcloud/application_default_credentials.json");
    path.exists().then_some(path)
}

fn read_certificates(path: &str) -> Result<Vec<Certificate>, Trouble> {
    let flaw = |what: &str| Trouble::lasting(format!("{CA_BUNDLE} names {path}, which {what}"));
    let content = std::fs::read(path).map_err(|error| flaw(&format!("cannot be read: {error}")))?;
    let certificates = Certificate::from_pem_bundle(&content).ok().filter(|found| !found.is_empty());
    certificates.ok_or_else(|| flaw("is not a list of certificates in PEM form"))
}

/// [`Bucket`] retries, since it must say why and know whether an answer was lost.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// [`Bucket`] sets time limits too, by a request's size.
fn client_options() -> ClientOptions {
    ClientOptions::new().with_timeout_disabled()
}

/// The library panics on a value that cannot stand in a header or a host's name.
fn check_values(variables: &[(String, String)]) -> Result<(), Trouble> {
    let is_unfit = |name: &str, value: &str| match name {
        "AWS_REGION" | "AWS_DEFAULT_REGION" | "AZURE_STORAGE_ACCOUNT_NAME" => {
            !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        }
        "GOOGLE_SERVICE_ACCOUNT_KEY" => false,
        _ => (is_secret(name) || name.ends_with("_ID")) && !value.bytes().all(|byte| byte.is_ascii_graphic()),
    };
    match variables.iter().find(|(name, value)| is_unfit(name, value)) {
        Some((name, _)) => {
            Err(Trouble::lasting(format!("the value for {name} holds a space or another stray character")))
        }
        None => Ok(()),
    }
}

/// Whoever writes `http://` has chosen to go without TLS.
fn is_plain_http(endpoint: Option<String>) -> Result<bool, Trouble> {
    let Some(endpoint) = endpoint else { return Ok(false) };
    let is_simple = endpoint.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/[]".contains(&byte));
    match endpoint.split_once("://").filter(|_| is_simple && reqwest::Url::parse(&endpoint).is_ok()) {
        Some((scheme @ ("http" | "https"), rest)) if !rest.starts_with('/') => Ok(scheme == "http"),
        _ => {
            Err(Trouble::lasting("the endpoint must be `https://HOST[:PORT]` or `http://HOST[:PORT]`, without a login"))
        }
    }
}
