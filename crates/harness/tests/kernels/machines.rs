//! The compilers, instruction sets and emulators that generated code is tried with.

use crate::suite::sweep;
use modelc_harness::{Board, Harness, Language};
use modelc_loops::Isa;
use std::process::Command;

pub struct Machine {
    pub name: &'static str,
    pub harness: Harness,
    pub isas: Vec<Isa>,
}

impl Machine {
    fn new(name: &'static str, language: Language, isas: Vec<Isa>) -> Self {
        Self { name, harness: Harness::new(language).unwrap(), isas }
    }

    /// The words of `compiler` override the harness's flags.
    pub fn with_compiler(compiler: &'static str, runner: &str, isas: &[Isa]) -> Self {
        let mut machine = Self::new(compiler, Language::C, isas.iter().copied().filter(|&isa| has(isa)).collect());
        let (toolchain, mut flags) = (&mut machine.harness.toolchain, words(compiler));
        (toolchain.compiler, toolchain.runner) = (vec![flags.remove(0)], words(runner));
        toolchain.flags = flags;
        machine.installed()
    }

    /// Only a sweep waits for `-O2`.
    pub fn c() -> Self {
        let mut machine = Self::new("C", Language::C, native_isas());
        if sweep().is_none() {
            machine.harness.toolchain.flags.insert(0, "-Og".into());
        }
        machine
    }

    /// A debug build checks every access and every sum of indices. Clippy compiles it.
    pub fn rust() -> Self {
        let mut machine = Self::new("Rust", Language::Rust, native_isas());
        machine.harness.toolchain.flags.extend(words("-Copt-level=0 -Cdebug-assertions=on"));
        machine.harness.toolchain.compiler = words("clippy-driver");
        machine.installed()
    }

    pub fn optimized_rust() -> Self {
        let best = if has(Isa::Avx512) { Isa::Avx512 } else { native_isas()[0] };
        Self::new("optimized Rust", Language::Rust, vec![best])
    }

    pub fn avx512() -> Self {
        if has(Isa::Avx512) { Self::new("AVX-512", Language::C, vec![Isa::Avx512]) } else { Self::emulated_avx512() }
    }

    /// With bf16 products, and without VNNI.
    pub fn emulated_avx512() -> Self {
        let mut machine = Self::new("AVX-512", Language::C, vec![Isa::Avx512]);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/emulate_avx512.sh");
        machine.harness.toolchain.compiler = vec!["sh".into(), script.into()];
        let simde = succeeds("cc -E -x c -include simde/simde-common.h /dev/null");
        assert!(has(Isa::Avx2) && simde, "this needs AVX-512, or AVX2 and Debian's libsimde-dev");
        machine
    }

    /// The processor's own VNNI is in use wherever it has one.
    pub fn emulated_vnni() -> Self {
        let isas: Vec<_> = [Isa::Avx512, Isa::Avx2].into_iter().filter(|&isa| has(isa)).collect();
        let mut machine = Self::new("VNNI", Language::C, isas);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/emulate_vnni.sh");
        machine.harness.toolchain.compiler = vec!["sh".into(), script.into()];
        assert!(has(Isa::Avx2), "this needs a processor with AVX2");
        machine
    }

    /// The stand-in for CUDA, which may favour `kernels` or `libraries` in races.
    pub fn cuda_stand_in(favours: Option<&str>) -> Self {
        let mut harness = Harness::on_gpu().unwrap();
        harness.toolchain.compiler = vec![concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cuda_stand_in/nvcc").into()];
        harness.toolchain.flags = words("-O1");
        harness.toolchain.runner = favours.map_or(Vec::new(), |side| words(&format!("env STAND_IN_FAVOURS={side}")));
        Self { name: "CUDA's stand-in", harness, isas: vec![Isa::Cuda] }
    }

    pub fn board(board: Board, isa: Isa) -> Self {
        Self { name: board.name, harness: Harness::on_board(Language::C, board).unwrap(), isas: vec![isa] }
    }

    pub fn older_neon() -> Self {
        Self::emulated_neon("qemu-aarch64 -cpu cortex-a53")
    }

    pub fn neon() -> Self {
        if has(Isa::Neon) {
            Self::new("NEON", Language::C, vec![Isa::Neon])
        } else {
            Self::emulated_neon("qemu-aarch64")
        }
    }

    pub fn emulated_neon(runner: &str) -> Self {
        let mut machine = Self::new("NEON", Language::C, vec![Isa::Neon]);
        let toolchain = &mut machine.harness.toolchain;
        (toolchain.compiler, toolchain.runner) = (words("aarch64-linux-gnu-gcc -static"), words(runner));
        machine.installed()
    }

    /// Lanes that an instruction leaves undefined are filled with ones.
    pub fn rvv(bits: usize) -> Self {
        let mut machine = Self::new("RVV", Language::C, vec![Isa::Rvv]);
        let toolchain = &mut machine.harness.toolchain;
        toolchain.compiler = words("clang-19 --target=riscv64-linux-gnu -march=rv64gcv -static -fuse-ld=lld");
        // Clang would make `vfcvt.rtz` of scalar casts, on which qemu 7.2 aborts.
        toolchain.flags.extend(words("-fno-vectorize -fno-slp-vectorize"));
        toolchain.runner =
            words(&format!("qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0,vlen={bits},rvv_ta_all_1s=true"));
        machine.installed()
    }

    fn installed(self) -> Self {
        let toolchain = &self.harness.toolchain;
        for tool in toolchain.compiler.first().into_iter().chain(toolchain.runner.first()) {
            let starts = Command::new(tool).arg("--version").output().is_ok();
            assert!(starts, "{tool} is missing\n  help: see docs/testing.md for the tools");
        }
        self
    }
}

fn has(isa: Isa) -> bool {
    (isa.runs_here)()
}

fn native_isas() -> Vec<Isa> {
    [Isa::Avx2, Isa::Neon, Isa::Portable].into_iter().filter(|&isa| has(isa)).collect()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn succeeds(command: &str) -> bool {
    let words = words(command);
    Command::new(&words[0]).args(&words[1..]).output().is_ok_and(|output| output.status.success())
}
