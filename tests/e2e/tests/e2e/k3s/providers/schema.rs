//! What the CRDs refuse, with no webhook.

use anyhow::Result;
use keyway_lab::Lab;
use serde_json::json;

use super::{PLANE, install};

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn the_api_server_refuses_what_would_break_a_control_plane() -> Result<()> {
    let lab = Lab::new()?;
    let management = lab.management()?;
    install(management)?;
    management.apply(include_str!("capkk.yaml"))?;

    let config = |config| json!({"k3sConfigSpec": config});
    let server = |server| config(json!({"serverConfiguration": server}));
    let surge = |surge| json!({"rollingUpdate": {"maxSurge": surge}});
    let source = json!({"secret": {"name": "a", "key": "b"}});
    let reference = json!({"apiGroup": "a", "kind": "B", "name": "c"});
    for (spec, words) in [
        (json!({"version": "v1.35.0"}), "cannot skip a minor"),
        (json!({"version": "v1.34.0; reboot"}), "spec.version"),
        (json!({"replicas": 0}), "spec.replicas"),
        (
            json!({"replicas": 1, "rolloutStrategy": surge(json!(0))}),
            "at least 3 replicas",
        ),
        (
            json!({"rolloutStrategy": surge(json!("50%"))}),
            "must be 0 or 1",
        ),
        (
            json!({"machineTemplate": {"infrastructureRef": null}}),
            "needs either",
        ),
        (
            json!({"machineTemplate": {"spec": {"infrastructureRef": reference}}}),
            "needs either",
        ),
        (
            json!({"machineTemplate": {"nodeDrainTimeout": "soon"}}),
            "nodeDrainTimeout",
        ),
        (
            server(json!({"database": {"dataStoreEndPoint": "a"}})),
            "exclude each other",
        ),
        (
            server(json!({"database": {"dataStoreEndPointFrom": source, "clusterInit": null}})),
            "kind of datastore",
        ),
        (
            server(json!({"database": {"clusterInit": false}})),
            "more than one replica",
        ),
        (
            server(json!({"networking": {"serviceCIDR": "10.0.0.0/8"}})),
            "serviceCIDR cannot change",
        ),
        (
            server(json!({"agent": {"node": {"dataDir": "/a\nExecStart=b"}}})),
            "dataDir",
        ),
        (
            config(json!({"files": [{"path": "/a"}, {"path": "/a"}]})),
            "Duplicate value",
        ),
        (
            config(json!({"files": [{"path": "/a", "content": "a", "contentFrom": source}]})),
            "both content and contentFrom",
        ),
    ] {
        let refusal = management
            .patch(PLANE, &json!({"spec": spec}))
            .expect_err(words);
        // Before this comes the command, which quotes the patch.
        let refusal = format!("{refusal:#}");
        let said = refusal
            .split_once("is invalid")
            .map_or("", |(_, said)| said);
        assert!(said.contains(words), "{spec}: {refusal}");
    }
    let allowed = json!({"version": "v1.34.3+k3s1", "k3sConfigSpec": {"extraConfig": {"etcd-snapshot-retention": 9}}});
    management.patch(PLANE, &json!({"spec": allowed}))?;
    let kept = management.get(PLANE)?["spec"]["k3sConfigSpec"]["extraConfig"].take();
    assert_eq!(kept, allowed["k3sConfigSpec"]["extraConfig"]);
    Ok(())
}
