//! Every state that the KKHosts' claims have had. It is read from etcd, since a watch on the API
//! server would have gaps where that restarts.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_lab::{Lab, Process};
use serde_json::{Value, json};

const KEYS: &str = "/registry/infrastructure.cluster.x-k8s.io/kkhosts";

pub struct Claims(Process);

impl Claims {
    pub fn watch(lab: &Lab) -> Result<Self> {
        let [first, end] = ['/', '0'].map(|last| BASE64_STANDARD.encode(format!("{KEYS}{last}")));
        let request =
            json!({"create_request": {"key": first, "range_end": end, "start_revision": 1}});
        let mut curl = lab.command("curl");
        curl.args(["--silent", "--no-buffer", "--data", &request.to_string()])
            .arg(format!("{}/v3/watch", lab.management()?.etcd_url()));
        lab.spawn("claims", curl).map(Self)
    }

    /// Fails if a host ever passed on while it was in use or dirty. Returns the number of claims.
    pub fn check(&self) -> Result<usize> {
        let (mut claims, mut count) = (HashMap::<String, Value>::new(), 0);
        for mut host in self.versions()? {
            let (name, new) = (
                host["metadata"]["name"].to_string(),
                host["spec"]["claim"].take(),
            );
            let old = claims.insert(name.clone(), new.clone()).unwrap_or_default();
            let is_allowed = if old["token"] == new["token"] {
                let is_taken_back = old["state"] != "Claimed" && new["state"] == "Claimed";
                let forgets_start =
                    old["bootstrapStarted"] == true && new["bootstrapStarted"] != true;
                !is_taken_back && !forgets_start
            } else {
                count += usize::from(!new.is_null());
                // Plugins are pinned before they change anything.
                let was_only_tried = old["plugins"].is_null() && new.is_null();
                // Whether it really is clean, the next bootstrap data tells.
                let was_cleaned = old["state"] == "Dirty" && new.is_null();
                old.is_null() || old["state"] == "Released" || was_only_tried || was_cleaned
            };
            ensure!(is_allowed, "the claim on {name} went from {old} to {new}");
        }
        ensure!(count > 0, "no claim was seen");
        Ok(count)
    }

    fn versions(&self) -> Result<Vec<Value>> {
        let mut versions = Vec::new();
        for line in self.0.whole_lines()?.lines() {
            let answer: Value = serde_json::from_str(line)?;
            let events = answer["result"]["events"].as_array().into_iter().flatten();
            for stored in events.filter_map(|event| event["kv"]["value"].as_str()) {
                versions.push(serde_json::from_slice(&BASE64_STANDARD.decode(stored)?)?);
            }
        }
        Ok(versions)
    }
}
