//! One turn of a live control plane: gather the facts, take the step that they call for, and report.

use keyway_api::capi::Cluster;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::decide::{Cause, Step, Wait, decide};
use super::facts::Facts;
use super::infrastructure::Foreign;
use super::workload::Workload;
use super::{Pass, kubeconfig, machines, status};
use crate::api::{Datastore, K3sControlPlaneStatus, parse_version};
use crate::capi::{Machine, endpoint};
use crate::condition::{Conditions, Why};
use crate::context::{Error, Result, patch_with};
use crate::founding::Record;
use crate::secrets::Secrets;

/// How a turn ended.
pub(super) enum Progress {
    Settled,
    Waiting(Why),
    Acted(Why),
}

/// Sets aside what blocks only some steps. A failed request still ends the turn.
fn unless_blocked<T>(outcome: Result<T>) -> Result<Result<T, Why>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Blocked(why)) => Ok(Err(why)),
        Err(error) => Err(error),
    }
}

impl Pass<'_> {
    pub async fn advance(&self, report: &mut K3sControlPlaneStatus) -> Result<Progress> {
        let (cluster, spec) = (self.cluster, &self.plane.spec);
        let secrets = Secrets::of(self.cx, cluster);
        let mut record = Record::read(&secrets, cluster).await?;
        let founding = record.founding();
        report.initialization.control_plane_initialized |= founding.initialised;
        let mut machines = self.machines().await?;
        status::count(report, &machines);
        let endpoint = endpoint(cluster).ok_or_else(Why::no_infrastructure)?;

        let mut differences = Vec::new();
        for machine in &mut machines {
            differences.push(self.keep_in_step(machine).await?);
        }
        let template = unless_blocked(self.template(&machines, founding.initialised).await)?;
        let workload = if founding.founder.is_some()
            || founding.initialised
            || machines.iter().any(|it| it.status.node_ref.is_some())
        {
            let client =
                kubeconfig::connect(&secrets, &self.owner(), &cluster.name_any(), &endpoint).await;
            unless_blocked(client)?.map(Workload::new)
        } else {
            Err(Why::new("Unreachable", "it has no bootstrap data"))
        };
        let nodes = match &workload {
            Ok(workload) => workload.servers(&machines, self.datastore()).await,
            Err(why) => Err(why.clone()),
        };
        let servers = machines.iter().zip(&differences);
        let facts = Facts {
            replicas: usize::try_from(spec.replicas).unwrap_or(1),
            surges: spec.surges(),
            datastore: self.datastore(),
            failure_domains: failure_domains(cluster),
            initialised: founding.initialised,
            can_add: template.is_ok(),
            machines: servers
                .map(|(machine, what)| machines::server(machine, !what.is_empty()))
                .collect(),
            nodes: nodes.clone().ok(),
        };

        let unreachable = nodes.as_ref().err();
        status::describe(
            &mut Conditions(&mut report.conditions, self.plane.metadata.generation),
            &facts,
            unreachable,
        );
        for ((machine, server), what) in machines.iter_mut().zip(&facts.machines).zip(&differences)
        {
            let conditions = status::of_machine(machine, server, what, &facts);
            if conditions != machine.status.conditions {
                *machine = self
                    .cx
                    .patch_status(machine, json!({"conditions": conditions}))
                    .await?;
            }
        }
        status::count(report, &machines);

        let named = |name: String| {
            machines
                .iter()
                .filter(move |machine| machine.name_any() == name)
        };
        let (reason, message) = match decide(&facts) {
            Step::Wait(Wait::Settled) => return Ok(Progress::Settled),
            Step::Wait(wait) => {
                return Ok(Progress::Waiting(status::explain(
                    &wait,
                    unreachable,
                    template.as_ref().err(),
                )));
            }
            Step::RecordInitialised => {
                record.set_initialised(&secrets).await?;
                ("Initialized", "the first server answers".into())
            }
            Step::Create { failure_domain } => {
                let name = self.create(&template?, failure_domain.as_deref()).await?;
                ("MachineCreated", format!("created the Machine {name}"))
            }
            Step::Delete {
                machine: name,
                cause,
            } => {
                for machine in named(name.clone()) {
                    self.delete(machine).await?;
                }
                let cause = match cause {
                    Cause::Unhealthy => "failed its health check",
                    Cause::Outdated => "is outdated",
                    Cause::Surplus => "is one too many",
                };
                (
                    "MachineDeleted",
                    format!("deleted the Machine {name}, which {cause}"),
                )
            }
            Step::RemoveMember { node } => {
                workload?.remove_member(&node).await?;
                (
                    "RemovingMember",
                    format!("asked k3s to remove the Node {node} from etcd"),
                )
            }
            Step::Release { machine: name } => {
                for machine in named(name.clone()) {
                    self.release(machine).await?;
                }
                (
                    "MachineReleased",
                    format!("the Machine {name} holds no data and may be switched off"),
                )
            }
        };
        Ok(Progress::Acted(Why::new(reason, message)))
    }

    /// The infrastructure's template, if a server made from it now could join.
    async fn template(&self, machines: &[Machine], initialised: bool) -> Result<Foreign> {
        let (spec, namespace) = (&self.plane.spec, self.namespace());
        let reference = spec.machine_template.infrastructure();
        let old_form = spec.machine_template.infrastructure_ref.as_ref();
        if old_form.is_some_and(|old| !old.namespace.is_empty() && old.namespace != namespace) {
            let message = "infrastructureRef names another namespace: put the template beside the control plane";
            return Err(Why::new("TemplateMissing", message).into());
        }
        let missing = format!(
            "the {} {} is missing: create it",
            reference.kind, reference.name
        );
        let template = Foreign::get(self.cx, &namespace, &reference).await?;
        let template = template.ok_or(Why::new("TemplateMissing", missing))?;
        // So that `clusterctl move` takes it along.
        let (mut owners, cluster) = (
            template.object.owner_references().to_vec(),
            self.cluster.owner_ref(&()).unwrap_or_default(),
        );
        if owners.iter().all(|owner| owner.uid != cluster.uid) {
            owners.push(cluster);
            let patch = json!({"metadata": {"ownerReferences": owners}});
            patch_with(&template.api, &template.object.metadata, patch).await?;
        }

        crate::bootstrap::check(&spec.k3s_config_spec)?;
        if initialised && self.datastore() == Datastore::Sqlite {
            let message = "the data is in SQLite on the one server, which therefore cannot be replaced: undo the change";
            return Err(Why::new("SingleServer", message).into());
        }
        let minor = |text: &str| parse_version(text).map(|version| version.minor);
        let wanted = minor(&spec.version).ok_or(Why::new(
            "InvalidConfig",
            "spec.version is not a semantic version",
        ))?;
        let is_too_far = |machine: &&Machine| {
            minor(&machine.spec.version).is_some_and(|its| its.abs_diff(wanted) > 1)
        };
        if let Some(machine) = machines.iter().filter(|_| initialised).find(is_too_far) {
            let message = format!(
                "the Machine {} has {}, more than one minor release from {}: roll out the one between first",
                machine.name_any(),
                machine.spec.version,
                spec.version
            );
            return Err(Why::new("VersionSkew", message).into());
        }
        Ok(template)
    }
}

fn failure_domains(cluster: &Cluster) -> Vec<String> {
    let domains = cluster.status.failure_domains.iter();
    domains
        .filter(|domain| domain.control_plane)
        .map(|domain| domain.name.clone())
        .collect()
}
