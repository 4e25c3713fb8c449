//! Logins and certificates for registries.

use keyway_api::{Registry, RegistryAuth};
use keyway_artifacts::LocalFiles;
use keyway_artifacts::oci::{Login, Registries};
use keyway_engine::Fault;
use keyway_model::RegistrySecret;
use secrecy::ExposeSecret;

use crate::files::{list, read_text};
use crate::given;
use crate::secrets::{Secret, Secrets};

const DOCKER_CONFIG: &str = ".dockerconfigjson";

/// What a node needs to reach the private registry.
pub(crate) struct Access {
    pub ca: Option<String>,
    pub secret: Option<RegistrySecret>,
}

impl Access {
    pub async fn read(
        registry: &Registry,
        secrets: &dyn Secrets,
        files: &LocalFiles,
    ) -> Result<Self, Fault> {
        let auth = &registry.auth;
        let secret = Secret::read(secrets, &auth.secret, "registry.auth.secret").await?;
        let secret = secret.with_any_of(&["password", DOCKER_CONFIG, "ca.crt", "tls.crt"])?;
        let configured = docker_login(&secret, &registry.private_registry)?;
        let pem = Pem {
            auth,
            secret: &secret,
            files,
        };
        let found = RegistrySecret {
            username: secret
                .fill(&auth.username, "username")?
                .or(configured.as_ref().map(|login| login.username.clone())),
            password: secret
                .fill(auth.password.expose(), "password")?
                .or(configured.map(|login| login.password.expose_secret().to_owned())),
            certificate: pem
                .find(("certFile", &auth.cert_file), "tls.crt", "cert")
                .await?,
            key: pem
                .find(("keyFile", &auth.key_file), "tls.key", "key")
                .await?,
        };
        if found.certificate.is_some() != found.key.is_some() {
            let cause = "`registry.auth` gives only one of a client certificate and its key";
            return Err(Fault::new(
                "RegistryAuthInvalid",
                cause,
                "give both, or neither",
            ));
        }
        let ca = match given(&auth.ca) {
            Some(ca) => Some(ca),
            None => pem.find(("caFile", &auth.ca_file), "ca.crt", "crt").await?,
        };
        let is_needed = found.username.is_some() || found.password.is_some() || found.key.is_some();
        Ok(Self {
            ca,
            secret: is_needed.then_some(found),
        })
    }
}

/// A KKCluster's `registry` with its Secret read, for pulling images as its nodes would.
pub async fn registries(
    registry: &Registry,
    secrets: &dyn Secrets,
    files: &LocalFiles,
) -> Result<Registries, Fault> {
    let Access { ca, secret } = Access::read(registry, secrets, files).await?;
    Ok(Registries {
        settings: crate::request::registry(registry, ca),
        secret: secret.unwrap_or_default(),
        logins: None,
    })
}

/// The places where a certificate or a key may be.
struct Pem<'a> {
    auth: &'a RegistryAuth,
    secret: &'a Secret<'a>,
    files: &'a LocalFiles,
}

impl Pem<'_> {
    /// From the file that a field names, else from the Secret, else from `certsPath`.
    async fn find(
        &self,
        (field, path): (&str, &str),
        key: &str,
        extension: &str,
    ) -> Result<Option<String>, Fault> {
        if !path.is_empty() {
            return read_text(self.files, path, field).await.map(Some);
        }
        if let Some(text) = self.secret.text(key)? {
            return Ok(Some(format!("{text}\n")));
        }
        if self.auth.certs_path.is_empty() {
            return Ok(None);
        }
        let paths = list(self.files, &self.auth.certs_path, "certsPath").await?;
        let mut texts = Vec::new();
        for path in paths
            .iter()
            .filter(|path| path.extension().is_some_and(|own| own == extension))
        {
            texts.push(read_text(self.files, path, "certsPath").await?);
        }
        Ok(given(&texts.join("\n")))
    }
}

/// The login in a pull Secret, if one is named.
pub(crate) async fn pull_login(
    secrets: &dyn Secrets,
    name: &str,
    registry: &str,
) -> Result<Option<Login>, Fault> {
    let secret = Secret::read(secrets, name, "oci.pullSecret")
        .await?
        .with_any_of(&[DOCKER_CONFIG, "password"])?;
    match secret.text("username")?.zip(secret.text("password")?) {
        Some((username, password)) => Ok(Some(Login {
            username: username.to_owned(),
            password: password.into(),
        })),
        None => docker_login(&secret, registry),
    }
}

fn docker_login(secret: &Secret<'_>, registry: &str) -> Result<Option<Login>, Fault> {
    let Some(config) = secret.text(DOCKER_CONFIG)? else {
        return Ok(None);
    };
    let login = Login::from_docker_config(config.as_bytes(), registry)?;
    let missing = || {
        secret.invalid(
            format!("has no login for the registry {registry:?}"),
            "add one, under that very name and port",
        )
    };
    login.map(Some).ok_or_else(missing)
}
