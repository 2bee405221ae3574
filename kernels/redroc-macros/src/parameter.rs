//! Works out the two forms that `#[kernel]` gives each of a kernel's parameters: one in the *launcher*, the function
//! that the host calls, and one in the *argument block*, the struct that carries the arguments to the GPU.
//!
//! A macro cannot resolve types, so a parameter's kind is guessed from how its type is spelt. Soundness
//! does not rest on the guess: each kind of field gives the kernel's body one particular type, so a wrong
//! guess is a type error.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, Type};

/// One parameter of a kernel.
pub struct Parameter {
    /// Its name in the launcher.
    pub name: Ident,
    /// Its type in the launcher.
    pub host_type: TokenStream,
    /// The type of its field in the argument block.
    pub field_type: TokenStream,
}

impl Parameter {
    /// `index` is the parameter's position, and `is_safe` says whether the kernel is a safe function.
    pub fn new(index: usize, argument: &FnArg, is_safe: bool) -> Result<Self> {
        let FnArg::Typed(argument) = argument else {
            return Err(Error::new_spanned(argument, "a kernel has no `self`"));
        };
        let name = match &*argument.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}"),
        };

        let ty = &*argument.ty;
        let (kind, element) = classify(ty, is_safe)?;
        // With the parameter's span, an error about the field points at the parameter.
        let field = Ident::new(kind.field_name(), ty.span());
        let field_type = quote_spanned!(ty.span()=> ::redroc_device::__private::#field<#element>);
        Ok(Self { name, host_type: kind.host_type(element), field_type })
    }
}

/// The kinds of parameter, each named after the type of its field in `redroc-device`.
#[derive(Clone, Copy)]
enum Kind {
    /// `T`.
    ByValue,
    /// `&[T]`.
    Input,
    /// `&[Atomic<T>]`.
    Atomics,
    /// `Output<T>`.
    Elements,
    /// `Output2d<T>`.
    Rows,
    /// `*const T`.
    ConstPointer,
    /// `*mut T`.
    MutPointer,
}

impl Kind {
    fn field_name(self) -> &'static str {
        match self {
            Self::ByValue => "ByValue",
            Self::Input => "Input",
            Self::Atomics => "Atomics",
            Self::Elements => "Elements",
            Self::Rows => "Rows",
            Self::ConstPointer => "ConstPointer",
            Self::MutPointer => "MutPointer",
        }
    }

    /// What the launcher takes for a parameter of this kind, where `element` is its `T`.
    fn host_type(self, element: &Type) -> TokenStream {
        let private = quote!(::redroc_device::__private);
        match self {
            Self::ByValue => quote!(#element),
            Self::Input | Self::ConstPointer => quote!(&impl #private::DevicePtr<#element>),
            Self::Atomics | Self::Elements | Self::MutPointer => quote!(&mut impl #private::DevicePtrMut<#element>),
            Self::Rows => quote!((&mut impl #private::DevicePtrMut<#element>, usize)),
        }
    }
}

/// A parameter's kind and its `T`, or an error if no kernel can take the type.
fn classify(ty: &Type, is_safe: bool) -> Result<(Kind, &Type)> {
    let refuse = |message| Err(Error::new_spanned(ty, message));
    match without_parentheses(ty) {
        Type::Reference(reference) if reference.mutability.is_some() => {
            refuse("all threads would share this `&mut`; take an `Output<T>`, or a `&[Atomic<T>]`")
        }
        Type::Reference(reference) => {
            let Type::Slice(slice) = without_parentheses(&reference.elem) else {
                return refuse("a kernel cannot refer to the host's memory; take a value, or a slice of a buffer");
            };
            match element_of(&slice.elem, "Atomic") {
                Some(element) => Ok((Kind::Atomics, element)),
                None => Ok((Kind::Input, &slice.elem)),
            }
        }
        Type::Ptr(_) if is_safe => refuse("a kernel that takes a raw pointer must be an `unsafe fn`"),
        Type::Ptr(pointer) if pointer.mutability.is_some() => Ok((Kind::MutPointer, &pointer.elem)),
        Type::Ptr(pointer) => Ok((Kind::ConstPointer, &pointer.elem)),
        _ if let Some(element) = element_of(ty, "Output") => Ok((Kind::Elements, element)),
        _ if let Some(element) = element_of(ty, "Output2d") => Ok((Kind::Rows, element)),
        _ => Ok((Kind::ByValue, ty)),
    }
}

/// The `T` of a type that is spelt `name<T>`, with or without a path before it.
fn element_of<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let Type::Path(path) = without_parentheses(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    list.args.iter().find_map(|argument| if let GenericArgument::Type(ty) = argument { Some(ty) } else { None })
}

/// Removes any parentheses round a type, and the invisible ones that `macro_rules!` adds.
fn without_parentheses(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => without_parentheses(&group.elem),
        Type::Paren(paren) => without_parentheses(&paren.elem),
        _ => ty,
    }
}
