//! Tables and numbers.

pub const MISSING: &str = "–";

/// The first row is the header.
pub fn print_table(title: &str, rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let print_row = |row: &[String]| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        println!("| {} |", cells.collect::<Vec<_>>().join(" | "));
    };
    println!("\n### {title}\n");
    print_row(&rows[0]);
    print_row(&widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>());
    rows[1..].iter().for_each(|row| print_row(row));
}

/// Three significant digits, or the whole number if it is longer.
pub fn number(value: f64) -> String {
    if value >= 99.95 || value == 0.0 {
        return count(value.round() as u64);
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 5.0) as usize;
    format!("{value:.decimals$}")
}

/// Rounded down, so that only a full share reads as 100.
pub fn percent(value: f64) -> String {
    format!("{:.2}", (value * 100.0).floor() / 100.0)
}

pub fn count(value: u64) -> String {
    match value {
        0..1_000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1_000), value % 1_000),
    }
}
