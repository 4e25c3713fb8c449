//! How the command line reaches an OCI registry.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use keyway_artifacts::oci::{self, Login};
use keyway_engine::Fault;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

/// Some registries' passwords are tokens or whole key files.
const MAX_PASSWORD_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Reach the registry over plain HTTP
    #[arg(long)]
    pub plain_http: bool,
    /// Log in to the registry as this user, with the password on the first line of standard input
    /// [default: the login in Docker's config.json]
    #[arg(long, value_name = "USER")]
    username: Option<String>,
}

impl Options {
    /// The login for the registry that a reference names, if there is one.
    pub async fn login(&self, reference: &str) -> Result<Option<Login>, Fault> {
        let registry = oci::registry(reference)?;
        if let Some(username) = &self.username {
            return Ok(Some(Login {
                username: username.clone(),
                password: password().await?.into(),
            }));
        }
        let Some(path) = docker_config() else {
            return Ok(None);
        };
        match fs::read(&path) {
            Ok(config) => Ok(Login::from_docker_config(&config, &registry)?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Fault::new(
                "FileUnusable",
                format!("cannot read {}: {error}", path.display()),
                "set DOCKER_CONFIG to another folder, or give `--username`",
            )),
        }
    }
}

/// A registry's failure, with the ways to log in that the command line has.
pub fn explain(error: keyway_artifacts::Error) -> Fault {
    let is_denial = matches!(error, keyway_artifacts::Error::Denied { .. });
    let mut fault = Fault::from(error);
    if is_denial {
        fault.remedy = "give `--username` and the password on standard input, or put the login under `auths` in Docker's config.json; credential helpers are not asked".into();
    }
    fault
}

fn docker_config() -> Option<PathBuf> {
    let folder = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    Some(
        folder
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".docker")))?
            .join("config.json"),
    )
}

async fn password() -> Result<String, Fault> {
    let mut line = String::new();
    let read = BufReader::new(tokio::io::stdin().take(MAX_PASSWORD_BYTES))
        .read_line(&mut line)
        .await;
    let password = line.trim_end_matches(['\r', '\n']);
    if password.is_empty() || !read.is_ok_and(|length| (length as u64) < MAX_PASSWORD_BYTES) {
        return Err(Fault::new(
            "NoPassword",
            "standard input does not start with a password of under 64 KiB",
            "pipe the password in, or leave out `--username`",
        ));
    }
    Ok(password.to_owned())
}
