//! From the names in a job to its plugins, in the order of their steps.

use std::sync::Arc;

use keyway_model::{Facts, Repository, Role};
use keyway_sandbox::{Plugin, Sandbox};
use keyway_ssh::Shell;
use serde_json::Value;

use crate::member::{self, Member, MemberRecord};
use crate::run::Run;
use crate::{Fault, Job, Pins};

pub struct Chooser<'a> {
    pub run: &'a Run,
    pub job: &'a Job,
    pub sandbox: &'a Sandbox,
    pub facts: &'a Facts,
    /// For a machine in progress: the digests that it started with, and the way to its copies.
    pub pinned: Option<(&'a Pins, &'a Shell)>,
}

impl Chooser<'_> {
    pub async fn members(&self) -> Result<Vec<Arc<Member>>, Fault> {
        let lineup = &self.job.lineup;
        let distribution = self
            .member(&lineup.distribution, Role::Distribution, &Value::Null)
            .await?;
        let mut provided = distribution.plugin.description().provides.clone();
        let mut members = vec![distribution];
        for role in [Role::Runtime, Role::Os, Role::Repository] {
            let name = match role {
                _ if provided.contains(&role) => None,
                Role::Runtime => Some(lineup.runtime.clone()),
                Role::Os => Some(lineup.os.clone()),
                _ if lineup.repository.is_some() => lineup.repository.clone(),
                _ => self.repository_for_os(&members).await?,
            };
            let Some(name) = name else { continue };
            let member = self.member(&name, role, &Value::Null).await?;
            provided.extend(&member.plugin.description().provides);
            members.push(member);
        }
        members.sort_by_key(|member| member.record.role);
        for step in &lineup.steps {
            let mut member = self
                .member(&step.plugin, Role::Step, &step.settings)
                .await?;
            let earlier = members
                .iter()
                .filter(|other| other.record.name == step.plugin)
                .count();
            if earlier > 0 {
                member.record.label = format!("{}-{}", step.plugin, earlier + 1);
            }
            members.push(member);
        }
        Ok(members.into_iter().map(Arc::new).collect())
    }

    async fn member(&self, name: &str, role: Role, own_settings: &Value) -> Result<Member, Fault> {
        let plugin = self.plugin(name).await?;
        let described = plugin.description().role;
        if described != role {
            return Err(Fault::new(
                "PluginInvalid",
                format!("plugin {name} has the role {described}, but is used as {role}"),
                format!("name a plugin whose role is {role}"),
            ));
        }
        let options = self
            .job
            .lineup
            .options
            .get(name)
            .cloned()
            .unwrap_or_default();
        let settings = [own_settings, &options.settings]
            .into_iter()
            .find(|settings| !settings.is_null());
        let settings = settings.cloned().unwrap_or_else(|| serde_json::json!({}));
        plugin.check_settings(&settings).map_err(|error| Fault {
            reason: "PluginInvalid",
            ..error.into()
        })?;
        let secrets = self.job.lineup.secrets_for(name);
        let record = MemberRecord {
            name: name.into(),
            label: name.into(),
            role,
            digest: plugin.digest().into(),
            settings,
            grants: options.grants,
        };
        Ok(Member {
            record,
            plugin,
            secrets,
        })
    }

    async fn plugin(&self, name: &str) -> Result<Arc<Plugin>, Fault> {
        let front = &*self.run.front;
        if let Some((pins, shell)) = self.pinned
            && let Some(digest) = pins.plugins.get(name)
        {
            member::ensure_admitted(front, name, digest)?;
            return member::recall(self.sandbox, shell, name, digest).await;
        }
        let plugin = front.plugin(name).await?.ok_or_else(|| {
            Fault::new(
                "UnknownPlugin",
                format!("there is no plugin named {name:?}"),
                format!(
                    "name one of {}, or supply a plugin of that name",
                    front.plugin_names().join(", ")
                ),
            )
        })?;
        member::ensure_admitted(front, name, plugin.digest())?;
        Ok(plugin)
    }

    /// The first plugin that claims the machine's os-release.
    async fn repository_for_os(&self, chosen: &[Member]) -> Result<Option<String>, Fault> {
        let field = |key: &str| self.facts.os_release.get(key).map_or("", String::as_str);
        let ids: Vec<&str> = field("ID")
            .split_whitespace()
            .chain(field("ID_LIKE").split_whitespace())
            .collect();
        if ids.is_empty() {
            return Ok(None);
        }
        let pinned = self
            .pinned
            .iter()
            .flat_map(|(pins, _)| pins.plugins.keys().cloned());
        let names: Vec<String> = pinned.chain(self.run.front.plugin_names()).collect();
        let mut broken = Vec::new();
        for name in names {
            if chosen.iter().any(|member| member.record.name == name) {
                continue;
            }
            match self.plugin(&name).await {
                Ok(plugin) if claims(&plugin, &ids) => {
                    for fault in broken {
                        self.run.note(format!(
                            "using {name} for packages, though a plugin is broken: {fault}"
                        ));
                    }
                    return Ok(Some(name));
                }
                Ok(_) => {}
                Err(fault) => broken.push(fault),
            }
        }
        // The one that would have claimed the machine may be among the broken.
        if let Some(fault) = broken.into_iter().next() {
            return Err(fault);
        }
        let os = field("ID").escape_debug();
        if self.job.request.repository != Repository::default() {
            return Err(Fault::new(
                "UnknownPlugin",
                format!(
                    "packages are asked for, but no repository plugin claims the operating system {os}"
                ),
                "name a plugin in repository.type, or leave repository out",
            ));
        }
        self.run.note(format!(
            "no repository plugin claims {os}, so no package is installed"
        ));
        Ok(None)
    }
}

fn claims(plugin: &Plugin, ids: &[&str]) -> bool {
    let description = plugin.description();
    description.role == Role::Repository
        && description
            .os_releases
            .iter()
            .any(|id| ids.contains(&id.as_str()))
}
