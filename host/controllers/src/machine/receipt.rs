//! A KKMachine's copy of its claim. In a restore the KKHost may come late, come stale, or be made
//! anew from a KKCluster's list: the copy keeps the machine from taking a second host, and puts the
//! claim back.

use std::collections::BTreeMap;
use std::sync::Arc;

use keyway_api::{Claim, ClaimState, KKHost, KKMachine};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::context::Context;
use crate::host::put_claim;
use crate::meta::{CLAIM_RECEIPT, annotation, is_deleting, is_paused};
use crate::runtime::{Key, Reader};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    /// The KKHost's name.
    host: String,
    claim: Claim,
    seen_keys: BTreeMap<String, String>,
}

impl Receipt {
    /// One that was copied from another KKMachine does not count.
    fn of(machine: &KKMachine) -> Option<Self> {
        let receipt: Self = serde_json::from_str(annotation(machine, CLAIM_RECEIPT)?).ok()?;
        (machine.metadata.name.as_ref() == Some(&receipt.claim.machine)).then_some(receipt)
    }

    /// There is none until the claim has something on the machine.
    fn for_host(host: &KKHost) -> Option<Self> {
        let mut claim = host.spec.claim.clone().filter(Claim::is_on_machine)?;
        claim.auth = Default::default();
        claim.installed.change = None;
        Some(Self {
            host: host.name_any(),
            claim,
            seen_keys: host.spec.seen_keys.clone(),
        })
    }

    /// The state of its claim, if this host has that claim.
    fn state_on(&self, host: &KKHost) -> Option<ClaimState> {
        let claim = host.spec.claim.as_ref()?;
        (claim.token == self.claim.token).then_some(claim.state)
    }
}

/// Whether the machine has a receipt for this host's claim.
pub(super) fn names(machine: &KKMachine, host: &KKHost) -> bool {
    Receipt::of(machine).is_some_and(|receipt| receipt.state_on(host).is_some())
}

/// Writes this host's receipt into a KKMachine.
pub(super) fn write(machine: &mut KKMachine, host: &KKHost) {
    if let Some(receipt) = Receipt::for_host(host) {
        let text = json!(receipt).to_string();
        machine.annotations_mut().insert(CLAIM_RECEIPT.into(), text);
    }
}

/// Brings the receipt up to date, unless it is for another host that the machine turns out to hold.
pub(super) async fn keep(
    cx: &Context,
    machine: &mut Arc<KKMachine>,
    host: &KKHost,
) -> kube::Result<()> {
    if let Some(other) = Receipt::of(machine).filter(|receipt| receipt.state_on(host).is_none()) {
        let api = cx.hosts.api(&Key::of(host).namespace);
        let found = api
            .get_opt(&other.host)
            .await?
            .map(|host| cx.hosts.learn(host));
        let has_started = |host: &KKHost| {
            host.spec
                .claim
                .as_ref()
                .is_some_and(|claim| claim.bootstrap_started)
        };
        if !has_started(host)
            && found.is_some_and(|found| other.state_on(&found) == Some(ClaimState::Claimed))
        {
            return Ok(());
        }
    }
    *machine = cx
        .kk_machines
        .update(machine, |machine| write(machine, host))
        .await?;
    Ok(())
}

/// Call this before a claim is ended, or it would be put back.
pub(super) async fn discard(cx: &Context, machine: &mut Arc<KKMachine>) -> kube::Result<()> {
    let remove = |machine: &mut KKMachine| drop(machine.annotations_mut().remove(CLAIM_RECEIPT));
    *machine = cx.kk_machines.update(machine, remove).await?;
    Ok(())
}

/// What the receipt of a machine that holds no host has led to.
pub(super) enum Redeemed {
    /// There is no receipt, or its claim has been ended on purpose.
    Nothing,
    /// The machine will run again, and find its host.
    Soon,
    /// The KKHost of this name is missing, or has another claim.
    Lost(String),
}

pub(super) async fn redeem(
    cx: &Context,
    reader: &Reader<'_>,
    machine: &mut Arc<KKMachine>,
) -> kube::Result<Redeemed> {
    let Some(receipt) = Receipt::of(machine) else {
        return Ok(Redeemed::Nothing);
    };
    let key = Key::of(&**machine);
    let Some(host) = cx.hosts.get(reader, &key.sibling(&receipt.host)) else {
        return Ok(Redeemed::Lost(receipt.host));
    };
    match receipt.state_on(&host) {
        Some(ClaimState::Claimed) => return Ok(Redeemed::Soon),
        Some(_) => return discard(cx, machine).await.map(|()| Redeemed::Nothing),
        None if host.spec.claim.is_some() || is_deleting(&*host) => {
            return Ok(Redeemed::Lost(receipt.host));
        }
        None if is_paused(&*host, None) => return Ok(Redeemed::Soon),
        None => {}
    }
    // The cache may show the end of a claim before it shows that its receipt was discarded.
    let newest = cx.kk_machines.api(&key.namespace).get(&key.name).await?;
    if Receipt::of(&cx.kk_machines.learn(newest)).as_ref() == Some(&receipt) {
        tracing::info!(host = receipt.host, "putting back a claim that was lost");
        let restore = |host: &mut KKHost| {
            host.spec.seen_keys.extend(receipt.seen_keys);
            put_claim(host, Some(receipt.claim));
        };
        cx.hosts.update(&host, restore).await?;
    }
    Ok(Redeemed::Soon)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claimed_host() -> KKHost {
        let mut host = KKHost::new("a", Default::default());
        host.spec.claim = Some(Claim {
            machine: "m".into(),
            token: "t".into(),
            plugins: [("linux".into(), "sha256:0".into())].into(),
            ..Claim::default()
        });
        host
    }

    #[test]
    fn a_receipt_counts_only_on_its_own_machine() {
        let (mut machine, host) = (KKMachine::new("m", Default::default()), claimed_host());
        write(&mut machine, &host);
        assert!(names(&machine, &host));
        machine.metadata.name = Some("copy".into());
        assert!(!names(&machine, &host));
    }

    #[test]
    fn a_claim_that_has_left_nothing_on_the_machine_gets_no_receipt() {
        let mut host = claimed_host();
        host.spec.claim.as_mut().unwrap().plugins.clear();
        assert_eq!(Receipt::for_host(&host), None);
    }
}
