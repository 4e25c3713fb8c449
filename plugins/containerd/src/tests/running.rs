//! Upgrades and new settings, on a node that runs.

use super::*;

const PROGRAM: &str = "install /usr/local/bin/containerd";
const CAPKK: &str = r#"version = 2
root = "/data"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "theirs/pause:3.7"
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]
endpoint = ["https://registry-1.docker.io"]
[plugins."io.containerd.grpc.v1.cri".registry.configs."site".auth]
username = "theirs"
"#;

fn runs(trial: &mut Trial<Containerd>, version: &str) {
    let answer = format!("containerd github.com/containerd/containerd v{version} abc");
    trial.machine.answer("containerd --version", &answer);
    trial.context.progress.bootstrapped = true;
}

fn adopted() -> Trial<Containerd> {
    let mut trial = installing(Some("1.6.4"));
    runs(&mut trial, "1.7.2");
    trial.context.progress.adopted = true;
    trial.machine.file(CONFIG, CAPKK);
    trial
}

fn log_in(trial: &mut Trial<Containerd>, registry: &str) {
    trial.context.request.registry.private_registry = Some(registry.into());
    let login = json!({ "username": "ours", "password": "word" });
    trial.machine.set_secret("registry", login);
}

#[test]
fn a_reconfiguration_with_nothing_new_writes_the_same_configuration() {
    for version in ["1.6.20", "1.7.24", "2.0.11", "2.2.10", "2.3.4"] {
        let mut trial = installing(Some(version));
        let cri =
            json!({ "restrict_oom_score_adj": true, "registry": { "headers": { "a": ["b"] } } });
        trial.context.settings =
            json!({ "config": { "root": "/data", "plugins": { "cri": cri } } });
        log_in(&mut trial, "private:5000");
        let installed = trial.apply().unwrap();
        trial.carry_out(&installed);
        let again = trial.reconfigure(trial.context.clone()).unwrap();
        assert_eq!(again.file(CONFIG), installed.file(CONFIG), "{version}");
    }
}

#[test]
fn what_is_no_longer_asked_for_goes_and_the_users_login_stays() {
    let mut trial = adopted();
    log_in(&mut trial, "old");
    trial.context.request.proxy = Some(Proxy::default());
    trial.carry_out(&trial.reconfigure(trial.context.clone()).unwrap());
    let previous = trial.context.clone();
    log_in(&mut trial, "new");
    trial.context.request.proxy = None;

    let outcome = trial.reconfigure(previous).unwrap();
    for stale in [
        "/etc/containerd/certs.d/old/hosts.toml",
        "/etc/containerd/proxy.env",
        "/etc/systemd/system/containerd.service.d/keyway-proxy.conf",
    ] {
        assert!(outcome.has(&format!("remove {stale}")), "{outcome:?}");
    }
    let cri = &toml(&outcome, CONFIG)["plugins"][OLD];
    let logins = cri["registry"]["configs"].as_object().unwrap();
    assert!(logins.keys().eq(["new", "site"]), "{logins:?}");
    assert_eq!(cri["sandbox_image"], "theirs/pause:3.7");
    assert!(
        !outcome
            .lines()
            .iter()
            .any(|line| line.starts_with("install"))
    );
}

#[test]
fn an_adopted_containerd_is_left_alone_until_another_version_is_named() {
    let mut trial = adopted();
    let previous = trial.context.clone();
    trial.context.request.kubernetes_version = "v1.35.0".into();
    assert_eq!(trial.upgrade(previous.clone()).unwrap().lines(), [""; 0]);

    trial.context.request.container_manager.version = Some("2.2.10".into());
    let outcome = trial.upgrade(previous).unwrap();
    assert!(outcome.has(PROGRAM) && !outcome.has("install /usr/local/bin/crictl"));
    let config = toml(&outcome, CONFIG);
    assert_eq!(
        (&config["version"], &config["root"]),
        (&json!(3), &json!("/data"))
    );
    assert_eq!(config["plugins"][IMAGES]["registry"].get("mirrors"), None);
}

#[test]
fn ours_may_go_back_a_patch_but_not_a_release_line() {
    let mut trial = installing(Some("2.2.10"));
    trial.carry_out(&trial.apply().unwrap());
    runs(&mut trial, "2.2.10");
    let previous = trial.context.clone();
    trial.context.request.container_manager.version = Some("2.2.7".into());
    assert!(trial.upgrade(previous.clone()).unwrap().has(PROGRAM));
    trial.context.request.container_manager.version = Some("2.1.9".into());
    assert!(
        trial
            .upgrade(previous)
            .unwrap_err()
            .cause
            .contains("may not read")
    );
}

#[test]
fn an_upgrade_keeps_what_was_added_on_the_machine_and_drops_a_withdrawn_setting() {
    let mut trial = installing(Some("1.7.24"));
    trial.context.settings = json!({ "config": { "root": "/mistake" } });
    let installed = trial.apply().unwrap();
    trial.carry_out(&installed);
    let gpu = format!("[plugins.\"{OLD}\".containerd.runtimes.gpu]\nruntime_type = \"x\"\n");
    trial
        .machine
        .file(CONFIG, installed.file(CONFIG).unwrap().to_owned() + &gpu);

    trial.context.settings = Value::Null;
    trial.context.request.container_manager.version = Some("2.2.10".into());
    let upgraded = toml(&trial.upgrade(trial.context.clone()).unwrap(), CONFIG);
    let mut fresh = toml(&trial.apply().unwrap(), CONFIG);
    fresh["plugins"][RUNTIME]["containerd"]["runtimes"]["gpu"] = json!({ "runtime_type": "x" });
    assert_eq!(upgraded, fresh);
}
