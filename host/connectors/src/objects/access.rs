//! Finds the place of a URL, from the environment and the job's `[object-store]` table.

use std::sync::Arc;

use wasmill_api::{Cloud, Fault, ObjectStoreSettings, ObjectUrl, Scrubber, Storage, Text};

use super::Bucket;
use super::config::is_credential_variable;
use super::storage::ObjectStorage;

/// Azure's App Service, Functions and Container Apps give these in place of a metadata address.
pub(super) const IDENTITY_ENDPOINT: &str = "IDENTITY_ENDPOINT";
const IDENTITY_HEADER: &str = "IDENTITY_HEADER";

/// How a job reaches object stores. Making it, or anything from it, sends no request.
#[derive(Clone, Default)]
pub struct ObjectStores {
    /// The job's, which override the environment's.
    pub(super) variables: Vec<(String, String)>,
    secrets: Vec<String>,
    pub(super) anonymous: bool,
    pub(super) instance_credentials: bool,
}

impl ObjectStores {
    /// `reveal` gives the value of a secret.
    pub fn new(settings: &ObjectStoreSettings, reveal: &dyn Fn(&Text) -> Result<String, Fault>) -> Result<Self, Fault> {
        let ObjectStoreSettings { variables, anonymous, instance_credentials } = settings;
        let mut stores = Self { anonymous: *anonymous, instance_credentials: *instance_credentials, ..Self::default() };
        for (name, text) in variables {
            let value = reveal(text).map_err(|fault| fault.within("`object-store`"))?;
            if value.is_empty() {
                return Err(Fault::refused(format!("`object-store`: the value for {name} is empty")));
            }
            stores.secrets.extend((!matches!(text, Text::Plain(_))).then(|| value.clone()));
            stores.variables.push((name.clone(), value));
        }
        Ok(stores)
    }

    /// Storage for checkpoints or a savepoint under `url`. Messages give `written` if that is a secret.
    pub fn storage(&self, url: &str, written: &Text) -> Result<Arc<dyn Storage>, Fault> {
        Ok(Arc::new(ObjectStorage::new(self.bucket(url, written)?)))
    }

    /// The place that `url` names. Every fault is a refusal.
    pub(crate) fn bucket(&self, url: &str, written: &Text) -> Result<Bucket, Fault> {
        let reference = written.stand_in();
        let url = ObjectUrl::parse(url).map_err(|wanted| {
            Fault::refused(format!("{} must be {wanted}", reference.as_deref().unwrap_or("the place")))
        })?;
        let variables = self.variables_of(url.cloud);
        let bucket = url.root.rsplit('/').next().unwrap_or_default();
        let mut secrets = self.secrets.clone();
        secrets.extend(variables.iter().filter(|(name, _)| is_secret(name)).map(|(_, it)| it.clone()));
        if reference.is_some() {
            secrets.extend([bucket, url.key].into_iter().filter(|part| !part.is_empty()).map(str::to_owned));
        }
        let secrets = Scrubber::of_server(&secrets);
        match self.client(&url, bucket, &variables) {
            Ok(clients) => Ok(Bucket::new(clients, url, reference, secrets)),
            Err(trouble) => {
                let place = reference.as_deref().unwrap_or(url.root);
                Err(Fault::refused(format!("cannot use {place}: {}", trouble.scrubbed(&secrets))))
            }
        }
    }

    #[cfg(not(feature = "object-stores"))]
    fn client(&self, _: &ObjectUrl, _: &str, _: &[(String, String)]) -> Result<super::bucket::Clients, super::Trouble> {
        Err(super::Trouble::lasting("this program was built without wasmill's feature `object-stores`"))
    }

    /// The environment's, and then the job's.
    fn variables_of(&self, cloud: Cloud) -> Vec<(String, String)> {
        // A token belongs to one key.
        let has_own_key = self.variables.iter().any(|(name, _)| name == "AWS_ACCESS_KEY_ID");
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, value)| !(value.is_empty() || (has_own_key && name == "AWS_SESSION_TOKEN")))
            .filter(|(name, _)| !self.variables.iter().any(|(own, _)| own == name));
        let has_identity = cloud == Cloud::Azure && self.instance_credentials;
        let applies = |name: &str| {
            name.starts_with(cloud.variable_prefix())
                || (has_identity && [IDENTITY_ENDPOINT, IDENTITY_HEADER].contains(&name))
        };
        inherited.chain(self.variables.clone()).filter(|(name, _)| applies(name)).collect()
    }
}

pub(super) fn is_secret(name: &str) -> bool {
    is_credential_variable(name) || name == IDENTITY_HEADER
}
