//! `--io arena`, `--scratch separate` and `--ram-budget`.

use crate::user_programs::workbench;

#[test]
fn models_share_a_scratch_buffer_and_keep_their_ports_in_the_arena() {
    let bench = workbench();
    let gru = "modelc build gru/net.json --target portable --state h=next_h";
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("{gru} -o lean.{extension} --io arena --scratch separate")).prints("scratch ");
        bench.succeeds(&format!("{gru} -o plain.{extension}"));
    }
    bench.succeeds("cc -std=c99 -O1 -Wall -Wextra -Werror -pedantic memory.c lean.c plain.c -lm -o in-c");
    bench.succeeds("c++ -x c++ -Wall -Wextra -Werror -pedantic -fsyntax-only lean.c");
    bench.succeeds("clippy-driver --edition 2024 -D warnings memory.rs -o in-rust");
    bench.succeeds("./in-c").prints("50 frames agree");
    bench.succeeds("./in-rust").prints("50 frames agree");
}
