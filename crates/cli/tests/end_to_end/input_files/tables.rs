//! CSV and JSON files, and the conversion of numbers to an input's type.

use super::{mirror, read_as, refused_as};
use crate::workbench::Workbench;
use modelc_ir::Tensor;
use serde_json::json;

#[test]
fn numbers_in_text_take_the_shape_that_suits() {
    let bench = Workbench::new();
    bench.write("ids.json", "[101, 7, 102]");
    bench.write("rows.csv", "a,b,c,d\n1,2,3,4\n5,6,7,8\n");
    let ids = read_as(&bench, json!({"type": "i32", "shape": ["n", "t"]}), "ids.json");
    assert_eq!(ids, Tensor::new([1, 3], vec![101, 7, 102]));
    assert_eq!(read_as(&bench, json!({"shape": ["n", 2, 2]}), "rows.csv").dims(), [2, 2, 2]);
    // Its rows would be cut up.
    mirror(&bench, json!({"shape": [4, 2]}));
    bench.exits(1, "modelc run m.json --reference --input rows.csv").says("the model takes [4, 2]");
}

#[test]
fn tables_are_read_as_spreadsheets_and_pandas_save_them() {
    let bench = Workbench::new();
    let read = |text: &str, rows| {
        bench.write("t.csv", text);
        let table = read_as(&bench, json!({"shape": [rows, 2]}), "t.csv");
        assert_eq!(table, Tensor::new([2, 2], vec![1f32, 2.5, 3.0, 4.0]), "{text}");
    };
    for text in [
        "1,2.5\n3,4",
        "\"a\";\"b\"\r\n1;\"2.5\"\r\n\r\n3; 4\r\n",
        "1  2.5\n 3 4\n",
        "1\t25e-1\n \n3\t4",
        "sep=;\nRun 7, left\n;;\n1;2,5;\n3;4,000;\n;;\n",
        "\"a;b\",c\rTRUE,\"2,5\"\r3,4",
        ",0,1\n0,1.0,2.5\n1,3.0,4.0\n",
        ",a,b\n2024-01-01,1.0,2.5\n2024-01-02,3.0,4.0\n",
        "\"\",\"V1\",\"V2\"\n\"1\",1,2.5\n\"2\",3,4\n",
    ] {
        read(text, json!("n"));
    }
    // The number of rows settles these.
    for text in ["0,1\n1.0,2.5\n3.0,4.0\n", "a,b\n1,2.5\n,\n3,4\n"] {
        read(text, json!(2));
    }
    for (text, rows) in [("0,1\n2,3\n", json!(2)), ("a,b\n0,1\n2,3\n", json!("n"))] {
        bench.write("t.csv", text);
        assert_eq!(read_as(&bench, json!({"shape": [rows, 2]}), "t.csv").to_vec::<f32>(), [0.0, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_doubtful_table_is_refused_with_its_cause() {
    let bench = Workbench::new();
    for (text, message) in [
        ("0,1,2\n1.5,2.5,3.5\n", "header of column numbers"),
        ("1,2,3,4,5,6\n", "it is f32[1, 6], and the model takes [n, 3]"),
        ("0,1.5,2,3\n1,4,5,6\n2,7,8,9\n", "an index too"),
        ("NA,NA,NA\n1,2,3\n", "line 1: \"NA\" is not a number"),
        ("a,b,c\nnull,#N/A,?\n1,2,3\n", "line 2: \"null\" is not a number"),
        ("a,b,c\n,,\n1,2,3\n", "line 2 has only empty cells"),
        ("1,2,3\n,,\n1,2,3\n", "line 2 has only empty cells"),
        ("a,b,c\n1,2,\n", "line 2: \"\" is not a number"),
        ("5%,6%,7%\n1,2,3\n", "line 1: \"5%\" is not a number"),
        ("1,2,3\n4", "line 2 has 1 cells"),
        ("a,b", "no numbers"),
        ("1,500;2;3", "\"1,500\" may have a thousands"),
        ("1.500;2,5;3", "\"1.500\" may have"),
        ("\"1,234.5\",2,3", "may have a thousands"),
    ] {
        bench.write("t.csv", text);
        refused_as(&bench, json!({"shape": ["n", 3]}), "t.csv").says(message);
    }
    for (text, message) in
        [("[[1], [2, 3]]", "not all its lists"), ("[null]", "not a number"), ("[1,2,3,4,5,6]", "[n, 3]")]
    {
        bench.write("t.json", text);
        refused_as(&bench, json!({"shape": ["n", 3]}), "t.json").says(message);
    }
}

#[test]
fn large_integers_keep_every_digit() {
    let (bench, odd) = (Workbench::new(), (1i64 << 53) + 1);
    bench.write("x.csv", format!("{odd}.0,1.5e18,2.0"));
    bench.write("x.json", format!("[{odd}, 1500000000000000000, 2.0]"));
    let want = [odd, 1_500_000_000_000_000_000, 2];
    for file in ["x.csv", "x.json"] {
        assert_eq!(read_as(&bench, json!({"type": "i64", "shape": [3]}), file).to_vec::<i64>(), want);
    }
    bench.succeeds(&format!("modelc run m.json --reference --save out --const x={odd}.0,1.5e18,2"));
    assert_eq!(bench.tensor("out/y.npy").to_vec::<i64>(), want);
    bench.write("x.csv", u64::MAX.to_string());
    bench.write("x.json", u64::MAX.to_string());
    for file in ["x.csv", "x.json"] {
        assert_eq!(read_as(&bench, json!({"type": "u64", "shape": [1]}), file).to_vec::<u64>(), [u64::MAX]);
    }
}

#[test]
fn a_number_that_its_type_cannot_hold_is_refused() {
    let bench = Workbench::new();
    bench.write("large.csv", "70000");
    bench.write("large.json", "70000");
    bench.write("vast.csv", "1e400");
    bench.write("rounded.json", "9007199254740993.0");
    bench.write_tensor("large.npy", Tensor::new([1], vec![70000f64]));
    bench.write_tensor("odd.npy", Tensor::new([1], vec![(1i64 << 53) + 1]));
    bench.write_tensor("high.npy", Tensor::new([1], vec![1u64 << 63]));
    for (ty, files, message) in [
        ("f16", &["large.csv", "large.json", "large.npy"][..], "70000.0 does not fit the type f16"),
        ("f64", &["vast.csv", "odd.npy"], "does not fit the type f64"),
        ("i64", &["high.npy"], "9223372036854775808 does not fit"),
        ("i64", &["rounded.json"], "digits alone"),
    ] {
        for file in files {
            refused_as(&bench, json!({"type": ty, "shape": [1]}), file).says(message);
            if file.ends_with(".npy") {
                bench.exits(1, &format!("modelc run m.json --reference --const x=@{file}")).says(message);
            }
        }
    }
}
