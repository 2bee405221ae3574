//! How each of a kernel's parameters looks on the host, and in the argument block.
//!
//! The kind is guessed from the spelling. Nothing rests on that: the block's field gives the body one
//! particular type, so a wrong guess is a type error.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, Type};

pub struct Parameter {
    pub name: Ident,
    /// What the launcher takes.
    pub host: TokenStream,
    /// The argument block's field.
    pub field: TokenStream,
}

/// The `T` of a type that is spelt `name<T>`.
fn element_of<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let Type::Path(path) = bare(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    list.args.iter().find_map(|argument| if let GenericArgument::Type(ty) = argument { Some(ty) } else { None })
}

/// Without brackets, such as the unseen ones that `macro_rules!` adds.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

impl Parameter {
    pub fn new(index: usize, argument: &FnArg, is_safe: bool) -> Result<Self> {
        let FnArg::Typed(argument) = argument else {
            return Err(Error::new_spanned(argument, "a kernel has no `self`"));
        };
        let name = match &*argument.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}"),
        };
        let ty = &*argument.ty;
        let private = quote!(::redroc_device::__private);
        let read = |element: &Type| quote!(&impl #private::DevicePtr<#element>);
        let write = |element: &Type| quote!(&mut impl #private::DevicePtrMut<#element>);
        let refuse = |message| Err(Error::new_spanned(ty, message));

        let (kind, element, host) = match bare(ty) {
            Type::Reference(reference) if reference.mutability.is_some() => {
                return refuse("all threads would share this `&mut`; take an `Output<T>`, or a `&[Atomic<T>]`");
            }
            Type::Reference(reference) => match bare(&reference.elem) {
                Type::Slice(slice) => match element_of(&slice.elem, "Atomic") {
                    Some(element) => ("Atomics", element, write(element)),
                    None => ("Input", &*slice.elem, read(&slice.elem)),
                },
                _ => return refuse("a kernel cannot refer to the host's memory; take a value, or a slice of a buffer"),
            },
            Type::Ptr(_) if is_safe => return refuse("a kernel that takes a raw pointer must be an `unsafe fn`"),
            Type::Ptr(pointer) if pointer.mutability.is_some() => ("MutPointer", &*pointer.elem, write(&pointer.elem)),
            Type::Ptr(pointer) => ("ConstPointer", &*pointer.elem, read(&pointer.elem)),
            _ => match (element_of(ty, "Output"), element_of(ty, "Output2d")) {
                (Some(element), _) => ("Elements", element, write(element)),
                (_, Some(element)) => {
                    let buffer = write(element);
                    ("Rows", element, quote!((#buffer, usize)))
                }
                _ => ("ByValue", ty, quote!(#ty)),
            },
        };
        let kind = Ident::new(kind, ty.span());
        Ok(Self { name, host, field: quote_spanned!(ty.span()=> ::redroc_device::__private::#kind<#element>) })
    }
}
