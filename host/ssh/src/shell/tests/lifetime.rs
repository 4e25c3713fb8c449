use tokio::io::AsyncWriteExt;

use super::*;

#[tokio::test]
async fn one_shell_holds_the_lock_until_it_is_closed() {
    on_each_shell(async |machine, first| {
        let (second, lock) = (machine.shell().await, machine.path("new folder/lock"));
        for _ in 0..2 {
            assert!(first.lock(&lock, Duration::ZERO).await.unwrap());
            assert!(!second.lock(&lock, Duration::from_millis(50)).await.unwrap());
        }
        first.close().await;
        assert_eq!(machine.private_folders().len(), 1);
        assert!(second.lock(&lock, Duration::ZERO).await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn a_command_sent_behind_a_lock_runs_after_the_attempt() {
    on_each_shell(async |machine, first| {
        let (second, lock) = (machine.shell().await, machine.path("lock"));
        assert!(first.lock(&lock, Duration::ZERO).await.unwrap());
        let (locked, output, ()) = tokio::join!(
            second.lock(&lock, Duration::from_secs(60)),
            second.run(machine.script("cat facts")),
            async {
                stdout(
                    first
                        .run(machine.script("sleep 1.2; echo new >facts"))
                        .await,
                );
                first.close().await;
            }
        );
        assert_eq!((locked, stdout(output).as_str()), (Ok(true), "new\n"));
        assert_eq!(second.stats().round_trips, 1);
    })
    .await;
}

#[tokio::test]
async fn a_lock_that_cannot_be_opened_is_an_error_and_not_a_busy_lock() {
    on_each_shell(async |machine, shell| {
        let error = shell
            .lock(&machine.path("run"), Duration::ZERO)
            .await
            .unwrap_err();
        assert!(error.to_string().contains("Is a directory"), "{error}");
        assert!(
            shell
                .lock(&machine.path("lock"), Duration::ZERO)
                .await
                .unwrap()
        );
    })
    .await;
}

#[tokio::test]
async fn closing_fails_the_running_commands_and_kills_them() {
    on_each_shell(async |machine, shell| {
        let (output, ()) = tokio::join!(shell.run(machine.script(STUBBORN)), async {
            eventually(|| machine.pid_runs()).await;
            shell.clone().close().await;
        });
        assert!(output.map_or_else(
            |error| error.is_connection_lost(),
            |output| output.status == 137
        ));
        assert!(machine.private_folders().is_empty());
        assert!(
            shell
                .run(Command::new(["true"]))
                .await
                .unwrap_err()
                .is_connection_lost()
        );
        eventually(|| !machine.pid_runs()).await;
    })
    .await;
}

/// A terminal that hangs up ends the input and sends signals, in any order.
#[tokio::test]
async fn a_signal_during_the_clean_up_spares_no_command() {
    // Opening the FIFO, which sorts before the command's file, meets the clean-up halfway.
    const INTERRUPT: &str = r#"exec 3>0.pid; rm 0.pid; kill -s "$0" -- "-${PWD##*.}""#;
    for signal in ["HUP", "INT", "PIPE", "QUIT", "TERM"] {
        println!("with {signal}");
        on_each_shell(async |machine, shell| {
            let command = machine.script(&format!("mkfifo \"$(echo run/*)/0.pid\"; {STUBBORN}"));
            let (_, interrupted) = tokio::join!(shell.run(command), async {
                eventually(|| machine.pid_runs()).await;
                let interrupt = tokio::process::Command::new("sh")
                    .args(["-c", INTERRUPT, signal])
                    .current_dir(&machine.private_folders()[0])
                    .status();
                tokio::join!(interrupt, shell.clone().close()).0
            });
            assert!(interrupted.unwrap().success());
            eventually(|| !machine.pid_runs() && machine.private_folders().is_empty()).await;
        })
        .await;
    }
}

#[tokio::test]
async fn dropping_the_last_clone_ends_the_shell() {
    on_each_shell(async |machine, shell| {
        stdout(shell.run(Command::new(["true"])).await);
        drop(shell);
        eventually(|| machine.private_folders().is_empty()).await;
    })
    .await;
}

#[tokio::test]
async fn a_shell_that_hears_nothing_in_mid_upload_gives_up_its_jobs_and_its_lock() {
    on_each_shell(async |machine, successor| {
        let (nonce, lock) = (request::Nonce::new(), machine.path("lock"));
        let mut silent = Box::pin(machine.loader(&nonce).await);
        let requests = [
            nonce
                .program(&machine.path("run"), Duration::from_secs(2))
                .into_bytes(),
            nonce.line(&request::lock(1, &lock, Duration::ZERO)),
            nonce.line(&request::chain(&[request::program(
                2,
                &machine.script(STUBBORN),
            )])),
            nonce
                .around_payload(3, &machine.path("part"), 1000, false)
                .concat(),
        ];
        silent.write_all(&requests.concat()).await.unwrap();
        eventually(|| machine.pid_runs()).await;
        assert!(
            successor
                .lock(&lock, Duration::from_secs(60))
                .await
                .unwrap()
        );
        eventually(|| !machine.pid_runs() && machine.private_folders().len() == 1).await;
    })
    .await;
}

#[tokio::test]
async fn a_line_without_the_nonce_ends_the_shell_and_is_not_run() {
    on_each_shell(async |machine, shell| {
        let stray = format!("word touch {}\n", machine.path("ran"));
        shell
            .0
            .session
            .enqueue(super::super::Outgoing::Bytes(stray.into()));
        shell.closed().await;
        assert!(!machine.has("ran"));
    })
    .await;
}

#[tokio::test]
async fn a_machine_that_cannot_hold_the_shell_says_so() {
    on_each_shell(async |machine, shell| {
        shell.close().await;
        fs::remove_dir(machine.path("run")).unwrap();
        let error = machine
            .shell()
            .await
            .run(Command::new(["true"]))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("cannot write in"), "{error}");
    })
    .await;
}
