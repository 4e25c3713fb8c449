//! Asks each plugin what it needs, and passes its exports on to the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use keyway_model::{Artifact, DocumentDefaults, Progress, Resolution, Role};

use crate::Fault;
use crate::broker::Broker;
use crate::choose::Chooser;
use crate::member::{Installation, Member};
use crate::run::Run;

/// A job with its plugins chosen and resolved.
pub struct Work {
    /// In the order of their steps, each with what it needs.
    pub members: Vec<(Arc<Member>, Resolution)>,
    pub installation: Installation,
}

/// Those who decide come before those who follow: the repository gathers everybody's packages.
const ORDER: [Role; 5] = [
    Role::Distribution,
    Role::Runtime,
    Role::Os,
    Role::Step,
    Role::Repository,
];

pub async fn resolve(
    run: &Arc<Run>,
    chooser: Chooser<'_>,
    progress: Progress,
) -> Result<Work, Fault> {
    let Chooser { job, facts, .. } = chooser;
    let archives = job
        .image_archives
        .get(&facts.arch)
        .cloned()
        .unwrap_or_default();
    let mut members: Vec<_> = chooser
        .members()
        .await?
        .into_iter()
        .map(|member| (member, Resolution::default()))
        .collect();
    let mut installation = Installation {
        request: job.request.clone(),
        members: members
            .iter()
            .map(|(member, _)| member.record.clone())
            .collect(),
        image_archives: archives.iter().map(|archive| archive.id.clone()).collect(),
        ..Installation::default()
    };
    for role in ORDER {
        for (member, resolution) in &mut members {
            if member.record.role != role {
                continue;
            }
            let context = installation.context(&member.record, facts, progress);
            *resolution = Broker::new(run, member, None)
                .resolve(&context, job.sources.zone.as_deref())
                .await?;
            let key = if role == Role::Step {
                member.record.label.as_str()
            } else {
                role.as_str()
            };
            installation
                .exports
                .entry(key.into())
                .or_insert_with(|| resolution.exports.clone());
            if role == Role::Runtime
                || member
                    .plugin
                    .description()
                    .provides
                    .contains(&Role::Runtime)
            {
                resolution.artifacts.extend(archives.iter().cloned());
            }
        }
    }
    Ok(Work {
        members,
        installation,
    })
}

impl Work {
    /// Each artifact, with the label of the plugin that wants it.
    pub fn artifacts(&self) -> impl Iterator<Item = (&str, &Artifact)> {
        self.members.iter().flat_map(|(member, resolution)| {
            resolution
                .artifacts
                .iter()
                .map(|artifact| (member.record.label.as_str(), artifact))
        })
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        let versioned = self
            .artifacts()
            .filter(|(_, artifact)| !artifact.version.is_empty());
        versioned
            .map(|(_, artifact)| (artifact.id.clone(), artifact.version.clone()))
            .collect()
    }

    pub fn bootstrap_defaults(&self) -> Vec<DocumentDefaults> {
        self.members
            .iter()
            .flat_map(|(_, resolution)| resolution.bootstrap_defaults.clone())
            .collect()
    }

    pub fn bootstrap_environment(&self) -> BTreeMap<String, String> {
        self.members
            .iter()
            .flat_map(|(_, resolution)| resolution.bootstrap_environment.clone())
            .collect()
    }
}
