//! Offers credentials to a server whose key is verified, wasting as few attempts as possible.

use std::sync::Arc;

use russh::{
    MethodKind, MethodSet,
    client::{AuthResult, KeyboardInteractiveAuthResponse as Interactive},
    keys::{
        Algorithm, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg,
        agent::{AgentIdentity, client::AgentClient},
    },
};
use tokio::net::UnixStream;

use super::{credentials::Credentials, dial::Handle};
use crate::{Error, error::printable};

/// Servers send empty rounds, and notices, around the one question that we can answer.
const MAX_INTERACTIVE_ROUNDS: usize = 8;

enum Offer<'a> {
    Key(&'a Arc<PrivateKey>, Option<&'a Certificate>),
    Agent(Box<AgentIdentity>),
    Password(&'a str),
    Interactive(&'a str),
}

impl Offer<'_> {
    fn method(&self) -> MethodKind {
        match self {
            Self::Key(..) | Self::Agent(_) => MethodKind::PublicKey,
            Self::Password(_) => MethodKind::Password,
            Self::Interactive(_) => MethodKind::KeyboardInteractive,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Key(_, Some(_)) => "the certificate",
            Self::Key(_, None) => "the private key",
            Self::Agent(_) => "the agent's keys",
            Self::Password(_) | Self::Interactive(_) => "the password",
        }
    }
}

struct Dialogue<'a> {
    handle: &'a mut Handle,
    user: &'a str,
    agent: Option<AgentClient<UnixStream>>,
    password_sent: bool,
}

pub(super) async fn authenticate(
    handle: &mut Handle,
    credentials: &Credentials<'_>,
) -> Result<(), Error> {
    let (agent, mut offers) = offers(credentials).await?;
    let user = &credentials.login.user;
    let mut dialogue = Dialogue {
        handle,
        user,
        agent,
        password_sent: false,
    };
    // A key is offered unasked, which saves a round trip. A password is not: asking is free,
    // while a method that the server lacks uses up one of its MaxAuthTries.
    let mut methods = match offers.first().map(Offer::method) {
        Some(MethodKind::PublicKey) => MethodSet::from(&[MethodKind::PublicKey][..]),
        _ => match dialogue
            .handle
            .authenticate_none(user)
            .await
            .map_err(lost)?
        {
            AuthResult::Success => return Ok(()),
            AuthResult::Failure {
                remaining_methods, ..
            } => remaining_methods,
        },
    };
    let (mut tried, mut wanted_later) = (Vec::new(), None);
    while let Some(index) = offers
        .iter()
        .position(|offer| methods.contains(&offer.method()))
    {
        let offer = offers.remove(index);
        let AuthResult::Failure {
            remaining_methods,
            partial_success,
        } = dialogue.offer(&offer).await?
        else {
            return Ok(());
        };
        methods = remaining_methods;
        if dialogue.password_sent {
            // The other way of sending it would count as a second failure.
            offers.retain(|offer| offer.method() == MethodKind::PublicKey);
        }
        if partial_success {
            offers.extend(wanted_later.take());
        } else {
            tried.push(offer.name());
            if !methods.contains(&offer.method()) {
                wanted_later = Some(offer);
            }
        }
    }
    if tried.is_empty() && methods.is_empty() {
        return Err(lost("the server hung up"));
    }
    tried.dedup();
    Err(Error::LoginRefused {
        user: user.clone(),
        detail: explain(&tried, &methods),
        password_sent: dialogue.password_sent,
    })
}

fn explain(tried: &[&str], methods: &MethodSet) -> String {
    let methods: Vec<&str> = methods.iter().map(Into::into).collect();
    let (tried, methods) = (tried.join(" or "), methods.join(" or "));
    if tried.is_empty() {
        format!("the server wants {methods}, for which the login has nothing")
    } else if methods.is_empty() {
        format!("the server did not accept {tried}, and allows no other attempt")
    } else {
        format!("the server did not accept {tried}; it takes {methods}")
    }
}

fn lost(cause: impl ToString) -> Error {
    Error::ConnectionLost(format!(
        "during the login: {}",
        printable(cause.to_string())
    ))
}

/// All that can be offered, best first. An agent that is gone or empty matters only if it is all.
async fn offers<'a>(
    credentials: &'a Credentials<'_>,
) -> Result<(Option<AgentClient<UnixStream>>, Vec<Offer<'a>>), Error> {
    let certificate_for = |key| {
        credentials
            .certificate
            .as_ref()
            .filter(|c| *c.public_key() == key)
    };
    let mut offers = Vec::new();
    if let Some(key) = &credentials.key {
        let certificate = certificate_for(key.public_key().key_data().clone());
        offers.extend(certificate.map(|certificate| Offer::Key(key, Some(certificate))));
        offers.push(Offer::Key(key, None));
    }
    // An agent may hold more keys than the server allows tries, so it comes last.
    if let Some(password) = credentials.password {
        offers.extend([Offer::Password(password), Offer::Interactive(password)]);
    }
    let mut agent = match &credentials.login.agent {
        Some(socket) => AgentClient::connect_uds(socket).await.ok(),
        None => None,
    };
    if let Some(agent) = &mut agent {
        for identity in agent.request_identities().await.unwrap_or_default() {
            if let AgentIdentity::PublicKey { key, .. } = &identity
                && let Some(certificate) = certificate_for(key.key_data().clone())
            {
                offers.push(Offer::Agent(Box::new(certificate.clone().into())));
            }
            offers.push(Offer::Agent(Box::new(identity)));
        }
    }
    if offers.is_empty() {
        let problem = if agent.is_some() {
            "holds no keys"
        } else {
            "does not answer"
        };
        return Err(Error::InvalidLogin(format!("the agent {problem}")));
    }
    Ok((agent, offers))
}

impl Dialogue<'_> {
    async fn offer(&mut self, offer: &Offer<'_>) -> Result<AuthResult, Error> {
        match offer {
            Offer::Key(key, certificate) => {
                let key = PrivateKeyWithHashAlg::new(
                    Arc::clone(key),
                    self.hash_for(key.algorithm()).await,
                );
                match *certificate {
                    Some(certificate) => {
                        self.handle
                            .authenticate_openssh_cert(self.user, key, certificate.clone())
                            .await
                    }
                    None => {
                        self.handle
                            .authenticate_publickey_direct(self.user, key)
                            .await
                    }
                }
                .map_err(lost)
            }
            Offer::Agent(identity) => self.ask_agent(identity).await,
            Offer::Password(password) => {
                self.password_sent = true;
                self.handle
                    .authenticate_password(self.user, *password)
                    .await
                    .map_err(lost)
            }
            Offer::Interactive(password) => match self.interact(password).await {
                // Under MaxAuthTries, hanging up is how a server refuses.
                Err(_) if self.password_sent => Ok(refusal()),
                result => result.map_err(lost),
            },
        }
    }

    /// RSA would otherwise sign with SHA-1, which servers refuse.
    async fn hash_for(&mut self, algorithm: Algorithm) -> Option<HashAlg> {
        if !algorithm.is_rsa() {
            return None;
        }
        let announced = self
            .handle
            .best_supported_rsa_hash()
            .await
            .ok()
            .flatten()
            .flatten();
        announced.or(Some(HashAlg::Sha256))
    }

    async fn ask_agent(&mut self, identity: &AgentIdentity) -> Result<AuthResult, Error> {
        let hash = self.hash_for(identity.public_key().algorithm()).await;
        let Some(agent) = &mut self.agent else {
            return Ok(refusal());
        };
        match identity.clone() {
            AgentIdentity::PublicKey { key, .. } => {
                self.handle
                    .authenticate_publickey_with(self.user, key, hash, agent)
                    .await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                self.handle
                    .authenticate_certificate_with(self.user, certificate, hash, agent)
                    .await
            }
        }
        .map_err(|error| Error::InvalidLogin(format!("the agent did not sign: {error}")))
    }

    /// Answers one hidden question. A second asks for a new password or a one-time code.
    async fn interact(&mut self, password: &str) -> Result<AuthResult, russh::Error> {
        let mut response = self
            .handle
            .authenticate_keyboard_interactive_start(self.user, None)
            .await?;
        for _ in 0..MAX_INTERACTIVE_ROUNDS {
            let answers = match response {
                Interactive::Success => return Ok(AuthResult::Success),
                Interactive::Failure {
                    remaining_methods,
                    partial_success,
                } => {
                    return Ok(AuthResult::Failure {
                        remaining_methods,
                        partial_success,
                    });
                }
                Interactive::InfoRequest { prompts, .. } => match prompts.as_slice() {
                    [] => Vec::new(),
                    [prompt] if !prompt.echo && !self.password_sent => {
                        self.password_sent = true;
                        vec![password.to_owned()]
                    }
                    _ => break,
                },
            };
            response = self
                .handle
                .authenticate_keyboard_interactive_respond(answers)
                .await?;
        }
        Ok(refusal())
    }
}

/// A refusal after which nothing else can be tried.
fn refusal() -> AuthResult {
    AuthResult::Failure {
        remaining_methods: MethodSet::empty(),
        partial_success: false,
    }
}
