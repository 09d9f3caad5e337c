//! Finds the rows of a table that have an open status.

use super::keywords::{self, normalize_words};
use super::outline::{Table, TableRow};
use super::status_marks::{StatusMark, parse_status_mark};

/// Returns whether the table with `header` can list work, unlike a table of risks or approvals.
pub fn is_work_table(text: &str, header: &TableRow) -> bool {
    let mut columns = header.iter_cells(text).map(normalize_words);
    let subject = columns.find(|words| !matches!(words.as_str(), "" | "id" | "no"));
    subject.is_none_or(|subject| !keywords::NON_WORK_COLUMN.contains(&subject))
}

pub fn list_open_rows<'a>(text: &str, table: &'a Table) -> Vec<&'a TableRow> {
    let Some((header, rows)) = table.rows.split_first() else { return Vec::new() };
    let get_mark = |row: &TableRow, column| Some(parse_status_mark(row.get_cell(text, column))?.0);
    let find_column = |keywords: &keywords::Keywords| {
        (0..header.cells.len())
            .find(|&column| keywords.contains(&normalize_words(header.get_cell(text, column))))
    };
    // Several columns of marks are a feature matrix.
    let marked_columns: Vec<_> = (0..header.cells.len())
        .filter(|&column| rows.iter().any(|row| get_mark(row, column).is_some()))
        .collect();
    let only_marked_column = marked_columns.first().copied().filter(|_| marked_columns.len() == 1);
    let status_column = find_column(&keywords::STATUS_COLUMN);
    let completion_column = find_column(&keywords::DONE);
    let Some(column) = status_column.or(completion_column).or(only_marked_column) else {
        return Vec::new();
    };
    let is_empty_cell_open = Some(column) == completion_column
        || Some(column) == status_column && marked_columns.contains(&column);
    let is_open = |row: &&TableRow| {
        let cell = row.get_cell(text, column);
        let status = normalize_words(cell.split(['(', '（']).next().unwrap_or_default());
        match get_mark(row, column) {
            Some(mark) => mark != StatusMark::Done && !keywords::REJECTED.contains(&status),
            // A row with a single cell of text is a subheading.
            None if cell.is_empty() => {
                is_empty_cell_open
                    && row.iter_cells(text).filter(|cell| !cell.is_empty()).count()
                        >= header.cells.len().min(3) - 1
            }
            // A status in the first column is being defined, as in a legend.
            None => keywords::OPEN_STATUS.contains(&status) && (column > 0 || row.cells.len() > 2),
        }
    };
    rows.iter().filter(is_open).filter(|row| !is_legend_row(text, row, column)).collect()
}

/// Returns whether `row` only explains the mark in `status_column`, as in `| ⬜ | Not started |`.
fn is_legend_row(text: &str, row: &TableRow, status_column: usize) -> bool {
    row.cells.len() == 2
        && keywords::OPEN_STATUS.contains(&normalize_words(row.get_cell(text, 1 - status_column)))
}
