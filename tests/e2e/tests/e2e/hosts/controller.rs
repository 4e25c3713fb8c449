//! Credentials, host keys and unfit hosts under the controller.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::{Result, ensure};
use keyway_e2e::{Controller, install_api, instance, kk_cluster, merge, secret};
use keyway_lab::{Host, Lab, condition};
use serde_json::{Value, json};

use super::{PASSWORD, listen, new_key};
use crate::support::{
    TIMEOUT, TOUCH, add_sudo_user, alone, apply_cluster, apply_machine, light_lab,
    replace_host_keys, wait_for_complaint, wait_until_provisioned,
};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_controller_guards_credentials_and_files_and_comes_back_to_an_unfit_host() -> Result<()> {
    let _alone = alone();
    let lab = light_lab()?;
    let hosts = lab.hosts(&["unfit", "spare", "rebuilt"])?;
    let files = lab.dir().join("files");
    fs::create_dir(&files)?;
    fs::copy(lab.private_key(), files.join("key"))?;
    symlink(lab.private_key(), files.join("link"))?;
    install_api(&lab)?;
    let controller = Controller::start(
        &lab,
        &["--files-dir", &files.display().to_string()],
        "debug",
    )?;

    an_unfit_host_is_passed_over_and_taken_once_it_is_mended(&lab, &hosts[..2])?;
    let mut cluster = kk_cluster(&lab, "single", &[instance(&hosts[2])])?;
    paths_lead_only_into_the_files_folder(&lab, &mut cluster)?;
    a_new_pin_and_a_rotated_secret_are_used_at_once(&lab, &hosts[2], &mut cluster)?;
    assert!(!controller.process.log()?.contains("MARKER"));
    Ok(())
}

fn an_unfit_host_is_passed_over_and_taken_once_it_is_mended(
    lab: &Lab,
    hosts: &[Host],
) -> Result<()> {
    let management = lab.management()?;
    hosts
        .iter()
        .try_for_each(|host| add_sudo_user(host, "ops", PASSWORD))?;
    listen(&hosts[0], "squatter", 10250)?;
    let mut cluster = kk_cluster(lab, "pool", &hosts.iter().map(instance).collect::<Vec<_>>())?;
    let login = json!({"user": "ops", "password": PASSWORD});
    cluster["spec"]["nodes"]["auth"] = login.clone();
    cluster["spec"]["nodes"]["instances"][1]["auth"] = login;
    cluster["spec"]["controlPlaneLoadBalancer"]["host"] = json!("10.77.9.9");
    apply_cluster(lab, &cluster)?;

    apply_machine(lab, "pool", "first", &json!({}), TOUCH)?;
    assert_eq!(
        wait_until_provisioned(lab, "first")?["spec"]["providerID"],
        "kk:///pool/spare"
    );
    let unfit = management.wait_for("kkhost/unfit", TIMEOUT, |host| {
        host["status"]["phase"] == "Unfit"
    })?;
    assert!(
        unfit["spec"]["claim"].is_null()
            && unfit["status"]["message"].to_string().contains("10250"),
        "{unfit}"
    );
    hosts[0].sh("test ! -e /var/lib/keyway")?;

    apply_machine(lab, "pool", "second", &json!({}), TOUCH)?;
    wait_for_complaint(lab, "second", &["10250"])?;
    hosts[0].sh("systemctl stop squatter")?;
    assert_eq!(
        wait_until_provisioned(lab, "second")?["spec"]["providerID"],
        "kk:///pool/unfit"
    );

    let kinds = "kkhosts,kkmachines,kkinstances,machines,clusters,events,configmaps";
    let objects = management.kubectl(&["get", kinds, "--output=yaml"])?;
    let secrets = management.kubectl(&[
        "get",
        "secrets",
        "--output=go-template={{range .items}}{{range .data}}{{base64decode .}}{{end}}{{end}}",
    ])?;
    ensure!(
        !objects.contains("MARKER") && !secrets.contains("MARKER"),
        "the inline password was copied"
    );
    Ok(())
}

fn paths_lead_only_into_the_files_folder(lab: &Lab, cluster: &mut Value) -> Result<()> {
    cluster["spec"]["nodes"]["auth"] = json!({"privateKeyPath": "key"});
    let outside = lab.private_key().display().to_string();
    let key_at = |path: &str| json!({"nodes": {"auth": {"privateKeyPath": path}}});
    let forbidden = [
        (key_at(&outside), outside.as_str()),
        (key_at("../id_ed25519"), "../id_ed25519"),
        (key_at("link"), "names link"),
        (json!({"registry": {"auth": {"caFile": outside}}}), "caFile"),
        (
            json!({"registry": {"auth": {"certsPath": lab.dir()}}}),
            "certsPath",
        ),
        (
            json!({"component": {"host": format!("file://{}", lab.dir().display())}}),
            "file:",
        ),
    ];
    for (patch, named) in forbidden {
        let mut cluster = cluster.clone();
        merge(&mut cluster["spec"], &patch);
        apply_cluster(lab, &cluster)?;
        apply_machine(lab, "single", "only", &json!({}), TOUCH)?;
        wait_for_complaint(lab, "only", &[named, "folder"])?;
    }
    apply_cluster(lab, cluster)?;
    wait_until_provisioned(lab, "only").map(drop)
}

fn a_new_pin_and_a_rotated_secret_are_used_at_once(
    lab: &Lab,
    host: &Host,
    cluster: &mut Value,
) -> Result<()> {
    let management = lab.management()?;
    let store = |key: &str| {
        let mut login = secret(
            "rotating",
            json!({"ssh-privatekey": fs::read_to_string(key)?}),
        );
        login["type"] = json!("kubernetes.io/ssh-auth");
        management.apply(&login.to_string())
    };
    let stops_at = |reason: &str| {
        management.wait_for("kkhost/rebuilt", TIMEOUT, |host| {
            condition(host, "Ready")["reason"] == reason
        })
    };
    store(&lab.private_key().display().to_string())?;
    cluster["spec"]["nodes"]["auth"] = json!({"secret": "rotating"});
    apply_cluster(lab, cluster)?;
    let key = new_key(lab, "rotated", &["-t", "ed25519"])?;
    host.write(
        "/root/.ssh/authorized_keys",
        fs::read(format!("{key}.pub"))?,
    )?;
    replace_host_keys(host)?;

    management.kubectl(&["delete", "machine", "only", "--wait=false"])?;
    stops_at("HostKeyChanged")?;
    cluster["spec"]["nodes"]["instances"][0]["hostKey"] =
        json!(host.sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub")?);
    apply_cluster(lab, cluster)?;
    stops_at("LoginRefused")?;
    // A refused login is otherwise left alone for far longer than this test waits.
    store(&key)?;
    management.wait_for("kkhost/rebuilt", TIMEOUT, |host| {
        host["status"]["phase"] == "Available"
    })?;
    host.sh("test ! -e /var/lib/keyway").map(drop)
}
