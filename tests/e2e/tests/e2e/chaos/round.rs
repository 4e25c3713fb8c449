//! Two clusters on one pool: a real one of a single host, and workers whose bootstrap data only
//! registers a Node, so that the loss of a control plane does not keep all hosts idle.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use keyway_e2e::{Cluster, instance, kk_cluster, list, object, secret};
use keyway_lab::{Host, Lab, condition, wait_for};
use serde_json::{Value, json};

use crate::support::{apply_cluster, apply_machine};

/// After many failures in a row, the next try is minutes away.
const TIMEOUT: Duration = Duration::from_secs(900);
const WORKERS: usize = 2;

pub struct Round<'a> {
    lab: &'a Lab,
    /// Of one length in all rounds, so that files have the same sizes.
    clusters: [String; 2],
}

/// The first host is for control planes, and the others are for workers.
pub fn apply_pool(lab: &Lab, hosts: &[Host]) -> Result<()> {
    let mut objects = Vec::new();
    for (index, host) in hosts.iter().enumerate() {
        let role = if index == 0 {
            "control-plane"
        } else {
            "worker"
        };
        let spec = json!({"address": host.address(), "roles": [role], "hostKey": host.host_key()?});
        objects.push(object("KKHost", host.name(), spec));
    }
    lab.management()?.apply(&list(&objects))
}

impl<'a> Round<'a> {
    pub fn begin(lab: &'a Lab, hosts: &[Host], number: u64) -> Result<Self> {
        let [real, mock] = ["real", "mock"].map(|kind| format!("{kind}-{number:04}"));
        let (management, endpoint) = (lab.management()?, [instance(&hosts[0])]);
        let from_pool = json!({"nodes": {"instances": null, "selector": {}}});

        let mut cluster = Cluster::from_template(lab, &real, &endpoint, 0)?;
        cluster.set("KKCluster", &from_pool);
        for object in &mut cluster.objects {
            let commands = object.pointer_mut("/spec/kubeadmConfigSpec/preKubeadmCommands");
            if let Some(Value::Array(commands)) = commands {
                commands.insert(0, report(lab, &real)?.into());
            }
        }
        cluster.apply()?;

        let mut kk_cluster = kk_cluster(lab, &mock, &endpoint)?;
        keyway_e2e::merge(&mut kk_cluster["spec"], &from_pool);
        apply_cluster(lab, &kk_cluster)?;
        let kubeconfig = fs::read_to_string(management.kubeconfig())?;
        let mut access = secret(&format!("{mock}-kubeconfig"), json!({"value": kubeconfig}));
        access["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": mock});
        management.apply(&access.to_string())?;
        for worker in 0..WORKERS {
            let name = format!("{mock}-{worker}");
            let data = worker_data(lab, &mock, &name, &kubeconfig)?;
            apply_machine(lab, &mock, &name, &json!({}), &data)?;
        }
        Ok(Self {
            lab,
            clusters: [real, mock],
        })
    }

    /// Starts the deletion.
    pub fn delete(&self) -> Result<()> {
        let [real, mock] = &self.clusters;
        let arguments = ["delete", "--wait=false", "cluster", real, mock];
        self.lab.management()?.kubectl(&arguments).map(drop)
    }

    /// Waits until earlier rounds are gone and each Machine has come to an end, and says which.
    pub fn settle(&self, damaged: &[&Host]) -> Result<Vec<String>> {
        let mut shown = String::new();
        wait_for("the Machines to settle", TIMEOUT, || {
            self.endings(damaged).inspect_err(|error| {
                if shown != error.to_string() {
                    shown = error.to_string();
                    println!("chaos: {shown}");
                }
                std::thread::sleep(Duration::from_secs(1));
            })
        })
    }

    fn endings(&self, damaged: &[&Host]) -> Result<Vec<String>> {
        let objects = self.lab.management()?.list("machines,kkmachines,kkhosts")?;
        let all = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let mut endings = Vec::new();
        for machine in all("Machine") {
            let name = &machine["spec"]["infrastructureRef"]["name"];
            let kk_machine = all("KKMachine").find(|other| other["metadata"]["name"] == *name);
            let ready = condition(kk_machine.unwrap_or(&Value::Null), "Ready");
            let held: Vec<_> = all("KKHost")
                .filter(|host| {
                    let claim = &host["spec"]["claim"];
                    claim["machine"] == *name && claim["state"] == "Claimed"
                })
                .map(|host| &host["metadata"]["name"])
                .collect();
            let is_ours = self
                .clusters
                .iter()
                .any(|ours| machine["spec"]["clusterName"] == *ours);
            let damaged = damaged
                .iter()
                .find(|host| held.iter().any(|held| *held == host.name()));
            let is_blank =
                || damaged.is_some_and(|host| host.sh("test ! -e /var/lib/keyway").is_ok());
            let node = condition(machine, "NodeHealthy");
            endings.push(match &machine["status"]["phase"] {
                _ if !is_ours || held.len() != 1 => {
                    bail!("{name} holds {held:?}: {}", ready["message"])
                }
                phase if phase == "Running" => "Running".into(),
                _ if damaged.is_some() && ready["reason"] == "BootstrapFailed" => {
                    "BootstrapFailed".into()
                }
                // The host was reinstalled after its bootstrap data had succeeded.
                _ if ready["status"] == "True" && node["reason"].is_string() && is_blank() => {
                    format!(
                        "Provisioned, NodeHealthy: {}",
                        node["reason"].as_str().unwrap()
                    )
                }
                phase => bail!("{name} is {phase}: {}", ready["message"]),
            });
        }
        ensure!(
            endings.len() == WORKERS + 1,
            "there are {} Machines",
            endings.len()
        );
        Ok(endings)
    }
}

/// A command that tells the mirror, which outlives any host, that this bootstrap data runs, and
/// whether kubeadm or other bootstrap data has left something on the host.
fn report(lab: &Lab, name: &str) -> Result<String> {
    let mirror = lab.mirror()?.url().replace("http://", "").replace(':', "/");
    let traces =
        "$(ls -d /etc/kubernetes/admin.conf /etc/mock-* 2>/dev/null | grep -v $0 | tr -d '\\n')";
    let request = format!(r#"printf "GET /ran/$0:%s HTTP/1.0\r\n\r\n" "{traces}" >&3"#);
    let script = format!("exec 3<>/dev/tcp/{mirror}; {request}; cat <&3");
    Ok(shlex::try_join(["bash", "-c", &script, name])?)
}

fn worker_data(lab: &Lab, cluster: &str, name: &str, kubeconfig: &str) -> Result<String> {
    let provider_id = format!("kk:///{cluster}/HOST");
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"providerID": provider_id}});
    let register = format!(
        "until echo '{node}' | sed s/HOST/$(hostname)/ | \
        kubectl --kubeconfig /etc/{name} --cache-dir /run/kubectl apply --validate=false -f -; do sleep 1; done"
    );
    let config = json!({
        "write_files": [{"path": format!("/etc/{name}"), "content": kubeconfig}],
        "runcmd": [report(lab, name)?, "sleep 3", register],
    });
    Ok(format!("#cloud-config\n{config}\n"))
}

/// Fails if bootstrap data has run twice, or on a host that was not clean. Counts the runs.
pub fn count_bootstraps(lab: &Lab) -> Result<usize> {
    let mut names = HashSet::new();
    for request in lab.mirror()?.requests() {
        let report = request
            .path
            .strip_prefix("/ran/")
            .and_then(|run| run.split_once(':'));
        if let Some((name, traces)) = report {
            ensure!(
                names.insert(name.to_owned()),
                "the data of {name} ran twice"
            );
            ensure!(traces.is_empty(), "{name} found {traces} on its host");
        }
    }
    ensure!(names.len() > WORKERS, "only {names:?} have reported");
    Ok(names.len())
}

pub fn wait_until_all_is_free(lab: &Lab) -> Result<()> {
    wait_for("all hosts to be free", TIMEOUT, || {
        for object in lab.management()?.list("clusters,kkhosts")? {
            let is_free = object["kind"] == "KKHost" && object["spec"]["claim"].is_null();
            ensure!(
                is_free,
                "{} is {}",
                object["metadata"]["name"],
                object["status"]
            );
        }
        Ok(())
    })
}
