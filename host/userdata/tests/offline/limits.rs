use keyway_userdata::{Error, Limit};
use serde_json::json;

use crate::common::{Site, base64, compile, compile_with, data_url, gzip};

fn limit_hit_by(data: impl AsRef<[u8]>) -> Limit {
    match compile(data) {
        Err(Error::TooLarge(limit)) => limit,
        other => panic!("no limit was hit: {other:?}"),
    }
}

fn merging(sources: Vec<String>) -> String {
    let merge: Vec<_> = sources
        .iter()
        .map(|source| json!({ "source": source }))
        .collect();
    json!({ "ignition": { "version": "3.0.0", "config": { "merge": merge } } }).to_string()
}

#[test]
fn a_document_is_limited_as_given_and_after_gunzip() {
    let large = vec![b'#'; Limit::Document.value() + 1];
    assert_eq!(limit_hit_by(gzip(&large)), Limit::Document);
    assert_eq!(limit_hit_by(large), Limit::Document);
}

#[test]
fn the_files_are_limited_together() {
    let half = base64(gzip(vec![0; Limit::Content.value() / 2 + 1]));
    let file = json!({ "path": "/a", "encoding": "gz+b64", "content": half });
    let document = format!("#cloud-config\n{}", json!({ "write_files": [file, file] }));
    assert_eq!(limit_hit_by(document), Limit::Content);
}

#[test]
fn default_fields_cannot_multiply_a_list_of_mounts() {
    let document = json!({
        "mount_default_fields": [null, null, "auto", "o".repeat(16_000)],
        "mounts": vec![["sdb", "/data"]; 1100],
    });
    assert_eq!(
        limit_hit_by(format!("#cloud-config\n{document}")),
        Limit::Content
    );
}

#[test]
fn nesting_is_limited_in_both_languages_and_through_aliases() {
    let nest = |inner: &str, depth| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(
        limit_hit_by(format!("#cloud-config\na: {}", nest("", 40))),
        Limit::Nesting
    );
    assert_eq!(
        limit_hit_by(format!(r#"{{"a": {}}}"#, nest("", 100_000))),
        Limit::Nesting
    );
    let aliased = format!(
        "#cloud-config\na: &a {}\nb: {}",
        nest("x", 20),
        nest("*a", 20)
    );
    assert_eq!(limit_hit_by(aliased), Limit::Nesting);
}

#[test]
fn aliases_cannot_multiply_a_document() {
    let bomb = |seed: &str| {
        let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{}, ", n - 1).repeat(9));
        format!(
            "#cloud-config\nk0: &k0 {seed}\n{}",
            (1..12).map(level).collect::<String>()
        )
    };
    assert_eq!(limit_hit_by(bomb("x")), Limit::Values);
    assert_eq!(limit_hit_by(bomb(&"x".repeat(100_000))), Limit::Document);
}

#[test]
fn a_template_cannot_loop_or_grow_without_end() {
    let template = |body: &str| format!("## template: jinja\n#cloud-config\n{body}");
    let loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    assert_eq!(limit_hit_by(template(loops)), Limit::TemplateSteps);
    let doubling = format!("{{% set a = 'x' %}}{}", "{% set a = a ~ a %}".repeat(60));
    assert_eq!(limit_hit_by(template(&doubling)), Limit::TemplateSteps);
    assert_eq!(
        limit_hit_by(template("{{ 'x' * 3000000 }}{{ 'x' * 3000000 }}")),
        Limit::TemplateSteps
    );
    let text = format!(
        "{{% for a in range(5) %}}{}{{% endfor %}}",
        "x".repeat(1 << 20)
    );
    assert_eq!(limit_hit_by(template(&text)), Limit::Document);
}

#[test]
fn includes_are_limited_in_depth_and_number() {
    let circle = merging(vec!["http://site/self".into()]);
    let site = Site([("http://site/self", circle.clone().into())].into());
    std::assert_matches!(
        compile_with(circle, &site),
        Err(Error::TooLarge(Limit::IncludeDepth))
    );
    let children = |count| merging(vec![data_url(merging(Vec::new())); count]);
    assert!(compile(children(Limit::Includes.value())).is_ok());
    assert_eq!(
        limit_hit_by(children(Limit::Includes.value() + 1)),
        Limit::Includes
    );
}
