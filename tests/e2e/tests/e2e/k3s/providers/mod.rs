//! The two providers under the real Cluster API and their own RBAC, with no hosts.

mod mock;
mod schema;

use std::fs;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_e2e::{Requests, checkout, install_api_on, program, secret};
use keyway_lab::{Lab, Management, Process, Run, condition, wait_for};
use serde_json::{Value, json};

use self::mock::{Mock, name};
use crate::support::{TIMEOUT, alone};

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const SECRETS: &str = "/etc/rancher/k3s/config.yaml.d/10-secrets.yaml";
const PLANE: &str = "k3scontrolplane/old";

/// Starts the bootstrap and the control-plane provider, each with only its own rights.
pub fn start(management: &Management, lab: &Lab, arguments: &[&str]) -> Result<[Process; 2]> {
    let start = |provider: &str| {
        let rbac = checkout(&format!("deploy/k3s/rbac-{provider}.yaml"));
        management.apply(&fs::read_to_string(rbac)?)?;
        let account = format!("keyway-k3s-{provider}");
        let kubeconfig = management.kubeconfig_for(&format!("{account}-system"), &account)?;
        let mut command = lab.command(program("keyway")?);
        command
            .args(["controller", &format!("--provider=k3s-{provider}")])
            .args(arguments);
        command
            .env("KUBECONFIG", kubeconfig)
            .env("RUST_LOG", "warn,keyway=trace,kube_client=off");
        lab.spawn(&account, command)
    };
    Ok([start("bootstrap")?, start("control-plane")?])
}

fn install(management: &Management) -> Result<()> {
    mock::install_kinds(management)?;
    install_api_on(management)
}

fn reason<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["reason"]
        .as_str()
        .unwrap_or_default()
}

fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| name(object).into()).collect()
}

fn delete(mock: &Mock, machine: &str) -> Result<()> {
    mock.management
        .kubectl(&["delete", "machine", machine, "--wait=false"])
        .map(drop)
}

/// The only server, once it has its data and is not `other`.
fn first_server(mock: &Mock, other: &str) -> Result<Value> {
    wait_for("a first server", TIMEOUT, || {
        let mut servers = mock.servers()?;
        assert!(
            servers.len() <= 1,
            "a second server came before the first answered"
        );
        let server = servers.pop().filter(|server| name(server) != other);
        let server =
            server.with_context(|| format!("{:#}", mock.plane().unwrap_or_default()["status"]))?;
        mock.file(&server, CONFIG)?;
        Ok(server)
    })
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_control_plane_in_capkks_shape_lives_its_whole_life() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let management = lab.management()?;
    install(management)?;
    let mut providers = start(management, &lab, &[])?;
    let mut mock = Mock::new(&lab, "old")?;
    management.apply(&mock::object("MockCluster", "old", json!({})).to_string())?;
    management.apply(include_str!("capkk.yaml"))?;
    mock.provision()?;

    wait_for("a complaint about the missing Secret", TIMEOUT, || {
        let configs = management.list("k3sconfigs")?;
        ensure!(
            configs
                .iter()
                .any(|config| reason(config, "Ready") == "SecretMissing"),
            "{configs:?}"
        );
        Ok(())
    })?;
    let mut extra = secret("extra", json!({"b": "from a Secret"}));
    extra["metadata"]["labels"] = json!({"clusterctl.cluster.x-k8s.io/move": ""});
    management.apply(&extra.to_string())?;

    eprintln!("the first server fails, and the providers restart");
    let failed = first_server(&mock, "")?;
    let secrets = mock.file(&failed, SECRETS)?;
    assert_eq!(mock.file(&failed, "/etc/b")?, "from a Secret");
    for provider in &mut providers {
        provider.kill()?;
    }
    delete(&mock, name(&failed))?;
    let providers = start(management, &lab, &[])?;
    let first = first_server(&mock, name(&failed))?;
    assert!(mock.file(&first, CONFIG)?.contains("cluster-init: true"));
    assert_eq!(mock.file(&first, SECRETS)?, secrets);

    mock.start(&first)?;
    mock.settle(3, "v1.33.4")?;
    only_one_has_initialised(&mock, name(&first))?;
    changes_that_need_no_rollout(&mut mock)?;
    a_settled_turn_writes_nothing(management)?;
    the_kubeconfig_is_renewed(&mock)?;
    quorum_is_kept(&mut mock, name(&first))?;

    eprintln!("a rollout with no spare machine");
    let (mut before, strategy) = (
        names(&mock.servers()?),
        json!({"rollingUpdate": {"maxSurge": 0}}),
    );
    (mock.range, mock.removed) = ((3, 3), Vec::new());
    management.patch(
        PLANE,
        &json!({"spec": {"version": "v1.34.3+k3s2", "rolloutStrategy": strategy}}),
    )?;
    mock.settle(3, "v1.34.3+k3s2")?;
    assert!(mock.range.0 >= 2 && mock.range.1 == 3, "{:?}", mock.range);
    before.sort();
    mock.removed.sort();
    assert_eq!(mock.removed, before);

    let token = mock.secret("old-token", "value")?;
    let objects = management
        .get("k3sconfigs,k3scontrolplanes,machines,events")?
        .to_string();
    for text in [objects, providers[0].log()?, providers[1].log()?] {
        assert!(
            !text.contains(&token) && !text.contains("PRIVATE KEY") && !text.contains("forbidden")
        );
    }
    a_move_starts_no_second_cluster(mock)
}

fn only_one_has_initialised(mock: &Mock, first: &str) -> Result<()> {
    let mut domains = Vec::new();
    for server in mock.servers()? {
        let config = mock.file(&server, CONFIG)?;
        assert_eq!(
            config.contains("cluster-init"),
            name(&server) == first,
            "{config}"
        );
        assert_eq!(server["spec"]["deletion"]["nodeDrainTimeoutSeconds"], 90);
        domains.push(server["spec"]["failureDomain"].to_string());
    }
    domains.sort();
    assert_eq!(domains.concat(), r#""a""b""c""#);
    let agents = "machines --selector=!cluster.x-k8s.io/control-plane";
    let token = wait_for("the agent's data", TIMEOUT, || {
        mock.file(
            mock.management.list(agents)?.first().context("no agent")?,
            SECRETS,
        )
    })?;
    assert!(token.contains(&format!("::node:{}", mock.secret("old-token", "agent")?)));
    Ok(())
}

fn changes_that_need_no_rollout(mock: &mut Mock) -> Result<()> {
    eprintln!("a pause, and then metadata and timeouts");
    let (management, before) = (mock.management, names(&mock.servers()?));
    management.patch("cluster/old", &json!({"spec": {"paused": true}}))?;
    for object in [PLANE.into(), format!("k3sconfig/{}", before[0])] {
        management.wait_for(&object, TIMEOUT, |it| reason(it, "Paused") == "Paused")?;
    }
    let template =
        json!({"metadata": {"labels": {"tier": null, "team": "a"}}, "nodeDrainTimeout": "5s"});
    management.patch(PLANE, &json!({"spec": {"machineTemplate": template}}))?;
    management.wait_for(PLANE, TIMEOUT, |plane| {
        condition(plane, "Paused")["observedGeneration"] == plane["metadata"]["generation"]
    })?;
    assert_eq!(management.list("machines --selector=tier")?.len(), 3);

    management.patch("cluster/old", &json!({"spec": {"paused": false}}))?;
    mock.settle(3, "v1.33.4")?;
    assert_eq!(
        management
            .list("machines,k3sconfigs,mockmachines --selector=team=a,!tier")?
            .len(),
        9
    );
    let servers = mock.servers()?;
    assert_eq!(names(&servers), before);
    assert!(
        servers
            .iter()
            .all(|it| it["spec"]["deletion"]["nodeDrainTimeoutSeconds"] == 5)
    );
    Ok(())
}

/// It tries again, since Cluster API's own writes go on for a moment.
fn a_settled_turn_writes_nothing(management: &Management) -> Result<()> {
    let mut wakes = 0;
    wait_for("a turn that writes nothing", TIMEOUT, || {
        let start = Requests::count(management)?;
        let so_far = || Requests::count(management).map(|now| now.since(&start));
        // Each turn reads the template once, and the second shows that the first has ended.
        for turns in 1..=2 {
            wakes += 1;
            let wake = json!({"metadata": {"annotations": {"wake": wakes.to_string()}}});
            management.patch(PLANE, &wake)?;
            wait_for("a turn", TIMEOUT, || {
                ensure!(so_far()?.reads("mockmachinetemplates") >= turns);
                Ok(())
            })?;
        }
        let requests = so_far()?;
        ensure!(requests.writes("") == 2, "two turns asked:\n{requests}");
        Ok(())
    })
}

fn the_kubeconfig_is_renewed(mock: &Mock) -> Result<()> {
    eprintln!("an old kubeconfig");
    let mut kubeconfig: Value = serde_saphyr::from_str(&mock.secret("old-kubeconfig", "value")?)?;
    let expired = mock.openssl("x509 -in client-ca.crt -key client-ca.key -days 0")?;
    let expired = BASE64_STANDARD.encode(expired);
    kubeconfig["users"][0]["user"]["client-certificate-data"] = json!(expired);
    let data = json!({"stringData": {"value": kubeconfig.to_string()}});
    mock.management.patch("secret/old-kubeconfig", &data)?;
    // The test's own access then rests on the new one.
    wait_for("a new kubeconfig", TIMEOUT, || {
        let renewed = mock.secret("old-kubeconfig", "value")?;
        ensure!(!renewed.contains(&expired), "it is the old one");
        Ok(fs::write(mock.path("workload.kubeconfig"), renewed)?)
    })
}

/// With one server dead, a healthy one that is deleted must stay until the dead one has gone.
fn quorum_is_kept(mock: &mut Mock, first: &str) -> Result<()> {
    let dead = names(&mock.servers()?)
        .into_iter()
        .find(|it| it != first)
        .context("no other")?;
    mock.set_health(&dead, false)?;
    delete(mock, first)?;
    mock.until("the refusal to lose quorum", |plane| {
        reason(plane, "Settled") == "QuorumAtRisk"
    })?;
    assert_eq!(mock.removed, [""; 0]);

    let check = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "MachineHealthCheck",
        "metadata": {"name": "servers"},
        "spec": {
            "clusterName": "old",
            "selector": {"matchLabels": {"cluster.x-k8s.io/control-plane": ""}},
            "checks": {"unhealthyNodeConditions": [{"type": "Ready", "status": "Unknown", "timeoutSeconds": 1}]},
        },
    });
    mock.management.apply(&check.to_string())?;
    mock.settle(3, "v1.33.4")?;
    assert_eq!(mock.removed, [&dead, first]);
    Ok(())
}

/// The Machine that started the cluster is long gone, and no status is moved.
fn a_move_starts_no_second_cluster(mut mock: Mock) -> Result<()> {
    eprintln!("a move");
    let (before, target) = (names(&mock.servers()?), mock.lab.second_management()?);
    install(target)?;
    let _providers = start(target, mock.lab, &[])?;
    mock.management
        .clusterctl()
        .args(["move", "--to-kubeconfig"])
        .arg(target.kubeconfig())
        .run()?;
    assert_eq!(
        mock.management
            .list("machines,k3sconfigs --selector=cluster.x-k8s.io/cluster-name")?,
        [Value::Null; 0]
    );
    mock.management = target;
    target.kubectl(&["scale", PLANE, "--replicas=4"])?;
    mock.settle(4, "v1.34.3+k3s2")?;
    let servers = mock.servers()?;
    assert!(before.iter().all(|old| names(&servers).contains(old)));
    for server in &servers {
        assert!(!mock.file(server, CONFIG)?.contains("cluster-init"));
    }

    eprintln!("deletion");
    target.kubectl(&["delete", "cluster/old", "--timeout=180s"])?;
    let left = "machines,k3sconfigs,k3scontrolplanes,mockmachines,secrets --selector=cluster.x-k8s.io/cluster-name";
    target
        .wait_for(left, TIMEOUT, |all| all["items"] == json!([]))
        .map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_cluster_class_upgrades_servers_that_share_an_external_datastore() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let management = lab.management()?;
    install(management)?;
    let _providers = start(management, &lab, &["--watch-filter=ours"])?;
    let mut mock = Mock::new(&lab, "new")?;
    management.apply(include_str!("class.yaml"))?;
    mock.provision()?;

    management.wait_for("cluster/new", TIMEOUT, |it| {
        it["status"]["initialization"]["infrastructureProvisioned"] == true
    })?;
    let plane = wait_for("the control plane", TIMEOUT, || mock.plane())?;
    assert_eq!(
        plane["status"],
        Value::Null,
        "the watch filter was not heeded"
    );
    management.kubectl(&[
        "label",
        "k3scontrolplane",
        name(&plane),
        "cluster.x-k8s.io/watch-filter=ours",
    ])?;

    mock.start(&first_server(&mock, "")?)?;
    mock.settle(2, "v1.33.4+k3s1")?;
    mock.range = (2, 2);
    management.patch(
        "cluster/new",
        &json!({"spec": {"topology": {"version": "v1.34.3+k3s1"}}}),
    )?;
    mock.settle(2, "v1.34.3+k3s1")?;
    assert!(mock.range.0 == 2 && mock.range.1 <= 3, "{:?}", mock.range);
    assert_eq!(mock.removed, [""; 0]);
    for server in mock.servers()? {
        assert!(
            mock.file(&server, SECRETS)?
                .contains("postgres://k3s:hunter2@db/k3s")
        );
        assert_eq!(server["spec"]["deletion"]["nodeDrainTimeoutSeconds"], 7);
    }
    let data = wait_for("the MachinePool's data", TIMEOUT, || {
        mock.secret("pool", "value")
    })?;
    assert!(data.contains("agent v1.33.4+k3s1"));
    let is_available =
        |plane: &Value| condition(plane, "ControlPlaneAvailable")["status"] == "True";
    management
        .wait_for("cluster/new", TIMEOUT, is_available)
        .map(drop)
}
