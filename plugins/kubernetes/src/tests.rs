mod running;

use keyway_sdk::testing::Trial;
use keyway_sdk::{Change, json};

use crate::Kubernetes;

const USERS_RULES: &str = "*filter\n:INPUT ACCEPT [0:0]\n:CNI-PODMAN - [0:0]\n-A INPUT -p tcp --dport 22 -j ACCEPT\n-A INPUT -j CNI-PODMAN\n";

fn control_plane() -> Trial<Kubernetes> {
    let mut trial = Trial::default();
    trial.context.request.host.control_plane = true;
    trial.context.request.cluster.endpoint_host = "10.0.0.100".into();
    trial.context.exports.insert(
        "runtime".into(),
        json!({ "criSocket": "unix:///run/cri-dockerd.sock" }),
    );
    trial
}

#[test]
fn downloads_have_the_publishers_and_the_mirrors_paths() {
    let artifacts = control_plane().resolve().unwrap().artifacts;
    assert_eq!(
        artifacts[0].url,
        "https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubeadm"
    );
    assert_eq!(
        artifacts[0].mirror_path.as_deref(),
        Some("/kubernetes-release/release/v1.34.3/bin/linux/amd64/kubeadm")
    );
    assert_eq!(
        (&*artifacts[3].id, &*artifacts[3].version),
        ("kubecni", "v1.9.1")
    );
}

#[test]
fn the_images_are_those_that_kubeadm_lists() {
    let mut trial = control_plane();
    let mut images = trial.resolve().unwrap().images;
    images.sort();
    let listed = [
        "coredns/coredns:v1.12.1",
        "etcd:3.6.5-0",
        "kube-apiserver:v1.34.3",
        "kube-controller-manager:v1.34.3",
        "kube-proxy:v1.34.3",
        "kube-scheduler:v1.34.3",
        "pause:3.10.1",
    ];
    assert_eq!(
        images,
        listed.map(|image| format!("registry.k8s.io/{image}"))
    );

    trial.context.request.kubernetes_version = "v1.33.4".into();
    trial.context.request.registry.private_registry = Some("reg:5000".into());
    trial.context.request.registry.namespace_override = Some("k8s".into());
    let resolution = trial.resolve().unwrap();
    assert_eq!(resolution.exports["pauseImage"], "reg:5000/k8s/pause:3.10");
    assert!(
        resolution
            .images
            .contains(&"reg:5000/k8s/coredns:v1.12.0".into())
    );
}

#[test]
fn an_image_that_only_kubeadm_knows_of_is_named_before_the_bootstrap_data_runs() {
    let mut trial = control_plane();
    trial.context.image_archives = vec!["images".into()];
    trial.context.round = 1;
    trial
        .machine
        .answer("/usr/local/bin/kubeadm", "r/pause:3.10\nr/etcd:3.6.9-0\n")
        .answer(
            "/usr/local/bin/crictl",
            r#"["r/pause:3.10", "r/etcd:3.6.9-01"]"#,
        );
    let problem = trial.apply().err().unwrap();
    assert!(
        problem.remedy.ends_with("adding `--image r/etcd:3.6.9-0`"),
        "{problem:?}"
    );

    trial
        .context
        .request
        .versions
        .insert("etcd".into(), "3.6.9-01".into());
    assert!(trial.apply().is_ok());
}

#[test]
fn kubelet_is_told_who_it_is_and_waits_for_kubeadm() {
    let outcome = control_plane().apply().unwrap();
    let drop_in = outcome
        .file("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf")
        .unwrap();
    assert!(drop_in.ends_with(" --hostname-override=node-a --node-ip=10.0.0.5 --provider-id=kk:///demo/node-a $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n"), "{drop_in}");
    assert!(outcome.has("enable kubelet.service") && outcome.has("reserve /var/lib/etcd"));
}

#[test]
fn all_problems_are_reported_at_once_unless_the_machine_is_ours() {
    let mut trial = control_plane();
    assert_eq!(trial.check(), []);
    trial.context.request.kubernetes_version = "v1.35.0".into();
    let facts = &mut trial.context.facts;
    (
        facts.cpus,
        facts.memory_bytes,
        facts.cgroup_version,
        facts.listening_ports,
    ) = (1, 1 << 30, 1, vec![22, 6443]);
    trial
        .machine
        .answer("systemctl is-active", "inactive\nactive\n")
        .answer("stat", "/var/lib/etcd/member\n");
    let problems = trial.check();
    let expected = [
        "2 cores",
        "1024 MiB",
        "cgroup v1",
        "in use: 6443",
        "k3s.service",
        "another etcd",
    ];
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, part) in problems.iter().zip(expected) {
        assert!(problem.cause.contains(part), "{problem}");
    }
    trial.context.settings = json!({ "skipChecks": ["cpu", "memory", "cgroups", "ports", "etcd"] });
    assert_eq!(trial.check().len(), 1);
    trial.context.progress.claimed = true;
    assert_eq!(trial.check(), []);
}

#[test]
fn a_bare_machine_is_asked_once_in_the_check_and_once_in_the_install() {
    let mut trial = control_plane();
    trial.machine.answer("iptables-nft-save", "");
    assert_eq!(trial.check(), []);
    trial.apply().unwrap();
    assert_eq!(trial.machine.take_round_trips(), 2);
    assert_eq!(trial.machine.take_requests().len(), 12);
}

#[test]
fn an_earlier_join_is_refused_and_another_runtime_is_named() {
    let mut trial = control_plane();
    let found = "/etc/kubernetes/kubelet.conf\n/run/crio/crio.sock\n/run/cri-dockerd.sock\n";
    trial.machine.answer("stat", found);
    assert!(trial.check()[0].cause.contains("joined a cluster before"));
    std::assert_matches!(&trial.machine.logged()[..], [only] if only.contains("at /run/crio/"));
}

#[test]
fn reset_runs_kubeadm_only_where_it_is_and_asks_no_server() {
    let mut trial = control_plane();
    assert_eq!(trial.reset().unwrap().lines(), [""; 0]);
    trial.carry_out(&trial.apply().unwrap());
    trial.context.progress.bootstrapped = true;
    assert_eq!(
        trial.reset().unwrap().commands(),
        ["systemctl stop kubepods.slice"]
    );
    trial.machine.answer("/usr/local/bin/kubeadm version", "");
    let spares_etcd = &trial.reset().unwrap().commands()[0];
    assert!(spares_etcd.ends_with("--skip-phases=remove-etcd-member"));
    trial
        .machine
        .file("/etc/kubernetes/manifests/etcd.yaml", "");
    assert_eq!(
        trial.reset().unwrap().commands()[0],
        "/usr/local/bin/kubeadm reset --force --kubeconfig /nonexistent --cri-socket=unix:///run/cri-dockerd.sock"
    );
}

#[test]
fn reset_clears_the_clusters_network_and_nothing_of_the_users() {
    let mut trial = control_plane();
    trial
        .machine
        .answer("ip netns list", "cni-users (id: 0)\n")
        .answer("iptables-nft-save", USERS_RULES);
    trial.carry_out(&trial.apply().unwrap());
    trial.machine
        .answer("ip -o link", "2: eth0: <UP>\n3: cni0: <UP>\n4: cali12@if3: <UP>\n5: br0: <UP>\n")
        .answer("ip netns list", "cni-users (id: 0)\ncni-pod\nblue\n")
        .answer("ip -o address", "2: eth0 inet 10.0.0.5/24 scope global\n2: eth0 inet 10.0.0.100/32 scope global\n")
        .answer("nft list tables", "table ip filter\ntable ip kube-proxy\n")
        .answer("iptables-nft-save", &format!("{USERS_RULES}:KUBE-A - [0:0]\n-A INPUT -m comment --comment \"a b\" -j KUBE-A\n-A KUBE-A -j DROP\n"));
    let outcome = trial.reset().unwrap();
    assert_eq!(
        outcome.commands(),
        [
            "ip address flush dev eth0 to 10.0.0.100/32",
            "iptables-nft-restore --noflush --wait",
            "ip link delete dev cni0",
            "ip link delete dev cali12",
            "ip netns delete cni-pod",
            "nft delete table ip kube-proxy",
        ]
    );
    let Change::Run { command, .. } = &outcome.changes.as_slice()[1] else {
        panic!("{outcome:?}")
    };
    assert_eq!(
        str::from_utf8(&command.stdin).unwrap(),
        "*filter\n-D INPUT -m comment --comment \"a b\" -j KUBE-A\n-F KUBE-A\n-X KUBE-A\nCOMMIT\n"
    );

    trial
        .machine
        .answer("systemctl is-active keepalived", "active\n");
    assert!(
        !trial
            .reset()
            .unwrap()
            .commands()
            .concat()
            .contains("address")
    );
}
