//! Numbers in JSON and CSV files.

use anyhow::{Context, Result, bail, ensure};
use modelc_ir::Tensor;
use serde_json::Value;

/// Integers stay exact if all are such.
fn tensor(dims: Vec<usize>, words: &[&str]) -> Result<Tensor> {
    if let Ok(integers) = words.iter().map(|word| word.parse()).collect::<Result<Vec<i64>, _>>() {
        return Ok(Tensor::new(dims, integers));
    }
    let floats = words.iter().map(|word| word.parse().ok().with_context(|| format!("{word:?} is not a number")));
    Ok(Tensor::new(dims, floats.collect::<Result<Vec<f64>>>()?))
}

/// A number or nested lists, or an object that has them under the input's name.
pub fn json(text: &str, input: &str) -> Result<Tensor> {
    let document: Value = serde_json::from_str(text).context("it is not valid JSON")?;
    let root = match &document {
        Value::Object(fields) => {
            fields.get(input).with_context(|| format!("it is an object without the key {input:?}"))?
        }
        other => other,
    };
    let (mut level, mut dims) = (vec![root], Vec::new());
    while let Some(len) = level.first().and_then(|first| first.as_array()).map(Vec::len) {
        let rows = level.iter().map(|row| row.as_array().filter(|row| row.len() == len)).collect::<Option<Vec<_>>>();
        level = rows
            .with_context(|| format!("not all its lists have {len} items, as the first has"))?
            .into_iter()
            .flatten()
            .collect();
        dims.push(len);
    }
    let word = |value: &&Value| match value {
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let words: Vec<_> = level.iter().map(word).collect();
    tensor(dims, &words.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A row for each line, between commas, semicolons or blanks. A first line without any number is a header.
pub fn csv(text: &str) -> Result<Tensor> {
    let separator = [';', ',', '\t'].into_iter().find(|&separator| text.contains(separator));
    let cells = |line| -> Vec<&str> {
        let bare = |cell| str::trim(cell).trim_matches('"');
        separator.map_or_else(|| str::split_whitespace(line).collect(), |at| line.split(at).map(bare).collect())
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let mut rows = lines.map(|(number, line)| (number, cells(line))).peekable();
    rows.next_if(|(_, first)| first.iter().all(|cell| cell.parse::<f64>().is_err()));
    let rows: Vec<_> = rows.collect();
    let Some(width) = rows.first().map(|(_, first)| first.len()) else { bail!("it has no numbers") };
    for (number, row) in &rows {
        ensure!(row.len() == width, "line {number} has {} cells, and the first has {width}", row.len());
    }
    tensor(vec![rows.len(), width], &rows.into_iter().flat_map(|(_, row)| row).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_read_as_spreadsheets_save_them() {
        for text in ["1,2.5\n3,4", "\"a\";\"b\"\r\n1;\"2.5\"\r\n\r\n3; 4\r\n", "1  2.5\n 3 4\n", "1\t25e-1\n3\t4"] {
            assert_eq!(csv(text).unwrap(), Tensor::new([2, 2], vec![1.0, 2.5, 3.0, 4.0]), "{text}");
        }
        for (text, message) in
            [("1,2\n3", "line 2 has 1"), ("1,,2", "\"\" is not"), ("a,b", "no numbers"), ("1,5;2", "\"1,5\"")]
        {
            assert!(csv(text).unwrap_err().to_string().contains(message), "{text}");
        }
    }

    #[test]
    fn json_keeps_large_integers_and_refuses_ragged_lists() {
        let ids = json(r#"{"ids": [[9007199254740993, true]], "other": 1}"#, "ids").unwrap();
        assert_eq!(ids, Tensor::new([1, 2], vec![9007199254740993i64, 1]));
        assert_eq!(json(r#""-inf""#, "x").unwrap(), Tensor::scalar(f64::NEG_INFINITY));
        for text in ["[[1], [2, 3]]", "[1, [2]]", "[null]", "{\"y\": 1}", "[1,"] {
            assert!(json(text, "x").is_err(), "{text}");
        }
    }
}
