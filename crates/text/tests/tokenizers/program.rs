//! The tokenizer's C as a program, and the file of tables that it reads: see `driver.c`.

use modelc_text::Sources;
use modelc_text::tables::Tokenizer;

const PRELUDE: &str = "#include <stddef.h>\n#include <stdint.h>\n#define NET_INLINE static inline\n\
    typedef uint8_t net_u8;\ntypedef uint32_t net_u32;\ntypedef int32_t net_i32;\n";

pub fn source() -> String {
    let code = Sources::reached_from(&["encode", "decode"]).c().unwrap();
    [PRELUDE, &code.replace("@@", "NET_").replace('@', "net_"), include_str!("driver.c")].concat()
}

pub fn tables_file(tokenizer: &Tokenizer) -> Vec<u8> {
    let least = tokenizer.work_words(0);
    let sizes = [least, tokenizer.work_words(1) - least, tokenizer.longest_token_bytes()].map(|size| size as u32);
    sizes.iter().chain(&tokenizer.words).flat_map(|word| word.to_ne_bytes()).collect()
}
