//! Which server starts the cluster, and whether it has.
//!
//! Both facts are in one Secret that the Cluster owns, so they survive a restart and a move, and
//! every change is conflict-checked. Nobody joins before the start is on record, and nobody starts
//! a cluster afterwards. So a first server that fails can be replaced without ever leaving two
//! clusters.

use k8s_openapi::api::core::v1::Secret;
use keyway_api::capi::Cluster;

use crate::context::Result;
use crate::secrets::{Secrets, entry, put, text};

const ENDING: &str = "k3s-init";
const FOUNDER: &str = "machine";
const INITIALISED: &str = "initialized";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Founding {
    /// The Machine that may start the cluster.
    pub founder: Option<String>,
    /// Whether the cluster has answered.
    pub initialised: bool,
}

/// What a machine may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Turn {
    /// Become the founder, and then start the cluster.
    Claim,
    Found,
    Join,
    Wait,
}

impl Founding {
    /// `server` is the Machine's name if it is one. `founder_exists` must be read after `self`.
    pub fn turn(&self, server: Option<&str>, founder_exists: bool) -> Turn {
        match server {
            _ if self.initialised => Turn::Join,
            None => Turn::Wait,
            Some(name) if self.founder.as_deref() == Some(name) => Turn::Found,
            Some(_) if founder_exists => Turn::Wait,
            Some(_) => Turn::Claim,
        }
    }
}

/// A cluster's [`Founding`] as it was read.
pub(crate) struct Record(Secret);

impl Record {
    /// What only the Cluster's status knows is put on record first, since a status can be lost.
    pub async fn read(secrets: &Secrets, cluster: &Cluster) -> Result<Self> {
        let secret = secrets.get(ENDING).await?;
        let mut record = Self(secret.unwrap_or_else(|| secrets.blank(ENDING)));
        if cluster.status.initialization.control_plane_initialized && !record.founding().initialised
        {
            record.set_initialised(secrets).await?;
        }
        Ok(record)
    }

    pub fn founding(&self) -> Founding {
        Founding {
            founder: entry(&self.0, FOUNDER).map(text),
            initialised: entry(&self.0, INITIALISED).is_some(),
        }
    }

    pub async fn set_founder(&mut self, secrets: &Secrets, machine: &str) -> Result<()> {
        self.set(secrets, FOUNDER, machine).await
    }

    pub async fn set_initialised(&mut self, secrets: &Secrets) -> Result<()> {
        self.set(secrets, INITIALISED, "true").await
    }

    async fn set(&mut self, secrets: &Secrets, key: &str, value: &str) -> Result<()> {
        let mut changed = self.0.clone();
        put(&mut changed, key, value);
        self.0 = secrets.save(&changed).await?;
        Ok(())
    }
}
