//! What the tables are made of: an operation's signature, and its form in each language.
//!
//! In a form's text `$0`, `$1`, ... stand for the arguments. In C, `@` stands for the prefix of the file's names,
//! and `@f32` and the like are element types that may alias anything.

use crate::{Operation, Type};
use modelc_ir::ElementType;

/// A name in both languages.
#[derive(Clone, Copy, Debug)]
pub struct Spelling {
    pub c: &'static str,
    pub rust: &'static str,
}

impl Spelling {
    pub(super) const fn same(name: &'static str) -> Self {
        Self { c: name, rust: name }
    }

    /// The type of a scalar in a register.
    pub fn of_element(element: ElementType) -> Self {
        use ElementType::*;
        let c = match element {
            F32 => "float",
            F64 => "double",
            Bool => "int",
            I8 => "int8_t",
            U8 => "uint8_t",
            I16 => "int16_t",
            U16 | F16 | BF16 => "uint16_t",
            I32 => "int32_t",
            U32 => "uint32_t",
            I64 => "int64_t",
            U64 => "uint64_t",
        };
        Self { c, rust: if element.is_half() { "u16" } else { element.name() } }
    }
}

/// Everything that decides how an operation is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub operation: Operation,
    /// For a store, the type of the value. For a prefetch, that of an element.
    pub result: Type,
    /// The type of the last argument that is a value, or else the result's.
    pub operand: Type,
    /// The element of the buffer, or else the result's.
    pub stored: ElementType,
    /// The argument that is a number, or else zero.
    pub number: usize,
}

impl Signature {
    pub fn is_vector(&self) -> bool {
        self.result.is_vector() || self.operand.is_vector()
    }

    /// A helper's name always ends with a type, as in `min_f32` or `load_i32x8`.
    fn helper_name(&self, verb: &str) -> String {
        match self.result {
            Type { element, lanes: 1 } => format!("{verb}_{element}"),
            Type { element, lanes } => format!("{verb}_{element}x{lanes}"),
        }
    }
}

/// How tightly an expression holds together, loosest first. Operators whose order readers or compilers
/// question share a level, so that they get parentheses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// Choices, `&&`, `||`, bit operators and Rust's `as`.
    Loose,
    Comparison,
    Sum,
    Product,
    Prefix,
    Atom,
}

/// A small function that is printed once, if it is used. Its parameters have the types of the arguments.
#[derive(Clone, Debug)]
pub struct Helper {
    pub name: String,
    /// For the arguments in order. A number is part of the name, and no parameter.
    pub parameters: &'static [&'static str],
    /// Lines without indentation.
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Form {
    pub text: String,
    pub precedence: Precedence,
    /// The first argument, and the others, need parentheses if they are looser than this.
    pub needs: [Precedence; 2],
    /// The operator, if the form is `$0 operator $1`.
    pub operator: Option<&'static str>,
    pub helper: Option<Helper>,
    /// The function of C's math library that it calls.
    pub library: Option<String>,
}

impl Form {
    pub(super) fn new(text: impl Into<String>, precedence: Precedence, needs: [Precedence; 2]) -> Self {
        Self { text: text.into(), precedence, needs, operator: None, helper: None, library: None }
    }

    /// A call, or anything else that brackets its arguments.
    pub(super) fn call(text: impl Into<String>) -> Self {
        Self::new(text, Precedence::Atom, [Precedence::Loose; 2])
    }

    pub(super) fn method(text: impl Into<String>) -> Self {
        Self::new(text, Precedence::Atom, [Precedence::Atom, Precedence::Loose])
    }

    pub(super) fn prefix(operator: &str) -> Self {
        Self::new(format!("{operator}$0"), Precedence::Prefix, [Precedence::Atom; 2])
    }

    pub(super) fn infix(operator: &'static str) -> Self {
        use Precedence::*;
        let (precedence, needs) = match operator {
            "*" | "/" | "%" => (Product, [Product, Prefix]),
            "+" | "-" => (Sum, [Sum, Product]),
            "==" | "<" | "<=" => (Comparison, [Sum; 2]),
            "&&" | "||" => (Loose, [Comparison; 2]),
            _ => (Loose, [Prefix; 2]),
        };
        Self { operator: Some(operator), ..Self::new(format!("$0 {operator} $1"), precedence, needs) }
    }

    pub(super) fn helper(
        signature: &Signature,
        verb: &str,
        parameters: &'static [&'static str],
        body: impl Into<String>,
    ) -> Self {
        let name = signature.helper_name(verb);
        let text = format!("@{name}({})", placeholders(parameters.len()));
        Self { helper: Some(Helper { name, parameters, body: body.into() }), ..Self::call(text) }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub c: Form,
    pub rust: Form,
}

impl Entry {
    pub(super) fn same(form: Form) -> Self {
        Self { c: form.clone(), rust: form }
    }

    /// Calls of intrinsics that have the same names in both languages, written as Rust.
    pub(super) fn intrinsics(rust: &str) -> Self {
        Self { c: Form::call(immediates_last(rust)), rust: Form::call(rust) }
    }

    /// A helper that returns an expression like those of [`Entry::intrinsics`].
    pub(super) fn composed(signature: &Signature, verb: &str, parameters: &'static [&'static str], rust: &str) -> Self {
        Self::helpers(signature, verb, parameters, format!("return {};", immediates_last(rust)), rust)
    }

    pub(super) fn helpers(
        signature: &Signature,
        verb: &str,
        parameters: &'static [&'static str],
        c: impl Into<String>,
        rust: impl Into<String>,
    ) -> Self {
        Self { c: Form::helper(signature, verb, parameters, c), rust: Form::helper(signature, verb, parameters, rust) }
    }

    /// A whole vector of the buffer's own elements.
    pub(super) fn load(signature: &Signature, c: Form) -> Self {
        Self { c, rust: Form::helper(signature, "load", LOAD, "unsafe { from.read(at) }") }
    }

    /// Loads or stores the bytes of a register, given C's statements for it.
    pub(super) fn words(signature: &Signature, c: impl Into<String>) -> Self {
        let stored = signature.stored;
        if signature.operation == Operation::LoadWords {
            Self::helpers(signature, &format!("load_{stored}_into"), LOAD, c, "unsafe { from.read(at) }")
        } else {
            Self::helpers(signature, &format!("store_{stored}_out_of"), STORE, c, "unsafe { to.write(at, v) }")
        }
    }

    /// [`Entry::words`] through `memcpy`.
    pub(super) fn copied_words(signature: &Signature, register: &str) -> Self {
        if signature.operation == Operation::LoadWords {
            Self::words(signature, format!("{register} v;\n@memcpy(&v, &from[at], sizeof v);\nreturn v;"))
        } else {
            Self::words(signature, "@memcpy(&to[at], &v, sizeof v);")
        }
    }

    /// A helper that names some values and returns an expression, all written as in [`Entry::intrinsics`].
    pub(super) fn stepwise(
        signature: &Signature,
        (verb, parameters): (&str, &'static [&'static str]),
        c_type: &str,
        values: &[(&str, &str)],
        result: &str,
    ) -> Self {
        let c = values.iter().map(|(name, value)| format!("{c_type} {name} = {};\n", immediates_last(value)));
        let rust = values.iter().map(|(name, value)| format!("let {name} = {value};\n"));
        let c = format!("{}return {};", c.collect::<String>(), immediates_last(result));
        Self::helpers(signature, verb, parameters, c, rust.collect::<String>() + result)
    }

    /// `StoreFirst`, given how to take a lane out of `v`.
    pub(super) fn store_by_lanes(signature: &Signature, take: impl Fn(usize) -> Self) -> Self {
        let count = signature.number;
        let (mut c, mut rust) = ("to += at;".to_string(), format!("let to = to.window(at, {count});"));
        for lane in 0..count {
            c += &format!("\nto[{lane}] = {};", take(lane).c.text);
            rust += &format!("\nto.set({lane}, {});", take(lane).rust.text);
        }
        Self::helpers(signature, &format!("store_first{count}"), STORE, c, rust)
    }

    pub(super) fn store(signature: &Signature, c: Form) -> Self {
        Self { c, rust: Form::helper(signature, "store", STORE, "unsafe { to.write(at, v) }") }
    }
}

pub(super) const LOAD: &[&str] = &["from", "at"];
pub(super) const DOT: &[&str] = &["a", "b", "total"];
pub(super) const MUL_FRACTION: (&str, &[&str]) = ("mul_fraction", &["a", "b"]);
pub(super) const STORE: &[&str] = &["to", "at", "v"];

pub(super) fn placeholders(count: usize) -> String {
    (0..count).map(|position| format!("${position}")).collect::<Vec<_>>().join(", ")
}

/// Rewrites Rust's `shift::<3>(a)` as C's `shift(a, 3)`.
pub(super) fn immediates_last(rust: &str) -> String {
    let Some((before, rest)) = rust.rsplit_once("::<") else { return rust.into() };
    let (immediate, rest) = rest.split_once(">(").expect("an immediate comes before arguments");
    let mut depth = 1;
    let end = rest.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    });
    let (arguments, after) = rest.split_at(end.expect("the arguments end"));
    immediates_last(&format!("{before}({arguments}, {immediate}{after}"))
}
