use keyway_sdk::model::Firewall;
use keyway_sdk::testing::Trial;
use keyway_sdk::{Change, json};

use crate::Linux;

const FIREWALLD: &str = "\
internal (active)
  target: default
  interfaces: eth1
  sources:
  services: ssh kubelet
  ports: 2379/tcp
  rich rules:
\trule family=\"ipv4\" source address=\"10.0.0.0/24\" port port=\"2380\" protocol=\"tcp\" accept

public (default, active)
  target: default
  interfaces: eth0
  ports: 6443/tcp
";

fn fit() -> Trial<Linux> {
    let mut trial = Trial::default();
    let ports = [6443, 2379, 2380, 10250]
        .map(|port| json!({ "first": port, "last": port, "protocol": "tcp" }));
    trial
        .context
        .exports
        .insert("distribution".into(), json!({ "ports": ports }));
    trial
        .machine
        .file("/proc/filesystems", "nodev\toverlay\n")
        .file("/proc/sys/net/ipv4/ip_forward", "0\n")
        .file("/proc/sys/net/bridge/bridge-nf-call-iptables", "1\n")
        .file(
            "/sys/fs/cgroup/cgroup.controllers",
            "cpuset cpu io memory pids\n",
        )
        .file("/proc/swaps", "Filename Type Size Used Priority\n")
        .answer("systemctl is-system-running", "running\n")
        .answer("test -w", "")
        .answer("sysctl --version", "")
        .answer("hostname --version", "")
        .answer(
            "ip -o address",
            "2: eth0    inet 192.0.2.5/24 scope global\n3: eth1    inet 10.0.0.5/24 scope global\n",
        );
    trial
}

fn causes(trial: &Trial<Linux>) -> Vec<String> {
    trial
        .check()
        .into_iter()
        .map(|problem| problem.cause)
        .collect()
}

fn with_ufw(rules: &str) -> Trial<Linux> {
    let mut trial = fit();
    trial.machine.answer(
        "ufw status",
        &format!("Status: active\nDefault: deny (incoming), allow (outgoing)\n\n{rules}"),
    );
    trial
}

#[test]
fn a_fit_machine_passes_in_two_round_trips() {
    let trial = fit();
    assert_eq!(trial.check(), []);
    assert_eq!(trial.machine.take_round_trips(), 2);
    assert_eq!(trial.machine.take_requests().len(), 10);
}

#[test]
fn ipv6_is_looked_at_and_forwarded_only_if_the_cluster_uses_it() {
    let mut trial = fit();
    trial.apply().unwrap();
    assert_eq!(trial.machine.take_requests().len(), 8);

    trial.context.request.cluster.pod_cidrs = vec!["fd44::/56".into()];
    assert!(causes(&trial)[0].contains("IPv6"));
    trial
        .machine
        .file("/proc/sys/net/ipv6/conf/all/forwarding", "0\n");
    assert_eq!(trial.check(), []);
    assert_eq!(
        trial.apply().unwrap().commands()[1..],
        [
            "sysctl -w net.ipv6.conf.all.forwarding=1",
            "sysctl -w net.bridge.bridge-nf-call-ip6tables=1"
        ]
    );
}

#[test]
fn bytes_that_are_not_utf8_stay_in_the_files_that_are_edited() {
    let mut trial = fit();
    let (fstab, hosts) = (b"/dev/a /caf\xe9 ext4 defaults\n", b"# caf\xe9\n");
    trial
        .machine
        .file("/etc/fstab", [&fstab[..], b"/swap none swap sw\n"].concat())
        .file("/etc/hosts", hosts);
    let outcome = trial.apply().unwrap();
    for (file, start) in [("/etc/fstab", &fstab[..]), ("/etc/hosts", hosts)] {
        let keeps = |change: &Change| matches!(change, Change::Write { path, content, .. } if path == file && content.starts_with(start));
        assert!(outcome.changes.as_slice().iter().any(keeps), "{file}");
    }
}

#[test]
fn all_problems_are_reported_at_once() {
    let mut trial = with_ufw("");
    trial.context.request.host.arch = Some("arm64".into());
    trial.context.facts.clock_offset_seconds = -600;
    trial.context.facts.addresses = vec!["192.0.2.5".into()];
    trial.context.facts.free_disk_bytes = 1 << 30;
    trial
        .machine
        .file("/proc/filesystems", "ext4\n")
        .file("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu pids\n")
        .fail("test -w", 1, "");
    let causes = causes(&trial);
    let expected = [
        "listed as arm64",
        "600 seconds behind",
        "10.0.0.5",
        "1024 MiB",
        "read-only",
        "lacks overlay",
        "off: memory",
        "ufw blocks",
    ];
    assert_eq!(causes.len(), expected.len(), "{causes:#?}");
    for (cause, part) in causes.iter().zip(expected) {
        assert!(cause.contains(part), "{cause}");
    }
}

#[test]
fn only_a_missing_feature_is_loaded() {
    let mut trial = fit();
    assert_eq!(
        trial.apply().unwrap().commands(),
        ["sysctl -w net.ipv4.ip_forward=1"]
    );
    trial.machine.file("/proc/filesystems", "ext4\n");
    assert!(trial.apply().unwrap().has("run modprobe overlay"));
}

#[test]
fn a_new_host_name_resolves_and_is_undone() {
    let mut trial = fit();
    trial.context.facts.hostname = "Old".into();
    trial
        .machine
        .file("/etc/hosts", "127.0.0.1 localhost # node-a")
        .file("/etc/cloud/cloud.cfg", "");
    let outcome = trial.apply().unwrap();
    assert_eq!(
        outcome.file("/etc/hosts"),
        Some("127.0.0.1 localhost # node-a\n10.0.0.5 node-a\n")
    );
    assert_eq!(
        outcome.undo(),
        ["sysctl -w net.ipv4.ip_forward=0", "hostname -- Old"]
    );
    assert!(outcome.has("write /etc/cloud/cloud.cfg.d/99-keyway.cfg"));
}

#[test]
fn a_second_apply_costs_one_round_trip() {
    let mut trial = fit();
    trial.carry_out(&trial.apply().unwrap());
    trial.machine.take_round_trips();
    assert_eq!(trial.check(), []);
    assert_eq!(trial.apply().unwrap().file("/etc/hosts"), None);
    assert_eq!(trial.machine.take_round_trips(), 1);
}

#[test]
fn swap_goes_off_for_good_and_other_fstab_lines_stay() {
    let mut trial = fit();
    assert!(
        !trial
            .apply()
            .unwrap()
            .lines()
            .iter()
            .any(|line| line.contains("swap"))
    );

    trial
        .machine
        .file(
            "/etc/fstab",
            "/dev/a / ext4 defaults 0 1\r\n/swap none\tswap sw 0 0\n/dev/b /swap xfs defaults",
        )
        .file("/proc/swaps", "Filename Type\n/swap file\n")
        .answer(
            "systemctl list-unit-files",
            "zramswap.service enabled enabled\n",
        );
    let outcome = trial.apply().unwrap();
    assert_eq!(
        outcome.file("/etc/fstab"),
        Some("/dev/a / ext4 defaults 0 1\r\n#/swap none\tswap sw 0 0\n/dev/b /swap xfs defaults")
    );
    assert!(
        outcome.has("run swapoff -a") && outcome.has("disable zramswap.service"),
        "{outcome:?}"
    );

    trial.context.settings = json!({ "keepSwap": true });
    assert_eq!(trial.apply().unwrap().file("/etc/fstab"), None);
}

#[test]
fn a_swap_unit_that_is_not_in_use_is_held_back_without_swapoff() {
    let mut trial = fit();
    trial.machine.answer(
        "systemctl list-unit-files",
        "var-swap.swap enabled enabled\n",
    );
    let outcome = trial.apply().unwrap();
    assert!(
        outcome.has("write /etc/systemd/system/swap.d/keyway.conf")
            && !outcome.has("run swapoff -a")
    );
}

#[test]
fn swap_units_are_held_back_after_a_try_that_got_no_further_than_the_ledger() {
    let mut trial = fit();
    trial
        .machine
        .answer("systemctl list-unit-files", "a.swap enabled\n");
    let first = trial.apply().unwrap();
    trial.context.facts.managed_paths = first.changes.files();
    assert_eq!(trial.apply().unwrap(), first);
}

#[test]
fn firewalld_is_judged_by_the_zone_of_the_internal_address() {
    let mut trial = fit();
    trial
        .machine
        .answer("firewall-cmd --list-all-zones", FIREWALLD)
        .answer("firewall-cmd --get-default-zone", "public\n");
    assert_eq!(causes(&trial), ["firewalld blocks 6443/tcp"]);
    assert!(
        !trial
            .apply()
            .unwrap()
            .lines()
            .iter()
            .any(|line| line.contains("firewall"))
    );

    trial.context.request.firewall = Firewall::Ignore;
    assert_eq!(trial.check(), []);

    trial.context.request.firewall = Firewall::Open;
    assert_eq!(trial.check(), []);
    let undo = trial.apply().unwrap().undo();
    assert_eq!(
        undo[1..],
        [
            "firewall-cmd --permanent --zone internal --remove-port=6443/tcp",
            "firewall-cmd --zone internal --remove-port=6443/tcp"
        ]
    );

    trial
        .machine
        .file("/usr/lib/firewalld/zones/internal.xml", "<zone>\n</zone>\n");
    let outcome = trial.apply().unwrap();
    assert_eq!(
        outcome.file("/etc/firewalld/zones/internal.xml"),
        Some("<zone>\n  <port port=\"6443\" protocol=\"tcp\"/>\n</zone>\n")
    );
}

#[test]
fn firewallds_default_zone_judges_a_node_that_no_zone_has() {
    let mut trial = fit();
    let unbound = FIREWALLD.replace("eth1", "");
    trial
        .machine
        .answer("firewall-cmd --list-all-zones", &unbound)
        .answer("firewall-cmd --get-default-zone", "public\n");
    assert_eq!(
        causes(&trial),
        ["firewalld blocks 2379/tcp, 2380/tcp, 10250/tcp"]
    );
}

#[test]
fn a_range_is_open_if_rules_share_it_and_denied_if_a_part_of_it_is() {
    let causes_with = |rules: [&str; 2]| {
        let mut trial = with_ufw(&rules.map(|rule| format!("{rule} IN Anywhere\n")).concat());
        let range = json!({ "first": 30000, "last": 65535, "protocol": "udp" });
        let exports = &mut trial.context.exports;
        exports.insert("distribution".into(), json!({ "ports": [range] }));
        causes(&trial)
    };
    assert_eq!(
        causes_with(["31000:65535/udp ALLOW", "1:30999/udp ALLOW"]),
        [""; 0]
    );
    assert_eq!(
        causes_with(["31001:65535/udp ALLOW", "1:30999/udp ALLOW"]),
        ["ufw blocks 30000-65535/udp"]
    );
    assert_eq!(
        causes_with(["29000:30100/udp DENY", "1:65535/udp ALLOW"]),
        ["ufw has a rule that denies 30000-65535/udp"]
    );
}

#[test]
fn ufw_rules_count_only_for_the_clusters_network() {
    let trial = with_ufw(
        "2379:2380/tcp  ALLOW IN  10.0.0.0/24\n6443 on eth0  ALLOW IN  Anywhere\n22,10250/tcp  ALLOW IN  192.0.2.0/24 # office\n",
    );
    assert_eq!(causes(&trial), ["ufw blocks 6443/tcp, 10250/tcp"]);
    assert_eq!(with_ufw("Anywhere  ALLOW IN  10.0.0.0/8\n").check(), []);
}

#[test]
fn opening_ufw_adds_only_what_is_closed() {
    let mut trial = with_ufw("2379:6443/tcp  ALLOW IN  Anywhere\n");
    trial.context.request.firewall = Firewall::Open;
    trial.context.request.cluster.pod_cidrs = vec!["10.244.0.0/16".into()];
    assert_eq!(
        trial.apply().unwrap().commands()[..3],
        [
            "ufw allow 10250/tcp",
            "ufw allow from 10.244.0.0/16",
            "ufw route allow from 10.244.0.0/16"
        ]
    );
}

#[test]
fn a_rule_that_denies_a_port_is_never_replaced() {
    let mut trial = with_ufw("10250/tcp  DENY IN  Anywhere\nAnywhere  ALLOW IN  10.0.0.0/8\n");
    trial.context.request.firewall = Firewall::Open;
    assert_eq!(causes(&trial), ["ufw has a rule that denies 10250/tcp"]);
    assert!(trial.apply().is_err());
}

#[test]
fn selinux_wants_its_policy_for_containers() {
    let mut trial = fit();
    trial.context.facts.selinux = true;
    assert_eq!(
        trial.resolve().unwrap().exports["packages"],
        json!([{ "rpm": "container-selinux" }])
    );
}
