//! Whatever goes wrong while modelc writes, no file of the user's is lost.
#![cfg(unix)]

use crate::workbench::{Ran, Workbench};
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

impl Workbench {
    /// Runs modelc with these arguments, after the shell's own commands.
    pub fn shell(&self, first: &str, arguments: &str) -> Command {
        let mut command = self.command("sh -c");
        command.arg(format!("{first}; exec \"$0\" {arguments}")).arg(env!("CARGO_BIN_EXE_modelc"));
        command
    }
}

/// Each command, with files that it writes. One of them has more than 1 KiB.
const WRITERS: [(&str, &[&str]); 5] = [
    ("build digits/net.json -o out/n.c --embed file --report out/r.json --force", &["n.c", "n.h", "n.c.bin", "r.json"]),
    ("build digits/net.json -o out/n.rs --swap out/n.swap", &["n.rs", "n.swap"]),
    ("convert digits/net.json -o out/n.json --force", &["n.json", "n.safetensors"]),
    ("inspect digits/net.json --html out/n.html", &["n.html"]),
    ("run wide.json --reference --input digits/samples/two.npy --save out --force", &["first.npy", "wide.npy"]),
];

#[test]
fn a_full_disk_or_a_kill_in_the_middle_of_a_file_leaves_the_old_ones() {
    let bench = Workbench::new();
    bench.write(
        "wide.json",
        r#"{"modelc": 1, "inputs": [{"name": "x", "shape": [1, 1, 8, 8]}], "outputs": ["first", "wide"], "nodes": [
            {"op": "Relu", "outputs": ["first"]}, {"op": "Tile", "weights": ["n"], "outputs": ["wide"]}],
            "weights": {"n": {"type": "i64", "values": [9, 1, 1, 1]}}}"#,
    );
    for (arguments, files) in WRITERS {
        files.iter().for_each(|file| bench.write(&format!("out/{file}"), "old"));
        let are_old = || files.iter().all(|file| bench.read(&format!("out/{file}")) == b"old");
        // A write past this limit fails if the signal is ignored, and else kills the process.
        Ran::with_status(1, &mut bench.shell("trap '' XFSZ; ulimit -f 1", arguments)).says("cannot write out/");
        assert!(are_old() && bench.path("out").read_dir().unwrap().count() == files.len(), "{arguments}");
        assert!(bench.shell("ulimit -c 0; ulimit -f 1", arguments).output().unwrap().status.signal().is_some());
        assert!(are_old(), "{arguments}");
        bench.succeeds(&format!("modelc {arguments}"));
        assert!(files.iter().all(|file| bench.read(&format!("out/{file}")) != b"old"), "{arguments}");
        std::fs::remove_dir_all(bench.path("out")).unwrap();
    }
    let full = "trap '' XFSZ; ulimit -f 1; exec >printed.txt";
    Ran::with_status(1, &mut bench.shell(full, "ops")).says("cannot write the results");
}

#[test]
fn no_command_writes_over_what_it_was_given() {
    let bench = Workbench::new();
    bench.digits_case("case", &[("two", "two"), ("seven", "seven")]);
    bench.write("labels.txt", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let run = "run case --input digits/samples/two.npy";
    let attempts = [
        ("case/model.json", "link.c", "build case/model.json -o link.c"),
        ("case/model.json", "n.h", "build case/model.json -o n.c"),
        ("case/model.json", "same.json", "build same.json -o m.c --report case/model.json"),
        ("case/digits.safetensors", "n.rs.bin", "build case -o n.rs --embed file"),
        ("case/digits.safetensors", "n.swap", "build case -o m.c --swap n.swap"),
        ("case/digits.safetensors", "n.safetensors", "convert case -o n.json"),
        ("case/test_data_set_1/output_0.npy", "r1.json", "build case -o m.c --report r1.json"),
        ("case/test_data_set_0/input_0.npy", "r2.json", "check case --report r2.json"),
        ("digits/samples/two.npy", "r3.json", "bench case --input digits/samples/two.npy --report r3.json"),
        ("digits/samples/two.npy", "n.html", "inspect case --input digits/samples/two.npy --html n.html"),
        ("digits/samples/two.npy", "t.json", "tune case --input digits/samples/two.npy -o t.json"),
        ("labels.txt", "r4.json", &format!("{run} --labels labels.txt --report r4.json")),
        ("digits/samples/two.npy", "image.npy", &format!("{run} --output image --reference --save .")),
    ];
    // So that `same.json` finds it too.
    bench.write("digits.safetensors", bench.read("case/digits.safetensors"));
    for (file, link, arguments) in attempts {
        let before = bench.read(file);
        symlink(bench.path(file), bench.path(link)).unwrap();
        let ran = bench.exits(1, &format!("modelc {arguments}"));
        assert!((ran.stdout + &ran.stderr).contains("one of the files that were read"), "{arguments}");
        assert_eq!(bench.read(file), before, "{arguments}");
    }
    let model = bench.read("case/model.json");
    std::fs::hard_link(bench.path("case/model.json"), bench.path("hard.c")).unwrap();
    bench.succeeds("modelc build case -o hard.c");
    assert_eq!(bench.read("case/model.json"), model);
}
