//! Keeps downloads away from link-local addresses, where clouds hand out credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::Error;
use crate::address::{WEB, shown};

/// Metadata services that are outside the link-local ranges: Alibaba's, Amazon's and Google's.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

pub(crate) const LINK_LOCAL: &str = "it leads to a link-local or metadata address";

#[derive(Debug, thiserror::Error)]
#[error("{LINK_LOCAL}")]
pub(crate) struct LinkLocal;

fn is_barred(address: IpAddr) -> bool {
    METADATA.contains(&address)
        || match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => {
                address.is_unicast_link_local() || embedded(address).is_some_and(is_barred)
            }
        }
}

/// The IPv4 address within a mapped or NAT64 one.
fn embedded(address: Ipv6Addr) -> Option<IpAddr> {
    match address.octets() {
        [0, 0x64, 0xff, 0x9b, .., a, b, c, d] => Some([a, b, c, d].into()),
        _ => address.to_ipv4().map(IpAddr::V4),
    }
}

/// Judges an address before it is asked for. `from` is the one that redirected to it.
pub(crate) fn admit(url: &Url, from: Option<&Url>) -> Result<(), Error> {
    let barred = match url.host() {
        Some(Host::Ipv4(address)) => is_barred(address.into()),
        Some(Host::Ipv6(address)) => is_barred(address.into()),
        _ => false,
    };
    let cause = if barred {
        LINK_LOCAL
    } else if !WEB.contains(&url.scheme()) {
        "it leads to something other than HTTP"
    } else if from.is_some_and(|from| from.scheme() == "https") && url.scheme() == "http" {
        "it leads from HTTPS to plain HTTP"
    } else {
        return Ok(());
    };
    Err(Error::Forbidden {
        url: shown(from.unwrap_or(url)),
        cause,
    })
}

/// Judges the very addresses that are then connected to, so a name cannot change in between.
pub(crate) struct Guarded<R>(pub R);

impl<R: Resolve> Resolve for Guarded<R> {
    fn resolve(&self, name: Name) -> Resolving {
        let lookup = self.0.resolve(name);
        Box::pin(async move {
            let allowed: Vec<_> = lookup
                .await?
                .filter(|address| !is_barred(address.ip()))
                .collect();
            if allowed.is_empty() {
                return Err(LinkLocal.into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

/// The operating system's resolver.
pub(crate) struct System;

impl Resolve for System {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?;
            Ok(Box::new(addresses) as Addrs)
        })
    }
}
