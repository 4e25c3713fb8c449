//! What only the machine can tell, asked before anything is changed.

use std::collections::HashSet;

use crate::action::{Action, Existing, Guard, Owner, UNIT_FOLDER};
use crate::quote::call;

/// Each check once.
pub fn for_actions(actions: &[Action]) -> Vec<String> {
    let mut earlier = Earlier {
        accounts: ["root"].into(),
        ..Earlier::default()
    };
    let mut checks = Vec::new();
    for action in actions {
        earlier.check(action, &mut checks);
    }
    let mut seen = HashSet::new();
    checks.retain(|check| seen.insert(check.clone()));
    checks
}

/// What the actions so far will have provided.
#[derive(Default)]
struct Earlier<'a> {
    accounts: HashSet<&'a str>,
    paths: HashSet<&'a str>,
    /// Commands may make owners and move files, so after them these cannot be foreseen.
    commands: bool,
}

impl<'a> Earlier<'a> {
    fn check(&mut self, action: &'a Action, checks: &mut Vec<String>) {
        match action {
            Action::Write(file) => {
                checks.extend(self.owner(&file.owner));
                checks.extend(self.path(&file.path, file.existing != Existing::Fail));
                if matches!(file.guard, Some(Guard::Sudo)) && file.path != "/etc/sudoers" {
                    checks.push("need_sudoers_folder".to_owned());
                }
            }
            Action::Folder(folder) => checks.extend(self.owner(&folder.owner)),
            Action::Link(link) => {
                checks.extend(self.owner(&link.owner));
                if self.paths.insert(&link.path) {
                    let need = if link.overwrite {
                        "need_no_folder"
                    } else {
                        "need_free_link"
                    };
                    checks.push(call(need, [&link.path, &link.target]));
                }
            }
            Action::Run(commands) => {
                checks.push(call("need_programs", commands.interpreter.first()));
                self.commands = true;
            }
            Action::Group(group) => {
                checks.push(call(
                    "need_programs",
                    ["getent", "groupadd", "groupdel", "gpasswd"],
                ));
                self.accounts.insert(&group.name);
            }
            Action::User(user) => {
                let programs = [
                    "getent", "useradd", "userdel", "usermod", "chpasswd", "setpriv",
                ];
                checks.push(call("need_programs", programs));
                self.accounts.insert(&user.name);
            }
            Action::Timezone(zone) => checks.push(call("need_timezone", [zone])),
            Action::TrustCertificates(_) => checks.push("need_trust_store".to_owned()),
            Action::Ntp(ntp) => checks.push(call("need_ntp_client", &ntp.client)),
            Action::Unit(unit) => {
                let path = format!("{UNIT_FOLDER}/{}", unit.name);
                let provided = unit.name.contains('@') || self.paths.contains(&*path);
                if unit.enabled == Some(true) && unit.masked.is_none() && !provided {
                    checks.push(call("need_unit", [&unit.name]));
                }
            }
            Action::Mount(_) | Action::Hostname(_) | Action::Start(_) => {}
        }
    }

    fn path(&mut self, path: &'a str, may_exist: bool) -> Option<String> {
        let need = if may_exist {
            "need_no_folder"
        } else {
            "need_free_path"
        };
        (self.paths.insert(path) && !self.commands).then(|| call(need, [path]))
    }

    fn owner(&self, owner: &Owner) -> Option<String> {
        let unknown =
            |name: &Option<String>| name.clone().filter(|n| !self.accounts.contains(&**n));
        let owner = Owner {
            user: unknown(&owner.user),
            group: unknown(&owner.group),
        }
        .argument();
        (!owner.is_empty() && !self.commands).then(|| call("need_owner", [owner]))
    }
}
