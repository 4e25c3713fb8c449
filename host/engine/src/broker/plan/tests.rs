use proptest::prelude::*;

use super::super::survey::UnitState;
use super::*;

const UNIT: &str = "demo.service";
const FILES: [&str; 3] = [
    "/etc/demo/a",
    "/etc/demo/b",
    "/etc/systemd/system/demo.service",
];

/// A machine that is only what the planner can see of it.
#[derive(Default)]
struct Model {
    files: HashMap<String, (String, u32)>,
    unit: UnitState,
    ledger: Ledger,
}

impl Model {
    fn new() -> Self {
        Self {
            unit: UnitState {
                enabled: Some(false),
                active: false,
                unknown: false,
            },
            ..Self::default()
        }
    }

    fn plan(&mut self, kinds: Vec<Kind>) -> Vec<Action> {
        let mut survey = Survey::default();
        for path in FILES {
            let (state, mode) = self.files.get(path).cloned().unwrap_or((ABSENT.into(), 0));
            let found = Found {
                real: path.into(),
                state,
                mode,
                above: "/etc".into(),
            };
            survey.paths.insert((path.into(), LastLink::Itself), found);
        }
        survey.units.insert(UNIT.into(), self.unit);
        let wants = kinds
            .into_iter()
            .map(|kind| Want {
                summary: "want".into(),
                kind,
            })
            .collect();
        Planner::new(Mode::Apply, "demo", survey, &mut self.ledger)
            .plan(wants)
            .unwrap()
    }

    /// Carries the actions out, and gives the summaries of those that changed something.
    fn apply(&mut self, kinds: Vec<Kind>) -> Vec<String> {
        let mut changed = self.plan(kinds);
        changed.retain(|action| !action.unchanged);
        for action in &changed {
            if let Some(Entry::Path {
                path,
                after: Some(after),
                ..
            }) = action.record.last()
            {
                self.files.insert(path.clone(), (after.clone(), 0o644));
            }
            self.unit.active |= action.summary.contains(" start ");
            if action.summary.contains(" enable ") {
                self.unit.enabled = Some(true);
            }
        }
        changed.into_iter().map(|action| action.summary).collect()
    }
}

fn write(path: &str, text: &str) -> Kind {
    Kind::Place {
        path: path.into(),
        content: Content::Text {
            bytes: text.into(),
            mode: 0o644,
            sensitive: false,
        },
    }
}

fn unit() -> Kind {
    Kind::Unit {
        name: UNIT.into(),
        enabled: Some(true),
        running: Some(true),
        watch: vec![FILES[0].into()],
    }
}

fn run(argument: &str) -> Kind {
    let undo = Some(script::program(["undo"]));
    Kind::Run {
        id: "x".into(),
        command: script::program(["do", argument]),
        watch: vec![FILES[1].into()],
        undo,
    }
}

#[test]
fn a_unit_restarts_only_when_a_file_that_it_watches_changes() {
    let mut machine = Model::new();
    let first = machine.apply(vec![write(FILES[0], "1"), unit()]);
    assert_eq!(
        first,
        [
            "want",
            "run systemctl enable demo.service",
            "run systemctl start demo.service"
        ]
    );
    assert_eq!(machine.apply(vec![write(FILES[1], "2"), unit()]), ["want"]);
    let third = machine.apply(vec![write(FILES[0], "3"), unit()]);
    assert_eq!(
        third,
        [
            "want",
            "run systemctl daemon-reload",
            "run systemctl restart demo.service"
        ]
    );
}

#[test]
fn a_unit_that_ran_before_us_is_restarted_for_our_configuration_alone() {
    let mut machine = Model::new();
    machine.unit = UnitState {
        enabled: Some(true),
        active: true,
        unknown: false,
    };
    assert!(machine.apply(vec![unit()]).is_empty());
    assert!(
        machine
            .apply(vec![write(FILES[0], "1"), unit()])
            .contains(&"run systemctl restart demo.service".into())
    );
    assert!(machine.ledger.has(&Entry::Unit {
        name: UNIT.into(),
        enabled: true,
        active: true,
        disturbed: true
    }));
}

#[test]
fn only_a_unit_that_is_new_to_systemd_starts_before_a_reload() {
    for (unknown, reload) in [(true, Reload::PutOff), (false, Reload::Done)] {
        let mut machine = Model::new();
        machine.unit.unknown = unknown;
        let actions = machine.plan(vec![write(FILES[2], "1"), unit()]);
        let reloads: Vec<_> = actions.iter().map(|action| action.reload).collect();
        assert_eq!(reloads, [None, Some(reload), None]);
    }
}

#[test]
fn a_command_runs_again_for_other_arguments_or_another_watched_file() {
    let mut machine = Model::new();
    assert_eq!(machine.apply(vec![run("a")]).len(), 1);
    assert_eq!(machine.apply(vec![run("a")]).len(), 0);
    assert_eq!(machine.apply(vec![run("b")]).len(), 1);
    assert_eq!(machine.apply(vec![write(FILES[1], "1"), run("b")]).len(), 2);
    assert_eq!(
        machine
            .ledger
            .entries()
            .iter()
            .filter(|entry| matches!(entry, Entry::Undo { .. }))
            .count(),
        1
    );
}

#[test]
fn a_file_is_recorded_with_its_new_folders_and_backed_up_if_it_exists() {
    let mut machine = Model::new();
    machine
        .files
        .insert(FILES[1].into(), ("file:theirs".into(), 0o644));
    let actions = machine.plan(vec![write(FILES[2], "1"), write(FILES[1], "2")]);
    let folder = |path: &str| Entry::Folder { path: path.into() };
    assert_eq!(
        actions[0].record[1..3],
        [folder("/etc/systemd"), folder("/etc/systemd/system")]
    );
    std::assert_matches!(actions[0].record[3], Entry::Path { backup: None, .. });
    std::assert_matches!(
        actions[1].record.last(),
        Some(Entry::Path {
            backup: Some(_),
            ..
        })
    );
    assert_eq!(actions[2].summary, "run systemctl daemon-reload");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn however_often_a_file_is_rewritten_only_the_users_is_backed_up(texts in prop::collection::vec("[abc]", 1..8)) {
        let mut machine = Model::new();
        machine.files.insert(FILES[0].into(), ("file:theirs".into(), 0o644));
        for text in texts {
            machine.apply(vec![write(FILES[0], &text)]);
        }
        let mut originals: Vec<_> = machine.ledger.about(FILES[0]).filter_map(|entry| match entry {
            Entry::Path { before, backup, .. } => Some((before.as_str(), backup.as_ref()?)),
            _ => None,
        }).collect();
        prop_assert_eq!(originals.len(), machine.ledger.about(FILES[0]).count());
        originals.dedup();
        prop_assert!(matches!(originals[..], [("file:theirs", _)]), "{:?}", originals);
        prop_assert_eq!(machine.ledger.files_of("demo"), [FILES[0]]);
    }

    #[test]
    fn whatever_came_before_a_second_apply_changes_nothing(rounds in prop::collection::vec(any::<[Option<bool>; 5]>(), 1..5)) {
        let mut machine = Model::new();
        for round in rounds {
            let wants = || {
                let texts = round.map(|choice| choice.map(|variant| variant.to_string()));
                let files = FILES.iter().zip(&texts).filter_map(|(path, text)| Some(write(path, text.as_ref()?)));
                files.chain(texts[3].as_deref().map(run)).chain(round[4].map(|_| unit())).collect()
            };
            machine.apply(wants());
            let entries = machine.ledger.entries().len();
            prop_assert_eq!(machine.apply(wants()), Vec::<String>::new());
            prop_assert_eq!(machine.ledger.entries().len(), entries);
        }
    }
}
