//! From a host and its logins to what SSH needs.

use std::collections::BTreeMap;
use std::time::Duration;

use keyway_api::{Auth, Host, Login};
use keyway_artifacts::LocalFiles;
use keyway_engine::Fault;
use keyway_ssh::{HostKeys, Target};

use crate::files::read_text;
use crate::given;
use crate::secrets::{Secret, Secrets};

const DEFAULT_USER: &str = "root";
const DEFAULT_PORT: u16 = 22;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);

/// How to reach `host`. `shared` is the KKCluster's `nodes.auth`; `seen_keys` is by [`seen_key_name`].
pub async fn target(
    host: &Host,
    shared: Option<&Auth>,
    seen_keys: &BTreeMap<String, String>,
    secrets: &dyn Secrets,
    files: &LocalFiles,
) -> Result<Target, Fault> {
    let own = Auth {
        login: filled(&host.auth.login, secrets).await?,
        bastion: host.auth.bastion.clone(),
    };
    let mut shared = shared.cloned().unwrap_or_default();
    if own.login.secret.is_empty() {
        shared.login = filled(&shared.login, secrets).await?;
    }
    if is_key(own.login.private_key.expose()) || !own.login.private_key_path.is_empty() {
        forget_key(&mut shared.login);
    }
    let auth = own.or(&shared);
    let mut target = direct(&host.address, &host.host_key, &auth.login, seen_keys, files).await?;
    if let Some(bastion) = &auth.bastion {
        let login = filled(&bastion.auth, secrets).await?;
        target.bastion = Some(Box::new(
            direct(
                &bastion.address,
                &bastion.host_key,
                &login,
                seen_keys,
                files,
            )
            .await?,
        ));
    }
    Ok(target)
}

/// The [`seen_key_name`] of the host, then that of its bastion if it has one. `shared` is the
/// KKCluster's `nodes.auth`.
pub fn hops(host: &Host, shared: &Auth) -> Vec<String> {
    let auth = host.auth.or(shared);
    let own = seen_key_name(&host.address, port(&auth.login));
    let bastion = auth
        .bastion
        .map(|bastion| seen_key_name(&bastion.address, port(&bastion.auth)));
    [own].into_iter().chain(bastion).collect()
}

/// What the first-seen key of a machine is filed under: `address:port`.
pub fn seen_key_name(address: &str, port: u16) -> String {
    match bare(address).to_ascii_lowercase() {
        address if address.contains(':') => format!("[{address}]:{port}"),
        address => format!("{address}:{port}"),
    }
}

/// An address without the brackets that people put around IPv6.
pub(crate) fn bare(address: &str) -> &str {
    address.trim_start_matches('[').trim_end_matches(']')
}

fn port(login: &Login) -> u16 {
    if login.port == 0 {
        DEFAULT_PORT
    } else {
        login.port
    }
}

/// A login with its empty fields filled from its Secret.
async fn filled(login: &Login, secrets: &dyn Secrets) -> Result<Login, Fault> {
    let keys = [
        "password",
        "privateKey",
        "ssh-privatekey",
        "passphrase",
        "certificate",
    ];
    let secret = Secret::read(secrets, &login.secret, "auth.secret")
        .await?
        .with_any_of(&keys)?;
    let fill = |inline: &str, key: &str| secret.fill(inline, key).map(Option::unwrap_or_default);
    let private_key = fill(
        &fill(login.private_key.expose(), "privateKey")?,
        "ssh-privatekey",
    )?;
    Ok(Login {
        user: fill(&login.user, "username")?,
        password: fill(login.password.expose(), "password")?.as_str().into(),
        private_key: private_key.as_str().into(),
        passphrase: fill(login.passphrase.expose(), "passphrase")?
            .as_str()
            .into(),
        certificate: fill(&login.certificate, "certificate")?,
        ..login.clone()
    })
}

/// A host with a key of its own has no use for the shared key, nor for that key's certificate.
fn forget_key(login: &mut Login) {
    if is_key(login.private_key.expose()) {
        login.private_key = Default::default();
    }
    login.private_key_path.clear();
    login.certificate.clear();
}

/// Beside `privateKeyPath`, CAPKK's `privateKey` is a passphrase.
fn is_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----") || text.contains("PuTTY-User-Key-File")
}

async fn direct(
    address: &str,
    pin: &str,
    login: &Login,
    seen_keys: &BTreeMap<String, String>,
    files: &LocalFiles,
) -> Result<Target, Fault> {
    let port = port(login);
    let host_keys = match seen_keys.get(&seen_key_name(address, port)) {
        _ if !pin.trim().is_empty() => HostKeys::Pinned(pin.to_owned()),
        Some(key) => HostKeys::Seen(key.clone()),
        None => HostKeys::FirstUse,
    };
    Ok(Target {
        address: bare(address).to_owned(),
        port,
        login: credentials(login, files).await?,
        host_keys,
        timeout: timeout(login.timeout)?,
        bastion: None,
    })
}

async fn credentials(login: &Login, files: &LocalFiles) -> Result<keyway_ssh::Login, Fault> {
    let mut private_key = given(login.private_key.expose());
    let mut passphrase = given(login.passphrase.expose());
    if !login.private_key_path.is_empty() && !is_key(login.private_key.expose()) {
        let key = read_text(files, &login.private_key_path, "privateKeyPath").await?;
        passphrase = passphrase.or(private_key.replace(key));
    }
    Ok(keyway_ssh::Login {
        user: given(&login.user).unwrap_or_else(|| DEFAULT_USER.to_owned()),
        password: given(login.password.expose()).map(Into::into),
        private_key: private_key.map(Into::into),
        passphrase: passphrase.map(Into::into),
        certificate: given(&login.certificate),
        agent: None,
    })
}

fn timeout(nanoseconds: i64) -> Result<Duration, Fault> {
    match Duration::from_nanos(nanoseconds.try_into().unwrap_or_default()) {
        Duration::ZERO => Ok(DEFAULT_TIMEOUT),
        timeout if timeout >= SHORTEST_TIMEOUT => Ok(timeout),
        _ => Err(Fault::new(
            "InvalidTimeout",
            format!(
                "`auth.timeout` is {nanoseconds} nanoseconds, in which no connection can be made"
            ),
            format!(
                "write {nanoseconds}000000000 for {nanoseconds} seconds, or leave the field out"
            ),
        )),
    }
}
