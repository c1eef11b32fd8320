//! Programs such as users write around the generated API, built with every warning as an error.

use crate::workbench::{Workbench, copy_folder};
use std::path::Path;

pub const STRICT_C: &str = "-O2 -Wall -Wextra -Werror -pedantic";

pub fn workbench() -> Workbench {
    let bench = Workbench::new();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end/programs"), &bench.path(""));
    bench
}

#[test]
fn state_over_100_frames_equals_state_passed_by_hand() {
    let bench = workbench();
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build gru/net.json --target native -o kept.{extension} --state h=next_h"));
        bench.succeeds(&format!("modelc build gru/net.json --target portable -o passed.{extension}"));
    }
    bench.succeeds(&format!("cc -std=c99 {STRICT_C} state.c kept.c passed.c -lm -o in-c"));
    bench.succeeds("rustc --edition 2024 -D warnings state.rs -o in-rust");
    bench.succeeds("./in-c").prints("200 frames agree");
    bench.succeeds("./in-rust").prints("200 frames agree");
}

#[test]
fn an_extern_operator_is_called_and_can_fail() {
    let bench = workbench();
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build extern/net.json --target portable --extern Affine -o net.{extension}"));
    }
    bench.succeeds(&format!("cc -std=c99 {STRICT_C} extern.c net.c -lm -o in-c"));
    bench.succeeds("rustc --edition 2021 -D warnings extern.rs -o in-rust");
    // Affine multiplies by its gain and adds each element's position in the transposed input.
    let expected = "mine: gain, 3x2\n12.5 27 41.5 21 35.5 50\nmine: gain, 3x2\nstatus 7\n";
    assert_eq!(bench.succeeds("./in-c").stdout, expected);
    assert_eq!(bench.succeeds("./in-rust").stdout, expected);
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
