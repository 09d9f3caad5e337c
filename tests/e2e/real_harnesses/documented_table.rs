//! The table of harnesses in `docs/harnesses.md`, whose cells the conformance suite measures.

use std::sync::{Mutex, PoisonError};

const PAGE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/harnesses.md");
const HEADER_PREFIX: &str = "| Harness | Tested version |";

/// Fails unless the cell in `row` and `column` is `measured`. With `UPDATE_DOCS=1`, rewrites it.
#[track_caller]
pub fn assert_documented(row: &str, column: &str, measured: &str) {
    static PAGE_LOCK: Mutex<()> = Mutex::new(());
    let _guard = PAGE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let page = std::fs::read_to_string(PAGE_PATH).unwrap();
    let mut table = page.lines().skip_while(|line| !line.starts_with(HEADER_PREFIX));
    let header = split_cells(table.next().expect("the page has no table of harnesses"));
    let index = header.iter().position(|&title| title == column).expect(column);
    let line = table.find(|line| split_cells(line)[0] == row).expect(row);
    let mut cells = split_cells(line);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        cells[index] = measured;
        let new_line = format!("| {} |", cells.join(" | "));
        std::fs::write(PAGE_PATH, page.replacen(line, &new_line, 1)).unwrap();
    }
    assert_eq!(cells[index], measured, "{row}, {column}: UPDATE_DOCS=1 rewrites {PAGE_PATH}");
}

fn split_cells(line: &str) -> Vec<&str> {
    line.trim_matches('|').split('|').map(str::trim).collect()
}
