//! The user's own path: from a release to a cluster that a Pod of Keyway has made.

mod pod;
mod process;
mod release;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, Cluster, instance, list, version};
use keyway_lab::{Clusterctl, Host, Kubectl, Lab, Run, Workload, condition, wait_for};
use serde_json::{Value, json};

use self::pod::Pod;
use self::release::Release;
use crate::support::{Before, alone, kubeadm_init};

const TIMEOUT: Duration = Duration::from_secs(600);
/// A name that only the cluster's DNS knows, so that the image has to look it up.
const MIRROR: &str = "http://mirror.default.svc:8080";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn clusterctl_installs_the_release_and_its_pod_makes_a_cluster() -> Result<()> {
    let _alone = alone();
    let start = Instant::now();
    let reached = |stage: &str| println!("{:>4} s: {stage}", start.elapsed().as_secs());
    let lab = Lab::new()?;
    let release = Release::get(&lab)?;
    let (first, hosts) = (lab.host("first")?, lab.hosts(&["a"])?);
    let before = Before::take(&hosts)?;
    reached("the release is packed");

    let management = first_cluster(&lab, &release, &first)?;
    let image = release.push_image(&lab, &first)?;
    reached("the archive's program has made a cluster");

    let clusterctl = Clusterctl::new(&lab, &management, release.providers()?)?;
    init(&clusterctl, &management, &image)?;
    reached("all providers are available");

    let cluster = generate(&lab, &clusterctl, &management, &hosts[0])?;
    cluster.apply()?;
    cluster.settle(&hosts, 1, |_| true)?;
    assert_described_as_healthy(&clusterctl, &cluster)?;
    reached("the second cluster is healthy");

    let pod = Pod::find(&management)?;
    pod.assert_confined(&first)?;
    pod.assert_reports_its_work()?;
    pod.assert_ends_cleanly()?;
    reached("the Pod has ended cleanly");

    let workload = cluster.workload()?;
    cluster.delete()?;
    workload.remove_network(&hosts)?;
    before.assert_all_restored()?;
    Pod::find(&management)?.log()?;
    reached("the next Pod has deleted the cluster");
    release.assert_crds_unharmed(&clusterctl)
}

fn first_cluster(lab: &Lab, release: &Release, host: &Host) -> Result<Workload> {
    let hosts = std::slice::from_ref(host);
    let mut cli = Cli::new(lab, hosts)?;
    cli.program = release.unpack_program(lab)?;
    let data = cli.file("init.yaml", kubeadm_init(lab.registry()?))?;
    cli.run("apply", &["--bootstrap", &data])?;
    let cluster = lab.workload(host)?;
    cluster.install_network(hosts)?;

    let mirror = [
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "mirror"},
            "spec": {"ports": [{"port": 8080}]},
        }),
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "mirror", "labels": {"kubernetes.io/service-name": "mirror"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [keyway_lab::GATEWAY]}],
            "ports": [{"name": "", "port": 8080}],
        }),
    ];
    cluster.apply(&list(&mirror))?;
    Ok(cluster)
}

fn init(clusterctl: &Clusterctl<'_>, management: &Kubectl, image: &str) -> Result<()> {
    let providers = [
        "--infrastructure=keyway",
        "--bootstrap=kubeadm,keyway-k3s",
        "--control-plane=kubeadm,keyway-k3s",
    ];
    let variables = [
        ("KEYWAY_IMAGE_NAME", image),
        ("EXP_RUNTIME_SDK", "true"),
        ("EXP_IN_PLACE_UPDATES", "true"),
    ];
    clusterctl.init(&providers, &variables)?;

    let deployments = "deployments --all-namespaces --selector=cluster.x-k8s.io/provider";
    wait_for("the providers", TIMEOUT, || {
        std::thread::sleep(Duration::from_secs(2));
        let all = management.list(deployments)?;
        let is_ready = |one: &&Value| one["status"]["readyReplicas"] == 1;
        ensure!(
            all.iter().filter(is_ready).count() == 6,
            "not all are ready"
        );
        let hooks = management.get("extensionconfig/keyway")?;
        let discovered = condition(&hooks, "Discovered");
        ensure!(discovered["status"] == "True", "the hooks: {discovered}");
        Ok(())
    })
    .with_context(|| {
        let pods = management.kubectl(&["get", "pods,events", "--all-namespaces"]);
        pods.unwrap_or_default()
    })?;
    for name in ["keyway-k3s-bootstrap", "keyway-k3s-control-plane"] {
        Pod::of(management, name)?.wait_until_working()?;
    }
    Ok(())
}

fn generate<'a>(
    lab: &'a Lab,
    clusterctl: &Clusterctl<'_>,
    management: &'a Kubectl,
    host: &Host,
) -> Result<Cluster<'a>> {
    let yaml = clusterctl
        .command()
        .args(["generate", "cluster", "second", "--flavor=single"])
        .args(["--kubernetes-version", &version()])
        .env("CONTROL_PLANE_ENDPOINT_IP", host.address().to_string())
        .env("INSTANCES", json!([instance(host)]).to_string())
        .env("POD_CIDR", "10.245.0.0/16")
        .run()?;
    let objects = serde_saphyr::from_multiple(&yaml)?;
    let mut cluster = Cluster::from_objects(lab, management, "second", objects)?;
    cluster.set("KKCluster", &json!({"component": {"host": MIRROR}}));
    Ok(cluster)
}

fn assert_described_as_healthy(clusterctl: &Clusterctl<'_>, cluster: &Cluster<'_>) -> Result<()> {
    let tree = cluster.wait_for("a healthy description", || {
        let mut describe = clusterctl.command();
        let tree = describe
            .args(["describe", "cluster", "second", "--echo"])
            .run()?;
        let is_well = |object: &str| {
            let mut lines = tree.lines();
            lines.any(|line| {
                line.trim_start_matches([' ', '├', '└', '─', '│'])
                    .starts_with(object)
                    && line.contains("True")
            })
        };
        let objects = [
            "Cluster ",
            "KKCluster ",
            "KubeadmControlPlane ",
            "KKMachine ",
        ];
        let is_amiss = tree.contains("False") || tree.contains("Unknown");
        ensure!(objects.into_iter().all(is_well) && !is_amiss, "\n{tree}");
        Ok(tree)
    })?;
    println!("{tree}");
    Ok(())
}
