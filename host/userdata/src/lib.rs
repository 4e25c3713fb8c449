//! Checks bootstrap data and compiles it into one POSIX shell script. Nothing here touches a machine.
//!
//! Each format becomes the same list of actions, which is then checked for whatever could lock
//! Keyway out, and written as calls to the shell functions in `shell/`.

mod access;
mod action;
mod cloud_config;
mod decode;
mod defaults;
mod error;
mod field;
mod ignition;
mod jinja;
mod limits;
mod program;
mod quote;
mod redact;
mod script;
mod yaml;

use std::collections::BTreeMap;

use action::{Action, Commands};
pub use error::{Error, Problem};
use limits::Budget;
pub use limits::Limit;
pub use program::{File, Program};

/// What bootstrap data may know of the machine that it runs on.
#[derive(Clone, Default)]
pub struct Machine {
    /// The name that the Node will have.
    pub hostname: String,
    /// cloud-init's instance ID.
    pub instance_id: String,
    /// The Node's provider ID.
    pub provider_id: String,
    /// The internal address.
    pub address: String,
    /// Shown to templates as the availability zone.
    pub failure_domain: Option<String>,
    /// The fields of `/etc/os-release`.
    pub os_release: BTreeMap<String, String>,
    /// `uname -r`.
    pub kernel: String,
    /// `uname -m`.
    pub machine: String,
    /// Keyway's own SSH user, who is never locked out.
    pub login_user: String,
    /// Exported to the data's commands. It may hold a proxy's password.
    pub environment: BTreeMap<String, String>,
    /// For fields that the data's YAML files leave open.
    pub defaults: Vec<keyway_model::DocumentDefaults>,
}

/// Downloads what Ignition data refers to.
#[async_trait::async_trait]
pub trait Fetch: Send + Sync {
    /// Returns the body at an `http`, `https` or `s3` URL, or fails if it is over `limit` bytes.
    async fn fetch(
        &self,
        url: &str,
        headers: &[(String, String)],
        limit: usize,
    ) -> Result<Vec<u8>, String>;
}

/// Checks the whole of `data`, whatever its format, and compiles it for `machine`.
pub async fn compile(data: &[u8], machine: &Machine, fetch: &dyn Fetch) -> Result<Program, Error> {
    let document = unwrap_document(data, machine)?;
    let mut budget = Budget::default();
    let mut problems = Vec::new();
    let mut actions = if decode::after_prefix(&document, "#cloud-config").is_some() {
        cloud_config::read(&document, &mut budget, &mut problems)?
    } else if document.starts_with(b"#!") {
        vec![Action::Run(Commands::from_script(&document)?)]
    } else if document.starts_with(b"{") {
        ignition::read(&document, fetch, &mut budget, &mut problems).await?
    } else {
        return Err(Error::UnknownFormat);
    };
    defaults::fill(&mut actions, &machine.defaults);
    access::protect(&mut actions, &machine.login_user, &mut problems);
    problems.extend(script::check_environment(machine));
    if !problems.is_empty() {
        return Err(Error::Refused(problems));
    }
    Ok(Program::new(actions, machine))
}

/// Takes off gzip, a byte-order mark, leading space and Jinja.
fn unwrap_document(data: &[u8], machine: &Machine) -> Result<Vec<u8>, Error> {
    Limit::Document.check(data.len())?;
    let plain = if decode::is_gzip(data) {
        decode::gunzip(data, Limit::Document.value())
            .map_err(|failure| failure.into_error("the document", Limit::Document))?
    } else {
        data.to_vec()
    };
    let plain = plain.trim_prefix(b"\xef\xbb\xbf");
    if jinja::is_template(plain) {
        let rendered = jinja::render(decode::text(plain.trim_ascii_start())?, machine)?;
        return Ok(rendered.trim_ascii_start().to_vec());
    }
    Ok(plain.trim_ascii_start().to_vec())
}
