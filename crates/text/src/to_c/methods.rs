//! Calls of methods: those of the code's own structs, and some of numbers, slices and ranges.

use super::expressions::{Value, bare, cast};
use super::types::{BOOL, Ty, USIZE};
use super::{Translator, function_name, refuse};
use crate::Result;
use syn::{Expr, ExprMethodCall, RangeLimits};

impl Translator {
    pub(super) fn method(&mut self, call: &ExprMethodCall) -> Result<Value> {
        let name = call.method.to_string();
        if let (Expr::Paren(inner), Some(Expr::Reference(tested))) = (&*call.receiver, call.args.first())
            && let Expr::Range(syn::ExprRange { start: Some(from), end: Some(to), limits, .. }) = &*inner.expr
        {
            let (tested, ty) = self.value(&tested.expr, None)?;
            let [(from, _), (to, _)] = self.pair(from, to, Some(&ty))?;
            let below = if matches!(limits, RangeLimits::Closed(_)) { "<=" } else { "<" };
            return Ok((format!("({from} <= {tested} && {tested} {below} {to})"), BOOL));
        }
        let own = self.value(&call.receiver, None)?;
        let (own, ty) = self.as_slice(own);
        let (element, is_slice) = match ty.pointee() {
            Ty::Struct(owner) => {
                let name = function_name(owner, &call.method);
                let takes_pointer =
                    self.functions.get(&name).is_some_and(|method| matches!(method.parameters[0].1, Ty::Pointer(_)));
                let own = match (takes_pointer, matches!(ty, Ty::Pointer(_))) {
                    (true, false) => format!("&{own}"),
                    (false, true) => format!("*{own}"),
                    _ => own,
                };
                return self.call(&name, Some(own), &call.args);
            }
            &Ty::Slice(element) => (Ty::Number(element), true),
            number => (number.clone(), false),
        };
        let (parameters, result, body) = match (is_slice, name.as_str()) {
            (true, "len") => return Ok((format!("{own}.len"), USIZE)),
            (true, "is_empty") => return Ok((format!("({own}.len == 0)"), BOOL)),
            (true, "fill") => (vec![element], Ty::Unit, "for (size_t n = 0; n < a.len; n++) a.at[n] = b;".to_string()),
            (true, "copy_from_slice") => {
                (vec![ty.clone()], Ty::Unit, "for (size_t n = 0; n < a.len; n++) a.at[n] = b.at[n];".into())
            }
            (true, "contains") => {
                let Some(Expr::Reference(sought)) = call.args.first() else { return refuse(call) };
                let body =
                    "for (size_t n = 0; n < a.len; n++) {\n        if (a.at[n] == b) return 1;\n    }\n    return 0;";
                return self.helper(&name, (own, ty), [(&*sought.expr, element)], BOOL, body);
            }
            (true, "swap") => (
                vec![USIZE; 2],
                Ty::Unit,
                format!("{} kept = a.at[b];\n    a.at[b] = a.at[c];\n    a.at[c] = kept;", element.c()),
            ),
            (false, "min") => (vec![element], ty.clone(), "return b < a ? b : a;".into()),
            (false, "max") => (vec![element], ty.clone(), "return b > a ? b : a;".into()),
            (false, "saturating_sub") => (vec![element], ty.clone(), "return a > b ? a - b : 0;".into()),
            (false, "div_ceil") => (vec![element], ty.clone(), "return a / b + (a % b != 0);".into()),
            (false, "is_multiple_of") => (vec![element], BOOL, "return a % b == 0;".into()),
            (false, "to_bits") if ty == Ty::Number("f64") => return self.with_bits(&call.receiver, "f64", "u64"),
            (false, "to_bits") => return self.with_bits(&call.receiver, "f32", "u32"),
            (false, "wrapping_add" | "wrapping_sub" | "wrapping_mul") if matches!(ty, Ty::Number(own) if own.starts_with('u')) =>
            {
                let operator =
                    ["add", "sub", "mul"].into_iter().zip("+-*".chars()).find(|(own, _)| name.ends_with(own));
                let other = self.value(&call.args[0], Some(&ty))?.0;
                return Ok(cast(&format!("(1u * {own} {} {other})", operator.expect("it matched").1), ty));
            }
            _ => return refuse(call),
        };
        self.helper(&name, (own, ty), call.args.iter().zip(parameters), result, &body)
    }

    /// Defines and calls a function whose parameters are `a`, `b` and `c`.
    fn helper<'a>(
        &mut self,
        verb: &str,
        (own, ty): Value,
        arguments: impl IntoIterator<Item = (&'a Expr, Ty)>,
        result: Ty,
        body: &str,
    ) -> Result<Value> {
        let (Ty::Number(element) | Ty::Slice(element)) = ty else { return Err(format!("{ty:?} has no method {verb}")) };
        let (name, mut texts, mut parameters) =
            (format!("@text_{verb}_{element}"), vec![bare(&own).to_string()], vec![self.declaration(&ty, "a")]);
        for ((argument, ty), letter) in arguments.into_iter().zip(["b", "c"]) {
            texts.push(bare(&self.value(argument, Some(&ty))?.0).into());
            parameters.push(self.declaration(&ty, letter));
        }
        let definition = format!("@@INLINE {} {name}({}) {{\n    {body}\n}}\n\n", result.c(), parameters.join(", "));
        self.helpers.insert(name.clone(), definition);
        Ok((format!("{name}({})", texts.join(", ")), result))
    }

    /// The same bits as another type.
    pub(super) fn with_bits(&mut self, value: &Expr, from: &'static str, to: &'static str) -> Result<Value> {
        let (from, to) = (Ty::Number(from), Ty::Number(to));
        let body =
            format!("union {{ {} from; {} to; }} both;\n    both.from = a;\n    return both.to;", from.c(), to.c());
        let value = self.value(value, Some(&from))?;
        self.helper("bits_of", value, [], to, &body)
    }
}
