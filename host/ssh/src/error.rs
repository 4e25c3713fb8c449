//! What can go wrong, and what to do about it.

/// A failure to reach a machine or to use its shell. A command's own failure is not one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No SSH server answered.
    #[error("cannot reach {endpoint}: {cause}")]
    Unreachable { endpoint: String, cause: String },
    /// The server and we share no algorithm of some kind.
    #[error("no {kind} algorithm in common: the server offers {theirs}; we offer {ours}")]
    NoCommonAlgorithm {
        kind: &'static str,
        ours: String,
        theirs: String,
    },
    /// The pinned or stored host key cannot be used.
    #[error("the expected host key is not usable: {0}")]
    InvalidPin(String),
    /// The machine's key is not the expected one.
    #[error(
        "the host key has changed: {endpoint} presents {fingerprint}, which is not the key {}",
        if *.pinned { "that is pinned" } else { "seen first" }
    )]
    HostKeyChanged {
        endpoint: String,
        fingerprint: String,
        pinned: bool,
    },
    /// The machine's key is revoked, or its certificate is not valid.
    #[error("the host key is refused: {0}")]
    HostKeyRefused(String),
    /// The [`crate::KeyRecorder`] failed.
    #[error("cannot store the host key: {0}")]
    KeyNotRecorded(String),
    /// The credentials are missing or malformed.
    #[error("the login is not usable: {0}")]
    InvalidLogin(String),
    /// The private key is encrypted, and the passphrase is missing or wrong.
    #[error("the private key is encrypted, and the passphrase is missing or wrong")]
    WrongPassphrase,
    /// The server accepted none of the credentials.
    #[error("login as {user} was refused: {detail}")]
    LoginRefused {
        user: String,
        detail: String,
        password_sent: bool,
    },
    /// The account cannot become root.
    #[error("sudo refused: {0}")]
    SudoRefused(SudoProblem),
    /// The login worked, but no shell came of it.
    #[error("cannot start a shell: {0}")]
    ShellUnavailable(String),
    /// A bastion does not forward connections.
    #[error(
        "the bastion {0} forbids forwarding (DisableForwarding, AllowTcpForwarding or PermitOpen)"
    )]
    ForwardingRefused(String),
    /// The fault lies with a bastion on the way.
    #[error("bastion {endpoint}: {cause}")]
    Bastion { endpoint: String, cause: Box<Error> },
    /// The connection is dead. Commands that were running are killed, if they had not ended.
    #[error("the connection was lost: {0}")]
    ConnectionLost(String),
    /// The machine broke the protocol, so we hung up.
    #[error("the machine sent {0}")]
    InvalidReply(&'static str),
    /// A request was refused before it was sent.
    #[error("cannot send the request: {0}")]
    InvalidRequest(String),
    /// A request got no reply, long after its timeout.
    #[error("a command neither ended nor could be killed")]
    Unanswered,
    /// A file did not arrive whole.
    #[error("cannot upload {path}: {cause}")]
    UploadFailed { path: String, cause: String },
    /// A lock could not even be tried.
    #[error("cannot lock {path}: {cause}")]
    LockFailed { path: String, cause: String },
}

/// Why sudo gave no root shell.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SudoProblem {
    /// It wants a password, and the login has none.
    #[error("it needs a password, and the login has none")]
    PasswordNeeded,
    /// It did not accept the login's password.
    #[error("the password is wrong")]
    WrongPassword,
    /// It wants a terminal, and sshd gives none.
    #[error("it needs a terminal (requiretty), which sshd does not give")]
    TerminalNeeded,
    /// Anything else, in sudo's words.
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// What the user can do about it.
    pub fn remedy(&self) -> String {
        let remedy = match self {
            Self::Bastion { cause, .. } => return format!("for the bastion: {}", cause.remedy()),
            Self::Unreachable { .. } => {
                "check the address and port, that sshd runs, and that no firewall is in the way"
            }
            Self::NoCommonAlgorithm { .. } => "allow one of our algorithms in sshd_config",
            Self::InvalidPin(_) => {
                "pin a public key, a SHA256 fingerprint, or what ssh-keyscan prints for this address and port"
            }
            Self::HostKeyChanged { .. } => {
                "if the machine was reinstalled, check this fingerprint on its console and pin it; otherwise somebody may be posing as the machine"
            }
            Self::HostKeyRefused(_) => {
                "give the machine a valid key or certificate, or correct the pin"
            }
            Self::KeyNotRecorded(_) => "make the store of host keys writable, or pin the key",
            Self::InvalidLogin(_) => {
                "give a user, and a password, a private key or an agent that holds a key"
            }
            Self::WrongPassphrase => "give the key's passphrase, or a key without one",
            Self::LoginRefused { .. } => {
                "correct the user or the credentials: changed ones are tried at once, the same ones only after a pause"
            }
            Self::SudoRefused(SudoProblem::PasswordNeeded) => {
                "add the user's password to the login, or allow NOPASSWD in sudoers"
            }
            Self::SudoRefused(SudoProblem::WrongPassword) => {
                "correct the password: a changed one is tried at once, the same one only after 16 minutes"
            }
            Self::SudoRefused(SudoProblem::TerminalNeeded) => {
                "set PermitTTY yes in sshd_config, or !requiretty in sudoers"
            }
            Self::SudoRefused(SudoProblem::Other(_)) => {
                "install sudo and let the user run all commands as root, or log in as root"
            }
            Self::ShellUnavailable(_) => {
                "check that the account runs commands over ssh without asking anything, and that the machine has /bin/sh, coreutils, util-linux and room in /run"
            }
            Self::ForwardingRefused(_) => {
                "on the bastion, set DisableForwarding no and AllowTcpForwarding local, and let PermitOpen and authorized_keys allow this address"
            }
            Self::ConnectionLost(_) => {
                "check the network and whether the machine restarted, then try again"
            }
            Self::InvalidReply(_) => {
                "check that nothing else on the machine writes to its SSH sessions"
            }
            Self::InvalidRequest(_) => "correct the plugin or the setting that made this request",
            Self::Unanswered => {
                "look on the machine for a process that is stuck on a disk or a network mount"
            }
            Self::UploadFailed { .. } => {
                "check the free space on the machine and that the file matches its checksum, then try again"
            }
            Self::LockFailed { .. } => "check that the lock's folder is writable",
        };
        remedy.to_owned()
    }

    /// A CamelCase name for the reason of a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Bastion { cause, .. } => cause.reason(),
            Self::Unreachable { .. } => "Unreachable",
            Self::NoCommonAlgorithm { .. } => "NoCommonAlgorithm",
            Self::InvalidPin(_) => "InvalidHostKeyPin",
            Self::HostKeyChanged { .. } => "HostKeyChanged",
            Self::HostKeyRefused(_) => "HostKeyRefused",
            Self::KeyNotRecorded(_) => "HostKeyNotRecorded",
            Self::InvalidLogin(_) => "InvalidLogin",
            Self::WrongPassphrase => "WrongPassphrase",
            Self::LoginRefused { .. } => "LoginRefused",
            Self::SudoRefused(_) => "SudoRefused",
            Self::ShellUnavailable(_) => "ShellUnavailable",
            Self::ForwardingRefused(_) => "ForwardingRefused",
            Self::ConnectionLost(_) => "ConnectionLost",
            Self::InvalidReply(_) => "InvalidReply",
            Self::InvalidRequest(_) => "InvalidRequest",
            Self::Unanswered => "CommandStuck",
            Self::UploadFailed { .. } => "UploadFailed",
            Self::LockFailed { .. } => "LockFailed",
        }
    }

    /// Whether a working connection broke, so that connecting again may be all that is needed.
    pub fn is_connection_lost(&self) -> bool {
        matches!(self, Self::ConnectionLost(_))
    }
}

/// The end of what a machine said, as one short line that is safe on a terminal.
pub(crate) fn printable(said: impl AsRef<[u8]>) -> String {
    const MAX_BYTES: usize = 400;
    let said = said.as_ref();
    let (_, end) = said.split_at(said.len().saturating_sub(MAX_BYTES));
    String::from_utf8_lossy(end)
        .split(|c: char| c.is_control() || c.is_whitespace())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn a_machines_words_become_one_short_line_without_escapes() {
        assert_eq!(printable("no\r\n\x1b[2Jspace \n"), "no [2Jspace");
        assert_eq!(printable("x".repeat(9000)).len(), 400);
    }
}
