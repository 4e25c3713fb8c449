//! The `passwd` section.

use crate::action::{Action, Group, Password, User, groups_named};
use crate::field::{Field, Keys};

pub fn read(section: &Keys) -> Vec<Action> {
    let mut actions = Vec::new();
    for entry in section.get("groups").list() {
        actions.push(Action::Group(entry.map(group)));
    }
    for entry in section.get("users").list() {
        entry.map(|keys| user(keys, &mut actions));
    }
    actions
}

fn name(keys: &Keys) -> String {
    let should_exist = keys.get("shouldExist");
    if should_exist.flag() == Some(false) {
        should_exist.refuse("deletes an account, which a reset could not undo");
    }
    keys.get("name").required().account().unwrap_or_default()
}

fn group(keys: &Keys) -> Group {
    let mut group = Group::named(name(keys));
    group
        .options
        .extend(keys.get("gid").number().map(|gid| format!("--gid={gid}")));
    group
        .options
        .extend(keys.is_true("system").then(|| "--system".to_owned()));
    group
}

fn user(keys: &Keys, actions: &mut Vec<Action>) {
    let password = |text| Password {
        text,
        hashed: true,
        only_if_new: false,
    };
    let mut user = User {
        name: name(keys),
        home: keys.get("homeDir").path(),
        joins: keys
            .get("groups")
            .list()
            .iter()
            .filter_map(Field::account)
            .collect(),
        passwords: keys
            .get("passwordHash")
            .line()
            .map(password)
            .into_iter()
            .collect(),
        keys: keys
            .get("sshAuthorizedKeys")
            .list()
            .iter()
            .filter_map(Field::line)
            .collect(),
        ..User::default()
    };
    let primary_group = keys.get("primaryGroup").account();
    // useradd makes the user's own group, and fails if that is there already.
    let others = user.joins.iter().filter(|group| **group != user.name);
    actions.extend(groups_named(others.chain(&primary_group)));
    // No password, but not locked either: sshd without PAM turns a locked account's keys away.
    user.option("--password", Some("*".to_owned()));
    user.option("--gid", primary_group);
    user.option("--uid", keys.get("uid").number().map(|uid| uid.to_string()));
    user.option("--comment", keys.get("gecos").line());
    user.option("--shell", keys.get("shell").line());
    user.switch("--system", keys.is_true("system"));
    user.switch("--no-user-group", keys.is_true("noUserGroup"));
    user.switch("--no-log-init", keys.is_true("noLogInit"));
    user.create_home(!keys.is_true("noCreateHome"));
    actions.push(Action::User(user));
}
