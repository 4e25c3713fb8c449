//! The `storage` section: files, folders and links.

use std::collections::HashSet;

use super::Draft;
use super::include::Version;
use super::resource::Resource;
use crate::action::{Action, DEFAULT_MODE, Existing, Folder, Link, Owner, Write};
use crate::field::{DESTROYS_DATA, Keys};

/// What files, folders and links have in common.
struct Node {
    path: String,
    owner: Owner,
    overwrite: Option<bool>,
}

type Reader = fn(&Keys, Node, Version) -> Draft;

pub fn read(section: &Keys, version: Version) -> Vec<Draft> {
    for key in ["disks", "filesystems", "luks", "raid"] {
        section.get(key).refuse_unless_empty(DESTROYS_DATA);
    }
    let kinds: [(_, Reader); 3] = [("directories", folder), ("files", file), ("links", link)];
    let mut paths = HashSet::new();
    let mut drafts = Vec::new();
    for (kind, reader) in kinds {
        for entry in section.get(kind).list() {
            entry.map(|keys| {
                let node = node(keys, version);
                if version.is_3() && !node.path.is_empty() && !paths.insert(node.path.clone()) {
                    entry.refuse("repeats a path");
                }
                drafts.push((node.path.matches('/').count(), reader(keys, node, version)));
            });
        }
    }
    // Parents come before what is in them, and hard links after what they name.
    drafts.sort_by_key(|(depth, draft)| {
        (
            matches!(&draft.action, Action::Link(link) if link.hard),
            *depth,
        )
    });
    drafts.into_iter().map(|(_, draft)| draft).collect()
}

fn node(keys: &Keys, version: Version) -> Node {
    if !version.is_3() && keys.get("filesystem").value != "root" {
        keys.get("filesystem").refuse_unless_empty("must be root");
    }
    let account = |key| {
        keys.get(key).map(|keys| {
            let id = keys.get("id").number().map(|id| id.to_string());
            keys.get("name").account().or(id)
        })
    };
    Node {
        path: keys.get("path").required().path().unwrap_or_default(),
        owner: Owner {
            user: account("user"),
            group: account("group"),
        },
        overwrite: keys.get("overwrite").flag(),
    }
}

fn mode(keys: &Keys, version: Version) -> Option<u32> {
    let field = keys.get("mode");
    let mode = field.number()?;
    if mode > 0o7777 {
        return field.wrong("must be a decimal number up to 4095");
    }
    // Earlier versions ignore the set-ID and sticky bits.
    Some(if version >= Version(3, 6) {
        mode
    } else {
        mode & 0o777
    })
}

fn file(keys: &Keys, node: Node, version: Version) -> Draft {
    let mode = mode(keys, version);
    let mut sources: Vec<_> = Resource::read(&keys.get("contents")).into_iter().collect();
    let appends = if version.is_3() {
        sources.is_empty()
    } else {
        keys.is_true("append")
    };
    if version.is_3() {
        sources.extend(keys.get("append").list().iter().filter_map(Resource::read));
    }
    let mut file = Write::new(node.path, Vec::new(), mode.unwrap_or(DEFAULT_MODE));
    if appends {
        if node.overwrite == Some(true) {
            keys.get("overwrite")
                .refuse("needs contents that replace the file");
        }
        file = Write {
            mode,
            owner: node.owner,
            existing: Existing::Append,
            ..file
        };
    } else {
        let overwrite = node.overwrite.unwrap_or(!version.is_3());
        file.existing = if overwrite {
            Existing::Replace
        } else {
            Existing::Fail
        };
        file.owner.user = node.owner.user.or(file.owner.user);
        file.owner.group = node.owner.group.or(file.owner.group);
    }
    Draft {
        action: Action::Write(file),
        sources,
    }
}

fn folder(keys: &Keys, node: Node, version: Version) -> Draft {
    if node.overwrite == Some(true) {
        keys.get("overwrite")
            .refuse("empties a folder, which a reset could not undo");
    }
    Action::Folder(Folder {
        path: node.path,
        mode: mode(keys, version),
        owner: node.owner,
    })
    .into()
}

fn link(keys: &Keys, node: Node, _: Version) -> Draft {
    let link = Link {
        path: node.path,
        target: keys.get("target").required().line().unwrap_or_default(),
        hard: keys.is_true("hard"),
        owner: node.owner,
        overwrite: node.overwrite == Some(true),
    };
    Action::Link(link).into()
}
