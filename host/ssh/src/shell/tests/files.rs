use std::{io::Read, os::unix::fs::PermissionsExt, path::Path};

use flate2::{Compression, read::GzEncoder};

use super::*;
use crate::{Error, Part, shell::writer::Outgoing};

const SIZE: usize = 3_000_000;

/// Writes the file `source`, and returns its bytes and their hash.
fn source(machine: &Machine, size: usize) -> (Vec<u8>, String) {
    let bytes: Vec<u8> = (0..size).map(|n| (n % 251) as u8).collect();
    fs::write(machine.path("source"), &bytes).unwrap();
    let sha256 = hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
    (bytes, sha256)
}

async fn upload(machine: &Machine, shell: &Shell, name: &str, sha256: &str) -> Result<(), Error> {
    shell
        .upload(
            Path::new(&machine.path("source")),
            &machine.path(name),
            sha256,
            Part::Resume,
        )
        .await
}

#[tokio::test]
async fn uploads_of_any_size_and_name_arrive_whole_and_private() {
    on_each_shell(async |machine, shell| {
        for size in [0, 1, 128 << 10, SIZE] {
            let (bytes, sha256) = source(machine, size);
            let names = ["plain", "plain", "it's $(odd) \\ \n*"];
            let uploads = names.map(|name| upload(machine, &shell, name, &sha256));
            futures::future::try_join_all(uploads).await.unwrap();
            for name in names {
                assert!(fs::read(machine.path(name)).unwrap() == bytes);
                assert_eq!(
                    fs::metadata(machine.path(name))
                        .unwrap()
                        .permissions()
                        .mode()
                        & 0o777,
                    0o600
                );
                assert!(!machine.has(&format!("{name}.part")));
            }
        }
        assert_eq!(shell.stats().round_trips, 0);
    })
    .await;
}

#[tokio::test]
async fn a_large_file_has_one_hash_whether_openssl_works_fails_or_is_missing() {
    on_each_shell(async |machine, shell| {
        let size = 2 * SIZE;
        let (_, sha256) = source(machine, size);
        let program = fs::Permissions::from_mode(0o755);
        fs::set_permissions(machine.path("source"), program).unwrap();
        let sha256sum = ("sha256sum", "sha256sum");
        let machines = [
            &[("openssl", "openssl")][..],
            &[("openssl", "false"), sha256sum],
            &[sha256sum],
        ];
        for (number, programs) in machines.into_iter().enumerate() {
            let path = machine.path(&format!("bin{number}"));
            fs::create_dir(&path).unwrap();
            for (name, program) in programs {
                let real = format!("/usr/bin/{program}");
                std::os::unix::fs::symlink(real, format!("{path}/{name}")).unwrap();
            }
            let arguments = [path, machine.path("source"), size.to_string()];
            for code in [r#"PATH=$1; sha256 "$2" "$3""#, r#"PATH=$1; sha256 "$2""#] {
                let hash = shell.run(Command::script(code, &arguments)).await;
                assert!(stdout(hash).starts_with(&format!("{sha256} ")));
            }
        }
    })
    .await;
}

#[tokio::test]
async fn an_upload_resumes_from_a_true_part_and_replaces_a_false_one() {
    on_each_shell(async |machine, shell| {
        let (bytes, sha256) = source(machine, SIZE);
        for part in [
            &bytes[..SIZE - 1000],
            &bytes,
            b"something else",
            &vec![0; SIZE + 1],
        ] {
            fs::write(machine.path("file.part"), part).unwrap();
            let before = shell.stats().bytes_sent;
            upload(machine, &shell, "file", &sha256).await.unwrap();
            assert!(fs::read(machine.path("file")).unwrap() == bytes);
            assert_eq!(
                shell.stats().bytes_sent - before < 20_000,
                bytes.starts_with(part)
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_failed_upload_says_why_and_leaves_nothing_but_a_working_shell() {
    on_each_shell(async |machine, shell| {
        let (_, sha256) = source(machine, SIZE);
        let fails = async |name: &str, sha256: &str, cause: &str| {
            let error = upload(machine, &shell, name, sha256).await.unwrap_err();
            assert!(
                error.reason() == "UploadFailed" && error.to_string().contains(cause),
                "{error}"
            );
            assert!(!machine.has(name) && !machine.has(&format!("{name}.part")));
            stdout(shell.run(Command::new(["true"])).await);
        };
        fails("file", &"0".repeat(64), "does not have the SHA-256").await;
        fails("missing/file", &sha256, "missing/file.part: ").await;
        std::os::unix::fs::symlink("/dev/full", machine.path("file.part")).unwrap();
        fails("file", &sha256, "No space left").await;
        fs::remove_file(machine.path("source")).unwrap();
        fails("file", &sha256, "cannot read").await;
    })
    .await;
}

#[tokio::test]
async fn an_upload_that_is_dropped_can_be_taken_up_again() {
    on_each_shell(async |machine, shell| {
        let (bytes, sha256) = source(machine, SIZE);
        tokio::select! {
            _ = upload(machine, &shell, "file", &sha256) => {}
            () = eventually(|| machine.has("file.part")) => {}
        }
        upload(machine, &shell, "file", &sha256).await.unwrap();
        assert!(fs::read(machine.path("file")).unwrap() == bytes);
    })
    .await;
}

#[tokio::test]
async fn a_cut_within_a_packed_chunk_keeps_all_that_has_arrived() {
    on_each_shell(async |machine, shell| {
        let (bytes, _) = source(machine, SIZE);
        let (arrived, rest) = bytes.split_at(SIZE / 2);
        fs::write(machine.path("file.part"), arrived).unwrap();
        let mut packed = Vec::new();
        GzEncoder::new(rest, Compression::fast())
            .read_to_end(&mut packed)
            .unwrap();

        let session = &shell.0.session;
        let [request, _] =
            session
                .nonce
                .around_payload(1, &machine.path("file.part"), packed.len(), true);
        let half = [&request, &packed[..packed.len() / 2]].concat();
        session.enqueue(Outgoing::Bytes(half));
        let is_receiving = |folder: &PathBuf| folder.join("1.err").exists();
        eventually(|| machine.private_folders().iter().any(is_receiving)).await;
        session.end(Error::ConnectionLost("cut".into()));

        eventually(|| machine.private_folders().is_empty()).await;
        let part = fs::read(machine.path("file.part")).unwrap();
        assert!(part.len() > arrived.len() && bytes.starts_with(&part));
    })
    .await;
}
