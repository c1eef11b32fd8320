//! `modelc check` tells right from refused, wrong and crashed.

use crate::workbench::{LANGUAGES, Ran, Workbench};
use modelc_ir::Tensor;

fn verdicts(ran: &Ran) -> Vec<String> {
    let lines = ran.stdout.lines().filter(|line| !line.starts_with(' '));
    lines.map(|line| line.split(" (").next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_folder_of_cases_is_reported_in_order() {
    let bench = Workbench::new();
    bench.digits_case("cases/a", &[("two", "two"), ("five", "seven")]);
    bench.write("cases/b/model.json", bench.read("extern/net.json"));
    bench.digits_case("cases/c", &[("two", "two")]);
    bench.write("cases/d/model.json", bench.read("tiny/net.json"));
    let ran = bench.exits(1, "modelc check cases").prints("test_data_set_1, output \"probabilities\"");
    let summary = "2 right, 1 refused, 1 wrong, 0 crashed";
    assert_eq!(verdicts(&ran), ["wrong cases/a", "refused cases/b", "right cases/c", "right cases/d", summary]);
}

#[test]
fn only_inputs_that_decide_a_shape_become_constants() {
    let bench = Workbench::new();
    let inputs = r#"[{"name": "x", "shape": ["n"]}, {"name": "to", "type": "i64", "shape": [2]}]"#;
    let node = r#"{"op": "Reshape", "inputs": ["x", "to"], "outputs": ["y"]}"#;
    bench.write(
        "case/model.json",
        format!(r#"{{"modelc": 1, "inputs": {inputs}, "nodes": [{node}], "outputs": ["y"]}}"#),
    );
    for (number, [rows, columns]) in [[2, 3], [3, 2], [2, 2], [2, 3]].into_iter().enumerate() {
        let values: Vec<f32> = (0..rows * columns).map(|position| (position + number) as f32).collect();
        let file = |name| format!("case/test_data_set_{number}/{name}.npy");
        bench.write_tensor(&file("input_0"), Tensor::new([rows * columns], values.clone()));
        bench.write_tensor(&file("input_1"), Tensor::new([2], vec![rows as i64, columns as i64]));
        bench.write_tensor(&file("output_0"), Tensor::new([rows, columns], values));
    }
    let ran = bench.succeeds("modelc check case");
    assert_eq!(ran.stderr, "note: case: input \"to\" decides a shape, so its data is a constant\n");
}

#[test]
fn each_data_set_starts_from_fresh_state() {
    let bench = Workbench::new();
    let inputs = r#"[{"name": "x", "shape": [1]}, {"name": "sum", "shape": [1]}]"#;
    let nodes = r#"[{"op": "Add", "inputs": ["x", "sum"], "outputs": ["next"]}, {"op": "Neg", "outputs": ["y"]}]"#;
    bench.write(
        "case/model.json",
        format!(r#"{{"modelc": 1, "inputs": {inputs}, "nodes": {nodes}, "outputs": ["y", "next"]}}"#),
    );
    for number in 0..2 {
        bench.write_tensor(&format!("case/test_data_set_{number}/input_0.npy"), Tensor::new([1], vec![3f32]));
        bench.write_tensor(&format!("case/test_data_set_{number}/output_0.npy"), Tensor::new([1], vec![-3f32]));
    }
    bench.succeeds("modelc check case --state sum=next").quietly();
}

#[test]
fn a_bare_model_is_compared_with_the_interpreter() {
    let bench = Workbench::new();
    let inputs = r#"[{"name": "ids", "type": "i64", "shape": [40]}, {"name": "keep", "type": "bool", "shape": [40]}]"#;
    let nodes = r#"[
        {"op": "Gather", "inputs": ["table", "ids"]},
        {"op": "Greater", "weights": ["limit"], "outputs": ["large"]},
        {"op": "And", "inputs": ["large", "keep"], "outputs": ["y"]}]"#;
    let weights = r#"{"table": {"values": [1, 5, 2]}, "limit": {"values": [1.5]}}"#;
    let model =
        format!(r#"{{"modelc": 1, "inputs": {inputs}, "weights": {weights}, "nodes": {nodes}, "outputs": ["y"]}}"#);
    bench.write("lookup.json", model);
    for language in LANGUAGES {
        bench.succeeds(&format!("modelc check lookup.json gru/net.json -j 1 --lang {language}")).quietly();
    }
    bench.succeeds("modelc check gru/net.json --state h=next_h").quietly();
}

/// Checks five models in one batch, through a compiler that first appends `code` to the third one's source.
fn check_with_fault(status: i32, code: &str) -> Ran {
    let bench = Workbench::new();
    let script = format!(
        r#"for word; do case $word in *main.c) file=${{word%main.c}}model2.c;; esac; done
        grep -q FAULT "$file" || printf '%s\n' '/* FAULT */' '{code}' >> "$file"
        exec cc "$@""#
    );
    bench.write("faulty-cc", script);
    let mut check = bench.command(&format!("modelc check -j 1 --target portable {}", "tiny/net.json ".repeat(5)));
    Ran::with_status(status, check.env("CC", "sh faulty-cc"))
}

#[test]
fn a_faulty_file_does_not_take_its_batch_with_it() {
    let redirect = |body: &str| {
        format!(
            "' '#define net2_invoke fault' 'int fault(void *a, const void *const *i, void *const *o) {{ (void)a; (void)i; (void)o; {body} }}"
        )
    };
    let faults = [
        ("#error broken".into(), "crashed", "does not compile"),
        (redirect("((float *)o[0])[2] = 0; return 0;"), "crashed", "SIGSEGV"),
        (redirect("((float *)o[0])[-1] = 0; return 0;"), "crashed", "before the start"),
        (redirect("*(float *)i[0] = 0; return 0;"), "crashed", "SIGSEGV"),
        (redirect("return 0;"), "wrong", "2 of 2 values differ"),
    ];
    for (code, verdict, reason) in faults {
        let lines = verdicts(&check_with_fault(1, &code).prints(reason).prints("4 right"));
        assert_eq!(lines[2], format!("{verdict} tiny/net.json"));
    }
}

#[test]
fn a_compiler_warning_is_reported() {
    check_with_fault(0, "static int idle;").prints("5 right").prints("; 1 with compiler warnings").says("idle");
}

#[test]
fn the_environment_names_the_tools() {
    let bench = Workbench::new();
    let check = |status, variable, value| {
        Ran::with_status(
            status,
            bench.command("modelc check tiny/net.json --target portable --timeout 1").env(variable, value),
        )
    };
    check(1, "CC", "no-such-compiler").says("cannot start the compiler");
    check(1, "CFLAGS", "--no-such-flag").says("fails even without a model");
    check(1, "MODELC_RUNNER", "sh -c 'exec sleep 60'").prints("had not finished").prints("1 crashed");
}
