use keyway_sdk::model::Proxy;
use keyway_sdk::packages::RECORD;
use keyway_sdk::testing::Trial;
use keyway_sdk::{Output, json, strings};

use crate::Rpm;

const TABLE: &str = "\
Dependencies resolved.
 Package           Arch      Version   Repository   Size
Installing:
 socat             x86_64    1.7-5     base        300 k
     replacing  old-socat.x86_64 1.0-1
Upgrading:
 glibc             x86_64    2.34-9    base          2 M
Installing dependencies:
 a-library-with-a-very-long-name
                   noarch    1-1       base         10 k

Transaction Summary
Install  2 Packages
";

fn wanting_socat() -> Trial<Rpm> {
    let mut trial = Trial::default();
    trial.context.request.repository.packages = Some(strings(&["socat", "iptables"]));
    let declined = Output {
        status: 1,
        stdout: TABLE.into(),
        stderr: "Operation aborted.".into(),
    };
    trial
        .machine
        .fail("rpm --query", 1, "")
        .answer(
            "rpm --query --queryformat %{NAME}.%{ARCH}\\n --whatprovides iptables",
            "iptables-nft.x86_64\n",
        )
        .answer("rpm --query --all", "glibc.x86_64\ngpg-pubkey-aa-1\n")
        .answer("date", "1000\n")
        .answer("dnf --help", "")
        .answers("dnf --assumeno", [declined]);
    trial
}

#[test]
fn a_provided_package_costs_one_query_and_no_change() {
    let mut trial = wanting_socat();
    trial.context.request.repository.packages = Some(strings(&["iptables"]));
    assert_eq!(trial.apply().unwrap().lines(), [""; 0]);
    assert_eq!(trial.machine.take_requests().len(), 1);
}

#[test]
fn reset_erases_the_packages_and_keys_that_the_install_brought() {
    let mut trial = wanting_socat();
    assert_eq!(
        trial.apply().unwrap().commands(),
        ["dnf makecache --assumeyes --setopt=install_weak_deps=False"]
    );
    trial.context.round = 1;
    let outcome = trial.apply().unwrap();
    assert_eq!(
        outcome.commands(),
        ["dnf install --assumeyes --setopt=install_weak_deps=False socat"]
    );
    trial.carry_out(&outcome);

    let installed = "glibc.x86_64\ngpg-pubkey-aa-1\ngpg-pubkey-bb-1\nsocat.x86_64\na-library-with-a-very-long-name.noarch\n";
    trial.machine.answer("rpm --query --all", installed);
    trial.context.round = 2;
    trial.carry_out(&trial.apply().unwrap());

    trial.machine.answer(
        "rpm --query --all",
        &format!("{installed}gpg-pubkey-users-1\nvim.x86_64\n"),
    );
    assert_eq!(
        trial.reset().unwrap().commands(),
        ["rpm --erase socat.x86_64 a-library-with-a-very-long-name.noarch gpg-pubkey-bb-1"]
    );
}

#[test]
fn reset_after_a_failed_install_erases_only_what_arrived() {
    let mut trial = wanting_socat();
    trial
        .machine
        .file(RECORD, "added socat.x86_64\ninstalling \n");
    assert_eq!(
        trial.reset().unwrap().commands(),
        ["rpm --erase gpg-pubkey-aa-1"]
    );
}

#[test]
fn a_package_that_the_user_has_come_to_need_stays() {
    let mut trial = wanting_socat();
    let needed = Output {
        status: 1,
        stderr:
            "error: Failed dependencies:\n\tlibx.so.1()(64bit) is needed by (installed) app-1\n"
                .into(),
        ..Output::default()
    };
    trial
        .machine
        .file(RECORD, "added socat.x86_64 libx.x86_64\n")
        .answer(
            "rpm --query --all",
            "socat.x86_64\nlibx.x86_64\napp.x86_64\n",
        )
        .answer(
            "rpm --query --queryformat %{NAME}.%{ARCH}\\n --whatprovides libx.so.1()(64bit)",
            "libx.x86_64\n",
        )
        .answers("rpm --erase --test", [needed, Output::default()]);
    assert_eq!(
        trial.reset().unwrap().commands(),
        ["rpm --erase socat.x86_64"]
    );
}

#[test]
fn yum_serves_where_there_is_no_dnf_and_may_not_skip_a_package() {
    let mut trial = wanting_socat();
    trial.context.request.repository.update = true;
    trial
        .machine
        .fail("dnf --help", Output::NOT_FOUND, "")
        .answer(
            "yum --assumeno",
            &format!("No package socat available.\n{TABLE}"),
        );
    assert_eq!(
        trial.apply().unwrap().commands(),
        ["yum clean expire-cache", "yum makecache --assumeyes"]
    );
    trial.context.round = 1;
    assert_eq!(
        trial.apply().unwrap_err().cause,
        "yum cannot install socat: No package socat available."
    );
}

#[test]
fn the_proxy_joins_the_machines_own_settings_in_a_secret_file() {
    let mut trial = wanting_socat();
    trial.context.request.proxy = Some(Proxy::default());
    trial.machine.file(
        "/etc/dnf/dnf.conf",
        "[main]\nexclude=kernel*\nproxy=http://old\n",
    );
    trial
        .machine
        .set_secret("proxy", json!({ "httpProxy": "http://u:$pw@proxy" }));
    let outcome = trial.apply().unwrap();
    assert!(outcome.has("write secret /var/lib/keyway-packages/proxy.conf"));
    assert_eq!(
        outcome.file("/var/lib/keyway-packages/proxy.conf"),
        Some("[main]\nproxy=http://u:%24pw@proxy\nexclude=kernel*\n")
    );
}
