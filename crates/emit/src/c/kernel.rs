//! Kernels and their helpers as C functions.

use crate::comments::escape;
use crate::expression::Expressions;
use crate::table::{Parameter, Table, UsedHelper};
use crate::template::indent;
use modelc_ir::{ElementType, Result};
use modelc_loops::{Buffer, BufferId, Statement};

/// The type through which memory is read and written, such as `const net_f32 *`.
pub fn pointer(prefix: &str, element: ElementType, writable: bool) -> String {
    format!("{}{prefix}{element} *", if writable { "" } else { "const " })
}

fn parameter_list(parameters: Vec<String>) -> String {
    if parameters.is_empty() { "void".into() } else { parameters.join(", ") }
}

pub fn helper(table: &Table, used: &UsedHelper, qualifiers: &str, prefix: &str) -> Result<String> {
    let declare = |(name, parameter): (&&str, &Parameter)| {
        Ok(match *parameter {
            Parameter::Value(ty) => format!("{} {name}", table.type_name(ty)?),
            Parameter::Buffer { element, written } => format!("{}{name}", pointer(prefix, element, written)),
            Parameter::Index => format!("ptrdiff_t {name}"),
        })
    };
    let parameters = used.helper.parameters.iter().zip(&used.parameters).map(declare).collect::<Result<_>>()?;
    let result = used.result.map_or(Ok("void"), |ty| table.type_name(ty))?;
    let body = used.helper.body.replace("#ifdef @", &format!("#ifdef {}", prefix.to_uppercase()));
    let (name, body) = (&used.helper.name, indent(&body.replace('@', prefix), 1));
    Ok(format!("{qualifiers} {result} {prefix}{name}({}) {{\n{body}}}\n\n", parameter_list(parameters)))
}

/// What differs between the statements of C and of CUDA.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// The type of an index.
    pub index: &'static str,
    /// What a kernel does on an index out of range.
    pub fail: &'static str,
}

/// A kernel that can fail returns whether it did.
pub fn kernel(
    mut expressions: Expressions,
    name: &str,
    about: &str,
    can_fail: bool,
    qualifiers: &str,
) -> Result<String> {
    expressions.kept_unsigned = super::sums::kept_unsigned(&expressions.function.body);
    let (parameters, body) = parts(expressions, Dialect { index: "ptrdiff_t", fail: "return 1;" })?;
    let (result, end) = if can_fail { ("int", "    return 0;\n") } else { ("void", "") };
    let (about, parameters) = (escape(about), parameter_list(parameters));
    Ok(format!("/* {about} */\n{qualifiers} {result} {name}({parameters}) {{\n{body}{end}}}\n\n"))
}

/// A kernel's parameters and its statements.
pub fn parts(expressions: Expressions, dialect: Dialect) -> Result<(Vec<String>, String)> {
    let function = expressions.function;
    let mut printer = Printer { expressions, dialect, text: String::new(), depth: 1 };
    let mut parameters = Vec::new();
    for position in 0..function.buffer_params {
        parameters.push(printer.declare(BufferId(position)));
        if !function.buffers[position].used {
            printer.line(&format!("(void){};", printer.expressions.buffers[position]));
        }
    }
    for (position, var) in function.vars[..function.index_params].iter().enumerate() {
        let name = printer.expressions.indices.vars[position].clone();
        parameters.push(format!("{} {name}", dialect.index));
        if !var.used {
            printer.line(&format!("(void){name};"));
        }
    }
    printer.statements(&function.body)?;
    Ok((parameters, printer.text))
}

struct Printer<'a> {
    expressions: Expressions<'a>,
    dialect: Dialect,
    text: String,
    depth: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: &str) {
        self.text += &"    ".repeat(self.depth);
        self.text += line;
        self.text.push('\n');
    }

    fn declare(&self, id: BufferId) -> String {
        let Expressions { function, indices, buffers, .. } = &self.expressions;
        let buffer = &function.buffers[id.0];
        pointer(indices.prefix, buffer.element, buffer.writable) + &buffers[id.0]
    }

    fn block(&mut self, opening: &str, body: &[Statement]) -> Result<()> {
        self.line(&format!("{opening} {{"));
        self.depth += 1;
        self.statements(body)?;
        self.depth -= 1;
        Ok(())
    }

    fn statements(&mut self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            let last_line = self.statement(statement)?;
            self.line(&last_line);
        }
        Ok(())
    }

    fn assembly(&mut self, windows: &[String], lines: &[String]) -> String {
        self.line("{");
        self.depth += 1;
        (0..)
            .zip(windows)
            .for_each(|(n, name)| self.line(&format!("register const void *in_r{n} __asm__(\"r{n}\") = {name};")));
        self.line("__asm__ __volatile__(");
        lines.iter().for_each(|line| self.line(&format!("    \"{line}\\n\"")));
        let operands: Vec<_> = (0..windows.len()).map(|n| format!("\"+r\"(in_r{n})")).collect();
        self.line(&format!("    : {} : : \"r3\", \"r12\", \"cc\", \"memory\");", operands.join(", ")));
        self.depth -= 1;
        "}".into()
    }

    /// Prints all but the statement's last line, and returns that.
    fn statement(&mut self, statement: &Statement) -> Result<String> {
        let (e, Dialect { index: integer, fail }) = (&mut self.expressions, self.dialect);
        Ok(match statement {
            Statement::Let(var, value) if e.kept_unsigned.contains(var) => {
                let (ty, value) = (e.table.type_name(value.ty)?, e.value(value)?);
                let value = value.at_least(modelc_loops::isa::Precedence::Prefix);
                format!("u{ty} {} = (u{ty}){value};", e.indices.vars[var.0])
            }
            Statement::Let(var, value) => {
                let (ty, value) = (e.table.type_name(value.ty)?, e.value(value)?.text);
                format!("{ty} {} = {value};", e.indices.vars[var.0])
            }
            Statement::Assign(var, value) => {
                let (operator, value) = e.assignment(*var, value)?;
                format!("{} {operator} {value};", e.indices.vars[var.0])
            }
            Statement::LetIndex(var, index) => {
                format!("{integer} {} = {};", e.indices.vars[var.0], e.indices.index(index).text)
            }
            Statement::LetIndexFromValue(var, value) => {
                let value = e.value(value)?.at_least(modelc_loops::isa::Precedence::Prefix);
                format!("{integer} {} = ({integer}){value};", e.indices.vars[var.0])
            }
            Statement::Window { buffer, base, .. } if e.function.is_retyped(*buffer, *base) => {
                let Buffer { element, writable, .. } = e.function.buffers[buffer.0];
                let cast = format!(
                    "({})({}void *){}",
                    pointer(e.indices.prefix, element, writable),
                    if writable { "" } else { "const " },
                    e.buffers[base.0]
                );
                format!("{} = {cast};", self.declare(*buffer))
            }
            Statement::Window { buffer, base, offset } => {
                let start = format!("&{}[{}]", e.buffers[base.0], e.indices.index(offset).text);
                format!("{} = {start};", self.declare(*buffer))
            }
            Statement::Effect(operation, arguments) => e.effect(*operation, arguments)? + ";",
            Statement::Assembly { windows, lines, .. } => {
                let names: Vec<_> = windows.iter().map(|window| e.buffers[window.0].clone()).collect();
                self.assembly(&names, lines)
            }
            Statement::For { counter, unroll, start, end, body, .. } => {
                let (name, [start, end]) =
                    (&e.indices.vars[counter.0], [start, end].map(|at| e.indices.index(at).text));
                let opening = format!("for ({integer} {name} = {start}; {name} < {end}; {name}++)");
                let hint = (*unroll > 1).then(|| format!("{}UNROLL({unroll}) ", e.indices.prefix.to_uppercase()));
                self.block(&(hint.unwrap_or_default() + &opening), body)?;
                "}".into()
            }
            Statement::If { condition, yes, no, .. } => {
                let (condition, yes, no) = if yes.is_empty() { (&!condition, no, yes) } else { (condition, yes, no) };
                let opening = format!("if ({})", e.value(condition)?.text);
                self.block(&opening, yes)?;
                if !no.is_empty() {
                    self.block("} else", no)?;
                }
                "}".into()
            }
            Statement::Fail => fail.into(),
        })
    }
}
