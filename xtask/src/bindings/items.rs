//! Sorts bindgen's translation of a ROCm library's C headers into named items that can be compared between releases.
//!
//! Each [`Item`] has two forms. Its code is what [`super::emit`] writes. Its ABI is what [`super::merge`] compares, so
//! that a renamed argument or an added `const` does not count as a difference.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use quote::ToTokens;
use syn::{Expr, FnArg, ForeignItem, ImplItem, ReturnType};

use super::describe::{self, ANONYMOUS, LayoutChecks};

/// What an item is. Items of different kinds may have the same name, as a struct and its layout do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Constant,
    /// A C enum. Its code is its integer type.
    Enum,
    /// A value of an enum, named `Enum::variant`. Its code is the number.
    Variant,
    /// A struct, union or alias, with its `impl` blocks.
    Type,
    /// A struct's size and alignment.
    Layout,
    Function,
}

/// One declaration.
#[derive(Clone, Default)]
pub struct Item {
    /// Rust source, in the form that [`super::emit`] needs for this kind.
    pub code: String,
    /// What matters to a binary, part by part: no argument names, no `const`.
    pub abi: Vec<String>,
    /// Its place in the order of the headers, by which an enum's variants are sorted.
    pub position: usize,
}

/// The declarations of one library, by kind and name.
pub type Items = BTreeMap<(Kind, String), Item>;

/// Parses bindgen's output. Fails on a form of item that is not expected, so that none is dropped unnoticed.
pub fn parse(source: &str) -> Result<Items> {
    let mut file = syn::parse_file(source)?;
    let checks = describe::layout_checks(&file.items);
    for item in &mut file.items {
        describe::item(item, &checks);
    }

    let mut collector = Collector::default();
    collector.add_layouts(&checks);
    for item in &file.items {
        collector.add_item(item)?;
    }
    Ok(collector.items)
}

/// The items that have been read so far.
#[derive(Default)]
struct Collector {
    items: Items,
}

impl Collector {
    /// Adds an item, or appends to the one of that kind and name, as an `impl` block does to its struct.
    fn add(&mut self, kind: Kind, name: impl ToString, code: &str, abi: Vec<String>) {
        let position = self.items.len();
        let item = self.items.entry((kind, name.to_string())).or_insert(Item { position, ..Item::default() });
        item.code += code;
        item.abi.extend(abi);
    }

    /// Adds each struct's size and alignment, which bindgen asserts in a `const _` block. `checks` maps the labels
    /// there, such as `Size of T`, to their numbers of bytes.
    fn add_layouts(&mut self, checks: &LayoutChecks) {
        for (label, size) in checks {
            // A label with more words describes an instance of a C++ template.
            if let Some(name) = label.strip_prefix("Size of ").filter(|name| !name.contains(' ')) {
                let alignment = &checks[&format!("Alignment of {name}")];
                let abi = vec![format!("size {size}"), format!("alignment {alignment}")];
                self.add(Kind::Layout, name, &format!("{size}, {alignment}"), abi);
            }
        }
    }

    fn add_item(&mut self, item: &syn::Item) -> Result<()> {
        let code = &text(item);
        match item {
            syn::Item::Const(layout_check) if layout_check.ident == "_" => {}

            // An anonymous enum's made-up name changes between releases, so only its values are kept.
            syn::Item::Type(alias) if alias.ident.to_string().starts_with(ANONYMOUS) => {}
            syn::Item::Const(constant) if text(&constant.ty).starts_with(ANONYMOUS) => {
                let name = &constant.ident;
                let value = text(&constant.expr);
                let code = format!("{} pub const {name}: c_int = {value};", text(&describe::constant(name)));
                self.add(Kind::Constant, name, &code, vec![value]);
            }

            syn::Item::Const(constant) => self.add(Kind::Constant, &constant.ident, code, vec![text(&constant.expr)]),
            syn::Item::Struct(newtype) if is_c_enum(newtype) => {
                let repr: String = newtype.fields.iter().map(|field| text(&field.ty)).collect();
                self.add(Kind::Enum, &newtype.ident, &repr, Vec::new());
            }
            syn::Item::Struct(record) => self.add(Kind::Type, &record.ident, code, fields_abi(&record.fields)),
            syn::Item::Union(union) => self.add(Kind::Type, &union.ident, code, fields_abi(&union.fields.named)),
            syn::Item::Type(alias) => self.add(Kind::Type, &alias.ident, code, vec![type_abi(&alias.ty)]),
            // bindgen writes a typedef of an enum as `pub use self::old as new`, and enums go to another file.
            syn::Item::Use(alias) => {
                let path = text(&alias.tree);
                let name = path.rsplit(' ').next().unwrap_or_default();
                self.add(Kind::Type, name, &code.replace("use self", "use super"), Vec::new());
            }
            syn::Item::Impl(block) => self.add_impl(block),
            syn::Item::ForeignMod(block) => self.add_functions(block)?,
            _ => bail!("unexpected item in bindgen's output: {code}"),
        }
        Ok(())
    }

    /// bindgen writes a C enum as a newtype with associated constants, so the constants of an `impl` block are an
    /// enum's variants. A block with methods is kept beside its type.
    fn add_impl(&mut self, block: &syn::ItemImpl) {
        let self_type = text(&block.self_ty);
        let name = self_type.split('<').next().unwrap_or_default().trim();
        for member in &block.items {
            if let ImplItem::Const(variant) = member
                && let Expr::Call(constructor) = &variant.expr
            {
                let value = text(&constructor.args).replace(' ', "");
                self.add(Kind::Variant, format!("{name}::{}", variant.ident), &value, vec![value.clone()]);
            }
        }
        if block.items.iter().any(|member| matches!(member, ImplItem::Fn(_))) {
            self.add(Kind::Type, name, &text(block), Vec::new());
        }
    }

    fn add_functions(&mut self, block: &syn::ItemForeignMod) -> Result<()> {
        for member in &block.items {
            // A link name marks a C++ symbol, which is no part of the C interface.
            if let ForeignItem::Fn(function) = member
                && !function.attrs.iter().any(|attr| attr.path().is_ident("link_name"))
            {
                let (code, abi) = code_and_abi(&function.sig)?;
                self.add(Kind::Function, &function.sig.ident, &code, abi);
            }
        }
        Ok(())
    }
}

/// Whether a struct is the integer newtype that bindgen makes of a C enum.
fn is_c_enum(item: &syn::ItemStruct) -> bool {
    matches!(item.fields, syn::Fields::Unnamed(_)) && item.generics.params.is_empty()
}

/// A function's line for the `functions!` macro, and its ABI: the types of its arguments and its result.
fn code_and_abi(signature: &syn::Signature) -> Result<(String, Vec<String>)> {
    if signature.variadic.is_some() {
        bail!("{} is variadic", signature.ident);
    }
    let result = match &signature.output {
        // Stable Rust cannot put `!` in a `Result`.
        ReturnType::Type(_, never) if text(never) == "!" => "()".to_owned(),
        ReturnType::Default => "()".to_owned(),
        ReturnType::Type(_, result) => text(result),
    };

    let mut arguments = Vec::new();
    let mut abi = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(argument) = input else { continue };
        arguments.push(format!("{}: {}", text(&argument.pat), text(&argument.ty)));
        abi.push(format!("argument {}: {}", arguments.len(), type_abi(&argument.ty)));
    }
    abi.push(format!("returns {result}"));

    let code = format!("fn {}({}) -> {result};", signature.ident, arguments.join(", "));
    Ok((code, abi))
}

/// The ABI of a struct or union: the name and type of each field.
fn fields_abi<'a>(fields: impl IntoIterator<Item = &'a syn::Field>) -> Vec<String> {
    fields.into_iter().map(|field| format!("{}: {}", text(&field.ident), type_abi(&field.ty))).collect()
}

/// Tokens as source text, with C's types by their short names and pointers spaced as rustfmt would space them.
fn text(tokens: &impl ToTokens) -> String {
    let text = tokens.to_token_stream().to_string();
    text.replace(":: core :: ffi :: ", "").replace("* mut ", "*mut ").replace("* const ", "*const ")
}

/// A type's text, without the distinctions that make no difference to a binary.
fn type_abi(ty: &syn::Type) -> String {
    // `const` and the suffix of an array's length are dropped, and `hipDeviceptr_t` is only an alias of `void*`.
    text(ty).replace("*mut ", "*").replace("*const ", "*").replace("usize]", "]").replace("hipDeviceptr_t", "*c_void")
}
