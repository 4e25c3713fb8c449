//! The CEL rules of the CRDs, each beside its twin for files that no API server sees.

use std::net::IpAddr;

use serde::Serialize;
use serde_json::Value;

/// One entry of `x-kubernetes-validations`.
#[derive(Serialize)]
pub(crate) struct Rule {
    pub rule: &'static str,
    pub message: &'static str,
    /// The rule's verdict on a new object.
    #[serde(skip)]
    pub holds: fn(&Value) -> bool,
}

pub(crate) const IP_ADDRESS: Rule = Rule {
    rule: "self == '' || isIP(self)",
    message: "must be an IP address",
    holds: |value| {
        value
            .as_str()
            .is_some_and(|text| text.is_empty() || is_ip(text))
    },
};

pub(crate) const ONE_PLUGIN_SOURCE: Rule = Rule {
    rule: "!has(self.oci) || !has(self.configMap) || self.configMap == ''",
    message: "must not have both configMap and oci",
    holds: |entry| entry["oci"].is_null() || entry["configMap"].as_str().is_none_or(str::is_empty),
};

pub(crate) const FIXED_LOAD_BALANCER: Rule = Rule {
    rule: "oldSelf.?controlPlaneLoadBalancer.?host.orValue('') in \
           ['', self.?controlPlaneLoadBalancer.?host.orValue('')]",
    message: "controlPlaneLoadBalancer.host cannot change: the cluster's certificates name it",
    holds: |_| true,
};

/// [`crate::KKHostSpec::has_fixed_addresses`], for the API server.
pub(crate) const FIXED_ADDRESSES: Rule = Rule {
    rule: "self.?maintenance.orValue(false) || !has(oldSelf.claim) || oldSelf.claim.state == 'Released' || \
           !(has(oldSelf.claim.plugins) || oldSelf.claim.?adopted.orValue(false)) || \
           (self.address == oldSelf.address && \
           has(self.internalAddress) == has(oldSelf.internalAddress) && \
           (!has(self.internalAddress) || self.internalAddress == oldSelf.internalAddress))",
    message: "the host is in use, so its addresses cannot change; if the machine has really moved, set maintenance to true",
    holds: |_| true,
};

pub(crate) const ALL: [Rule; 4] = [
    IP_ADDRESS,
    ONE_PLUGIN_SOURCE,
    FIXED_LOAD_BALANCER,
    FIXED_ADDRESSES,
];

/// Kubernetes refuses IPv4 addresses in IPv6 form.
fn is_ip(text: &str) -> bool {
    text.parse::<IpAddr>()
        .is_ok_and(|ip| ip.to_canonical() == ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_in_the_crds_has_its_twin() {
        let crds = serde_json::to_string(&crate::crds()).unwrap();
        let twins = ALL
            .iter()
            .map(|rule| crds.matches(&format!("\"rule\":\"{}\"", rule.rule)).count());
        assert_eq!(twins.sum::<usize>(), crds.matches("\"rule\":").count());
    }
}
