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

/// These only ask for verdicts. They open no connection.
#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    fn verdict(url: &str, from: Option<&str>) -> bool {
        admit(
            &url.parse().unwrap(),
            from.map(|from| from.parse().unwrap()).as_ref(),
        )
        .is_ok()
    }

    #[test]
    fn a_link_local_address_is_refused_in_every_spelling_and_after_a_redirect() {
        for host in [
            "169.254.0.7",
            "169.254.7",
            "0xa9fe0007",
            "2851995655",
            "0251.0376.0.7",
            "169.254.0.7.",
            "user@169.254.0.7:81",
            "[fe80::1]",
            "[febf::1]",
            "[::ffff:169.254.0.7]",
            "[64:ff9b::a9fe:7]",
            "[fd00:ec2::254]",
            "100.100.100.200",
        ] {
            assert!(!verdict(&format!("http://{host}/"), None), "{host}");
            assert!(
                !verdict(&format!("http://{host}/"), Some("http://mirror.test/")),
                "{host}"
            );
        }
        for host in [
            "10.0.0.1",
            "169.253.0.1",
            "127.0.0.1",
            "[::1]",
            "[fd00::1]",
            "mirror.test",
        ] {
            assert!(verdict(&format!("http://{host}/"), None), "{host}");
        }
    }

    #[test]
    fn a_redirect_may_neither_leave_http_nor_drop_tls() {
        assert!(!verdict("file:///file", Some("http://a.test/")));
        assert!(!verdict("s3://bucket/key", Some("http://a.test/")));
        assert!(!verdict("http://a.test/", Some("https://a.test/")));
        assert!(verdict("https://b.test/", Some("http://a.test/")));
    }

    struct Fixed(&'static [&'static str]);

    impl Resolve for Fixed {
        fn resolve(&self, _: Name) -> Resolving {
            let addresses = self
                .0
                .iter()
                .map(|address| address.parse::<SocketAddr>().unwrap());
            Box::pin(std::future::ready(Ok(Box::new(addresses) as Addrs)))
        }
    }

    #[tokio::test]
    async fn a_name_loses_its_link_local_addresses() {
        let resolve = |addresses| Guarded(Fixed(addresses)).resolve("mirror.test".parse().unwrap());
        let mixed = resolve(&["169.254.0.7:0", "10.0.0.1:0", "[fe80::1]:0"])
            .await
            .unwrap();
        assert_eq!(
            mixed.map(|address| address.to_string()).collect::<Vec<_>>(),
            ["10.0.0.1:0"]
        );
        assert!(
            resolve(&["169.254.0.7:0"])
                .await
                .err()
                .unwrap()
                .is::<LinkLocal>()
        );
    }
}
