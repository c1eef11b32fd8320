//! Programs such as users write around the generated API, built with every warning as an error.

use crate::workbench::{Workbench, copy_folder};
use std::path::Path;

pub const STRICT_C: &str = "-O2 -Wall -Wextra -Werror -pedantic";

pub fn workbench() -> Workbench {
    let bench = Workbench::new();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end/programs"), &bench.path(""));
    bench
}

impl Workbench {
    /// Builds each module from a model and its options, in C and in Rust, and gives what the program of each language prints.
    #[track_caller]
    pub fn run_callers(&self, program: &str, modules: &[(&str, &str)]) -> [String; 2] {
        for (module, model) in modules {
            for extension in ["c", "rs"] {
                self.succeeds(&format!("modelc build {model} -o {module}.{extension}"));
            }
        }
        let sources = String::from_iter(modules.iter().map(|(module, _)| format!("{module}.c ")));
        self.succeeds(&format!("cc -std=c99 {STRICT_C} {program}.c {sources} -lm -o in-c"));
        self.succeeds(&format!("rustc --edition 2024 -D warnings {program}.rs -o in-rust"));
        ["./in-c", "./in-rust"].map(|program| self.succeeds(program).stdout)
    }
}

#[test]
fn state_over_100_frames_equals_state_passed_by_hand() {
    let modules =
        [("kept", "gru/net.json --target native --state h=next_h"), ("passed", "gru/net.json --target portable")];
    assert_eq!(workbench().run_callers("state", &modules), ["200 frames agree\n"; 2]);
}

#[test]
fn an_extern_operator_is_called_and_can_fail() {
    let bench = workbench();
    let printed = bench.run_callers("extern", &[("net", "extern/net.json --target portable --extern Affine")]);
    // Affine multiplies by its gain and adds each element's position in the transposed input.
    assert_eq!(printed, ["mine: gain, 3x2\n12.5 27 41.5 21 35.5 50\nmine: gain, 3x2\nstatus 7\n"; 2]);
    bench.succeeds("rustc --edition 2021 -D warnings --emit metadata extern.rs");
}

#[test]
fn the_default_output_is_free_of_warnings() {
    let bench = workbench();
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build digits/net.json -o net.{extension}"));
    }
    bench.succeeds(&format!("cc -std=c99 {STRICT_C} -c net.c"));
    bench.succeeds(&format!("c++ -x c++ {STRICT_C} -fsyntax-only net.c"));
    for edition in [2021, 2024] {
        bench.succeeds(&format!("clippy-driver --edition {edition} -D warnings --emit metadata smallest.rs"));
    }
}
