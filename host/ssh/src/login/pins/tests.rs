use std::time::Duration;

use proptest::prelude::*;
use russh::keys::{
    PrivateKey,
    ssh_key::{
        certificate::{Builder, CertType},
        private::Ed25519Keypair,
    },
};

use super::*;

fn private(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

fn key(seed: u8) -> String {
    private(seed).public_key().to_openssh().unwrap()
}

/// The reason for refusing `presented`, or "accepted".
fn verdict(
    pin: &str,
    address: &str,
    port: u16,
    presented: impl Into<PublicKeyOrCertificate>,
) -> &'static str {
    let target = Target {
        address: address.into(),
        port,
        login: crate::Login::default(),
        host_keys: HostKeys::Pinned(pin.into()),
        timeout: Duration::ZERO,
        bastion: None,
    };
    let result = Pins::new(&target).and_then(|pins| pins.verify(&presented.into()));
    result.map_or_else(|error| error.reason(), |()| "accepted")
}

fn public(seed: u8) -> PublicKey {
    private(seed).public_key().clone()
}

#[test]
fn each_form_of_pin_accepts_its_key_and_no_other() {
    let (key, print) = (key(1), public(1).fingerprint(HashAlg::Sha256));
    let salt = vec![7; 20];
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt),
        b"[node.example]:2222",
    );
    let hashed = HostPatterns::HashedName {
        salt,
        hash: tag.as_ref().try_into().unwrap(),
    };
    for pin in [
        key.clone(),
        format!(
            "\u{feff}# ours\r\n\r\n  {} root@node\r\n",
            key.replace(' ', "\t")
        ),
        format!("{print}"),
        format!("256 {print} root@node (ED25519)"),
        format!("other,[node.example]:2222 {key}"),
        format!("node.example {key}"),
        format!("[*.EXAMPLE]:22?? {key}"),
        format!("{} {key}", hashed.to_string()),
        format!(
            "[node.example]:2222 {key}\nnode.example {0}\nother {0}",
            self::key(2)
        ),
    ] {
        assert_eq!(
            verdict(&pin, "Node.example", 2222, public(1)),
            "accepted",
            "{pin}"
        );
        assert_eq!(
            verdict(&pin, "Node.example", 2222, public(2)),
            "HostKeyChanged",
            "{pin}"
        );
    }
    assert_eq!(
        verdict(&format!("fd00::1 {key}"), "[fd00::1]", 22, public(1)),
        "accepted"
    );
}

#[test]
fn a_pin_that_says_nothing_about_the_machine_is_an_error() {
    let key = key(1);
    for pin in [
        String::new(),
        "SHA256:short".into(),
        format!("other {key}"),
        format!("*,!node {key}"),
        format!("[node]:2222 {key}"),
        format!("{key}\n@revoked node ssh-ed25519 broken"),
        format!("{key}{}", "\n".repeat(MAX_TEXT)),
    ] {
        assert_eq!(verdict(&pin, "node", 22, public(1)), "InvalidHostKeyPin");
    }
}

#[test]
fn a_revoked_key_is_refused_although_it_is_pinned() {
    let pin = format!("{0}\n@revoked * {0}", key(1));
    assert_eq!(verdict(&pin, "node", 22, public(1)), "HostKeyRefused");
}

#[test]
fn a_certificate_needs_the_right_authority_kind_name_and_time() {
    let certificate = |authority, kind, name: &str, until| {
        let mut builder = Builder::new([0; 16], public(1), 0, until).unwrap();
        builder
            .cert_type(kind)
            .unwrap()
            .valid_principal(name)
            .unwrap();
        builder.sign(&private(authority)).unwrap()
    };
    let (pin, later) = (format!("@cert-authority *.example {}", key(9)), 1 << 40);
    let good = certificate(9, CertType::Host, "node.example", later);
    assert_eq!(verdict(&pin, "node.example", 22, good.clone()), "accepted");
    assert_eq!(
        verdict(&pin, "node.example", 22, public(9)),
        "HostKeyChanged"
    );
    for bad in [
        certificate(8, CertType::Host, "node.example", later),
        certificate(9, CertType::User, "node.example", later),
        certificate(9, CertType::Host, "other.example", later),
        certificate(9, CertType::Host, "node.example", 1),
    ] {
        assert_eq!(verdict(&pin, "node.example", 22, bad), "HostKeyRefused");
    }
    for revoked in [1, 9] {
        let pin = format!("{pin}\n@revoked * {}", key(revoked));
        assert_eq!(
            verdict(&pin, "node.example", 22, good.clone()),
            "HostKeyRefused"
        );
    }
}

fn matches_by_definition(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'*', rest @ ..], _) => {
            (0..=name.len()).any(|skip| matches_by_definition(rest, &name[skip..]))
        }
        ([symbol, rest @ ..], [byte, name @ ..]) => {
            (*symbol == b'?' || symbol == byte) && matches_by_definition(rest, name)
        }
        _ => false,
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn wildcards_match_as_they_are_defined(pattern in "[ab*?]{0,6}", name in "[ab]{0,6}") {
        prop_assert_eq!(wildcard(&pattern, &name), matches_by_definition(pattern.as_bytes(), name.as_bytes()));
    }

    #[test]
    fn text_without_the_key_never_lets_it_in(
        pin in "(@revoked |@cert-authority |\\|1\\||SHA256:|ssh-ed25519 |AAAA|[* \n]|.){0,12}",
    ) {
        prop_assert_ne!(verdict(&pin, "node", 22, public(1)), "accepted");
    }
}
