//! The types that can be translated.

use super::{Translator, refuse};
use crate::Result;
use syn::{Type, TypeParamBound};

const NUMBERS: [&str; 10] = ["u8", "u16", "u32", "u64", "i32", "i64", "usize", "f32", "f64", "bool"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Ty {
    #[default]
    Unit,
    /// By its name in Rust.
    Number(&'static str),
    Slice(&'static str),
    /// With its length in C.
    Array(&'static str, String),
    Struct(String),
    Pointer(Box<Ty>),
}

pub(super) const BOOL: Ty = Ty::Number("bool");
pub(super) const USIZE: Ty = Ty::Number("usize");

pub(super) fn number(name: &str) -> Option<Ty> {
    NUMBERS.into_iter().find(|own| *own == name).map(Ty::Number)
}

impl Ty {
    pub fn c(&self) -> String {
        match self {
            Ty::Unit => "void".into(),
            Ty::Number("bool") => "int".into(),
            Ty::Number("f32") => "float".into(),
            Ty::Number("f64") => "double".into(),
            Ty::Number("usize") => "size_t".into(),
            Ty::Number(name) => format!("{}int{}_t", if name.starts_with('u') { "u" } else { "" }, &name[1..]),
            Ty::Array(element, _) => Ty::Number(element).c(),
            Ty::Slice(element) => format!("@text_{element}s"),
            Ty::Struct(name) => format!("@text_{}_t", name.to_lowercase()),
            Ty::Pointer(to) => format!("{} *", to.c()),
        }
    }

    pub fn pointee(&self) -> &Ty {
        if let Ty::Pointer(to) = self { to } else { self }
    }

    /// Whether C computes with it as an `int`, so that results must be cut back.
    pub fn is_promoted(&self) -> bool {
        matches!(self, Ty::Number("u8" | "u16"))
    }
}

impl Translator {
    pub(super) fn ty(&self, ty: &Type) -> Result<Ty> {
        let element = |ty: &Type| if let Ty::Number(name) = self.ty(ty)? { Ok(name) } else { refuse(ty) };
        match ty {
            Type::Path(path) => match path.path.segments[0].ident.to_string() {
                name if name == "Self" => Ok(Ty::Struct(self.owner.clone())),
                name => Ok(number(&name).unwrap_or(Ty::Struct(name))),
            },
            Type::Reference(reference) => match &*reference.elem {
                Type::Slice(slice) => Ok(Ty::Slice(element(&slice.elem)?)),
                to => Ok(Ty::Pointer(self.ty(to)?.into())),
            },
            Type::Array(array) => Ok(Ty::Array(element(&array.elem)?, self.length(&array.len)?)),
            Type::ImplTrait(bounds) => match &bounds.bounds[0] {
                TypeParamBound::Trait(bound) => Ok(Ty::Struct(bound.path.segments[0].ident.to_string())),
                _ => refuse(ty),
            },
            _ => refuse(ty),
        }
    }

    pub(super) fn length(&self, len: &syn::Expr) -> Result<String> {
        match len {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(len), .. }) => Ok(len.base10_digits().into()),
            syn::Expr::Path(path) => Ok(format!("@@TEXT_{}", path.path.segments[0].ident)),
            _ => refuse(len),
        }
    }

    /// Also defines the slice that the type is.
    pub(super) fn declaration(&mut self, ty: &Ty, name: &str) -> String {
        match ty {
            Ty::Array(_, len) => format!("{} {name}[{len}]", ty.c()),
            Ty::Pointer(_) => format!("{}{name}", ty.c()),
            Ty::Slice(element) => {
                let (slice, at) = (ty.c(), if *element == "usize" { "size_t".into() } else { format!("@{element}") });
                let definition = format!(
                    "typedef struct {{\n    {at} *at;\n    size_t len;\n}} {slice};\n\n\
                     @@INLINE {slice} {slice}_of(const void *all, size_t from, size_t to) {{\n    \
                     {slice} part = {{ ({at} *)(uintptr_t)all + from, to - from }};\n    return part;\n}}\n\n"
                );
                self.slices.insert(slice.clone(), definition);
                format!("{slice} {name}")
            }
            _ => format!("{} {name}", ty.c()),
        }
    }
}
