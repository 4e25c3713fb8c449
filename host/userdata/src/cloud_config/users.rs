//! The `groups` and `users` modules.

use serde_json::Value;

use crate::action::{Action, Existing, Group, Password, User, Write, groups_named};
use crate::field::{Field, Keys};

const SUDOERS: &str = "/etc/sudoers.d/90-cloud-init-users";

/// Each item is names, or a map from a name to its members.
pub fn groups(module: &Field) -> Vec<Action> {
    let mut groups = Vec::new();
    for item in module.one_or_more() {
        if !item.value.is_object() {
            groups.extend(names(&item).into_iter().map(Group::named));
        }
        for (name, members) in item.entries() {
            let group = item.checked_account(name).map(Group::named);
            groups.extend(group.map(|group| Group {
                members: names(&members),
                ..group
            }));
        }
    }
    groups.into_iter().map(Action::Group).collect()
}

pub fn users(module: &Field) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut rules = String::new();
    for item in module.one_or_more() {
        if item.value.is_object() {
            item.map(|keys| user(keys, &mut actions, &mut rules));
            continue;
        }
        // `default` is the user that an image comes with, and the machine has its own already.
        for name in names(&item).into_iter().filter(|name| name != "default") {
            let options = vec!["--create-home".to_owned()];
            actions.push(Action::User(User {
                name,
                options,
                lock: true,
                ..User::default()
            }));
        }
    }
    if !rules.is_empty() {
        let file = Write::new(SUDOERS, rules, 0o440);
        actions.push(Action::Write(Write {
            existing: Existing::Append,
            ..file
        }));
    }
    actions
}

fn user(keys: &Keys, actions: &mut Vec<Action>, rules: &mut String) {
    let key_list = keys.either("ssh_authorized_keys", "ssh-authorized-keys");
    let mut user = User {
        name: keys.get("name").required().account().unwrap_or_default(),
        home: keys.get("homedir").path(),
        passwords: passwords(keys),
        lock: keys
            .either("lock_passwd", "lock-passwd")
            .flag()
            .unwrap_or(true),
        keys: key_list
            .one_or_more()
            .iter()
            .filter_map(Field::line)
            .collect(),
        ..User::default()
    };
    let groups = names(&keys.get("groups"));
    let primary_group = keys.either("primary_group", "primary-group").account();
    if keys.get("create_groups").flag() != Some(false) {
        actions.extend(groups_named(groups.iter().chain(&primary_group)));
    }
    user.option("--groups", (!groups.is_empty()).then(|| groups.join(",")));
    user.option("--gid", primary_group);
    useradd_options(keys, &mut user);
    rules.push_str(&sudo_rules(&keys.get("sudo"), &user.name));
    actions.push(Action::User(user));
}

fn useradd_options(keys: &Keys, user: &mut User) {
    user.option("--uid", keys.get("uid").number().map(|uid| uid.to_string()));
    user.option("--comment", keys.get("gecos").line());
    user.option("--shell", keys.get("shell").line());
    user.option("--expiredate", keys.get("expiredate").line());
    user.option("--selinux-user", keys.get("selinux_user").line());
    // Cluster API emits a boolean, with which cloud-init does nothing.
    let inactive = keys.get("inactive");
    if !inactive.value.is_boolean() {
        user.option("--inactive", inactive.line());
    }
    let system = keys.is_true("system");
    let homeless = keys.is_true("no_create_home") || system;
    user.switch("--system", system);
    user.switch("--no-user-group", keys.is_true("no_user_group"));
    user.switch("--no-log-init", keys.is_true("no_log_init"));
    user.create_home(!homeless);
}

fn passwords(keys: &Keys) -> Vec<Password> {
    let password = |(key, hashed, only_if_new)| {
        keys.get(key).line().map(|text| Password {
            text,
            hashed,
            only_if_new,
        })
    };
    [
        ("passwd", true, true),
        ("plain_text_passwd", false, false),
        ("hashed_passwd", true, false),
    ]
    .into_iter()
    .filter_map(password)
    .collect()
}

fn sudo_rules(field: &Field, user: &str) -> String {
    if field.is_empty() || field.value == &Value::Bool(false) {
        return String::new();
    }
    let rule = |rule: &Field| match rule.value {
        Value::String(_) => Some(format!("{user} {}\n", rule.line()?)),
        _ => rule.wrong("must be a sudoers rule"),
    };
    let lines: String = field.one_or_more().iter().filter_map(rule).collect();
    format!("\n# User rules for {user}\n{lines}")
}

/// A list of names, or one text with commas.
fn names(field: &Field) -> Vec<String> {
    let mut names = Vec::new();
    for item in field.one_or_more() {
        let text = item.text().unwrap_or_default();
        let given = text.split(',').filter(|name| !name.trim().is_empty());
        names.extend(given.filter_map(|name| item.checked_account(name)));
    }
    names
}
