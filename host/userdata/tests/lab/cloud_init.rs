use anyhow::Result;
use keyway_lab::{Host, Lab};

use crate::Run;
use crate::common::{base64, gzip};

/// What the documents can affect. cloud-init heads its sudoers file with its version and the time.
const FACTS: &str = r#"
paths='/etc/compare /etc/issue /etc/hostname /etc/timezone /etc/localtime /etc/fstab /etc/sudoers.d/90*
    /home /srv'
find $paths -printf '%p %y %m %u:%g %l\n' | sort
find $paths -type f ! -path '/etc/sudoers.d/*' -exec sha256sum {} + | sort -k2
cat /etc/passwd /etc/shadow /etc/group /etc/fstab /etc/compare/order /etc/compare/words
grep -v '^# Created by\|^$' /etc/sudoers.d/90-cloud-init-users
findmnt --noheadings /srv/compare
uname -n
"#;

const PACKAGES: [&str; 3] = ["cloud-init", "ca-certificates", "tzdata"];

fn run_cloud_init(host: &Host, document: &str) -> Result<()> {
    host.write("/etc/cloud/cloud.cfg", include_str!("documents/cloud.cfg"))?;
    let seed = "/var/lib/cloud/seed/nocloud";
    host.write(
        &format!("{seed}/meta-data"),
        "instance-id: machine-7\nlocal-hostname: node-one\n",
    )?;
    host.write(&format!("{seed}/user-data"), document)?;
    host.sh("cloud-init init --local; cloud-init init
             cloud-init modules --mode config; cloud-init modules --mode final")?;
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_document_has_the_same_effect_as_under_cloud_init_and_is_undone() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts_with(&["theirs", "ours"], &PACKAGES)?;
    let (theirs, ours) = (&hosts[0], &hosts[1]);
    for host in &hosts {
        host.sh("useradd -m -p '$6$salt$veteran' veteran")?;
    }
    let document = include_str!("documents/everything.yaml");
    let document = document.replace("PACKED", &base64(gzip("packed\n")));
    run_cloud_init(theirs, &document)?;
    let run = Run::succeed(ours, &document)?;

    let (expected, found) = (theirs.sh(FACTS)?, ours.sh(FACTS)?);
    assert!(
        expected.contains("/etc/compare/deferred f 644 ann:staff"),
        "{expected}"
    );
    assert!(
        expected == found,
        "cloud-init:\n{expected}\n\nKeyway:\n{found}"
    );

    ours.sh("rm /etc/compare/order /etc/compare/words")?;
    run.reset(&["/etc/compare"])?;
    assert_eq!(ours.sh("uname -n")?, "ours");
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_ca_certificate_is_trusted_until_the_reset() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host_with("node", &PACKAGES)?;
    let certificate = host.sh(
        "openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=test | tee /run/ca.pem",
    )?;
    let document = serde_json::json!({ "ca_certs": { "trusted": [certificate] } });
    let run = Run::succeed(&host, &format!("#cloud-config\n{document}"))?;
    host.sh("openssl verify /run/ca.pem")?;
    run.reset(&[])?;
    assert!(host.sh("openssl verify /run/ca.pem").is_err());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn ntp_goes_to_the_client_that_the_machine_has() -> Result<()> {
    let document = "#cloud-config
write_files: [{path: /etc/first}]
ntp: {enabled: true, servers: [127.0.0.9]}";
    let lab = Lab::new()?;
    let bare = lab.host("bare")?;
    let run = Run::new(&bare, document)?;
    assert!(
        !run.succeeded && run.log.contains("install chrony"),
        "{}",
        run.log
    );
    bare.sh("test ! -e /etc/first")?;
    run.reset(&[])?;

    let host = lab.host_with("chrony", &["chrony"])?;
    // A lab host may not set the clock, so chrony only measures.
    host.write(
        "/etc/systemd/system/chrony.service.d/lab.conf",
        "[Unit]\nConditionCapability=",
    )?;
    host.write("/etc/default/chrony", "DAEMON_OPTS=-x")?;
    let run = Run::succeed(&host, document)?;
    let sources = host.sh("chronyc -n -c sources | cut -d, -f3")?;
    assert_eq!(sources, "127.0.0.9");
    run.reset(&["/var/lib/chrony"])?;

    // It will not run in a container, so only its configuration can be seen.
    let host = lab.host_with("timesyncd", &["systemd-timesyncd"])?;
    let run = Run::succeed(&host, document)?;
    host.sh("systemd-analyze cat-config systemd/timesyncd.conf | grep -x NTP=127.0.0.9")?;
    run.reset(&[])
}
