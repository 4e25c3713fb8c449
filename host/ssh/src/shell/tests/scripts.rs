use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};

use super::*;

const NO_ARGUMENTS: [&str; 0] = [];

#[tokio::test]
async fn any_argument_and_input_reach_a_script_unchanged() {
    let input = prop_oneof![
        TEXT.prop_map(String::into_bytes),
        vec(any::<u8>(), 0..30),
        (TEXT, 0..400usize).prop_map(|(text, times)| text.repeat(times).into_bytes()),
    ];
    let cases = vec((vec(TEXT, 1..4), input), 120);
    let cases = cases.new_tree(&mut TestRunner::new(crate::seeded(1)));
    let cases = cases.unwrap().current();
    on_each_shell(async |_, shell| {
        let echo = |(arguments, stdin): &(Vec<String>, Vec<u8>)| Command {
            stdin: stdin.clone().into(),
            ..Command::script(r#"printf '%s\0' "$@"; input >&2"#, arguments)
        };
        let mut chain = shell.chain(cases.iter().map(echo).collect());
        for (arguments, stdin) in &cases {
            let output = chain.next().await.unwrap().unwrap();
            assert_eq!(&output.stderr, stdin);
            assert_eq!(stdout(Ok(output)), format!("{}\0", arguments.join("\0")));
        }
    })
    .await;
}

#[tokio::test]
async fn a_script_starts_like_a_program_and_changes_nothing_for_the_next() {
    on_each_shell(async |machine, shell| {
        let locked = shell.lock(&machine.path("lock"), Duration::ZERO).await;
        assert!(locked.unwrap());
        let code =
            "umask; pwd; input; ls /proc/self/fd/[5-8]; echo $left; left=1; umask 7; cd /usr";
        let mut chain = shell.chain(vec![Command::script(code, NO_ARGUMENTS); 2]);
        for _ in 0..2 {
            assert_eq!(stdout(chain.next().await.unwrap()), "0022\n/\n\n");
        }
        let strict = Command::script("set -e; (exit 7); echo went on", NO_ARGUMENTS);
        let output = shell.run(strict).await.unwrap();
        assert_eq!((output.status, output.stdout), (7, Vec::new()));
    })
    .await;
}

#[tokio::test]
async fn a_scripts_output_is_cut_at_its_limit() {
    on_each_shell(async |_, shell| {
        let command = Command {
            max_output: 4,
            ..Command::script("seq 9000; seq 9000 >&2", NO_ARGUMENTS)
        };
        let output = shell.run(command).await.unwrap();
        assert_eq!((output.status, output.truncated), (0, true));
        assert_eq!([output.stdout, output.stderr], [b"1\n2\n", b"000\n"]);
    })
    .await;
}

#[tokio::test]
async fn all_of_a_scripts_processes_die_when_it_is_dropped_or_the_shell_ends() {
    on_each_shell(async |machine, shell| {
        let nested = r#"cd "$1"; (eval "$2"); touch never"#;
        let script = || Command::script(nested, [&machine.path(""), STUBBORN]);
        tokio::select! {
            output = shell.run(script()) => panic!("{output:?}"),
            () = eventually(|| machine.pid_runs()) => {}
        }
        eventually(|| !machine.pid_runs()).await;

        let _running = shell.chain(vec![script()]);
        eventually(|| machine.pid_runs()).await;
        shell.close().await;
        eventually(|| !machine.pid_runs()).await;
        assert!(!machine.has("never"));
    })
    .await;
}
