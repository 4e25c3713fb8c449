//! The way of a running node to other versions, or to other registry and proxy settings.

use std::sync::Arc;

use futures::future::try_join_all;
use keyway_model::{Resolution, Role};

use crate::broker::{Broker, Mode};
use crate::delivery::Delivery;
use crate::member::{self, Installation, Member};
use crate::resolve::Work;
use crate::visit::Visit;
use crate::{Fault, Step, Trust, script};

impl Visit<'_> {
    pub(crate) async fn upgrade(mut self) -> Result<(), Fault> {
        let run = self.run;
        let before = self.installed()?.settled();
        let mut work = run.step(Step::Resolve, self.resolve()).await?;
        ensure_same_kind(&before, &work.installation)?;
        let delivery = self.start_downloads(&work);
        let prepare = async {
            self.check(&work).await?;
            self.rehearse_and_stage(&work, &before, &delivery).await
        };
        run.step(Step::Check, prepare).await?;
        run.step(Step::Drain, run.front.disrupting()).await?;
        // From here on a reset calls the new plugins, and a second try starts from `before`.
        work.installation.upgrading_from = Some(Box::new(before.clone()));
        self.record(&work).await?;
        self.change(Mode::Apply, &work, Some(&before), Some(&delivery))
            .await?;
        work.installation.upgrading_from = None;
        self.record(&work).await?;
        let prune = vec![("pruning the cache", script::prune_cache())];
        run.keep_house(&self.machine.shell, prune).await
    }

    pub(crate) async fn reconfigure(mut self) -> Result<(), Fault> {
        let before = self.installed()?;
        before.ensure_settled()?;
        let work = self.run.step(Step::Resolve, self.recall(&before)).await?;
        self.run.step(Step::Check, self.check(&work)).await?;
        self.change(Mode::Apply, &work, Some(&before), None).await?;
        self.record(&work).await
    }

    /// The record of the node that the job's pins vouch for.
    fn installed(&self) -> Result<Installation, Fault> {
        if !self.progress.bootstrapped {
            return Err(Fault::new(
                "NoNode",
                "the machine has no ledger of a node that Keyway has bootstrapped or adopted",
                "make it a node first; if it has been reinstalled, replace the Machine",
            ));
        }
        match self.trust() {
            Trust::NoPlugins => Err(member::untrusted("the list of plugins and settings")),
            trust => Installation::trusted(&self.machine.ledger, &trust),
        }
    }

    /// Lets each plugin refuse, then brings to the machine the files that they will install.
    async fn rehearse_and_stage(
        &self,
        work: &Work,
        before: &Installation,
        delivery: &Delivery,
    ) -> Result<(), Fault> {
        let ledger = &self.machine.ledger;
        let (mut files, installed) = (Vec::new(), ledger.hashes());
        // The distribution has the most to refuse, so it is asked before any download is awaited.
        let mut members: Vec<_> = work.members.iter().collect();
        members.sort_by_key(|(member, _)| member.record.role != Role::Distribution);
        for (member, resolution) in members {
            let context = self.context(&work.installation, &member.record);
            let previous = self.previous(before, &member.record);
            let rehearsal = Broker::new(self.run, member, Some(&self.machine.shell))
                .rehearse(&context, previous.as_ref(), ledger, delivery)
                .await?;
            files.extend(rehearsal.files);
            for artifact in resolution
                .artifacts
                .iter()
                .filter(|_| rehearsal.may_need_all)
            {
                let all = delivery.files(&member.record.label, &artifact.id).await;
                let all = all.transpose()?.into_iter().flatten();
                files.extend(all.filter(|file| !installed.contains(&file.sha256)));
            }
        }
        let uploads: Vec<_> = files.iter().map(|file| delivery.deliver(file)).collect();
        try_join_all(uploads).await.map(drop)
    }

    /// The plugins and settings as installed, with the job's registry, proxy, secrets and grants.
    async fn recall(&self, before: &Installation) -> Result<Work, Fault> {
        let (request, lineup) = (&self.job.request, &self.job.lineup);
        let mut installation = before.clone();
        installation.request.registry = request.registry.clone();
        installation.request.proxy = request.proxy.clone();
        let mut members = Vec::new();
        for record in &mut installation.members {
            let (name, digest) = (&record.name, &record.digest);
            member::ensure_admitted(&*self.run.front, name, digest)?;
            let plugin = member::recall(self.engine.sandbox(), &self.machine.shell, name, digest);
            let (plugin, secrets) = (plugin.await?, lineup.secrets_for(name));
            if let Some(options) = lineup.options.get(name) {
                record.grants = options.grants.clone();
            }
            let member = Member {
                record: record.clone(),
                plugin,
                secrets,
            };
            members.push((Arc::new(member), Resolution::default()));
        }
        Ok(Work {
            members,
            installation,
        })
    }
}

/// No plugin knows how to take a running node over from another.
fn ensure_same_kind(before: &Installation, after: &Installation) -> Result<(), Fault> {
    for role in [Role::Distribution, Role::Runtime] {
        let [old, new] = [before, after].map(|installation| {
            let member = installation.members.iter().find(|one| one.role == role);
            member.map_or("none", |member| &member.name)
        });
        if old != new {
            return Err(Fault::new(
                "UpgradeRefused",
                format!(
                    "the node's {role} is {}, and an upgrade cannot make it {new}",
                    old.escape_debug()
                ),
                "replace the Machine instead",
            ));
        }
    }
    Ok(())
}
