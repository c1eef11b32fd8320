//! The kernels and the forms of memory under sanitizers, other compilers and other flags.
//!
//! Each test takes other cases of some families, and all of them under `MODELC_SWEEP`.

use crate::FAMILIES;
use crate::case::Case;
use crate::machines::Machine;
use crate::suite::{self, Family, Trial, lower, sweep};
use modelc_harness::{Embed, Failure, Harness, Language};
use modelc_ir::ElementType::{F32, I32, U8};
use modelc_ir::{Reduction, Scalar, Tensor};
use modelc_loops::Isa;
use modelc_passes::{Options, Swapping};

const ISAS: &[Isa] = &[Isa::Avx2, Isa::Avx512, Isa::Neon, Isa::Portable];

/// One case from every `step`th family. Turns below `step` share the families out.
fn trials(turn: usize, step: usize, adjust: impl Fn(&mut Case, usize)) -> Vec<Trial> {
    let families =
        FAMILIES.iter().enumerate().filter(|(position, _)| sweep().is_some() || position % step == turn % step);
    let adjust = |case: &mut Case, number| {
        case.on_every_isa &= sweep().is_some();
        adjust(case, number);
    };
    families.flat_map(|(position, family)| family.in_turn(turn + position / step, adjust)).collect()
}

/// Each of these has its own part of the generated API. Five suit the three instruction sets, which take turns too.
fn vary_memory(case: &mut Case, number: usize) {
    let memory = &mut case.options.memory;
    match number % 5 {
        _ if case.slack.is_some() => (),
        0 => memory.io_in_arena = true,
        1 => (memory.separate_scratch, memory.data_is_lent) = (true, true),
        2 | 3 => {
            memory.swap = Some(Swapping { has_files: number % 5 == 2, may_spill: true });
            memory.budget = Some(modelc_passes::Budget::Least);
            (case.kernel, case.must_divide) = (None, false);
        }
        _ => (),
    }
}

/// Subnormals go too, since a program that is linked with `-ffast-math` takes them for zero.
fn make_finite(case: &mut Case, _: usize) {
    for input in case.inputs.iter_mut().filter(|input| input.ty().is_float()) {
        let is_plain = |value: Scalar| value.to_f64() == 0.0 || (1e-15..1e15).contains(&value.to_f64().abs());
        let plain =
            |at| Some(input.get(at)).filter(|&value| is_plain(value)).unwrap_or(Scalar::from_f64(input.ty(), 0.75));
        *input = Tensor::from_fn(input.ty(), input.dims(), plain);
    }
}

fn check(compiler: &'static str, trials: Vec<Trial>) {
    suite::check(&trials, &[Machine::with_compiler(compiler, "", ISAS)]);
}

#[test]
#[ignore = "needs the sanitizers"]
fn address_and_undefined_behaviour_sanitizers() {
    let compiler =
        "gcc -O0 -std=c99 -pedantic -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";
    check(compiler, trials(0, 1, vary_memory));
}

#[test]
#[ignore = "needs ThreadSanitizer"]
fn thread_sanitizer() {
    let divided = ["divided", "beyond_the_cache", "tied_tables", "chains", "integer_convolutions"];
    let families = FAMILIES.iter().filter(|family| sweep().is_some() || divided.contains(&family.name));
    let with_threads = |case: &mut Case, number| {
        case.options.threads = case.options.threads.max(2);
        vary_memory(case, number);
    };
    let trials: Vec<_> = families.enumerate().flat_map(|(turn, family)| family.in_turn(turn, with_threads)).collect();
    // Without random addresses, which older sanitizers cannot place their shadow beside on newer kernels.
    let machine = Machine::with_compiler("gcc -O0 -fsanitize=thread", "setarch -R", &[Isa::Avx2, Isa::Neon]);
    suite::check(&trials, &[machine]);
}

#[test]
#[ignore = "needs clang-19"]
fn optimized_for_size() {
    check("clang-19 -Os -std=c99 -pedantic", trials(1, 6, vary_memory));
    check("gcc -Os -std=c99 -pedantic", trials(2, 6, vary_memory));
}

#[test]
#[ignore = "needs clang-19"]
fn fast_math() {
    for (turn, compiler) in ["gcc -O2 -ffast-math", "clang-19 -O2 -ffast-math"].into_iter().enumerate() {
        let mut trials = trials(3 + turn, 12, make_finite);
        // Masks of minus infinity, rows that they hide altogether, and the ends of each function and cast.
        for (name, turn) in [("masked", 2), ("edge_values", 0)].into_iter().filter(|_| sweep().is_none()) {
            trials.extend(FAMILIES.iter().find(|family| family.name == name).unwrap().in_turn(turn, make_finite));
        }
        check(compiler, trials);
    }
}

/// gcc 12 gets these wrong if their accumulators are signed.
#[test]
fn optimized_sums_of_bytes() {
    let build = |case: &mut Case| {
        let sum = |dims: &[usize]| {
            let bytes = case.input(U8, dims);
            let wide = case.g.cast(bytes, I32).unwrap();
            case.g.reduce(wide, Reduction::Sum, &[0]).unwrap()
        };
        [&[442][..], &[448], &[110, 4], &[220, 2]].map(sum).into()
    };
    let trials = Family { name: "sums_of_bytes", count: 1, build }.trials();
    suite::check(&trials, &[Machine::with_compiler("cc -O2", "", &[Isa::Portable])]);
}

/// It has no GNU extensions, and so no `.incbin`.
#[test]
#[ignore = "needs tcc"]
fn tcc() {
    let mut machine = Machine::with_compiler("tcc", "", &[Isa::Portable]);
    machine.harness.embed = Embed::Array;
    let vary = |case: &mut Case, number| vary_memory(case, [0, 2, 4][number % 3]);
    suite::check(&trials(5, 1, vary), &[machine]);
}

/// MSVC allows any intrinsic anywhere, which clang does only for the features of the whole file.
#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs clang-19, lld-19, the C library for AArch64, and qemu-aarch64"]
fn the_branches_for_msvc() {
    let headers = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/as_msvc");
    let arm = "clang-19 --target=aarch64-linux-gnu -march=armv8.2-a+dotprod -static -fuse-ld=lld";
    for (turn, compiler, runner, isa) in
        [(0, "clang-19 -mavx2 -mfma -mf16c -mxsave", "", Isa::Avx2), (1, arm, "qemu-aarch64", Isa::Neon)]
    {
        let mut machine = Machine::with_compiler(compiler, runner, &[]);
        (machine.isas, machine.harness.embed) = (vec![isa], Embed::Array);
        let flags = "-O0 -fms-extensions -Wno-unused-function -Wno-unknown-pragmas -include intrin.h -isystem";
        machine.harness.toolchain.flags.extend(flags.split(' ').chain([headers]).map(String::from));
        let wanted = ["beyond_the_cache", "one_row", "several_rows", "integer_matrices", "large_images"];
        let families = FAMILIES.iter().filter(|family| sweep().is_some() || wanted.contains(&family.name));
        let trials = families.flat_map(|family| family.in_turn(turn, |case, _| case.options.threads = 1));
        suite::check(&Vec::from_iter(trials), &[machine]);
    }
}

#[test]
#[ignore = "needs MinGW and wine"]
fn windows_under_wine() {
    let mut machine = Machine::with_compiler("x86_64-w64-mingw32-gcc -static", "wine", ISAS);
    // MinGW adds the extension to the name that it is given.
    machine.harness.toolchain.runner = ["sh", "-c", "exec wine \"$0.exe\" \"$@\""].map(String::from).into();
    suite::check(&trials(0, 1, vary_memory), &[machine]);
}

/// Loads that need a vector's alignment must fail, or the tests could not see one.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
#[ignore = "needs AddressSanitizer"]
fn buffers_have_only_their_elements_alignment() {
    let mut case = Case::new("aligned", 0);
    let x = case.input(F32, &[64]);
    let y = case.map([x], |[x]| x * x);
    let module = lower(&case.finish(vec![y]), &Options { isas: vec![Isa::Avx2], ..Options::default() }).unwrap();
    for (language, edit, compiler) in [
        (Language::C, "s/loadu_ps/load_ps/", "cc \"$@\" -O0 -fsanitize=address"),
        (Language::Rust, "s/as .const Unaligned<V>)).0/as *const V))/", "rustc \"$@\" -Copt-level=0"),
    ] {
        let mut harness = Harness::new(language).unwrap();
        let edit = format!("sed -i '{edit}' \"${{word%/*}}/model0.${{word##*.}}\"");
        let script = format!("for word; do case $word in */main.*) {edit};; esac; done; exec {compiler}");
        harness.toolchain.compiler = ["sh", "-c", &script, "sh"].map(String::from).into();
        let result = harness.compile(&[&module]).unwrap().remove(0).unwrap().run(&case.inputs);
        assert!(matches!(result, Err(Failure::Crashed(_))), "{language:?}: {result:?}");
    }
}
