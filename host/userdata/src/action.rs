//! What bootstrap data asks for, whatever its format. Most of it is secret, so nothing has `Debug`.

use crate::{Error, decode};

/// The mode of a file that names none.
pub const DEFAULT_MODE: u32 = 0o644;

/// Where the data's units go.
pub const UNIT_FOLDER: &str = "/etc/systemd/system";

pub enum Action {
    Write(Write),
    Folder(Folder),
    Link(Link),
    Run(Commands),
    Group(Group),
    User(User),
    Mount(Mount),
    Hostname(String),
    Timezone(String),
    TrustCertificates(Vec<String>),
    Ntp(Ntp),
    Unit(Unit),
    /// Starts units together, so that systemd orders them, and waits for them.
    Start(Vec<String>),
}

impl Action {
    /// The file, if this writes one that is neither a unit's nor has a [`Guard`].
    pub fn plain_file(&self) -> Option<&Write> {
        match self {
            Self::Write(file) if file.guard.is_none() && !is_for_unit(&file.path) => Some(file),
            _ => None,
        }
    }
}

/// Whether systemd must reload after a change to `path`. That includes its `system.conf`.
pub fn is_for_unit(path: &str) -> bool {
    path.starts_with(UNIT_FOLDER)
}

/// A name or number each. What is not given is left as it is.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Owner {
    pub user: Option<String>,
    pub group: Option<String>,
}

impl Owner {
    pub fn root() -> Self {
        Self {
            user: Some("root".to_owned()),
            group: Some("root".to_owned()),
        }
    }

    /// As `chown` takes it, or empty.
    pub fn argument(&self) -> String {
        let user = self.user.as_deref().unwrap_or_default();
        self.group
            .as_ref()
            .map_or_else(|| user.to_owned(), |group| format!("{user}:{group}"))
    }
}

/// What to do with what is at a path already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    /// Write into it, through a symbolic link.
    Overwrite,
    Append,
    /// Write into it, but replace a symbolic link.
    Replace,
    /// Fail before anything is changed.
    Fail,
}

/// A service whose configuration is tested after a change, since Keyway's login rests on it.
#[derive(Clone, Copy)]
pub enum Guard {
    Sshd,
    Sudo,
}

pub struct Write {
    pub path: String,
    pub content: Vec<u8>,
    /// None keeps an existing file's mode.
    pub mode: Option<u32>,
    pub owner: Owner,
    /// Whether missing parent folders get the file's owner.
    pub owns_parents: bool,
    pub existing: Existing,
    pub guard: Option<Guard>,
    /// Why this is not quite what the data says.
    pub remark: Option<&'static str>,
}

impl Write {
    pub fn new(path: impl Into<String>, content: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self {
            path: path.into(),
            content: content.into(),
            mode: Some(mode),
            owner: Owner::root(),
            owns_parents: false,
            existing: Existing::Overwrite,
            guard: None,
            remark: None,
        }
    }

    /// The owner of the folders that must be made for it, as `chown` takes it, or empty.
    pub fn parents_owner(&self) -> String {
        if self.owns_parents {
            self.owner.argument()
        } else {
            String::new()
        }
    }
}

pub struct Folder {
    pub path: String,
    pub mode: Option<u32>,
    pub owner: Owner,
}

pub struct Link {
    pub path: String,
    pub target: String,
    pub hard: bool,
    pub owner: Owner,
    pub overwrite: bool,
}

pub struct Commands {
    /// What messages call them.
    pub name: &'static str,
    /// The program and its argument. The script is not executed itself: its folder may be `noexec`.
    pub interpreter: Vec<String>,
    pub script: Vec<u8>,
}

impl Commands {
    /// Reads the `#!` line as Linux does: a program, then at most one argument.
    pub fn from_script(script: &[u8]) -> Result<Self, Error> {
        let first = script
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let line = decode::text(first)?
            .trim_start_matches("#!")
            .trim_matches([' ', '\t']);
        if line.ends_with('\r') {
            return Err(Error::refused(
                "the script",
                "has CRLF line ends, which a shell cannot run: save it with LF",
            ));
        }
        if !line.starts_with('/') || line.contains('\0') {
            return Err(Error::refused(
                "the #! line",
                "must name a program by its full path",
            ));
        }
        let interpreter = line
            .splitn(2, [' ', '\t'])
            .map(|part| part.trim().to_owned())
            .collect();
        Ok(Self {
            name: "script",
            interpreter,
            script: script.to_vec(),
        })
    }
}

#[derive(Default)]
pub struct Group {
    pub name: String,
    /// For `groupadd`.
    pub options: Vec<String>,
    /// Those that do not exist are passed over.
    pub members: Vec<String>,
}

impl Group {
    pub fn named(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }
}

/// Makes those of `groups` that are given by name, if they are missing.
pub fn groups_named<'a>(groups: impl Iterator<Item = &'a String>) -> impl Iterator<Item = Action> {
    let names = groups.filter(|group| group.parse::<u32>().is_err());
    names.cloned().map(Group::named).map(Action::Group)
}

#[derive(Default)]
pub struct User {
    pub name: String,
    pub home: Option<String>,
    /// For `useradd`, so an existing user is not affected.
    pub options: Vec<String>,
    /// Groups that even an existing user joins.
    pub joins: Vec<String>,
    pub passwords: Vec<Password>,
    pub lock: bool,
    pub keys: Vec<String>,
    /// Why this is not quite what the data says.
    pub remark: Option<&'static str>,
}

impl User {
    pub fn option(&mut self, option: &str, value: Option<String>) {
        self.options.extend(
            value
                .into_iter()
                .flat_map(|value| [option.to_owned(), value]),
        );
    }

    pub fn create_home(&mut self, create: bool) {
        self.switch(
            if create {
                "--create-home"
            } else {
                "--no-create-home"
            },
            true,
        );
    }

    pub fn switch(&mut self, option: &str, on: bool) {
        self.options.extend(on.then(|| option.to_owned()));
    }
}

pub struct Password {
    pub text: String,
    pub hashed: bool,
    pub only_if_new: bool,
}

/// A line of `/etc/fstab`.
pub struct Mount {
    pub device: String,
    pub folder: String,
    /// Type, options, dump and pass.
    pub rest: [String; 4],
}

impl Mount {
    pub fn is_swap(&self) -> bool {
        self.rest[0] == "swap"
    }
}

#[derive(Default)]
pub struct Ntp {
    /// `chrony`, `systemd-timesyncd` or `ntp`. None takes whichever is there.
    pub client: Option<String>,
    pub servers: Vec<String>,
    pub pools: Vec<String>,
}

pub struct Unit {
    pub name: String,
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
    /// Whether the data writes its file or a drop-in, so that it must restart if it runs.
    pub changed: bool,
}
