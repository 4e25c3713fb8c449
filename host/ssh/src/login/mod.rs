//! From an address to a root shell: dial, verify, log in, become root.

mod auth;
mod bastions;
mod credentials;
mod dial;
mod elevate;
mod pins;
mod refusals;

use std::{sync::Arc, time::Duration};

use ring::digest;
use russh::keys::PublicKey;
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout};

use self::{
    bastions::Bastions,
    credentials::{Credentials, one_line},
    dial::Connection,
    pins::Pins,
    refusals::Refusals,
};
use crate::{
    Error, HostKeys, KeyRecorder, Shell, Target,
    shell::{Settings, request::Nonce},
};

/// For each of storing the key, logging in and becoming root. PAM can be slow.
const STEP_TIMEOUT: Duration = Duration::from_secs(35);

/// A hash of the way to a machine and of the credentials for it.
type Identity = [u8; 32];

/// Makes connections. Its clones share bastions, and the memory of refused logins.
#[derive(Clone, Default)]
pub struct Connector(Arc<Memory>);

#[derive(Default)]
struct Memory {
    bastions: Bastions,
    refusals: Refusals,
}

impl Connector {
    /// Logs in and becomes root. `on_key` gets the key of each [`HostKeys::FirstUse`] hop before
    /// any credential goes to that hop.
    ///
    /// After a refusal, the same credentials get the same error for a while, without a login.
    pub async fn connect(&self, target: &Target, on_key: &dyn KeyRecorder) -> Result<Shell, Error> {
        let login = async {
            let connection = self.log_in(target, on_key).await?;
            let (nonce, password) = (Nonce::new(), one_line(&target.login.password));
            let deadline = Instant::now() + STEP_TIMEOUT;
            let channel = elevate::elevate(&connection.handle, &nonce, password, deadline).await?;
            Ok(Shell::start(
                channel.into_stream(),
                connection,
                nonce,
                &Settings::default(),
            ))
        };
        // Boxed, since it is large and would otherwise be part of every caller's future.
        self.0
            .refusals
            .guard(identity(target), Box::pin(login))
            .await
    }

    fn log_in<'a>(&'a self, target: &'a Target, on_key: &'a dyn KeyRecorder) -> LoggingIn<'a> {
        Box::pin(async move {
            let pins = Arc::new(Pins::new(target)?);
            let credentials = Credentials::read(&target.login).await?;
            let bastion = self.bastion_of(target, on_key).await?;
            let mut connection = dial::dial(target, &pins, bastion).await?;
            on_key.answered(&target.address, target.port);
            record_key(target, &connection, on_key).await?;
            timeout(
                STEP_TIMEOUT,
                auth::authenticate(&mut connection.handle, &credentials),
            )
            .await
            .map_err(|_| Error::ConnectionLost("the login got no answer".into()))??;
            Ok(connection)
        })
    }
}

/// Named, because a login recurses through its bastions.
type LoggingIn<'a> = std::pin::Pin<Box<dyn Future<Output = Result<Connection, Error>> + Send + 'a>>;

async fn record_key(
    target: &Target,
    connection: &Connection,
    on_key: &dyn KeyRecorder,
) -> Result<(), Error> {
    if !matches!(target.host_keys, HostKeys::FirstUse) {
        return Ok(());
    }
    let key = PublicKey::from(pins::key_of(&connection.host_key).clone()).to_openssh();
    let key = key.map_err(|error| Error::KeyNotRecorded(error.to_string()))?;
    timeout(
        STEP_TIMEOUT,
        on_key.record(&target.address, target.port, &key),
    )
    .await
    .unwrap_or_else(|_| Err("it took too long".into()))
    .map_err(Error::KeyNotRecorded)
}

fn identity(target: &Target) -> Identity {
    let mut hash = digest::Context::new(&digest::SHA256);
    for hop in std::iter::successors(Some(target), |hop| hop.bastion.as_deref()) {
        let (login, endpoint) = (&hop.login, hop.endpoint());
        let secrets = [&login.password, &login.private_key, &login.passphrase].map(|secret| {
            secret
                .as_ref()
                .map(|secret| secret.expose_secret().as_bytes())
        });
        let others = [
            Some(endpoint.as_bytes()),
            Some(login.user.as_bytes()),
            login.certificate.as_deref().map(str::as_bytes),
            login
                .agent
                .as_deref()
                .map(|path| path.as_os_str().as_encoded_bytes()),
        ];
        for field in secrets
            .into_iter()
            .chain(others)
            .map(Option::unwrap_or_default)
        {
            hash.update(&field.len().to_le_bytes());
            hash.update(field);
        }
    }
    let mut identity = Identity::default();
    identity.copy_from_slice(hash.finish().as_ref());
    identity
}
