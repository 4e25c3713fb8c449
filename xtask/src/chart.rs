//! Draws `docs/speed.svg` from the first table of `docs/speed.md`, so that each figure stands once.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::{generated, root};

const WIDTH: usize = 680;
const HEADER: usize = 36;
const ROW: usize = 46;
const BAR: usize = 15;
/// Where bars start, and the length of a row's longer one.
const LEFT: usize = 130;
const LONGEST: f64 = 380.0;
/// Middle tones, which stand out on both white and black.
const GREY: &str = "#777";
const BLUE: &str = "#2b7de9";

/// A benchmark with both times.
#[derive(Debug, PartialEq)]
struct Row<'a> {
    name: &'a str,
    floor: f64,
    keyway: f64,
    ratio: &'a str,
}

/// Writes the chart, or with `check` fails if it is out of date.
pub fn generate(check: bool) -> Result<()> {
    let page = fs::read_to_string(root().join("docs/speed.md"))?;
    let rows = rows(&page).context("in the first table of docs/speed.md")?;
    generated::write(&root().join("docs/speed.svg"), &draw(&rows), check)
}

/// Rows that lack a time in seconds for either side are left out.
fn rows(page: &str) -> Result<Vec<Row<'_>>> {
    let is_row = |line: &&str| line.starts_with('|');
    let mut table = (page.lines().skip_while(|line| !is_row(line)))
        .take_while(is_row)
        .map(|line| {
            Vec::from_iter(
                line.split('|')
                    .map(|cell| cell.trim_matches([' ', '`', '*'])),
            )
        });
    let header = table.next().unwrap_or_default();
    let column = |title| {
        let found = header.iter().position(|cell| *cell == title);
        found.with_context(|| format!("there is no column {title}"))
    };
    let (name, ratio) = (column("Name")?, column("Ratio")?);
    let (floor, keyway) = (column("Floor")?, column("Keyway")?);
    let seconds = |cell: &str| cell.split_once(" s")?.0.parse().ok();
    let rows = Vec::from_iter(table.filter_map(|cells| {
        Some(Row {
            name: cells.get(name)?,
            floor: seconds(cells.get(floor)?)?,
            keyway: seconds(cells.get(keyway)?)?,
            ratio: cells.get(ratio)?,
        })
    }));
    ensure!(!rows.is_empty(), "no row has two times, such as `1.5 s`");
    Ok(rows)
}

/// Each row has its own scale, since they range from a second to minutes.
fn draw(rows: &[Row<'_>]) -> String {
    let height = HEADER + rows.len() * ROW;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="14" fill="{GREY}">
<title>Keyway's time beside the floor's, for each benchmark</title>
"#
    );
    svg += &bar(LEFT, 4, BAR as f64, GREY, "Floor");
    svg += &bar(LEFT + 80, 4, BAR as f64, BLUE, "Keyway");
    svg += &label(LEFT + 180, 16, "start", "Each row has its own scale");
    svg += &label(WIDTH - 4, 16, "end", "Ratio");
    for (index, row) in rows.iter().enumerate() {
        let top = HEADER + index * ROW;
        svg += &label(LEFT - 10, top + BAR + 5, "end", row.name);
        for (top, seconds, colour) in [(top, row.floor, GREY), (top + BAR + 2, row.keyway, BLUE)] {
            let length = LONGEST * seconds / row.floor.max(row.keyway);
            svg += &bar(LEFT, top, length, colour, &format!("{seconds:?} s"));
        }
        svg += &label(WIDTH - 4, top + BAR + 5, "end", row.ratio);
    }
    svg + "</svg>\n"
}

fn bar(left: usize, top: usize, length: f64, colour: &str, text: &str) -> String {
    let shape = format!(
        r#"<rect x="{left}" y="{top}" width="{length:.1}" height="{BAR}" fill="{colour}"/>"#
    );
    shape + &label(left + length as usize + 6, top + BAR - 3, "start", text)
}

fn label(x: usize, y: usize, anchor: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x}\" y=\"{y}\" text-anchor=\"{anchor}\">{text}</text>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "Text\n\n| Name | Times | Floor | Keyway | Ratio | Goal |\n|---|---|---|---|---|---|\n\
        | `far` | 2 s away | 8.0 s | **2 s** | 0.25 | 1 |\n| `idle` | none | | 3 s | | |\n\n\
        | `later` | x | 1 s | 1 s | 1 | 1 |\n";

    #[test]
    fn the_chart_shows_the_pages_figures() {
        generate(true).unwrap();
    }

    #[test]
    fn the_first_tables_rows_with_two_times_are_drawn_to_scale() {
        let rows = rows(PAGE).unwrap();
        let wanted = Row {
            name: "far",
            floor: 8.0,
            keyway: 2.0,
            ratio: "0.25",
        };
        assert_eq!(rows, [wanted]);
        let svg = draw(&rows);
        for (length, colour) in [(380, GREY), (95, BLUE)] {
            let bar = format!(r#"width="{length}.0" height="{BAR}" fill="{colour}""#);
            assert!(svg.contains(&bar), "{svg}");
        }
    }

    #[test]
    fn a_table_without_the_figures_is_refused() {
        assert!(rows(&PAGE.replace("Floor", "Base")).is_err());
        assert!(rows(&PAGE.replace(" s", " ms")).is_err());
    }
}
