//! Durations and tables as people read them.

/// Three or four digits, with a unit that suits them.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        1e-6.. => (seconds * 1e6, "us"),
        _ => (seconds * 1e9, "ns"),
    };
    format!("{value:.*} {unit}", if value < 100.0 { 2 } else { 1 })
}

/// Left-aligns the columns, but for the first `numeric` of them.
pub fn table(rows: &[Vec<String>], numeric: usize) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cell = |(column, (text, &width))| match column < numeric {
            true => format!("{text:>width$}  "),
            false => format!("{text:width$}  "),
        };
        let cells: String = row.iter().zip(&widths).enumerate().map(cell).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
