//! Keeps the API server and etcd on the internal address.

use std::net::IpAddr;

use keyway_sdk::json;
use keyway_sdk::model::DocumentDefaults;

use crate::Cx;

/// kubeadm takes an IPv4 address of the interface with the default route, and has no flag for
/// another that works beside a configuration file. Where it cannot go wrong, it is left to it.
pub fn defaults(cx: &Cx) -> Vec<DocumentDefaults> {
    let internal = &cx.request.host.internal_address;
    let is_candidate =
        |text: &&String| matches!(text.parse(), Ok(IpAddr::V4(ip)) if !ip.is_loopback());
    if cx.facts.has_default_route
        && cx
            .facts
            .addresses
            .iter()
            .filter(is_candidate)
            .eq([internal])
    {
        return Vec::new();
    }
    let values = json!({"localAPIEndpoint": {"advertiseAddress": internal}});
    [
        ("InitConfiguration", ""),
        ("JoinConfiguration", "/controlPlane"),
    ]
    .map(|(kind, at)| DocumentDefaults {
        kind: kind.into(),
        at: at.into(),
        values: values.clone(),
    })
    .into()
}
