use keyway_sdk::model::{PackageSource, Proxy};
use keyway_sdk::packages::RECORD;
use keyway_sdk::testing::Trial;
use keyway_sdk::{Output, json, strings};

use crate::Deb;

const INSTALLED: &str =
    "iptables\tinstalled\t1.8\tebtables (= 2)\t,libc6 (>= 2)\nlibwrap0\tconfig-files\t7\t\t,\n";

fn wanting(packages: &[&str]) -> Trial<Deb> {
    let mut trial = Trial::default();
    trial.context.exports.insert(
        "distribution".into(),
        json!({ "packages": [{ "deb": "iptables" }, { "rpm": "other" }] }),
    );
    trial.context.request.repository.packages = Some(strings(packages));
    trial.machine
        .answer("dpkg-query", INSTALLED)
        .answer("date", "1000000\n")
        .answer("stat", "999000\n")
        .answer("apt-get --simulate", "Inst libc6 [2.35] (2.36 Debian)\nInst libwrap0 (7 Debian)\nInst socat (1.7 Debian)\nConf socat (1.7)\n");
    trial
}

fn verbs(trial: &Trial<Deb>) -> Vec<String> {
    let commands = trial.apply().unwrap().commands();
    commands
        .iter()
        .map(|command| command.split(" -").next().unwrap().into())
        .collect()
}

#[test]
fn with_nothing_missing_it_costs_one_query_and_no_change() {
    let trial = wanting(&["ebtables", "iptables=1.8"]);
    assert_eq!(trial.apply().unwrap().lines(), [""; 0]);
    assert_eq!(trial.machine.take_round_trips(), 1);
}

#[test]
fn the_usual_packages_come_only_with_iso() {
    let mut trial = wanting(&[]);
    trial.context.request.repository.packages = None;
    assert_eq!(verbs(&trial), [""; 0]);
    trial.context.request.repository.iso = Some("none".into());
    assert_eq!(
        verbs(&trial),
        ["apt-get install socat conntrack ipset chrony ipvsadm"]
    );
}

#[test]
fn all_that_an_install_adds_is_recorded_first() {
    let outcome = wanting(&["socat"]).apply().unwrap();
    assert_eq!(outcome.file(RECORD), Some("returned libwrap0\nnew socat\n"));
    assert!(
        outcome
            .lines()
            .last()
            .unwrap()
            .starts_with("run apt-get install socat ")
    );
}

#[test]
fn a_stale_or_absent_index_is_refreshed_once() {
    let mut trial = wanting(&["socat"]);
    trial.machine.answer("stat", "5\n");
    assert_eq!(verbs(&trial), ["apt-get update"]);

    trial.machine.answer("stat", "999000\n").fail(
        "apt-get --simulate",
        100,
        "E: Unable to locate package socat\n",
    );
    assert!(trial.apply().unwrap().has("again"));
    trial.context.round = 1;
    assert_eq!(
        trial.apply().unwrap_err().cause,
        "apt cannot install socat: E: Unable to locate package socat"
    );
}

#[test]
fn only_update_refreshes_the_machines_own_index() {
    let mut trial = wanting(&["socat"]);
    trial.machine.answer("stat", "5\n");
    for (update, round) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        (trial.context.request.repository.update, trial.context.round) = (update, round);
        assert_eq!(
            trial.apply().unwrap().commands()[0].contains("Dir::State::Lists"),
            !update
        );
    }
}

#[test]
fn a_held_lock_is_reported_once_and_waited_for() {
    let mut trial = wanting(&["socat"]);
    let held = Output {
        stdout: "cron 3 /run/crond.pid\nunattended-upgr 42 /var/lib/apt/lists/lock\n".into(),
        ..Output::default()
    };
    trial
        .machine
        .answers("lslocks", [held.clone(), held.clone(), Output::default()]);
    assert_eq!(verbs(&trial), ["apt-get install socat"]);
    assert_eq!(
        trial.machine.logged(),
        [
            "waiting for the package lock: unattended-upgr (process 42) holds /var/lib/apt/lists/lock"
        ]
    );

    trial.machine.answers("lslocks", [held]);
    assert!(trial.apply().unwrap_err().retry);
}

#[test]
fn an_iso_is_mounted_for_the_install_only() {
    let mut trial = wanting(&["socat"]);
    trial.context.request.repository.iso = Some("auto".into());
    let iso = &trial.resolve().unwrap().artifacts[0];
    assert!(iso.url.ends_with("/v2.2.2/debian12-debs-amd64.iso"));
    assert_eq!(
        (&*iso.id, &*iso.version, iso.checksum_file.as_deref()),
        ("debian", "12", Some("debian12-debs.iso.sha256sum.txt"))
    );
    assert_eq!(verbs(&trial), ["mount", "apt-get update"]);
    trial.context.round = 1;
    assert_eq!(
        verbs(&trial),
        [
            "apt-get install socat",
            "umount /var/lib/keyway-packages/iso"
        ]
    );
}

#[test]
fn the_proxys_login_is_only_in_a_secret_file() {
    let mut trial = wanting(&["socat"]);
    trial.context.request.proxy = Some(Proxy::default());
    trial
        .machine
        .set_secret("proxy", json!({ "httpProxy": "http://u:p\"w@proxy:3128" }));
    let outcome = trial.apply().unwrap();
    assert!(outcome.has("write secret /var/lib/keyway-packages/proxy.conf"));
    assert_eq!(
        outcome.file("/var/lib/keyway-packages/proxy.conf"),
        Some("Acquire::http::Proxy \"http://u:p%22w@proxy:3128\";\n")
    );
    assert!(!outcome.commands().concat().contains("@proxy"));
}

#[test]
fn a_source_is_bound_to_its_key_and_cannot_add_fields() {
    let source = PackageSource {
        name: "site".into(),
        url: "https://packages.example/apt".into(),
        key: "-----BEGIN PGP PUBLIC KEY BLOCK-----".into(),
        suites: strings(&["stable"]),
        components: Vec::new(),
    };
    let mut trial = wanting(&[]);
    trial.context.request.repository.sources = vec![source.clone()];
    let outcome = trial.apply().unwrap();
    assert!(
        outcome
            .file("/etc/apt/sources.list.d/keyway-site.sources")
            .unwrap()
            .contains("Signed-By: /etc/apt/keyrings/keyway-site.asc\n")
    );

    for bad in [
        PackageSource {
            url: "https://a/\nTrusted: yes".into(),
            ..source.clone()
        },
        PackageSource {
            name: "../x".into(),
            ..source.clone()
        },
        PackageSource {
            key: String::new(),
            ..source
        },
    ] {
        trial.context.request.repository.sources = vec![bad];
        assert!(trial.resolve().is_err());
    }
}

#[test]
fn a_name_that_apt_would_take_as_an_order_is_refused() {
    for name in ["--purge", "openssh-server-", "a b", "?essential", ""] {
        assert!(wanting(&[name]).resolve().is_err(), "{name}");
    }
}

#[test]
fn reset_removes_what_arrived_and_nobody_else_needs() {
    let mut trial = wanting(&[]);
    assert_eq!(trial.reset().unwrap().lines(), [""; 0]);

    let database = [
        "socat\thalf-configured\t1\t\t,libwrap0",
        "libwrap0\tinstalled\t1\t\t,",
        "ipset\tinstalled\t1\tsets\t,libipset (>= 7)",
        "libipset\tinstalled\t1\t\t,",
        "users\tinstalled\t1\t\t,sets:any, socat | netcat",
        "netcat\tinstalled\t1\t\t,",
    ];
    trial.machine.answer("dpkg-query", &database.join("\n"));
    trial.machine.file(
        RECORD,
        "returned libwrap0\nnew socat\nnew libipset\nnew ipset\nnew never-arrived\n",
    );
    assert_eq!(
        trial.reset().unwrap().commands(),
        [
            "dpkg --remove --force-remove-reinstreq libwrap0 socat",
            "dpkg --purge --force-remove-reinstreq socat"
        ]
    );
    assert_eq!(
        trial.machine.logged(),
        ["keeping ipset, libipset, which packages installed since need"]
    );
}
