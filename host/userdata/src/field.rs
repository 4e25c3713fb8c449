//! Reads a parsed document, collecting every problem instead of stopping at the first.

use std::cell::RefCell;

use keyway_model::normal_path;
use serde_json::Value;

use crate::Problem;

/// Linux takes no longer path, and it bounds the work on any one name.
const LONGEST_LINE: usize = 4096;

/// Why disks are refused, in either format.
pub const DESTROYS_DATA: &str = "partitions or formats disks, which a reset could not undo";

/// Runs `reader` on `document` and adds what it refuses to `problems`.
pub fn read<T>(
    document: &Value,
    problems: &mut Vec<Problem>,
    reader: impl FnOnce(Field) -> T,
) -> T {
    let found = RefCell::default();
    let result = reader(Field {
        place: String::new(),
        value: document,
        problems: &found,
    });
    problems.append(&mut found.into_inner());
    result
}

/// A value and where it is. An absent one is null.
#[derive(Clone)]
pub struct Field<'a> {
    place: String,
    pub value: &'a Value,
    problems: &'a RefCell<Vec<Problem>>,
}

impl<'a> Field<'a> {
    pub fn place(&self) -> &str {
        if self.place.is_empty() {
            "the document"
        } else {
            &self.place
        }
    }

    pub fn refuse(&self, reason: &str) {
        self.problems
            .borrow_mut()
            .push(Problem::new(self.place(), reason));
    }

    pub fn refuse_unless_empty(&self, reason: &str) {
        if !self.is_empty() {
            self.refuse(reason);
        }
    }

    /// Whether this asks for nothing.
    pub fn is_empty(&self) -> bool {
        is_empty(self.value)
    }

    pub fn required(self) -> Self {
        if self.is_empty() {
            self.refuse("is missing");
        }
        self
    }

    /// Hands a map to `reader`, then refuses each key that it did not ask for.
    pub fn map<T>(&self, reader: impl FnOnce(&Keys<'a>) -> T) -> T {
        if !self.value.is_object() {
            self.refuse_unless_empty("must be a map");
        }
        let keys = Keys {
            map: self.clone(),
            asked: RefCell::default(),
        };
        let result = reader(&keys);
        for (key, field) in self.entries() {
            if !keys.asked.borrow().contains(&key) {
                field.refuse_unless_empty("is not supported");
            }
        }
        result
    }

    /// The entries of a map, and none of anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), self.child(key, value)))
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        // A stray colon can turn a secret into a key.
        let ordinary = key.len() <= 32
            && key
                .chars()
                .all(|c| c.is_ascii_alphabetic() || c == '_' || c == '-');
        let key = if ordinary {
            key
        } else {
            "(a key that is not shown)"
        };
        let dot = if self.place.is_empty() { "" } else { "." };
        Self {
            place: format!("{}{dot}{key}", self.place),
            value,
            problems: self.problems,
        }
    }

    pub fn list(&self) -> Vec<Self> {
        let Some(items) = self.value.as_array() else {
            self.refuse_unless_empty("must be a list");
            return Vec::new();
        };
        let item = |(index, value)| Self {
            place: format!("{}[{index}]", self.place),
            value,
            problems: self.problems,
        };
        items.iter().enumerate().map(item).collect()
    }

    /// The items of a list, or the value itself.
    pub fn one_or_more(&self) -> Vec<Self> {
        if self.value.is_array() {
            self.list()
        } else {
            vec![self.clone()]
        }
    }

    pub fn flag(&self) -> Option<bool> {
        match self.value {
            Value::Bool(flag) => Some(*flag),
            Value::String(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Value::String(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => self.wrong("must be true or false"),
        }
    }

    pub fn number(&self) -> Option<u32> {
        let number = self.scalar()?.parse().ok();
        number.or_else(|| self.wrong("must be a whole number"))
    }

    /// A scalar as Python prints it. Null is none.
    pub fn scalar(&self) -> Option<String> {
        match self.value {
            Value::Null => None,
            Value::Bool(flag) => Some(if *flag { "True" } else { "False" }.to_owned()),
            Value::Number(number) => Some(number.to_string()),
            Value::String(text) if text.contains('\0') => self.wrong("must not hold a NUL"),
            Value::String(text) => Some(text.clone()),
            _ => self.wrong("must be text"),
        }
    }

    /// Text that is not empty.
    pub fn text(&self) -> Option<String> {
        self.scalar().filter(|text| !text.is_empty())
    }

    /// Text that can be put on one line of a file.
    pub fn line(&self) -> Option<String> {
        let text = self.text()?;
        let line = text.trim_end_matches(['\r', '\n']);
        if line.len() > 4 * LONGEST_LINE || line.contains(|c: char| c.is_control() && c != '\t') {
            return self.wrong("must be one line of at most 16 KiB");
        }
        Some(line.to_owned())
    }

    /// The name of a user, group, unit or server.
    pub fn name(&self) -> Option<String> {
        self.checked_name(&self.text()?)
    }

    /// `name`, which is a part of this value, if no tool would take it for anything but a name.
    pub fn checked_name(&self, name: &str) -> Option<String> {
        let name = name.trim();
        let valid = (1..=255).contains(&name.len())
            && !name.starts_with(['-', '.'])
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-.@$\\:".contains(c));
        if !valid {
            self.refuse("is not a valid name");
        }
        valid.then(|| name.to_owned())
    }

    /// Like [`Self::checked_name`], for `/etc/passwd`, where a colon ends a field.
    pub fn checked_account(&self, name: &str) -> Option<String> {
        if name.contains(':') {
            self.refuse("is not a valid name");
            return None;
        }
        self.checked_name(name)
    }

    pub fn account(&self) -> Option<String> {
        self.checked_account(&self.text()?)
    }

    /// An absolute path with no `.`, `..` or double slash. A relative one starts at the root.
    pub fn path(&self) -> Option<String> {
        let text = self.line()?;
        normal_path(&format!("/{text}"))
            .filter(|path| path != "/" && text.len() < LONGEST_LINE)
            .or_else(|| self.wrong("must be a path below /, with no tab, shorter than 4096 bytes"))
    }

    /// Refuses the value unless it is empty.
    pub fn wrong<T>(&self, reason: &str) -> Option<T> {
        self.refuse_unless_empty(reason);
        None
    }
}

/// A map that remembers which keys were asked for.
pub struct Keys<'a> {
    map: Field<'a>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Keys<'a> {
    pub fn get(&self, key: &'static str) -> Field<'a> {
        self.asked.borrow_mut().push(key);
        self.map
            .child(key, self.map.value.get(key).unwrap_or(&Value::Null))
    }

    /// The value of `key`, or else of its older spelling.
    pub fn either(&self, key: &'static str, older: &'static str) -> Field<'a> {
        let field = self.get(key);
        if field.value.is_null() {
            self.get(older)
        } else {
            field
        }
    }

    pub fn is_true(&self, key: &'static str) -> bool {
        self.get(key).flag() == Some(true)
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(entries) => entries.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
