//! The costs of each case, as a Markdown table.

use std::fmt;

use super::cost::Cost;

/// Each case, with a size and its cost: first the usual one, then ten times it.
#[derive(Default)]
pub struct Table(Vec<(String, Vec<(String, Cost)>)>);

impl Table {
    /// A case's second cost goes beside its first.
    pub fn add(&mut self, case: &str, size: &str, cost: Cost) {
        eprintln!("  {case}, {size}: {cost}");
        let entry = (size.into(), cost);
        match self.0.iter_mut().find(|(known, _)| known == case) {
            Some((_, costs)) => costs.push(entry),
            None => self.0.push((case.into(), vec![entry])),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Case | Usual | Time, CPU, peak | Ten times | Time, CPU, peak |"
        )?;
        writeln!(f, "|---|---|---|---|---|")?;
        for (case, costs) in &self.0 {
            write!(f, "| {case} |")?;
            for (size, cost) in costs {
                write!(f, " {size} | {cost} |")?;
            }
            writeln!(f, "{}", if costs.len() == 1 { " | |" } else { "" })?;
        }
        Ok(())
    }
}
