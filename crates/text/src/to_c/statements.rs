//! Blocks and control flow.

use super::expressions::{bare, is_untyped};
use super::types::{Ty, USIZE};
use super::{Translator, plain_name, refuse};
use crate::Result;
use quote::ToTokens;
use syn::{Block, Expr, Pat, RangeLimits, Stmt};

pub(super) fn bound_name(pattern: &Pat) -> Result<String> {
    match pattern {
        Pat::Ident(name) => Ok(name.ident.to_string()),
        Pat::Type(typed) => bound_name(&typed.pat),
        Pat::Reference(reference) => bound_name(&reference.pat),
        Pat::Wild(_) => Ok("unnamed".into()),
        _ => refuse(pattern),
    }
}

impl Translator {
    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.depth));
    }

    /// Declares it under a name that hides no other.
    pub(super) fn local(&mut self, name: &str, ty: Ty) -> String {
        // The translation's own locals start with "the ", so that the code cannot name them.
        let stem = name.trim_start_matches("the ");
        let mut names = (1..).map(|n| if n == 1 { plain_name(stem) } else { format!("{stem}_{n}") });
        let own =
            names.find(|own| self.locals.iter().all(|(_, taken, _)| taken != own)).expect("the numbers do not end");
        self.locals.push((name.into(), own.clone(), ty.clone()));
        self.declaration(&ty, &own)
    }

    /// Binds a value, and gives the name in C.
    fn bind(&mut self, name: &str, (text, ty): (String, Ty)) -> String {
        let declaration = self.local(name, ty);
        self.line(&format!("{declaration} = {};", bare(&text)));
        self.newest()
    }

    fn newest(&self) -> String {
        self.locals.last().expect("one was declared").1.clone()
    }

    /// With `is_last`, its value is the function's.
    pub(super) fn block(&mut self, block: &Block, is_last: bool) -> Result<()> {
        let outer = self.locals.len();
        self.depth += 1;
        for (n, statement) in (1..).zip(&block.stmts) {
            match statement {
                Stmt::Local(syn::Local { pat, init: Some(init), .. }) => {
                    let ty = if let Pat::Type(typed) = pat { Some(self.ty(&typed.ty)?) } else { None };
                    self.define(&bound_name(pat)?, &init.expr, ty)?;
                }
                Stmt::Expr(expr, semicolon) => {
                    self.statement(expr, is_last && n == block.stmts.len() && semicolon.is_none())?
                }
                _ => return refuse(statement),
            }
        }
        self.depth -= 1;
        self.locals.truncate(outer);
        Ok(())
    }

    fn define(&mut self, name: &str, value: &Expr, ty: Option<Ty>) -> Result<String> {
        let value = match value {
            Expr::Struct(literal) => {
                let owner = literal.path.segments[0].ident.to_string();
                let owner = if owner == "Self" { self.owner.clone() } else { owner };
                (self.initializer(literal, self.structs[&owner].clone())?, Ty::Struct(owner))
            }
            Expr::Repeat(array) if array.expr.to_token_stream().to_string().starts_with('0') => {
                let element = if let Some(Ty::Array(element, _)) = ty {
                    Ty::Number(element)
                } else {
                    self.value(&array.expr, None)?.1
                };
                let Ty::Number(element) = element else { return refuse(value) };
                ("{ 0 }".into(), Ty::Array(element, self.length(&array.len)?))
            }
            _ => self.value(value, ty.as_ref())?,
        };
        Ok(self.bind(name, value))
    }

    fn initializer(&mut self, literal: &syn::ExprStruct, fields: Vec<(String, Ty)>) -> Result<String> {
        let field = |(name, ty): (String, Ty)| {
            let Some(given) = literal.fields.iter().find(|field| field.member.to_token_stream().to_string() == name)
            else {
                return refuse(literal);
            };
            Ok(bare(&self.value(&given.expr, Some(&ty))?.0).to_string())
        };
        Ok(format!("{{ {} }}", fields.into_iter().map(field).collect::<Result<Vec<_>>>()?.join(", ")))
    }

    fn nested(&mut self, opening: &str, body: &Block, is_last: bool) -> Result<()> {
        self.line(format!("{opening} {{").trim_start());
        self.block(body, is_last)?;
        self.line("}");
        Ok(())
    }

    fn statement(&mut self, expr: &Expr, is_last: bool) -> Result<()> {
        let line = match expr {
            Expr::If(choice) => return self.choice("if", choice, is_last),
            Expr::Match(choice) => return self.arms(choice, is_last),
            Expr::Block(block) => return self.nested("", &block.block, is_last),
            Expr::Loop(repeat) => return self.nested("for (;;)", &repeat.body, false),
            Expr::While(repeat) => {
                let test = self.value(&repeat.cond, None)?.0;
                return self.nested(&format!("while ({})", bare(&test)), &repeat.body, false);
            }
            Expr::ForLoop(repeat) => return self.each(repeat),
            Expr::Break(syn::ExprBreak { label: None, expr: None, .. }) => "break".into(),
            Expr::Continue(syn::ExprContinue { label: None, .. }) => "continue".into(),
            Expr::Return(syn::ExprReturn { expr: Some(value), .. }) => return self.statement(value, true),
            Expr::Return(_) => "return".into(),
            Expr::Assign(assignment) => {
                let [(to, _), (value, _)] = self.pair(&assignment.left, &assignment.right, None)?;
                format!("{} = {}", bare(&to), bare(&value))
            }
            Expr::Struct(_) if is_last => format!("return {}", self.define("the result", expr, None)?),
            _ if is_last && self.result != Ty::Unit => {
                format!("return {}", bare(&self.value(expr, Some(&self.result.clone()))?.0))
            }
            _ => self.value(expr, None)?.0,
        };
        self.line(&format!("{line};"));
        Ok(())
    }

    fn choice(&mut self, word: &str, choice: &syn::ExprIf, is_last: bool) -> Result<()> {
        let test = self.value(&choice.cond, None)?.0;
        self.nested(&format!("{word} ({})", bare(&test)), &choice.then_branch, is_last)?;
        match choice.else_branch.as_ref().map(|(_, no)| &**no) {
            Some(Expr::If(next)) => self.choice("else if", next, is_last),
            Some(Expr::Block(no)) => self.nested("else", &no.block, is_last),
            _ => Ok(()),
        }
    }

    /// A chain of tests, in which `break` still leaves the loop. Rust has seen to it that the last arm takes the rest.
    fn arms(&mut self, choice: &syn::ExprMatch, is_last: bool) -> Result<()> {
        let value = self.value(&choice.expr, None)?;
        let value = (self.bind("the matched", value.clone()), value.1);
        for (n, arm) in choice.arms.iter().enumerate() {
            let guard = arm.guard.as_ref().map(|(_, guard)| Ok::<_, String>(self.value(guard, None)?.0)).transpose()?;
            let tests = Vec::from_iter(self.test(&arm.pat, &value)?.into_iter().chain(guard)).join(" && ");
            let opening = match n {
                0 => format!("if ({})", bare(&tests)),
                _ if n + 1 == choice.arms.len() => "else".into(),
                _ => format!("else if ({})", bare(&tests)),
            };
            let body = match &*arm.body {
                Expr::Block(block) => block.block.clone(),
                other => Block { brace_token: Default::default(), stmts: vec![Stmt::Expr(other.clone(), None)] },
            };
            self.nested(&opening, &body, is_last)?;
        }
        Ok(())
    }

    /// None if every value fits the pattern.
    fn test(&mut self, pattern: &Pat, value @ (name, ty): &(String, Ty)) -> Result<Option<String>> {
        let mut constant = |tokens: proc_macro2::TokenStream| {
            Ok::<_, String>(self.value(&syn::parse2(tokens).map_err(|error| error.to_string())?, Some(ty))?.0)
        };
        Ok(Some(match pattern {
            Pat::Wild(_) => return Ok(None),
            Pat::Range(syn::PatRange { start: Some(from), end: Some(to), limits: RangeLimits::Closed(_), .. }) => {
                format!(
                    "({name} >= {} && {name} <= {})",
                    constant(from.to_token_stream())?,
                    constant(to.to_token_stream())?
                )
            }
            Pat::Or(any) => {
                let tests = any.cases.iter().map(|case| Ok(self.test(case, value)?.unwrap_or("1".into())));
                format!("({})", tests.collect::<Result<Vec<_>>>()?.join(" || "))
            }
            _ => format!("({name} == {})", constant(pattern.to_token_stream())?),
        }))
    }

    fn each(&mut self, repeat: &syn::ExprForLoop) -> Result<()> {
        let (outer, name) = (self.locals.len(), bound_name(&repeat.pat)?);
        let (range, is_reversed) = match &*repeat.expr {
            Expr::MethodCall(call) if call.method == "rev" => match &*call.receiver {
                Expr::Paren(inner) => (&*inner.expr, true),
                _ => return refuse(call),
            },
            other => (other, false),
        };
        self.line("{");
        self.depth += 1;
        if let Expr::Range(range) = range {
            let is_plain = range.start.iter().chain(&range.end).all(|end| is_untyped(end));
            let [Some(from), Some(to)] = self.ends(range, is_plain.then_some(&USIZE))? else { return refuse(range) };
            let (start, limit) = if is_reversed { (to, from) } else { (from, to) };
            let (limit, declaration, own) = (self.bind("the limit", limit), self.local(&name, start.1), self.newest());
            let steps = if is_reversed { format!("{own}-- > {limit};") } else { format!("{own} < {limit}; {own}++") };
            self.nested(&format!("for ({declaration} = {}; {steps})", bare(&start.0)), &repeat.body, false)?;
        } else {
            let all = self.value(range, None)?;
            let Ty::Slice(element) = all.1 else { return refuse(range) };
            let (all, declaration, n) = (self.bind("the all", all), self.local("the place", USIZE), self.newest());
            self.line(&format!("for ({declaration} = 0; {n} < {all}.len; {n}++) {{"));
            self.depth += 1;
            self.bind(&name, (format!("{all}.at[{n}]"), Ty::Number(element)));
            self.depth -= 1;
            self.block(&repeat.body, false)?;
            self.line("}");
        }
        self.depth -= 1;
        self.line("}");
        self.locals.truncate(outer);
        Ok(())
    }
}
