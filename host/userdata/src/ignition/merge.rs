//! Joins an included configuration to its parent. Version 2 concatenates lists. Version 3 matches
//! entries by path or name, and the child's fields win.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::include::Version;

/// These lists share one set of paths.
const NODE_KINDS: [&str; 3] = ["files", "directories", "links"];

pub fn into(parent: &mut Value, child: Value, version: Version) {
    if version.is_3() {
        drop_nodes_of_other_kinds(parent, &child);
    }
    merge(parent, child, version.is_3());
}

fn drop_nodes_of_other_kinds(parent: &mut Value, child: &Value) {
    for kind in NODE_KINDS {
        let others = NODE_KINDS.iter().filter(|other| **other != kind);
        let nodes = others
            .filter_map(|other| child["storage"][other].as_array())
            .flatten();
        let taken: HashSet<_> = nodes.filter_map(identity).collect();
        if let Some(Value::Array(nodes)) = parent.pointer_mut(&format!("/storage/{kind}")) {
            nodes.retain(|node| identity(node).is_none_or(|path| !taken.contains(path)));
        }
    }
}

fn merge(parent: &mut Value, child: Value, keyed: bool) {
    match (parent, child) {
        (_, Value::Null) => {}
        (Value::Object(parent), Value::Object(child)) => {
            for (key, value) in child {
                merge(parent.entry(key).or_insert(Value::Null), value, keyed);
            }
        }
        (Value::Array(parent), Value::Array(child)) if keyed => merge_by_identity(parent, child),
        (Value::Array(parent), Value::Array(child)) => parent.extend(child),
        (parent, child) => *parent = child,
    }
}

fn merge_by_identity(parent: &mut Vec<Value>, child: Vec<Value>) {
    let position = |(index, item)| Some((identity(item)?.to_owned(), index));
    // Each entry is matched once, which keeps the work linear.
    let mut positions: HashMap<_, _> = parent.iter().enumerate().filter_map(position).collect();
    for item in child {
        let index = identity(&item).and_then(|identity| positions.remove(identity));
        match index.and_then(|index| parent.get_mut(index)) {
            Some(earlier) => merge(earlier, item, true),
            None => parent.push(item),
        }
    }
}

fn identity(item: &Value) -> Option<&str> {
    item.get("path")
        .or_else(|| item.get("name"))
        .unwrap_or(item)
        .as_str()
}
