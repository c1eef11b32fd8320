//! The tables from which init chooses how to run each kernel that has several ways. A kernel is a key of the kernel
//! cache, so equal layers share a row, and with it descriptors, an algorithm and the time spent to choose them.

use super::kernels::{self, functions, is_raced};
use crate::c::Names;
use crate::c::kernel::pointer;
use crate::template::{Template, with_commas};
use modelc_loops::{Images, Kernel, KernelId, Matrices, Matrix, Module, Product, Routine};

/// The kernel's row in the table.
pub fn number(module: &Module, id: KernelId) -> usize {
    module.kernels[..id.0].iter().filter(|kernel| is_raced(kernel)).count()
}

fn list(numbers: &[usize]) -> String {
    format!("{{{}}}", with_commas(numbers))
}

/// The name of the library, and the type and the initialiser of what it is told.
fn problem(product: &Product) -> (&'static str, &'static str, String) {
    match product {
        Product::Images(Images { input, filters, output, padding, stride, dilation, groups }) => {
            let lists = [&input[..], filters, output, padding, stride, dilation].map(list);
            ("cuDNN", "images", format!("{{{}, {groups}}}", lists.join(", ")))
        }
        Product::Matrices(Matrices { batches, rows, depth, columns, left, right, result }) => {
            let matrix = |one: &Matrix| list(&[one.is_row_major.into(), one.pitch, one.batch_stride]);
            let matrices = [left, right, result].map(matrix).join(", ");
            ("cuBLASLt", "matrices", format!("{{{batches}, {rows}, {depth}, {columns}, {matrices}}}"))
        }
    }
}

/// The definitions that a kernel's row refers to, and the row.
fn race(kernel: &Kernel, names: &Names) -> (String, String) {
    let (prefix, mut text, mut ways) = (&names.prefix, String::new(), String::new());
    let first = &kernel.variants[0].1;
    let mut bytes = vec![0; first.buffer_params];
    for (way, function) in functions(kernel).enumerate() {
        let name = kernels::name(names, kernel, way);
        let launcher = function.map_or("NULL".into(), |function| {
            let buffers = function.buffers[..function.buffer_params].iter().enumerate();
            buffers.clone().for_each(|(n, buffer)| bytes[n] = bytes[n].max(buffer.len * buffer.element.bytes()));
            let cast =
                buffers.map(|(n, buffer)| format!("({})at[{n}]", pointer(prefix, buffer.element, buffer.writable)));
            let launch = kernels::launch(names, &name, function, cast.collect());
            text += &format!(
                "static int {name}_launch({prefix}gpu *gpu, {prefix}u8 *const *at) {{\n    return {launch};\n}}\n"
            );
            format!("{name}_launch")
        });
        ways += &match way.checked_sub(kernel.variants.len()).map(|number| &kernel.routines[number]) {
            None => {
                let about = function.and_then(|function| function.grid.as_ref()).map_or("", |grid| &grid.about);
                format!("    {{\"{about}\", {launcher}, NULL, NULL, 0, 0, 0, 0}},\n")
            }
            Some(Routine { product, bias, residual, relu, result, then }) => {
                let (library, ty, initialiser) = problem(product);
                text += &format!("static const {prefix}{ty} {name}_problem = {initialiser};\n");
                let problems =
                    if ty == "images" { format!("&{name}_problem, NULL") } else { format!("NULL, &{name}_problem") };
                let about = if then.is_some() { " and a kernel after it" } else { "" };
                let ([bias, residual], relu) = ([bias, residual].map(|number| number.unwrap_or(0)), u8::from(*relu));
                format!("    {{\"{library}{about}\", {launcher}, {problems}, {result}, {bias}, {residual}, {relu}}},\n")
            }
        };
    }
    let output = first.buffers.iter().position(|buffer| buffer.writable).expect("a kernel has an output");
    let (table, count) = (format!("{prefix}{}_ways", kernel.name), functions(kernel).count());
    text += &format!("static const {prefix}way {table}[] = {{\n{ways}}};\n\n");
    (text, format!("    {{\"{}\", {table}, {count}, {}, {output}, {}}},\n", kernel.name, bytes.len(), list(&bytes)))
}

pub fn describe(template: &mut Template, module: &Module, names: &Names) {
    let raced: Vec<_> = module.kernels.iter().filter(|kernel| is_raced(kernel)).collect();
    let (ways, rows): (String, String) = raced.iter().map(|kernel| race(kernel, names)).unzip();
    template.flag("races", !raced.is_empty());
    template.set("race_count", raced.len());
    template.set("most_operands", raced.iter().map(|kernel| kernel.variants[0].1.buffer_params).max().unwrap_or(0));
    template.set("ways", ways);
    template.set("race_rows", rows);
}
