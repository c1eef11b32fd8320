//! Identifiers that are valid, unique, and clear of everything that the languages and the tables use.

use crate::Language;
use crate::entries::Calls;
use std::collections::BTreeSet;

/// C's and C++'s keywords, lower-case macros of common compilers and headers, and what kernels call or declare.
const C_WORDS: &str = "alignas alignof and and_eq asm assert auto bitand bitor bool break case catch cdecl char \
    char16_t char32_t char8_t class co_await co_return co_yield compl complex concept const const_cast consteval \
    constexpr constinit continue decltype default delete do double dynamic_cast else enum errno explicit export \
    extern false far float for fortran friend goto hyper i386 if imaginary inline int int16_t int32_t int64_t int8_t \
    interface linux long math_errhandling mips mutable namespace near new noexcept noreturn not not_eq nullptr \
    operator or or_eq pascal pixel powerpc private protected ptrdiff_t public register reinterpret_cast requires \
    restrict return short signed size_t sizeof small sparc static static_assert static_cast stderr stdin stdout \
    struct sun switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual \
    uint16_t uint32_t uint64_t uint8_t union unix unsigned using vector virtual void volatile wchar_t while xor \
    xor_eq emit foreach forever signals slots float32x4_t int32x4_t uint32x4_t v128_t";

const C_MATH: &str = "acos acosh asin asinh atan atanh ceil cos cosh exp fabs floor fma fmod log pow rint sin sinh \
    sqrt tan tanh trunc";

/// The keywords of every edition, and the names that clippy forbids.
const RUST_WORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static \
    struct super trait true try type typeof unsafe unsized use virtual where while yield foo baz quux f32x4 i32x4";

/// The name with `_` for what no identifier may hold, and before a leading digit.
pub fn symbol_prefix(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// The words that a local name may not be.
pub struct Reserved {
    words: BTreeSet<String>,
    /// What all of a C file's own names start with.
    prefix: Option<String>,
}

impl Reserved {
    pub fn new(language: Language, prefix: &str) -> Self {
        let mut words: BTreeSet<_> =
            if language == Language::C { C_WORDS } else { RUST_WORDS }.split(' ').map(String::from).collect();
        if language == Language::C {
            words.extend(C_MATH.split(' ').flat_map(|name| [name.to_string(), format!("{name}f")]));
        }
        Self { words, prefix: (language == Language::C).then(|| format!("{prefix}_")) }
    }

    /// Helpers, and NEON's intrinsics, end with a type. None of the file's own names ends with `_`.
    fn holds(&self, name: &str) -> bool {
        let last = name.rsplit_once('_').map_or("", |(_, last)| last);
        let is_type = |bits: &str| ["8", "16", "32", "64", "size"].iter().any(|size| bits.starts_with(size));
        self.words.contains(name)
            || self.prefix.as_ref().is_some_and(|prefix| name.starts_with(prefix))
            || last.strip_prefix(['f', 'i', 'u', 's']).is_some_and(is_type)
            || last.starts_with("boolx")
    }

    /// Keeps distinct identifiers distinct.
    pub fn avoid(&self, name: &str) -> String {
        if self.holds(name) || name.ends_with('_') { format!("{name}_") } else { name.into() }
    }
}

/// Hands out names that differ from each other.
pub struct Scope<'a> {
    reserved: &'a Reserved,
    taken: BTreeSet<String>,
}

impl<'a> Scope<'a> {
    pub fn new(reserved: &'a Reserved, taken: &[&str]) -> Self {
        Self { reserved, taken: taken.iter().map(|name| name.to_string()).collect() }
    }

    pub fn claim(&mut self, name: &str) -> String {
        unique(&mut self.taken, name, |candidate| self.reserved.avoid(candidate))
    }

    /// The names of `run`'s inputs and outputs.
    pub fn parameters(mut self, calls: &Calls) -> [Vec<String>; 2] {
        calls
            .sides()
            .map(|(kind, (_, ports))| ports.iter().map(|port| self.claim(&snake_case(&port.name, kind))).collect())
    }
}

pub fn unique(taken: &mut BTreeSet<String>, name: &str, mend: impl Fn(&str) -> String) -> String {
    let mut candidates = (1..).map(|count| if count == 1 { mend(name) } else { mend(&format!("{name}_{count}")) });
    candidates.find(|candidate| taken.insert(candidate.clone())).expect("the numbers do not end")
}

/// Any text as lower-case words, which `kind` opens if they would not start with a letter.
pub fn snake_case(text: &str, kind: &str) -> String {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in text.chars().take(48) {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    let mut words: Vec<_> = spaced.split_whitespace().collect();
    if !words.first().is_some_and(|word| word.starts_with(|first: char| first.is_ascii_lowercase())) {
        words.insert(0, kind);
    }
    words.join("_")
}
