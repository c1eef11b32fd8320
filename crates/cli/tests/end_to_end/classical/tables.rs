//! `modelc run` on CSV files.

use super::{HOUSES, workbench};
use crate::workbench::{Ran, Workbench};

fn score(bench: &Workbench, status: i32, table: impl AsRef<[u8]>) -> Ran {
    bench.write("rows.csv", table);
    bench.exits(status, "modelc run houses.txt --input rows.csv --save scores.csv --reference")
}

#[test]
fn columns_are_found_by_name_however_the_file_was_saved() {
    let bench = workbench();
    let plain = "floor_area,town\n0.09,Évora\n,Bath\n0.2,\n";
    let wide = Vec::from_iter([0xfeff].into_iter().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes));
    let tables: [&[u8]; 8] = [
        plain.as_bytes(),
        ",Town,note,Floor area\n0,Évora,\"a, b\",0.09\n1,Bath,,NA\n2,,c,0.2".as_bytes(),
        "\u{feff}Sales, by town\r\n\r\ntown;floor_area;\r\nÉvora;0,09;\r\nBath;;\r\n;0,2;\r\n".as_bytes(),
        "0.09\tÉvora\nnan\tBath\n0.2\t\n".as_bytes(),
        "floor_area, town\n 9e-2, Évora\n , \"Bath\"\n\n0.2, n/a\n".as_bytes(),
        "Sales,\n,\n0.09,Évora\n,Bath\n0.2,\n".as_bytes(),
        "floor.area,town\n0.09,Évora\n,Bath\n0.2,\n".as_bytes(),
        &wide,
    ];
    for table in tables {
        score(&bench, 0, table).prints("3 row(s), written to scores.csv").quietly();
        assert_eq!(bench.text("scores.csv"), "output\n11.0\n22.0\n22.0\n", "{}", String::from_utf8_lossy(table));
    }
}

#[test]
fn a_bad_table_is_explained_and_leaves_the_old_scores() {
    let bench = workbench();
    bench.write("scores.csv", "old");
    let tables: [(&[u8], _); 8] = [
        (b"floor_area,city\n1,Bath\n", "no column for [\"town\"]"),
        (b"size,city\n1,Bath\n", "none of the model's features"),
        (b"town,floor_area,town\nBath,1,Bath\n", "several columns for [\"town\"]"),
        (b"floor_area,town\n1,Bath\nbig,Bath\n", "line 3, column \"floor_area\": \"big\" is not a number"),
        (b"floor_area,town\n1,Bath\n1,5,Bath\n", "line 3 has 3 cells"),
        (b"floor_area,town\n\"1,200\",Bath\n", "thousands separator"),
        (b"floor_area,town\n1,\xc9vora\n", "is not UTF-8"),
        (b"floor_area,town\n", "no rows of data"),
    ];
    for (table, message) in tables {
        score(&bench, 1, table).says(message);
    }
    assert_eq!(bench.text("scores.csv"), "old");
    score(&bench, 0, "floor_area,town\n1,Paris\n")
        .says("no category that the model knows, such as \"Paris\" in line 2");
    bench.exits(1, "modelc run houses.txt --input rows.csv --save rows.csv").says("one of the files that were read");
}

#[test]
fn a_long_table_keeps_its_order_through_many_batches() {
    let bench = workbench();
    let (rows, scores) = (["0,Évora\n", "1,Bath\n", "0,Bath\n"], ["11.0\n", "22.0\n", "21.0\n"]);
    let repeated = |lines: [&str; 3]| String::from_iter(lines.into_iter().cycle().take(70_001));
    bench.write("rows.csv", format!("floor_area,town\n{}", repeated(rows)));
    bench.succeeds("modelc run houses.txt --input rows.csv --save scores.csv --target portable").prints("70001 row(s)");
    assert!(bench.text("scores.csv") == format!("output\n{}", repeated(scores)));
}

#[test]
fn a_threshold_of_64_bits_divides_the_floats_beside_it() {
    let bench = workbench();
    // The float nearest to 0.1 is above it.
    bench.write("rows.csv", "0.099999994,Bath\n0.1,Bath\n");
    bench.succeeds("modelc run houses.txt --input rows.csv --save out --target portable");
    assert_eq!(bench.tensor("out/output.npy").to_vec::<f32>(), [21.0, 22.0]);
}

/// The houses, with what training saw of each feature.
fn houses(infos: &str) -> String {
    HOUSES.replace("feature_names=", &format!("feature_infos={infos}\nfeature_names="))
}

#[test]
fn a_model_that_was_trained_on_64_bits_compares_the_numbers_as_they_are_written() {
    let bench = workbench();
    bench.write("houses.txt", houses("[0.05:0.3] -1:0:1"));
    score(&bench, 0, "0.1,Bath\n0.10000000001,Bath\n").quietly();
    assert_eq!(bench.text("scores.csv"), "output\n21.0\n22.0\n");
    // No float lies between these two thresholds.
    let narrow = "split_feature=0\nthreshold=0.1000000001\ndecision_type=8";
    bench.write(
        "houses.txt",
        houses("[0.05:0.3] -1:0:1").replace("split_feature=1\nthreshold=0\ndecision_type=1", narrow),
    );
    score(&bench, 0, "0.1,Bath\n0.10000000001,Bath\n").says("1 cell(s) lie between thresholds").says("in line 2");
}

#[test]
fn pandas_categories_find_their_columns_by_the_codes_that_training_saw() {
    let bench = workbench();
    let write = |infos: &str, declared: &str, lists: &str| {
        let model = houses(infos).replace("feature: 1", &format!("feature: {declared}"));
        bench.write("houses.txt", model.replace(r#"["Bath", "Évora"]"#, lists));
    };
    for (infos, declared, lists, table) in [
        ("[0:1] 1:0", "", r#"["Bath", "Évora"]"#, "0,Évora\n1,Bath\n"),
        ("[0:9] -1:0:1", "1", r#"["Brick", "None"]"#, "0,None\n1,\n"),
        ("-1:0:7 -1:0:1", "0,1", "[5.0, 7.5]", "0,7.50\n1,5\n"),
        ("[0:2] -1:0:1", "1", r#"["low", "mid", "high"], [false, true]"#, "low,True\nmid,FALSE\n"),
    ] {
        write(infos, declared, lists);
        score(&bench, 0, format!("floor_area,town\n{table}")).quietly();
        assert_eq!(bench.text("scores.csv"), "output\n11.0\n22.0\n", "{infos}");
    }
    write("-1:0:1 -1:0:1", "0,1", "[5, 7]");
    score(&bench, 0, "floor_area,town\n0,1\n").says("give those as their codes");
}

#[test]
fn labels_are_saved_as_text_that_no_spreadsheet_computes() {
    let bench = workbench();
    let mut model = bench.read("cases/frame-3/model.onnx");
    while let Some(at) = model.windows(3).position(|bytes| bytes == b"Ash" || bytes == b"oak") {
        let text = if model[at] == b'A' { b"=A1" } else { b"-,1" };
        model[at..at + 3].copy_from_slice(text);
    }
    bench.write("model.onnx", model);
    bench.write("rows.csv", "size,floor,kind,age\nmid,1,=A1,\nlarge,-2,élan,0.5\nsmall,0,two words,-2\n");
    bench.succeeds("modelc run model.onnx --input rows.csv --save scores.csv --reference").quietly();
    let saved = bench.text("scores.csv");
    let mut lines = saved.lines();
    let headings = "output_label,output_probability_=A1,\"output_probability_-,1\",output_probability_élan";
    assert_eq!(lines.next(), Some(headings));
    let labelled = |line: &str| {
        let shares = Vec::from_iter(line.rsplit(',').take(3).map(|share| share.parse::<f32>().unwrap()));
        let best = (0..3).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap();
        line.starts_with(["élan,", "\"'-,1\",", "'=A1,"][best])
    };
    assert!(lines.clone().all(labelled) && lines.count() == 3 && saved.contains('\''), "{saved}");
}
