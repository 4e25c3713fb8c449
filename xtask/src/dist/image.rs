//! The controller's image, as an archive in the OCI layout. It has no base image.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_lab::sha256;
use serde_json::{Value, json};

use super::archive::{self, Entry};
use super::program::Program;
use super::{Files, VERSION, read};

/// The user that the Deployments name too.
const USER: &str = "65532:65532";
/// Where Cluster API's Tiltfile looks for any provider's program.
const PROGRAM: &str = "manager";
const PEM_LINE_BYTES: usize = 48;

/// Checks the value of `--image`.
pub fn name(text: &str) -> Result<String, &'static str> {
    let is_made_of = |part: &str, marks: &str| {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || marks.contains(c);
        !part.is_empty() && part.chars().all(fits)
    };
    let is_valid = text.split_once('/').is_some_and(|(registry, path)| {
        is_made_of(registry, ".-:")
            && (registry == "localhost" || registry.contains(['.', ':']))
            && path.split('/').all(|part| is_made_of(part, "._-"))
    });
    is_valid
        .then(|| text.to_owned())
        .ok_or("give a name in lower case, with a registry and no tag: registry.example.com/keyway")
}

/// One image for all the programs' architectures, tagged with the version.
pub fn archive(name: &str, programs: &[Program]) -> Result<Vec<u8>> {
    let mut layout = Layout::default();
    let manifests = programs.iter().map(|program| layout.add_image(program));
    let manifests: Vec<_> = manifests.collect::<Result<_>>()?;
    let mut image = layout.add("index.v1+json", index(&manifests))?;
    image["annotations"] = json!({
        "io.containerd.image.name": format!("{name}:{VERSION}"),
        "org.opencontainers.image.ref.name": VERSION,
    });
    let index = index(&[image]);
    let mut entries = vec![
        Entry::text("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#),
        Entry::text("index.json", &index),
    ];
    entries.extend(layout.0.iter().map(|(path, blob)| Entry::text(path, blob)));
    Ok(archive::tar(&entries)?)
}

#[derive(Default)]
struct Layout(Files);

impl Layout {
    /// Keeps a blob, and gives its descriptor.
    fn add(&mut self, kind: &str, blob: Vec<u8>) -> Result<Value> {
        let (hash, size) = (sha256(blob.as_slice())?, blob.len());
        self.0.insert(format!("blobs/sha256/{hash}"), blob);
        Ok(json!({"mediaType": media_type(kind), "digest": format!("sha256:{hash}"), "size": size}))
    }

    fn add_image(&mut self, program: &Program) -> Result<Value> {
        let layer = layer(program)?;
        let labels = json!({
            "org.opencontainers.image.title": "Keyway",
            "org.opencontainers.image.version": VERSION,
            "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
        });
        let config = json!({
            "os": "linux",
            "architecture": program.arch,
            "config": {"User": USER, "Entrypoint": [format!("/{PROGRAM}")], "Labels": labels},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(layer.as_slice())?)]},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": media_type("manifest.v1+json"),
            "config": self.add("config.v1+json", config.to_string().into())?,
            "layers": [self.add("layer.v1.tar+gzip", archive::gzip(&layer)?)?],
        });
        let mut descriptor = self.add("manifest.v1+json", manifest.to_string().into())?;
        descriptor["platform"] = json!({"os": "linux", "architecture": program.arch});
        Ok(descriptor)
    }
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn index(manifests: &[Value]) -> Vec<u8> {
    json!({"schemaVersion": 2, "mediaType": media_type("index.v1+json"), "manifests": manifests})
        .to_string()
        .into()
}

fn layer(program: &Program) -> Result<Vec<u8>> {
    let (authorities, licence) = (authorities(), read(&crate::root().join("LICENSE"))?);
    let mut entries = vec![
        Entry::program(PROGRAM, &program.content),
        Entry::text("LICENSE", &licence),
        Entry::text("etc/nsswitch.conf", b"hosts: files dns\n"),
        Entry::text("etc/ssl/certs/ca-certificates.crt", authorities.as_bytes()),
    ];
    let libraries = program.libraries.iter();
    entries.extend(libraries.map(|(path, content)| Entry::program(path, content)));
    Ok(archive::tar(&entries)?)
}

/// Mozilla's list. The building machine's own may hold authorities that only it should trust.
fn authorities() -> String {
    let mut pem = String::new();
    for certificate in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(PEM_LINE_BYTES) {
            pem += &(BASE64_STANDARD.encode(line) + "\n");
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_name_needs_a_registry_and_has_no_tag() {
        for good in ["localhost/keyway", "192.0.2.1:5000/a/b", "example.com/a_b"] {
            assert_eq!(name(good).as_deref(), Ok(good));
        }
        for bad in ["keyway", "a/b", "a.b/", "a.b/c:v1", "a.b/C", "a.b/c}", "/c"] {
            assert!(name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn each_architecture_gets_an_image_of_its_own_and_always_the_same() {
        let programs = ["amd64", "arm64"].map(|arch| Program {
            arch,
            content: arch.into(),
            libraries: Vec::new(),
        });
        let bytes = archive("localhost/keyway", &programs).unwrap();
        assert!(bytes == archive("localhost/keyway", &programs).unwrap());

        let file = |archive: &mut dyn Read, path: &str| {
            let mut archive = tar::Archive::new(archive);
            let mut entries = archive.entries().unwrap().map(Result::unwrap);
            let entry = entries.find(|entry| *entry.path_bytes() == *path.as_bytes());
            let mut content = Vec::new();
            entry.unwrap().read_to_end(&mut content).unwrap();
            content
        };
        let blob = |descriptor: &Value| {
            let digest = descriptor["digest"].as_str().unwrap().replace(':', "/");
            file(&mut bytes.as_slice(), &format!("blobs/{digest}"))
        };
        let parse = |json: Vec<u8>| serde_json::from_slice::<Value>(&json).unwrap();
        let top = parse(file(&mut bytes.as_slice(), "index.json"));
        let index = parse(blob(&top["manifests"][0]));
        for (place, Program { arch, content, .. }) in programs.iter().enumerate() {
            let descriptor = &index["manifests"][place];
            let manifest = parse(blob(descriptor));
            assert_eq!(descriptor["platform"]["architecture"], *arch);
            assert_eq!(parse(blob(&manifest["config"]))["architecture"], *arch);
            let layer = blob(&manifest["layers"][0]);
            let mut layer = flate2::read::GzDecoder::new(layer.as_slice());
            assert_eq!(file(&mut layer, PROGRAM), *content);
        }
    }
}
