use std::net::{Ipv4Addr, SocketAddr};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{ADDRESSES, NodeLeftovers, addresses, ipvs, is_in_range, routes};
use crate::testing::Trial;
use crate::{
    Capabilities, Change, Changes, Context, Description, Machine, NoSettings, Output, Plugin,
    Result, Role, description, strings,
};

const LEFTOVERS: NodeLeftovers = NodeLeftovers {
    record: "/var/lib/sweeper/before",
};
const POD_ROUTES: &str = "ip -o -4 route show root 10.244.0.0/16";
const OWN: &str = "2: eth0 inet 10.0.0.5/24 scope global eth0\n";

struct Sweeper;

impl Plugin for Sweeper {
    type Settings = NoSettings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                query: strings(&NodeLeftovers::queries()),
                run: strings(&NodeLeftovers::programs()),
                write: strings(&[LEFTOVERS.record]),
                ..Capabilities::default()
            },
            ..description!("sweeper", Role::Step)
        }
    }

    fn apply(cx: &Context<NoSettings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        LEFTOVERS.record(cx, machine, out)
    }

    fn reset(cx: &Context<NoSettings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        let [before] = machine.read([LEFTOVERS.record])?;
        LEFTOVERS.clear(cx, machine, before.as_deref(), out)
    }
}

/// A node whose machine gave the answers `before` when it was installed, and gives `now`.
fn node(before: &[(&str, &str)], now: &[(&str, &str)]) -> Trial<Sweeper> {
    let mut trial = Trial::<Sweeper>::default();
    let cluster = &mut trial.context.request.cluster;
    (cluster.endpoint_host, cluster.endpoint_port) = ("10.0.0.100".into(), 6443);
    cluster.pod_cidrs = strings(&["10.244.0.0/16", "fd44::/56"]);
    cluster.service_cidrs = strings(&["10.96.0.0/12"]);
    for (command, answer) in before {
        trial.machine.answer(command, answer);
    }
    trial.carry_out(&trial.apply().unwrap());
    for (command, answer) in now {
        trial.machine.answer(command, answer);
    }
    trial
}

fn commands(trial: &Trial<Sweeper>) -> Vec<String> {
    trial.reset().unwrap().commands()
}

#[test]
fn routes_into_the_ranges_go_unless_they_are_old_or_the_machines_own() {
    let old = "10.244.9.0/24 via 10.0.0.1 dev eth0\n";
    let now = format!(
        "{old}10.244.1.0/24 via 10.0.0.6 dev tunl0 proto bird onlink
        blackhole 10.244.2.0/26 proto 80
        10.244.3.0/24 via 10.0.0.7 dev eth0 proto kernel
        10.244.4.0/24 proto bird metric 32 \\\tnexthop via 10.0.0.8 dev eth0 weight 1
        10.244.5.0/24 dev eth1 proto kernel scope link src 10.244.5.1
        10.244.6.0/24 via 10.0.0.1 dev eth0 proto static
        10.244.7.0/24 via 10.0.0.1 dev eth0 proto dhcp"
    );
    let v6 = (
        "ip -o -6 route show root fd44::/56",
        "fd44:0:0:1::/64 via fd00::6 dev eth0 metric 1024 pref medium",
    );
    assert_eq!(
        commands(&node(&[(POD_ROUTES, old)], &[(POD_ROUTES, &now), v6])),
        [
            "ip route delete 10.244.1.0/24 via 10.0.0.6 dev tunl0",
            "ip route delete blackhole 10.244.2.0/26",
            "ip route delete 10.244.3.0/24 via 10.0.0.7 dev eth0",
            "ip route delete 10.244.4.0/24 metric 32",
            "ip route delete fd44:0:0:1::/64 via fd00::6 dev eth0 metric 1024",
        ]
    );
}

#[test]
fn a_large_clusters_routes_go_over_several_rounds() {
    let route = |n: u32| format!("10.244.{}.{} via 10.0.0.6 dev eth0\n", n / 256, n % 256);
    let routes: String = (0..2500).map(route).collect();
    let outcome = node(&[], &[(POD_ROUTES, &routes)]).reset().unwrap();
    assert_eq!(outcome.commands().len(), 1500);
    assert!(outcome.changes.as_slice().contains(&Change::Again));
}

#[test]
fn the_endpoints_address_goes_only_where_it_cannot_be_the_machines_own() {
    let beside = format!("{OWN}2: eth0 inet 10.0.0.100/32 scope global eth0");
    let mut trial = node(&[(ADDRESSES, OWN)], &[(ADDRESSES, &beside)]);
    let flush = ["ip address flush dev eth0 to 10.0.0.100/32"];
    assert_eq!(commands(&trial), flush);
    trial.context.request.cluster.endpoint_host = "api.example".into();
    let found = "10.0.0.100 STREAM api.example\n10.0.0.100 DGRAM\n10.0.0.5 STREAM\n";
    trial.machine.answer("getent ahosts -- api.example", found);
    assert_eq!(commands(&trial), flush);
    trial.machine.answer("systemctl is-active keepalived", "");
    assert_eq!(commands(&trial), [""; 0]);

    let alone = format!("{OWN}3: eth1 inet 10.0.0.100/32 scope global eth1");
    let leased = format!("{OWN}2: eth0 inet 10.0.0.100/24 scope global dynamic eth0");
    for (before, now) in [(&*beside, &beside), (OWN, &alone), (OWN, &leased)] {
        let trial = node(&[(ADDRESSES, before)], &[(ADDRESSES, now)]);
        assert_eq!(commands(&trial), [""; 0], "{now}");
    }

    let mut adopted = Trial::<Sweeper>::default();
    adopted.context.request.cluster.endpoint_host = "10.0.0.100".into();
    adopted.machine.answer(ADDRESSES, &beside);
    assert_eq!(commands(&adopted), [""; 0]);
}

#[test]
fn the_clusters_ipvs_services_go_and_the_users_stay() {
    let old = "TCP  0A000005:7530 rr\n";
    let services = format!(
        "Prot LocalAddress:Port Scheduler Flags\n{old}TCP  0A600001:01BB rr
          -> 0A000005:192B      Masq    1      0          0
        UDP  0A000005:7531 rr
        TCP  0A000064:192B rr
        TCP  [fd00:0000:0000:0000:0000:0000:0000:0009]:0050 rr
        TCP  0A000005:0050 rr
        FWM  00000001 rr"
    );
    let proxied = "7: kube-ipvs0 inet6 fd00::9/128 scope global";
    let mut trial = node(
        &[(ipvs::LIST, old)],
        &[(ipvs::LIST, &services), (ADDRESSES, proxied)],
    );
    assert_eq!(commands(&trial), [""; 0]);
    assert!(trial.machine.logged()[0].contains("lacks ipvsadm"));

    trial.machine.answer("ipvsadm --version", "");
    let outcome = trial.reset().unwrap();
    let [Change::Run { command, .. }] = outcome.changes.as_slice() else {
        panic!("{outcome:?}")
    };
    assert_eq!(
        str::from_utf8(&command.stdin).unwrap(),
        "-D --tcp-service 10.96.0.1:443\n-D --udp-service 10.0.0.5:30001\n\
         -D --tcp-service 10.0.0.100:6443\n-D --tcp-service [fd00::9]:80\n"
    );
}

#[test]
fn sets_go_after_the_rules_that_name_them_and_stay_with_a_rule_that_stays() {
    let rules = "*filter\n:KUBE-A - [0:0]\n-A KUBE-A -m set --match-set KUBE-CLUSTER-IP dst -j DROP\n\
                 -A INPUT -m set --match-set cali40all src -j ACCEPT\n";
    let sets = "KUBE-OLD\nKUBE-CLUSTER-IP\ncali40all\nbanned\n";
    let trial = node(
        &[("ipset list", "KUBE-OLD\n")],
        &[("ipset list", sets), ("iptables-nft-save", rules)],
    );
    assert_eq!(
        commands(&trial),
        [
            "iptables-nft-restore --noflush --wait",
            "ipset destroy KUBE-CLUSTER-IP"
        ]
    );
}

#[test]
fn the_plain_iptables_is_asked_only_where_there_is_none_by_back_end() {
    let rules = "*filter\n:KUBE-A - [0:0]\n";
    let mut trial = node(&[], &[("iptables-save", rules)]);
    assert_eq!(commands(&trial), ["iptables-restore --noflush --wait"]);

    trial.machine.answer("iptables-nft-save", rules);
    trial.machine.take_requests();
    assert_eq!(commands(&trial), ["iptables-nft-restore --noflush --wait"]);
    assert!(
        !trial
            .machine
            .take_requests()
            .contains(&"iptables-save".into())
    );
}

fn listing(stdout: String) -> Output {
    Output {
        stdout,
        ..Output::default()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_route_is_removed_by_words_of_its_own_line(
        line in "((via|dev|proto|metric|blackhole|inet6|TCP|\\\\|[\\[\\]é:/.0-9a-f]{1,9}) ){0,9}",
    ) {
        let listing = listing(line.clone());
        addresses::parse(&listing);
        ipvs::parse(&listing);
        for route in routes::parse(&listing) {
            for word in &route.remove.argv[3..] {
                prop_assert!(line.split(' ').any(|own| own == word));
            }
        }
    }

    #[test]
    fn the_kernels_form_of_a_service_is_read_back(bits: u32, port: u16) {
        let services = ipvs::parse(&listing(format!("UDP  {bits:08X}:{port:04X} rr")));
        let socket = SocketAddr::from((Ipv4Addr::from_bits(bits), port));
        prop_assert_eq!(services[0].key(), format!("service --udp-service {socket}"));
    }

    #[test]
    fn a_range_holds_what_differs_from_it_only_past_its_length(
        start: u32, length in 0..=32u32, bit in 0..32u32,
    ) {
        let range = format!("{}/{length}", Ipv4Addr::from_bits(start));
        let address = Ipv4Addr::from_bits(start ^ (1 << (31 - bit)));
        prop_assert_eq!(is_in_range(address.into(), &range), bit >= length);
    }
}
