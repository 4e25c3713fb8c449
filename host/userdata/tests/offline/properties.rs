use std::fs;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::Folder;
use crate::common::{base64, compile};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Text that is dense with what a shell or printf would act on.
fn awkward(also: &'static str) -> impl Strategy<Value = String> {
    let characters: Vec<_> = "'\"\\$`%-*;& #!a0né".chars().chain(also.chars()).collect();
    vec(select(characters), 0..12).prop_map(String::from_iter)
}

/// Documents made of the keys that the parsers know, in any arrangement.
fn tree(keys: &'static str) -> impl Strategy<Value = Value> {
    let texts = [
        "/a",
        "root",
        "gzip",
        "b64",
        "data:,x",
        "a.service",
        "swap",
        "3.0.0",
        "",
        "\0",
        "é",
    ];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        select(texts.to_vec()).prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 60, 6, move |inner| {
        let key = select(keys.split(' ').collect::<Vec<_>>());
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(key, inner, 0..6).prop_map(|map| json!(map)),
        ]
    })
}

fn has_a_script_or_a_remedy(document: &str) -> bool {
    match compile(document) {
        Ok(program) => program.script.ends_with(b"finish\n") && !program.script.contains(&0),
        Err(error) => !error.to_string().contains('\n') && !error.remedy().is_empty(),
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_bytes_reach_any_path_through_sh_and_bash(
        files in btree_map(awkward(""), prop_oneof![vec(any::<u8>(), 0..300), awkward("\n\0").prop_map(Vec::from)], 1..5),
        shell in select(vec!["/bin/sh", "/bin/bash"]),
    ) {
        let folder = Folder::new();
        let path = |name| folder.path(&format!("f{name}"));
        let entry = |(name, content)| {
            json!({ "path": path(name), "owner": "", "encoding": "b64", "content": base64(content) })
        };
        let document = json!({ "write_files": files.iter().map(entry).collect::<Vec<_>>() });
        let program = compile(format!("#cloud-config\n{document}")).unwrap();
        prop_assert!(folder.sh(shell, &program.script).status.success());
        for (name, content) in &files {
            prop_assert_eq!(&fs::read(path(name)).unwrap(), content);
        }
    }

    #[test]
    fn the_words_of_a_list_command_stay_as_they_are(words in vec(awkward("\n\t"), 1..8)) {
        let command = [vec!["printf".to_owned(), "<%s>".to_owned()], words.clone()].concat();
        let program = compile(format!("#cloud-config\n{}", json!({ "runcmd": [command] }))).unwrap();
        let printed = String::from_utf8(Folder::new().execute(&program).stdout).unwrap();
        prop_assert_eq!(printed, format!("<{}>", words.join("><")));
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_text_upsets_a_parser(
        header in select(vec!["#cloud-config\n", "## template: jinja\n#cloud-config\n", "{\"ignition\":", "#!"]),
        parts in vec(select(vec![
            "runcmd", ": ", "- ", "\n", "  ", "[", "]", "{", "}", ",", "&a ", "*a", "<<", "|", "\"", "'", "\\", "---\n",
            "!!binary ", "{{", "}}", "{%", "%}", "0x", "9999999999999999999", ":", "é", "\0", "? ", "/",
        ]), 0..20),
    ) {
        let document = header.to_owned() + &parts.concat();
        prop_assert!(has_a_script_or_a_remedy(&document));
    }

    #[test]
    fn no_cloud_config_of_any_shape_upsets_the_compiler(
        module in select(vec!["write_files", "users", "groups", "mounts", "ntp", "runcmd", "ca_certs", "hostname"]),
        value in tree("path content encoding permissions owner name groups sudo passwd servers enabled trusted"),
    ) {
        let document = format!("#cloud-config\n{}", json!({ module: value }));
        prop_assert!(has_a_script_or_a_remedy(&document));
    }

    #[test]
    fn no_ignition_of_any_shape_upsets_the_compiler_or_the_merge(
        version in select(vec!["2.3.0", "3.4.0"]),
        (section, list) in select(vec![("storage", "files"), ("storage", "links"), ("systemd", "units"), ("passwd", "users")]),
        entries in vec(tree("path contents source append mode target name enabled mask dropins groups"), 2),
    ) {
        let config = |entry, config| {
            json!({ "ignition": { "version": version, "config": config }, section: { list: entry } }).to_string()
        };
        let child = crate::common::data_url(config(&entries[0], Value::Null));
        let include = if version == "2.3.0" { "append" } else { "merge" };
        let parent = config(&entries[1], json!({ include: [{ "source": child }] }));
        prop_assert!(has_a_script_or_a_remedy(&parent));
    }

    #[test]
    fn a_planted_marker_is_hidden_wherever_it_is_printed(
        marker in "(MARKER-[A-Z]{4,9}|marker-[a-z]{3,8}-[0-9]{1,4}|[a-f][0-9][a-f0-9]{10,40})",
        place in select(vec!["runcmd: ['echo @ >x']", "write_files: [{path: /a, content: \"a: b\\nc = @;\"}]"]),
        before in "[ -/é\n]{0,5}",
        after in "[ -/é\n]{0,5}",
    ) {
        let program = compile(format!("#cloud-config\n{}", place.replace('@', &marker))).unwrap();
        let shown = program.redact(&format!("{before}{marker}{after}"));
        prop_assert_eq!(shown, format!("{before}[hidden]{after}"));
    }
}
