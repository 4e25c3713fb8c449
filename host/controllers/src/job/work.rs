//! What each kind of work asks of the engine.

use std::sync::Arc;

use futures::FutureExt;
use keyway_api::{Claim, ClaimState, Installed, KKHost, KKHostSpec, NodeVersions};
use keyway_engine::{Engine, Failure, Fault, Job, Outlook, Pins, ResetJob, Step, Trust};
use keyway_ssh::Target;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::front::JobFront;
use super::{Family, NotedSecrets, Purpose, Work, versions};
use crate::context::Context;
use crate::host::node_name;
use crate::runtime::{Group, Key};
use crate::{metrics, takeover, update};

struct Attempt {
    front: Arc<JobFront>,
    name: String,
    /// With the credentials that the KKCluster lists for it.
    spec: KKHostSpec,
    claim: Claim,
}

pub(super) async fn attempt(
    front: Arc<JobFront>,
    host: Arc<KKHost>,
    claim: Claim,
    work: Work,
) -> Result<(), Failure> {
    let spec = front.kk_cluster.as_ref().map_or_else(
        || host.spec.clone(),
        |cluster| front.cx.listings.of(cluster).complete(&host),
    );
    let (cx, run, name) = (front.cx.clone(), front.run.clone(), node_name(&host));
    let attempt = Attempt {
        front,
        name,
        spec,
        claim,
    };
    match work {
        Work::Provision { family, .. } => attempt.provision(&family).await,
        Work::Adopt { family } => attempt.adopt(&family).await,
        // A reconcile may have read the claim just before the last attempt succeeded.
        Work::Upgrade { .. } | Work::Reconfigure { .. } if run.change(&cx).is_none() => Ok(()),
        Work::Upgrade { family, versions } => attempt.upgrade(&family, versions).await,
        Work::Reconfigure { family, .. } => attempt.reconfigure(&family).await,
        Work::Look { .. } => attempt.look().await,
        Work::Reset { .. } if run.left_untouched() && !attempt.claim.contacted => Ok(()),
        Work::Reset { .. } => match attempt.reset(&host).await {
            // Nothing of ours is on a machine that another claim holds.
            Err(failure) if failure.fault.outlook == Outlook::Unfit => Ok(()),
            result => result,
        },
    }
}

// The engine's futures are boxed, as they nest too deeply for the compiler's check of `Send`.
impl Attempt {
    async fn provision(&self, family: &Family) -> Result<(), Failure> {
        let (job, _) = self.job(family, stated_versions(family)).await?;
        let (engine, front, cancel) = self.engine();
        let applied = engine.apply(&job, front, cancel).boxed();
        applied.await.map(metrics::outcome)
    }

    async fn adopt(&self, family: &Family) -> Result<(), Failure> {
        let (job, _) = self.job(family, stated_versions(family)).await?;
        let (engine, front, cancel) = self.engine();
        let adopted = engine.adopt(&job, front, cancel).boxed();
        adopted.await.map(metrics::outcome)
    }

    async fn upgrade(&self, family: &Family, versions: NodeVersions) -> Result<(), Failure> {
        let (cx, run) = (&self.front.cx, &self.front.run);
        let (job, installed) = self.job(family, versions).await?;
        let (engine, front, cancel) = self.engine();
        metrics::outcome(engine.upgrade(&job, front, cancel).boxed().await?);
        update::return_to_service(cx, run, &family.machine, &installed.versions)
            .await
            .map_err(self.blame(Step::Verify))?;
        self.record(&installed).await
    }

    async fn reconfigure(&self, family: &Family) -> Result<(), Failure> {
        let (job, installed) = self
            .job(family, self.claim.installed.versions.clone())
            .await?;
        let (engine, front, cancel) = self.engine();
        metrics::outcome(engine.reconfigure(&job, front, cancel).boxed().await?);
        self.record(&installed).await
    }

    /// Ends the node's turn.
    async fn record(&self, installed: &Installed) -> Result<(), Failure> {
        let recorded = self.front.run.amend(&self.front.cx, |spec| {
            if let Some(claim) = &mut spec.claim {
                claim.installed.clone_from(installed);
            }
        });
        recorded.await.map(drop).map_err(self.blame(Step::Verify))
    }

    async fn look(&self) -> Result<(), Failure> {
        let target = self.target().await?;
        let (engine, front, _) = self.engine();
        let look = engine.inspect(&self.name, &target, front).boxed();
        let ended = self.front.run.until_stopped(look).await;
        ended.map_err(self.blame(Step::Connect))?
    }

    async fn reset(&self, host: &KKHost) -> Result<(), Failure> {
        let (cx, run) = (&self.front.cx, &self.front.run);
        let mut claim = self.claim.clone();
        // With no ledger, a node would count as clean while its kubelet runs.
        let unadopted = takeover::stand_in(cx, host, &claim, self.front.kk_cluster.as_ref());
        if let Some(family) = unadopted.map_err(self.blame(Step::Connect))? {
            self.adopt(&family).await?;
            let pinned = cx.hosts.peek(&run.host).filter(|host| run.serves(host));
            claim = pinned
                .and_then(|host| host.spec.claim.clone())
                .unwrap_or(claim);
        }
        let job = ResetJob {
            host: self.name.clone(),
            target: self.target().await?,
            claim: ledger_claim(&run.host, &claim),
            trust: pins(&claim).map_or(Trust::KnownPlugins, Trust::Pins),
            purge: false,
        };
        let (engine, front, cancel) = self.engine();
        metrics::outcome(engine.reset(&job, front, cancel).boxed().await?);
        // Cluster API deletes the Node of a host that is reset in time.
        if claim.state == ClaimState::Dirty && (claim.bootstrap_started || claim.adopted) {
            update::delete_stray_node(cx, run, &claim.cluster, &self.name)
                .boxed()
                .await
                .map_err(self.blame(Step::Verify))?;
        }
        Ok(())
    }

    /// The engine, and what each of its tasks takes.
    fn engine(&self) -> (&Engine, Arc<JobFront>, CancellationToken) {
        let front = &self.front;
        (&front.cx.engine, front.clone(), front.run.cancel.clone())
    }

    fn blame(&self, step: Step) -> impl FnOnce(Fault) -> Failure {
        let host = self.name.clone();
        |fault| Failure { host, step, fault }
    }

    async fn target(&self) -> Result<Target, Failure> {
        let (cx, run, host) = (&self.front.cx, &self.front.run, &self.spec);
        let cluster = self.front.kk_cluster.as_ref();
        let shared = cluster.map_or(&self.claim.auth, |cluster| &cluster.spec.nodes.auth);
        let secrets = NotedSecrets::new(cx, &run.inputs, &run.host.namespace);
        keyway_jobs::target(
            &host.host,
            Some(shared),
            &host.seen_keys,
            &secrets,
            &cx.options.files(),
        )
        .await
        .map_err(self.blame(Step::Connect))
    }

    /// The job that brings the node to these versions, and what the node then has.
    async fn job(
        &self,
        family: &Family,
        versions: NodeVersions,
    ) -> Result<(Job, Installed), Failure> {
        let (cx, run, claim) = (&self.front.cx, &self.front.run, &self.claim);
        let inputs = keyway_jobs::Inputs {
            cluster_name: &family.cluster.name_any(),
            cluster: &family.cluster.spec,
            kk_cluster: &family.kk_cluster.spec,
            host_name: &self.name,
            host: &self.spec,
            peers: &peers(cx, family),
            machine: &family.kk_machine.spec,
            kubernetes_version: &versions.kubernetes,
            control_plane: family.machine.is_control_plane(),
            default_versions: &versions::recall(&family.kk_cluster, &versions.kubernetes),
        };
        let secrets = NotedSecrets::new(cx, &run.inputs, &run.host.namespace);
        let job = keyway_jobs::job(
            inputs,
            ledger_claim(&run.host, claim),
            &secrets,
            &cx.options.files(),
        )
        .await
        .map_err(self.blame(Step::Connect))?;
        let settings = match run.purpose {
            // It may need a new Secret, which a namespace that is being deleted refuses.
            Purpose::Reset => String::new(),
            _ => update::fingerprint_for_job(cx, &family.kk_cluster, &secrets)
                .await
                .map_err(self.blame(Step::Connect))?,
        };
        let installed = Installed {
            versions,
            settings,
            change: None,
        };
        self.front
            .asked
            .get_or_init(|| (job.request.clone(), installed.clone()));
        let job = Job {
            pins: pins(claim),
            bootstrap_started: claim.bootstrap_started,
            ..job
        };
        Ok((job, installed))
    }
}

fn stated_versions(family: &Family) -> NodeVersions {
    update::node_versions(
        &family.machine.spec.version,
        &family.kk_machine.spec.container_manager,
    )
}

fn ledger_claim(host: &Key, claim: &Claim) -> keyway_engine::Claim {
    keyway_engine::Claim {
        holder: host.sibling(&claim.machine).to_string(),
        token: Some(claim.token.clone()),
    }
}

fn pins(claim: &Claim) -> Option<Pins> {
    (!claim.plugins.is_empty()).then(|| Pins {
        plugins: claim.plugins.clone(),
        settings: claim.settings_digest.clone(),
    })
}

/// The addresses of all hosts that the cluster may use, which only a proxy needs.
fn peers(cx: &Context, family: &Family) -> Vec<String> {
    if family.kk_cluster.spec.proxy == keyway_api::Proxy::default() {
        return Vec::new();
    }
    let listing = cx.listings.of(&family.kk_cluster);
    let hosts = cx
        .hosts
        .peek_group(&Group::All.beside(&Key::of(&*family.kk_cluster)));
    let own = hosts
        .iter()
        .filter(|host| listing.includes(host).unwrap_or(false))
        .map(|host| &host.spec.host);
    own.flat_map(|host| [host.address.clone(), host.internal_address.clone()])
        .collect()
}
