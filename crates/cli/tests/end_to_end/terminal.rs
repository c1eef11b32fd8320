//! What the command is like to use: its help, colour, progress, silence, and the cache of programs.

use crate::workbench::{Ran, Workbench};

pub const COMMANDS: [&str; 12] =
    ["build", "package", "run", "check", "bench", "inspect", "tune", "convert", "ops", "cmake", "completions", "man"];

#[test]
fn every_command_has_examples_a_page_and_completions() {
    let bench = Workbench::new();
    let completions = bench.succeeds("modelc completions bash").stdout;
    bench.succeeds("modelc man -o pages");
    for command in COMMANDS {
        bench.succeeds(&format!("modelc {command} --help")).prints(&format!("Examples:\n  modelc {command} "));
        assert!(bench.text("pages/modelc.1").contains(&format!("modelc\\-{command}(1)")), "{command}");
        assert_eq!(
            bench.succeeds(&format!("modelc man {command}")).stdout,
            bench.text(&format!("pages/modelc-{command}.1"))
        );
    }
    let typed =
        r#"COMP_WORDS=(modelc build --self); COMP_CWORD=2; _modelc modelc --self build; echo "${COMPREPLY[@]}""#;
    bench.write("complete.sh", completions + typed);
    bench.succeeds("bash complete.sh").prints("--self-test\n");
}

#[test]
fn quiet_leaves_results_and_errors() {
    let bench = Workbench::new();
    let build = "modelc build digits/net.json -o net.c --target portable --input-format image=u8";
    bench.succeeds(build).prints("wrote").says("note: ");
    assert_eq!(bench.succeeds(&format!("{build} --quiet")).quietly().stdout, "");
    bench.succeeds("modelc -q run digits/net.json --reference --input digits/samples/seven.npy").prints("at 7");
    bench.exits(1, "modelc -q inspect missing.onnx").says("error: ");
}

#[test]
#[ignore = "needs `script` for a terminal"]
fn colour_and_progress_are_for_a_terminal_only() {
    let bench = Workbench::new();
    bench.write("slow-cc", "[ \"$1\" = --version ] || sleep 2; echo broken >&2; exit 1");
    let run = "CC='sh slow-cc' modelc run digits/net.json --target portable --input digits/samples/seven.npy";
    let shown = |starter: &str, line: &str| {
        let mut command = bench.command(starter);
        command.arg(line).env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR");
        let ran = Ran::with_status(1, &mut command);
        ran.stdout + &ran.stderr
    };
    let terminal = "script --return --log-out log --command";
    let text = shown(terminal, run);
    assert!(text.contains("compiling") && text.contains("\x1b[31merror"), "{text}");
    assert!(!shown(terminal, &format!("{run} --quiet")).contains("compiling"));
    assert!(shown("sh -c", run).starts_with("error: "));
    assert!(!shown(terminal, "NO_COLOR=1 modelc inspect missing.onnx").contains('\x1b'));
}

#[test]
fn a_second_run_needs_no_compiler_unless_something_has_changed() {
    let bench = Workbench::new();
    bench.write("version", "1");
    bench.write("counted-cc", "[ \"$1\" = --version ] && exec cat version; echo >>compiled; exec cc \"$@\"");
    bench.write("x.json", "[[1, 2, 3]]");
    let run = |variables: &[(&str, &str)], compiled: usize| {
        let mut command = bench.command("modelc run tiny/net.json --input x.json --target portable");
        let ran = Ran::with_status(0, command.env("CC", "sh counted-cc").envs(variables.iter().copied()));
        assert_eq!(bench.read("compiled").len(), compiled);
        ran
    };
    run(&[], 1).prints("9.7500 13.0000");
    bench.write("x.json", "[[0, 2, 0]]");
    run(&[], 1).prints("12.0000 17.0000");
    bench.write("tiny/net.json", bench.text("tiny/net.json").replace("[3, 4]", "[3, 5]"));
    run(&[], 2).prints("12.0000 20.5000");
    run(&[("CFLAGS", "-O1")], 3);
    bench.write("version", "2");
    run(&[], 4);
    run(&[("MODELC_CACHE", "")], 5);
    run(&[("MODELC_CACHE", "x.json/no folder")], 6).quietly();
    run(&[], 6);
}
