//! Expressions, each as text that can be an operand, with its type.

use super::types::{BOOL, Ty, USIZE, number};
use super::{Translator, function_name, plain_name, refuse};
use crate::Result;
use quote::ToTokens;
use syn::{BinOp, Expr, Lit, RangeLimits, UnOp};

pub(super) type Value = (String, Ty);

/// Whether only its surroundings give it a type.
pub(super) fn is_untyped(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(value) => value.suffix().is_empty(),
            _ => false,
        },
        Expr::Paren(inner) => is_untyped(&inner.expr),
        Expr::Unary(unary) => is_untyped(&unary.expr),
        Expr::Binary(binary) => {
            is_untyped(&binary.left)
                && (matches!(binary.op, BinOp::Shl(_) | BinOp::Shr(_)) || is_untyped(&binary.right))
        }
        Expr::If(choice) => branches(choice).is_some_and(|(yes, no)| is_untyped(yes) && is_untyped(no)),
        _ => false,
    }
}

fn branches(choice: &syn::ExprIf) -> Option<(&Expr, &Expr)> {
    fn only(block: &syn::Block) -> Option<&Expr> {
        if let [syn::Stmt::Expr(value, None)] = &block.stmts[..] { Some(value) } else { None }
    }
    let no = match &*choice.else_branch.as_ref()?.1 {
        Expr::Block(block) => only(&block.block)?,
        other => other,
    };
    Some((only(&choice.then_branch)?, no))
}

/// Without the parentheses that hold all of it.
pub(super) fn bare(text: &str) -> &str {
    let mut depth = 0;
    let closes = text.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    });
    if text.starts_with('(') && closes == Some(text.len() - 1) { &text[1..text.len() - 1] } else { text }
}

pub(super) fn cast(text: &str, ty: Ty) -> Value {
    (format!("(({}){text})", ty.c()), ty)
}

impl Translator {
    /// `wanted` is the type of a number that has none of its own.
    pub(super) fn value(&mut self, expr: &Expr, wanted: Option<&Ty>) -> Result<Value> {
        Ok(match expr {
            Expr::Lit(literal) => literal_value(&literal.lit, wanted)?,
            Expr::Paren(inner) => self.value(&inner.expr, wanted)?,
            Expr::Path(path) => self.path(&path.path)?,
            Expr::Binary(binary) => self.binary(binary, wanted)?,
            Expr::Cast(conversion) => {
                cast(&self.value(&conversion.expr, Some(&Ty::Number("i64")))?.0, self.ty(&conversion.ty)?)
            }
            Expr::Unary(unary) => match (unary.op, self.value(&unary.expr, wanted)?) {
                (UnOp::Deref(_), (text, Ty::Pointer(to))) => (format!("(*{text})"), *to),
                (UnOp::Not(_), (text, BOOL)) => (format!("(!{text})"), BOOL),
                (UnOp::Not(_), (text, ty)) => cast(&format!("~{text}"), ty),
                (UnOp::Neg(_), (text, ty)) => (format!("(-{text})"), ty),
                _ => return refuse(expr),
            },
            Expr::Field(field) => {
                let ((base, ty), name) = (self.value(&field.base, None)?, field.member.to_token_stream().to_string());
                let Ty::Struct(owner) = ty.pointee() else { return refuse(expr) };
                let Some((_, own)) = self.structs[owner].iter().find(|(own, _)| *own == name) else {
                    return refuse(expr);
                };
                (format!("{base}{}{}", if ty == *ty.pointee() { "." } else { "->" }, plain_name(&name)), own.clone())
            }
            Expr::Index(index) => self.index(index)?,
            Expr::Reference(reference) => match self.value(&reference.expr, wanted)? {
                value @ (_, Ty::Slice(_) | Ty::Array(..)) => self.as_slice(value),
                (text, ty) => (format!("(&{text})"), Ty::Pointer(ty.into())),
            },
            Expr::If(choice) => {
                let Some((yes, no)) = branches(choice) else { return refuse(expr) };
                let (test, [(yes, ty), (no, _)]) = (self.value(&choice.cond, None)?.0, self.pair(yes, no, wanted)?);
                let text = format!("({test} ? {yes} : {no})");
                if ty.is_promoted() { cast(&text, ty) } else { (text, ty) }
            }
            Expr::Call(call) => {
                let Expr::Path(path) = &*call.func else { return refuse(expr) };
                let (first, name) =
                    (path.path.segments[0].ident.to_string(), &path.path.segments.last().expect("a name").ident);
                match (number(&first), path.path.segments.len()) {
                    (Some(ty), _) if name == "from" => cast(&self.value(&call.args[0], None)?.0, ty),
                    (Some(Ty::Number("f64")), _) if name == "from_bits" => {
                        self.with_bits(&call.args[0], "u64", "f64")?
                    }
                    (Some(_), _) if name == "from_bits" => self.with_bits(&call.args[0], "u32", "f32")?,
                    (_, 1) => self.call(&name.to_string(), None, &call.args)?,
                    _ => self.call(
                        &function_name(if first == "Self" { &self.owner } else { &first }, name),
                        None,
                        &call.args,
                    )?,
                }
            }
            Expr::MethodCall(call) => self.method(call)?,
            _ => return refuse(expr),
        })
    }

    /// Two expressions of one type.
    pub(super) fn pair(&mut self, left: &Expr, right: &Expr, wanted: Option<&Ty>) -> Result<[Value; 2]> {
        if is_untyped(left) {
            let right = self.value(right, wanted)?;
            return Ok([self.value(left, Some(&right.1))?, right]);
        }
        let left = self.value(left, wanted)?;
        let right = self.value(right, Some(&left.1))?;
        Ok([left, right])
    }

    fn path(&self, path: &syn::Path) -> Result<Value> {
        let (first, last) =
            (path.segments[0].ident.to_string(), path.segments.last().expect("a name").ident.to_string());
        if let Some((_, name, ty)) = self.locals.iter().rev().find(|(own, ..)| *own == first) {
            return Ok((name.clone(), ty.clone()));
        }
        Ok(match (number(&first), last.as_str()) {
            (Some(ty @ Ty::Number("f32")), "MAX") => ("3.4028235e38f".into(), ty),
            (Some(ty @ Ty::Number("f32")), "MIN") => ("(-3.4028235e38f)".into(), ty),
            (Some(USIZE), "MAX") => ("SIZE_MAX".into(), USIZE),
            (Some(ty), "MAX" | "MIN") => (format!("{}_{last}", ty.c().trim_end_matches("_t").to_uppercase()), ty),
            _ => match self.constants.get(&last) {
                Some(ty) => (format!("@@TEXT_{last}"), ty.clone()),
                None => return refuse(path),
            },
        })
    }

    fn binary(&mut self, binary: &syn::ExprBinary, wanted: Option<&Ty>) -> Result<Value> {
        let operator = binary.op.to_token_stream().to_string();
        let is_test = ["==", "!=", "<", "<=", ">", ">=", "&&", "||"].contains(&operator.as_str());
        let [(left, ty), (right, _)] = match operator.trim_end_matches('=') {
            "<<" | ">>" => {
                let (text, ty) = self.value(&binary.left, wanted)?;
                let left = if is_untyped(&binary.left) { cast(&text, ty) } else { (text, ty) };
                [left, self.value(&binary.right, Some(&Ty::Number("i32")))?]
            }
            _ => self.pair(&binary.left, &binary.right, wanted.filter(|_| !is_test))?,
        };
        let text = format!("({left} {operator} {right})");
        Ok(match ty {
            Ty::Number(_) if is_test => (text, BOOL),
            Ty::Number(_) if operator.ends_with('=') => (format!("{left} {operator} {}", bare(&right)), Ty::Unit),
            _ if ty.is_promoted() => cast(&text, ty),
            Ty::Number(_) => (text, ty),
            _ => return refuse(binary),
        })
    }

    pub(super) fn as_slice(&mut self, (text, ty): Value) -> Value {
        let Ty::Array(element, len) = ty else { return (text, ty) };
        self.declaration(&Ty::Slice(element), "");
        (format!("{}_of({text}, 0, {len})", Ty::Slice(element).c()), Ty::Slice(element))
    }

    fn index(&mut self, index: &syn::ExprIndex) -> Result<Value> {
        let (at, len, element) = match self.value(&index.expr, None)? {
            (text, Ty::Slice(element)) => (format!("{text}.at"), format!("{text}.len"), element),
            (text, Ty::Array(element, len)) => (text, len, element),
            _ => return refuse(index),
        };
        let Expr::Range(range) = &*index.index else {
            return Ok((format!("{at}[{}]", bare(&self.value(&index.index, Some(&USIZE))?.0)), Ty::Number(element)));
        };
        let [from, to] = self.ends(range, Some(&USIZE))?.map(|end| end.map(|(text, _)| text));
        let (from, to) = (from.unwrap_or("0".into()), to.unwrap_or(len));
        self.declaration(&Ty::Slice(element), "");
        Ok((format!("{}_of({at}, {}, {})", Ty::Slice(element).c(), bare(&from), bare(&to)), Ty::Slice(element)))
    }

    /// The first, and the one after the last.
    pub(super) fn ends(&mut self, range: &syn::ExprRange, wanted: Option<&Ty>) -> Result<[Option<Value>; 2]> {
        let [from, to] = match (&range.start, &range.end) {
            (Some(from), Some(to)) => self.pair(from, to, wanted)?.map(Some),
            (from, to) => {
                let mut end = |end: &Option<Box<Expr>>| end.as_ref().map(|end| self.value(end, wanted)).transpose();
                [end(from)?, end(to)?]
            }
        };
        let is_closed = matches!(range.limits, RangeLimits::Closed(_));
        Ok([from, to.map(|(text, ty)| (if is_closed { format!("({text} + 1)") } else { text }, ty))])
    }

    pub(super) fn call<'a>(
        &mut self,
        name: &str,
        own: Option<String>,
        arguments: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<Value> {
        let function = self.functions.get(name).ok_or(format!("there is no function {name}"))?;
        let (types, result) = (function.parameters[usize::from(own.is_some())..].to_vec(), function.result.clone());
        let mut texts = Vec::from_iter(own);
        for (argument, (_, ty)) in arguments.into_iter().zip(types) {
            texts.push(bare(&self.value(argument, Some(&ty))?.0).into());
        }
        Ok((format!("@text_{name}({})", texts.join(", ")), result))
    }
}

fn literal_value(literal: &Lit, wanted: Option<&Ty>) -> Result<Value> {
    Ok(match literal {
        Lit::Bool(value) => (u8::from(value.value).to_string(), BOOL),
        Lit::Byte(value) => (value.value().to_string(), Ty::Number("u8")),
        Lit::Char(value) => (format!("{}u", u32::from(value.value())), Ty::Number("u32")),
        Lit::Float(value) => {
            (format!("{:?}f", value.base10_parse::<f32>().map_err(|error| error.to_string())?), Ty::Number("f32"))
        }
        Lit::Int(value) => {
            let Some(ty) = number(value.suffix()).or(wanted.cloned()) else {
                return Err(format!("{value} needs a type"));
            };
            let digits = value.token().to_string().trim_end_matches(value.suffix()).replace('_', "");
            let digits = if digits.starts_with("0x") { &digits } else { value.base10_digits() };
            let text = match ty {
                Ty::Number("u64") => format!("UINT64_C({digits})"),
                Ty::Number("i64") => format!("INT64_C({digits})"),
                Ty::Number("u32" | "usize") => format!("{digits}u"),
                _ => digits.into(),
            };
            (text, ty)
        }
        _ => return refuse(literal),
    })
}
