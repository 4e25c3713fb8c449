use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::Folder;
use crate::common::compile;

fn file(name: &str, mode: &str, content: &str) -> Value {
    json!({ "path": format!("@/{name}"), "owner": "", "permissions": mode, "content": content })
}

fn writing(files: Vec<Value>) -> String {
    format!("#cloud-config\n{}", json!({ "write_files": files }))
}

#[test]
fn a_hundred_files_cost_a_handful_of_programs() {
    let folder = Folder::new();
    let modes = ["0600", "0750"];
    let files = (0..100).map(|n| file(&format!("d/{n}"), modes[n % 2], &n.to_string()));
    let program = compile(folder.fill(&writing(files.collect()))).unwrap();
    let mut script = Vec::new();
    for name in ["cat", "chmod", "chown", "mkdir", "rm"] {
        let counter = format!("{name}() {{ echo {name} >>@/calls; command {name} \"$ALL\"; }}\n");
        script.extend(folder.fill(&counter).replace("$ALL", "$@").bytes());
    }
    script.extend(program.script);
    assert!(folder.sh("/bin/sh", &script).status.success());
    assert_eq!(
        folder.text("calls"),
        "mkdir\nchmod\nchmod\nchmod\nchmod\nrm\n"
    );
    for n in 0..100 {
        let name = format!("d/{n}");
        assert_eq!(
            (folder.text(&name), folder.mode(&name)),
            (n.to_string(), [0o600, 0o750][n % 2])
        );
    }
}

#[test]
fn the_last_entry_for_a_file_decides_its_mode_under_any_name() {
    for first_name in ["file", "link"] {
        let folder = Folder::new();
        symlink("file", folder.path("link")).unwrap();
        folder.succeed(&writing(vec![
            file(first_name, "0666", "public"),
            file("file", "0600", "secret"),
        ]));
        assert_eq!(
            (folder.text("file").as_str(), folder.mode("file")),
            ("secret", 0o600)
        );
    }
}

#[test]
fn a_file_that_exists_is_untouched_until_its_turn() {
    let folder = Folder::new();
    fs::write(folder.path("old"), "kept").unwrap();
    fs::set_permissions(folder.path("old"), fs::Permissions::from_mode(0o600)).unwrap();
    let output = folder.run(&writing(vec![
        file("a", "0644", ""),
        file("a/b", "0644", ""),
        file("old", "0644", "new"),
    ]));
    assert!(!output.status.success());
    assert_eq!(
        (folder.text("old").as_str(), folder.mode("old")),
        ("kept", 0o600)
    );
}
