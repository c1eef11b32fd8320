//! Seeded graphs for each kernel generator go through the whole compiler, run, and are compared with the interpreter.
//!
//! `MODELC_SWEEP=N` runs N rounds of other cases, and `MODELC_SEED` moves them all. `MODELC_ONLY` keeps the
//! cases whose names start with it, such as `MODELC_ONLY='pools case 7:'`.

mod accuracy;
mod attention;
mod bands;
mod budgets;
mod case;
mod compilers;
mod control;
mod convolution;
mod elementwise;
mod extensions;
mod forests;
mod gpu;
mod indexing;
mod integers;
mod lines;
mod machines;
mod matmul;
mod narrow;
mod networks;
mod suite;

use machines::Machine;
use modelc_harness::Board;
use modelc_loops::Isa;
use suite::Family;

/// Each group is a test on this machine, with one run of each compiler. Each family has its cases in a round.
macro_rules! groups {
    ($($test:ident: [$($module:ident::$name:ident $count:literal),*],)*) => {
        const FAMILIES: &[Family] = &[$($(family!($module::$name $count)),*),*];
        $(#[test]
        fn $test() {
            let trials: Vec<_> = [$(family!($module::$name $count)),*].iter().flat_map(Family::trials).collect();
            suite::check(&trials, &[Machine::c(), Machine::rust()]);
        })*
    };
}

macro_rules! family {
    ($module:ident::$name:ident $count:literal) => {
        Family { name: stringify!($name), count: $count, build: $module::$name }
    };
}

groups!(
    products: [matmul::small 9, matmul::beyond_the_cache 2, matmul::residual 1, attention::masked 4, attention::windowed 4],
    windows: [convolution::direct 6, convolution::staged 1, convolution::depthwise 3, convolution::pools 3],
    large_windows: [convolution::winograd 3, convolution::winograd_outliers 4, convolution::divided 2, bands::chains 3],
    signals: [convolution::winograd_signals 6],
    narrow_weights: [narrow::one_row 8, narrow::several_rows 8, narrow::convolutions 3, narrow::tied_tables 2, narrow::one_row_with_an_infinity 4],
    narrow_windows: [narrow::narrow_winograd 4],
    rounded: [
        narrow::integer_rounded_products 12, narrow::integer_rounded_extremes 3, narrow::integer_rounded_convolutions 2,
        narrow::integer_rounded_tables 2
    ],
    gguf_forms: [narrow::half_scales 10, narrow::integer_half_scales 10, narrow::integer_half_scaled_extremes 2],
    under_budgets: [budgets::streams 3, budgets::residual_bytes 1],
    quantized: [
        integers::integer_convolutions 6, integers::integer_depthwise 4, integers::integer_matrices 4,
        integers::integer_pairs 4, integers::integer_long_sums 2, integers::byte_sums 2, integers::integer_streams 2
    ],
    maps: [elementwise::strided 4, elementwise::edge_values 13],
    trees: [forests::walked 5, forests::lone 3, forests::swept 4],
    folds: [lines::reductions 5, lines::normalizations 5, lines::orderings 3],
    memory: [indexing::gathers_and_scatters 8, indexing::joins 2, control::branches_and_loops 3, networks::tangled 2, networks::large_images 2],
);

fn check_a_share(machine: Machine) {
    let step = if suite::sweep().is_some() { 1 } else { 2 };
    let trials: Vec<_> = FAMILIES.iter().step_by(step).flat_map(Family::share).collect();
    suite::check(&trials, &[machine]);
}

/// Integer products are another kernel for each kind of dot product.
fn check_quantized(machine: Machine) {
    let families = FAMILIES.iter().filter(|family| family.name.starts_with("integer_"));
    let trials: Vec<_> =
        families.flat_map(if suite::sweep().is_some() { Family::trials } else { Family::share }).collect();
    suite::check(&trials, &[machine]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs AVX2")]
fn vnni() {
    check_quantized(Machine::emulated_vnni());
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn neon_without_dot_products() {
    check_quantized(Machine::older_neon());
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn cortex_m() {
    let boards =
        [(Board::CORTEX_M4, Isa::Dsp), (Board::CORTEX_M55, Isa::Helium), (Board::CORTEX_M55, Isa::HeliumLoops)];
    let quantized = FAMILIES.iter().filter(|family| family.name.starts_with("integer_"));
    suite::check(
        &Vec::from_iter(quantized.flat_map(Family::trials)),
        &boards.map(|(board, isa)| Machine::board(board, isa)),
    );
    // Helium's table serves every other generator too, apart from the subnormal floats that it flushes.
    let small = FAMILIES
        .iter()
        .filter(|family| family.count > 3 && !family.name.starts_with("integer_") && family.name != "edge_values");
    suite::check(&Vec::from_iter(small.flat_map(Family::share)), &[Machine::board(Board::CORTEX_M55, Isa::Helium)]);
}

#[test]
#[ignore = "needs AVX-512, or AVX2 and SIMDe"]
fn avx512() {
    check_a_share(Machine::avx512());
}

#[test]
#[cfg_attr(not(target_arch = "aarch64"), ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64")]
fn neon() {
    check_a_share(Machine::neon());
}

#[test]
#[ignore = "needs clang-19, lld-19, the C library for riscv64, and qemu-riscv64"]
fn rvv() {
    check_a_share(Machine::rvv(128));
    check_a_share(Machine::rvv(256));
}

#[test]
fn optimized_rust() {
    check_a_share(Machine::optimized_rust());
}
