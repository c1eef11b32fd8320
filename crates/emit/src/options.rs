//! What a caller chooses about the printed files.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    C,
}

/// Where the constant array goes, unless the module says that it is lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Embed {
    /// In a string literal.
    Inline,
    /// In a list of numbers.
    Array,
    /// In a file beside the source, which the user's compiler pulls in.
    File,
}

/// Where the code came from, for the comment that opens it. All of it is escaped.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The model file's name, without its folder.
    pub model_file: String,
    /// With the name of its algorithm, as in `sha256:9f86...`.
    pub model_hash: String,
    /// The model's own keys and values.
    pub metadata: Vec<(String, String)>,
    pub version: String,
    /// The options as they would be typed.
    pub options: String,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub language: Language,
    /// The prefix of C symbols. See [`symbol_prefix`](crate::symbol_prefix).
    pub name: String,
    /// The files' name without a folder or an extension: `net` gives `net.rs`, or `net.c` and `net.h`.
    pub file_stem: String,
    pub embed: Embed,
    /// Rust for `core` alone, and C that calls no operating system.
    pub no_std: bool,
    /// The caller knows that the Rust is for a Cortex-M with the DSP extension, which `cfg` cannot always tell.
    pub has_dsp: bool,
    /// The linker section of the weights. It must need no escaping in a string.
    pub section: Option<String>,
    pub provenance: Provenance,
    /// Calls two functions of the harness around each of [`profiled_calls`](crate::profiled_calls), with its
    /// position in that list, and around each transfer after those.
    /// In C they are `void NAME_profile_begin(unsigned)` and `NAME_profile_end`; in Rust,
    /// `fn profile_begin(usize)` and `profile_end` in the generated module's parent. Of parallel work, only the
    /// first part is reported.
    pub profile: bool,
}

impl Options {
    /// Without what tells one training of a model from the next.
    pub(crate) fn of_structure(&self, fingerprint: u64) -> Self {
        let provenance = Provenance {
            model_file: "a model with replaceable weights".into(),
            model_hash: format!("structure:{fingerprint:016x}"),
            metadata: Vec::new(),
            ..self.provenance.clone()
        };
        Self { provenance, ..self.clone() }
    }
}
