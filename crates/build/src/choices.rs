//! The options that choose from a list, with their spellings on the command line.

use crate::Error;
use modelc_loops::Isa;
use std::fmt;
use std::str::FromStr;

macro_rules! choice {
    ($(#[$about:meta])* $choice:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $choice {
            $($(#[$doc])* $variant,)*
        }

        impl $choice {
            /// The spellings that `parse` accepts.
            pub const NAMES: &[&str] = &[$($name),*];
        }

        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name,)* })
            }
        }

        impl FromStr for $choice {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::new(format!("{name:?} is none of {}", Self::NAMES.join(", ")))),
                }
            }
        }
    };
}

choice! {
    /// The processors that the generated code is for.
    #[derive(Default)]
    Target {
        /// The fast paths of x86-64, aarch64, WebAssembly and RISC-V, and portable code elsewhere.
        #[default]
        Auto = "auto",
        /// Scalar code for any machine.
        Portable = "portable",
        /// x86-64 with AVX2, FMA and F16C.
        Avx2 = "avx2",
        /// x86-64 with AVX-512.
        Avx512 = "avx512",
        /// aarch64.
        Neon = "neon",
        /// WebAssembly with `simd128`.
        WasmSimd = "wasm-simd",
        /// WebAssembly with `relaxed-simd` too.
        WasmRelaxed = "wasm-relaxed",
        /// Cortex-M4, M7 and M33, with the DSP extension.
        CortexM4 = "cortex-m4",
        /// Cortex-M55 and M85, with Helium.
        CortexM55 = "cortex-m55",
        /// RISC-V with the vector extension, in C. Rust gets the portable code.
        Rvv = "rvv",
        /// The best of these that the machine running modelc has.
        Native = "native",
        /// An NVIDIA GPU. It is for the command alone, since a build script writes Rust.
        Cuda = "cuda",
    }
}

choice! {
    /// The narrowest type to which the operands of a product may be rounded.
    #[derive(Default)]
    Precision {
        /// Nothing is rounded.
        #[default]
        F32 = "f32",
        /// On a GPU: eleven bits, with the range of `f32`.
        Tf32 = "tf32",
        /// On a GPU: IEEE half precision.
        F16 = "f16",
        /// On a processor that has such products: eight bits, with the range of `f32`.
        Bf16 = "bf16",
        /// On a processor: activations are rounded to bytes in small blocks at run time, and meet integer weights.
        Int8 = "int8",
    }
}

impl From<Precision> for modelc_loops::Arithmetic {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::F32 | Precision::Bf16 | Precision::Int8 => Self::F32,
            Precision::Tf32 => Self::Tf32,
            Precision::F16 => Self::F16,
        }
    }
}

choice! {
    /// Where the weights go.
    Embed {
        /// In a string literal in the source.
        Inline = "inline",
        /// In a list of numbers in the source, for compilers that cap the length of a literal.
        Array = "array",
        /// In a file beside the source, which the compiler pulls in.
        File = "file",
        /// In that file, whose contents the program hands to the model at run time.
        None = "none",
    }
}

choice! {
    /// What to spend least of.
    #[derive(Default)]
    Optimize {
        /// Time.
        #[default]
        Speed = "speed",
        /// Code and weights.
        Size = "size",
    }
}

choice! {
    /// Where inputs and outputs are.
    #[derive(Default)]
    Io {
        /// In the caller's own buffers.
        #[default]
        Caller = "caller",
        /// In the arena, where their space is reused.
        Arena = "arena",
    }
}

choice! {
    /// Where all that need not outlive a run is.
    #[derive(Default)]
    Scratch {
        /// In the arena, beside the state.
        #[default]
        Arena = "arena",
        /// In a second buffer, which models can share.
        Separate = "separate",
    }
}

choice! {
    /// How weights are stored. [`Precision`] says how they are multiplied.
    Weights {
        /// IEEE half precision.
        F16 = "f16",
        /// The upper half of an `f32`.
        Bf16 = "bf16",
        /// Bytes, with a scale for each channel of a convolution and for each 128 weights of a matrix.
        Int8 = "int8",
        /// Nibbles, with a scale and a zero point for each 32.
        Int4 = "int4",
    }
}

impl From<Weights> for modelc_passes::Precision {
    fn from(weights: Weights) -> Self {
        match weights {
            Weights::F16 => Self::F16,
            Weights::Bf16 => Self::BF16,
            Weights::Int8 => Self::Int8,
            Weights::Int4 => Self::Int4,
        }
    }
}

impl Target {
    /// Best first.
    #[doc(hidden)]
    pub fn isas(self) -> Vec<Isa> {
        Isa::of_target(&self.to_string())
    }
}

impl From<Embed> for modelc_emit::Embed {
    fn from(embed: Embed) -> Self {
        match embed {
            Embed::Inline => Self::Inline,
            Embed::Array => Self::Array,
            Embed::File | Embed::None => Self::File,
        }
    }
}

impl From<Optimize> for modelc_passes::Optimize {
    fn from(optimize: Optimize) -> Self {
        match optimize {
            Optimize::Speed => Self::Speed,
            Optimize::Size => Self::Size,
        }
    }
}
