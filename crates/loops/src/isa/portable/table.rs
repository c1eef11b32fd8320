//! Operations on scalars, which every instruction set has.

use crate::isa::entry::{LOAD, MUL_FRACTION, placeholders};
use crate::isa::widening::{self, F16_BITS, F16_REBIAS, READ};
use crate::isa::{Class, Entry, Form, Precedence, Record, Signature, Spelling};
use crate::{LibraryFunction, Operation};
use Operation::*;
use modelc_ir::ElementType::{self, *};

pub(in crate::isa) fn entry(isa: &Record, signature: &Signature) -> Option<Entry> {
    let (element, result) = (signature.operand.element, signature.result.element);
    let infix = |operator| Entry::same(Form::infix(operator));
    let is_number = element.is_arithmetic();
    Some(match signature.operation {
        Load => Entry { c: Form::call("$0[$1]"), rust: Form::call("$0.get($1)") },
        LoadAs(_) => return load_narrow(signature),
        Store => Entry { c: Form::call("$0[$1] = $2"), rust: Form::call("$0.set($1, $2)") },
        LoadWords | StoreWords if isa.class != Class::Any => Entry::copied_words(signature, "int32_t"),
        MulFraction if element == I32 => {
            let c = "return (int32_t)(((int64_t)a * b + (INT32_C(1) << 30)) >> 31);";
            let rust = "((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32";
            Entry::helpers(signature, MUL_FRACTION.0, MUL_FRACTION.1, c, rust)
        }
        Prefetch => prefetch(isa, signature),
        Reload => {
            let c = "(void)from, (void)at;\n#ifdef __GNUC__\n__asm__ __volatile__(\"\" ::: \"memory\");\n#endif";
            let rust = "let _ = (from, at);\ncore::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst)";
            Entry::helpers(signature, "reload", LOAD, c, rust)
        }
        Select => {
            // In `a < b ? x : y` nothing needs brackets, but a choice inside a choice reads better with them.
            let c = Form::new("$0 ? $1 : $2", Precedence::Loose, [Precedence::Comparison; 2]);
            Entry { c, rust: Form::new("if $0 { $1 } else { $2 }", Precedence::Loose, [Precedence::Loose; 2]) }
        }
        Eq if is_number => infix("=="),
        Lt if is_number => infix("<"),
        Le if is_number => infix("<="),
        Min if is_number => pick(signature, "min", '<'),
        Max if is_number => pick(signature, "max", '>'),
        Div if is_number => infix("/"),
        Convert if is_number && result.is_arithmetic() => {
            let Spelling { c, rust } = Spelling::of_element(result);
            let rust = Form::new(format!("$0 as {rust}"), Precedence::Loose, [Precedence::Prefix; 2]);
            // tcc keeps the sign of a byte that it makes an unsigned short.
            let through = if (element, result) == (I8, U16) { "(int)" } else { "" };
            Entry { c: Form::new(format!("({c}){through}$0"), Precedence::Prefix, [Precedence::Prefix; 2]), rust }
        }
        Bitcast if element.is_float() != result.is_float() && element.bytes() == result.bytes() => bitcast(signature),
        _ if element == Bool => return logic(signature.operation),
        _ if element.is_integer() => return integer(signature),
        _ => return float(isa, signature),
    })
}

fn logic(operation: Operation) -> Option<Entry> {
    // Compilers question a negation or a comparison beside `==`.
    let bracketed = |operator| Form { needs: [Precedence::Atom; 2], ..Form::infix(operator) };
    Some(Entry::same(match operation {
        And => Form::infix("&&"),
        Or => Form::infix("||"),
        Xor => bracketed("^"),
        Eq => bracketed("=="),
        Not => Form::prefix("!"),
        _ => return None,
    }))
}

fn integer(signature: &Signature) -> Option<Entry> {
    let element = signature.result.element;
    let own = Spelling::of_element(element).c;
    let unsigned = if element.bytes() == 8 { "uint64_t" } else { "uint32_t" };
    // C promotes narrower types to `int`, and signed overflow is undefined.
    let wraps = matches!(element, U32 | U64);
    let wrapping = |verb, operator| {
        let body = format!("return ({own})(({unsigned})a {operator} ({unsigned})b);");
        if wraps { Form::infix(operator) } else { Form::helper(signature, verb, &["a", "b"], body) }
    };
    let arithmetic =
        |verb, operator| Entry { c: wrapping(verb, operator), rust: Form::method(format!("$0.wrapping_{verb}($1)")) };
    let unary = |verb, body| Form::helper(signature, verb, &["a"], format!("return ({own})({body}({unsigned})a);"));
    Some(match signature.operation {
        Add => arithmetic("add", "+"),
        Sub => arithmetic("sub", "-"),
        Mul => arithmetic("mul", "*"),
        Neg => Entry { c: unary("neg", "0 - "), rust: Form::method("$0.wrapping_neg()") },
        Not => Entry { c: unary("not", "~"), rust: Form::prefix("!") },
        Shl => Entry { c: wrapping("shl", "<<"), rust: Form::infix("<<") },
        Shr => Entry::same(Form::infix(">>")),
        Rem => Entry::same(Form::infix("%")),
        And => Entry::same(Form::infix("&")),
        Or => Entry::same(Form::infix("|")),
        Xor => Entry::same(Form::infix("^")),
        _ => return None,
    })
}

fn float(isa: &Record, signature: &Signature) -> Option<Entry> {
    let suffix = if signature.result.element == F32 { "f" } else { "" };
    let libm = |name: &str, operands| {
        let name = format!("{name}{suffix}");
        Form { library: Some(name.clone()), ..Form::call(format!("{name}({})", placeholders(operands))) }
    };
    let unary = |c: &str, rust: &str| Entry { c: libm(c, 1), rust: Form::method(format!("$0.{rust}()")) };
    Some(match signature.operation {
        Add => Entry::same(Form::infix("+")),
        Sub => Entry::same(Form::infix("-")),
        Mul => Entry::same(Form::infix("*")),
        Neg => Entry::same(Form::prefix("-")),
        Rem => Entry { c: libm("fmod", 2), rust: Form::infix("%") },
        // Elsewhere printers write a product and a sum.
        MulAdd if isa.has_fused_multiply_add() => Entry { c: libm("fma", 3), rust: Form::method("$0.mul_add($1, $2)") },
        Abs => unary("fabs", "abs"),
        Sqrt => unary("sqrt", "sqrt"),
        Floor => unary("floor", "floor"),
        Ceil => unary("ceil", "ceil"),
        Trunc => unary("trunc", "trunc"),
        Round => unary("rint", "round_ties_even"),
        Library(LibraryFunction::Pow) => Entry { c: libm("pow", 2), rust: Form::method("$0.powf($1)") },
        Library(LibraryFunction::Log) => unary("log", "ln"),
        Library(function) => {
            let name = format!("{function:?}").to_lowercase();
            unary(&name, &name)
        }
        _ => return None,
    })
}

fn pick(signature: &Signature, verb: &str, order: char) -> Entry {
    let (c, rust) = (format!("return a {order} b ? a : b;"), format!("if a {order} b {{ a }} else {{ b }}"));
    Entry::helpers(signature, verb, &["a", "b"], c, rust)
}

fn bitcast(signature: &Signature) -> Entry {
    let (from, to): (ElementType, _) = (signature.operand.element, signature.result.element);
    let [from_c, to_c] = [from, to].map(|element| Spelling::of_element(element).c);
    let body = format!("union {{ {from_c} from; {to_c} to; }} both;\nboth.from = a;\nreturn both.to;");
    let rust = match (from.is_signed_integer(), to.is_signed_integer()) {
        (true, _) => {
            Form { needs: [Precedence::Atom; 2], ..Form::call(format!("{to}::from_bits($0.cast_unsigned())")) }
        }
        (_, true) => Form::method("$0.to_bits().cast_signed()"),
        _ if to.is_float() => Form::call(format!("{to}::from_bits($0)")),
        _ => Form::method("$0.to_bits()"),
    };
    Entry { c: Form::helper(signature, &format!("{from}_bits_as"), &["a"], body), rust }
}

/// The address may lie outside the buffer, so it is computed as a number.
fn prefetch(isa: &Record, signature: &Signature) -> Entry {
    let c = "@fetch_line((const char *)((uintptr_t)from + (uintptr_t)at * sizeof *from));";
    Entry::helpers(signature, "prefetch", LOAD, c, isa.architecture.rust_prefetch)
}

/// A program that is linked with `-ffast-math` takes a subnormal factor for zero.
const F16_WITHOUT_SUBNORMALS: &str = "#ifdef @FAST_MATH\n\
    if (!(both.bits & 0xf800000u)) return (float)(both.bits & 0x7fe000u) * (both.bits >> 31 ? -1 : 1) / 137438953472.0f;\n\
    #endif";

fn load_narrow(signature: &Signature) -> Option<Entry> {
    let c = |bits: &str, value: &str| {
        format!("union {{ uint32_t bits; float value; }} both;\nboth.bits = {bits};\n{value}")
    };
    match signature.operation {
        LoadAs(F32) => widening::helper(signature, "*(const @f32 *)&from[at]", READ),
        LoadAs(BF16) => widening::helper(
            signature,
            &c("(uint32_t)*(const @u16 *)&from[at] << 16", "both.value"),
            &format!("let bits: u16 = {READ};\nf32::from_bits(u32::from(bits) << 16)"),
        ),
        LoadAs(F16) => widening::helper(
            signature,
            &c(
                &format!("((uint32_t)*(const @i16 *)&from[at] << 13) & {F16_BITS}u"),
                &format!("{F16_WITHOUT_SUBNORMALS}\nboth.value * {F16_REBIAS}f"),
            ),
            &format!("let bits: i16 = {READ};\nf32::from_bits(((bits as u32) << 13) & {F16_BITS}) * {F16_REBIAS}"),
        ),
        _ => None,
    }
}
