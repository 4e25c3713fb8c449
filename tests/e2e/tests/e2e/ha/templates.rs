//! The shipped templates, as clusterctl renders them and the API server takes them.

use anyhow::{Context, Result};
use keyway_e2e::{Shape, install_api, list};
use keyway_lab::{Lab, Run};
use serde_json::{Value, json};

use crate::support::TIMEOUT;

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn every_template_is_accepted_with_patient_health_checks_and_no_need_of_a_spare_host() -> Result<()>
{
    let lab = Lab::new()?;
    install_api(&lab)?;
    let management = lab.management()?;
    let instances = [json!({"name": "a", "address": "10.77.1.1"})];
    let mut kube_vips = Vec::new();
    for (number, (flavor, control_planes, max_surge, selector)) in [
        ("", 1, 1, ""),
        ("", 3, 0, ""),
        ("", 5, 0, ""),
        ("single", 1, 1, ""),
        ("pool", 3, 0, ""),
        ("pool", 3, 0, "{matchLabels: {site: a}}"),
        ("docker", 3, 0, ""),
        ("ignition", 3, 0, ""),
        ("airgap", 3, 0, ""),
        ("topology", 1, 1, ""),
        ("topology", 3, 0, ""),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("{flavor}{number}-of-{control_planes}");
        let shape = Shape {
            flavor,
            control_planes,
            workers: 1,
            kube_vip: true,
            variables: &[
                ("FILES_URL", "http://10.77.0.1:8080"),
                ("HOST_SELECTOR", selector),
            ],
            ..Shape::default()
        };
        management
            .apply(&list(&shape.render(management, &name, &instances)?))
            .context(name.clone())?;

        // Cluster API makes these itself for a cluster of the class.
        let made = |kind: &str, count: usize| -> Result<Value> {
            let what = format!("{kind} --selector=cluster.x-k8s.io/cluster-name={name}");
            let is_whole = |all: &Value| all["items"].as_array().unwrap().len() == count;
            Ok(management.wait_for(&what, TIMEOUT, is_whole)?["items"].take())
        };
        for check in made("machinehealthchecks", 2)?.as_array().unwrap() {
            assert_eq!(check["spec"]["checks"]["nodeStartupTimeoutSeconds"], 3600);
        }
        let surge = |object: &Value| {
            object["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxSurge"].clone()
        };
        assert_eq!(surge(&made("machinedeployments", 1)?[0]), 0, "{name}");
        let plane = &made("kubeadmcontrolplanes", 1)?[0];
        assert_eq!(surge(plane), max_surge, "{name}");
        if flavor != "single" {
            let config = &plane["spec"]["kubeadmConfigSpec"];
            let pod: Value =
                serde_saphyr::from_str(config["files"][0]["content"].as_str().unwrap())?;
            kube_vips.push((pod, config["postKubeadmCommands"].clone()));
        }
        if flavor == "pool" {
            let nodes = &made("kkclusters", 1)?[0]["spec"]["nodes"];
            assert_eq!(nodes["selector"].is_object(), !selector.is_empty());
        }
    }

    kube_vips.dedup();
    assert_eq!(kube_vips.len(), 1, "{kube_vips:#?}");
    let pod = kube_vips[0].0.to_string();
    management
        .command()
        .args(["create", "--dry-run=server", "--filename=-"])
        .run_with(pod.as_bytes())
        .map(drop)
}
