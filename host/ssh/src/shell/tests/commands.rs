use futures::future::join_all;
use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};

use super::*;
use crate::Error;

#[tokio::test]
async fn any_text_arrives_unchanged_as_argument_variable_and_input() {
    let cases = vec((vec(TEXT, 1..4), TEXT, vec(any::<u8>(), 0..300)), 60);
    let cases = cases
        .new_tree(&mut TestRunner::new(crate::seeded(1)))
        .unwrap()
        .current();
    on_each_shell(async |_, shell| {
        for (arguments, value, stdin) in &cases {
            let mut command =
                Command::new(["sh", "-c", r#"printf '%s\0' "$@" "$id"; cat >&2"#, "sh"]);
            command.argv.extend(arguments.clone());
            command.env = vec![("id".into(), value.clone())];
            command.stdin = stdin.clone().into();
            let output = shell.run(command).await.unwrap();
            assert_eq!(&output.stderr, stdin);
            assert_eq!(
                stdout(Ok(output)),
                format!("{}\0{value}\0", arguments.join("\0"))
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_command_gets_a_fixed_environment_and_none_of_our_descriptors() {
    on_each_shell(async |machine, shell| {
        assert!(
            shell
                .lock(&machine.path("lock"), Duration::ZERO)
                .await
                .unwrap()
        );
        let script = r#"umask; pwd; echo "$LC_ALL $HOME"; cat; ls /proc/$$/fd/[5-8]; true"#;
        let output = shell.run(Command::new(["sh", "-c", script])).await;
        assert_eq!(stdout(output), "0022\n/\nC /root\n");
    })
    .await;
}

#[tokio::test]
async fn only_external_programs_run() {
    on_each_shell(async |_, shell| {
        for name in ["exit", "eval", "kill_jobs", "A=b", "--help", "no-such"] {
            let output = shell.run(Command::new([name, "true"])).await.unwrap();
            assert_eq!(output.status, 127, "{name}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_command_that_cannot_be_sent_as_it_is_meant_is_refused() {
    on_each_shell(async |_, shell| {
        let with_variable = |name: &str| Command {
            env: vec![(name.into(), "x".into())],
            ..Command::new(["true"])
        };
        let mut bad =
            Vec::from(["", "1A", "A B", "A=secret", "OPTIND", "BASH_ENV"].map(with_variable));
        bad.extend(["", "a\0b", &"x".repeat(1 << 20)].map(|program| Command::new([program])));
        bad.push(Command {
            max_output: usize::MAX,
            ..Command::new(["true"])
        });
        for command in bad {
            let error = shell.run(command).await.unwrap_err();
            std::assert_matches!(&error, Error::InvalidRequest(why) if !why.contains("secret"));
        }
        assert_eq!(shell.stats().requests, 0);
    })
    .await;
}

#[tokio::test]
async fn concurrent_commands_cost_one_round_trip_and_leave_no_data_behind() {
    on_each_shell(async |machine, shell| {
        let runs = (0..80).map(|n| {
            shell.run(Command {
                stdin: format!("secret {n}").into(),
                ..Command::new(["cat"])
            })
        });
        for (n, output) in join_all(runs).await.into_iter().enumerate() {
            assert_eq!(stdout(output), format!("secret {n}"));
        }
        assert_eq!((shell.stats().requests, shell.stats().round_trips), (80, 1));
        stdout(shell.run(Command::new(["true"])).await);
        let found = shell
            .run(machine.script("grep -rl secret run; ls run/* | wc -l"))
            .await;
        assert!(stdout(found).trim().parse::<u32>().unwrap() < 250);
    })
    .await;
}

#[tokio::test]
async fn a_flood_keeps_the_start_of_stdout_and_the_end_of_stderr_in_little_space() {
    on_each_shell(async |machine, shell| {
        let script = "echo start; head -c 30000000 /dev/zero; head -c 30000000 /dev/zero >&2
            du -sk run | cut -f1 >used; echo end >&2";
        let output = shell
            .run(Command {
                max_output: 1000,
                ..machine.script(script)
            })
            .await
            .unwrap();
        assert_eq!((output.status, output.truncated), (0, true));
        assert_eq!((output.stdout.len(), output.stderr.len()), (1000, 1000));
        assert!(output.stdout.starts_with(b"start\n") && output.stderr.ends_with(b"end\n"));
        let used = fs::read_to_string(machine.path("used")).unwrap();
        assert!(used.trim().parse::<u32>().unwrap() < 100);

        for (length, truncated) in [("512", false), ("513", true)] {
            let command = Command {
                max_output: 512,
                ..Command::new(["head", "-c", length, "/dev/zero"])
            };
            assert_eq!(shell.run(command).await.unwrap().truncated, truncated);
        }
    })
    .await;
}

#[tokio::test]
async fn large_input_and_output_pass_whole() {
    on_each_shell(async |_, shell| {
        let stdin: Vec<u8> = (0..900_000u32).map(|n| (n % 257) as u8).collect();
        let output = shell
            .run(Command {
                stdin: stdin.clone().into(),
                ..Command::new(["cat"])
            })
            .await
            .unwrap();
        assert!(output.stdout == stdin && !output.truncated);
    })
    .await;
}

#[tokio::test]
async fn a_daemon_that_keeps_the_output_open_neither_blocks_the_reply_nor_dies() {
    on_each_shell(async |machine, shell| {
        let daemon = "timeout 60 sh -c 'until [ -e go ]; do sleep .1; done; echo && echo >&2 && touch lived'";
        let output = shell.run(machine.script(&format!("{daemon} & echo out; echo err >&2"))).await.unwrap();
        assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"out\n"[..], &b"err\n"[..]));
        assert!(!output.truncated);
        shell.close().await;
        fs::write(machine.path("go"), "").unwrap();
        eventually(|| machine.has("lived")).await;
    })
    .await;
}

#[tokio::test]
async fn a_timeout_kills_even_a_command_that_ignores_sigterm() {
    on_each_shell(async |machine, shell| {
        let scripts = [
            "trap '' TERM; sleep 300",
            "trap 'exit 0' TERM; sleep 300 & wait",
        ];
        let timeout = Duration::from_millis(300);
        for output in join_all(scripts.map(|script| {
            shell.run(Command {
                timeout,
                ..machine.script(script)
            })
        }))
        .await
        {
            let output = output.unwrap();
            assert!(output.timed_out && output.status > 128, "{output:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn dropping_a_run_kills_its_process_group() {
    on_each_shell(async |machine, shell| {
        tokio::select! {
            output = shell.run(machine.script(STUBBORN)) => panic!("{output:?}"),
            () = eventually(|| machine.pid_runs()) => {}
        }
        eventually(|| !machine.pid_runs()).await;
        stdout(shell.run(Command::new(["true"])).await);
    })
    .await;
}

#[tokio::test]
async fn a_chain_runs_in_order_and_ends_at_the_first_failure() {
    on_each_shell(async |machine, shell| {
        let scripts = ["sleep .1; echo a >log", "cat log", "exit 7", "touch never"];
        let mut chain = shell.chain(scripts.map(|script| machine.script(script)).into());
        assert_eq!(stdout(chain.next().await.unwrap()), "");
        assert_eq!(stdout(chain.next().await.unwrap()), "a\n");
        assert_eq!(chain.next().await.unwrap().unwrap().status, 7);
        assert!(chain.next().await.is_none());
        assert_eq!(shell.stats().round_trips, 1);
        assert!(shell.chain(Vec::new()).next().await.is_none());
        stdout(shell.run(machine.script("sleep .1; test ! -e never")).await);
    })
    .await;
}

#[tokio::test]
async fn a_timeout_in_a_chain_counts_from_that_commands_start() {
    on_each_shell(async |machine, shell| {
        let second = Command {
            timeout: Duration::from_secs(2),
            ..Command::new(["echo", "ran"])
        };
        let mut chain = shell.chain(vec![machine.script("sleep 2.2"), second]);
        stdout(chain.next().await.unwrap());
        assert_eq!(stdout(chain.next().await.unwrap()), "ran\n");
    })
    .await;
}

#[tokio::test]
async fn a_stopped_chain_finishes_the_running_command_and_skips_the_rest() {
    on_each_shell(async |machine, shell| {
        let scripts = [
            "touch began; until [ -e go ]; do sleep .02; done; echo done",
            "touch never",
        ];
        let mut chain = shell.chain(scripts.map(|script| machine.script(script)).into());
        eventually(|| machine.has("began")).await;
        chain.stop().await;
        fs::write(machine.path("go"), "").unwrap();
        assert_eq!(stdout(chain.next().await.unwrap()), "done\n");
        assert!(chain.next().await.is_none() && !machine.has("never"));
    })
    .await;
}
