//! Sorts bindgen's output into named items that can be compared between releases.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use quote::ToTokens;
use syn::{Expr, FnArg, ForeignItem, ImplItem, ReturnType};

use super::describe::{self, ANONYMOUS};

/// What an item is. Each kind has its own names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Constant,
    Enum,
    /// Named `Enum::variant`.
    Variant,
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
    /// Its place in the headers.
    pub position: usize,
}

pub type Items = BTreeMap<(Kind, String), Item>;

pub fn parse(source: &str) -> Result<Items> {
    let mut file = syn::parse_file(source)?;
    let measures = describe::measures(&file.items);
    file.items.iter_mut().for_each(|item| describe::item(item, &measures));
    let mut items = Items::new();
    let mut add = |kind: Kind, name: String, code: String, abi: Vec<String>| {
        let position = items.len();
        let item = items.entry((kind, name)).or_insert(Item { position, ..Item::default() });
        item.code += &code;
        item.abi.extend(abi);
    };
    for (label, size) in &measures {
        if let Some(name) = label.strip_prefix("Size of ").filter(|name| !name.contains(' ')) {
            let alignment = &measures[&format!("Alignment of {name}")];
            let abi = vec![format!("size {size}"), format!("alignment {alignment}")];
            add(Kind::Layout, name.into(), format!("{size}, {alignment}"), abi);
        }
    }
    for item in &file.items {
        match item {
            syn::Item::Const(check) if check.ident == "_" => {}
            // An anonymous enum's made-up name changes between releases, so only its values are kept.
            syn::Item::Const(constant) if text(&constant.ty).starts_with(ANONYMOUS) => {
                let name = &constant.ident;
                let value = text(&constant.expr);
                let code = format!("{} pub const {name}: c_int = {value};", text(&describe::constant(name)));
                add(Kind::Constant, name.to_string(), code, vec![value]);
            }
            syn::Item::Type(alias) if alias.ident.to_string().starts_with(ANONYMOUS) => {}
            syn::Item::Const(constant) => {
                add(Kind::Constant, constant.ident.to_string(), text(item), vec![text(&constant.expr)])
            }
            syn::Item::Struct(newtype)
                if matches!(newtype.fields, syn::Fields::Unnamed(_)) && newtype.generics.params.is_empty() =>
            {
                let repr: String = newtype.fields.iter().map(|field| text(&field.ty)).collect();
                add(Kind::Enum, newtype.ident.to_string(), repr, Vec::new());
            }
            syn::Item::Struct(record) => add(Kind::Type, record.ident.to_string(), text(item), fields(&record.fields)),
            syn::Item::Union(union) => {
                add(Kind::Type, union.ident.to_string(), text(item), fields(&union.fields.named))
            }
            syn::Item::Type(alias) => add(Kind::Type, alias.ident.to_string(), text(item), vec![abi(&alias.ty)]),
            syn::Item::Use(alias) => {
                let name = text(&alias.tree).rsplit(' ').next().unwrap_or_default().to_owned();
                add(Kind::Type, name, text(item).replace("use self", "use super"), Vec::new());
            }
            syn::Item::Impl(block) => {
                let name = text(&block.self_ty).split('<').next().unwrap_or_default().trim().to_owned();
                for member in &block.items {
                    if let ImplItem::Const(variant) = member
                        && let Expr::Call(value) = &variant.expr
                    {
                        let value = text(&value.args).replace(' ', "");
                        add(Kind::Variant, format!("{name}::{}", variant.ident), value.clone(), vec![value]);
                    }
                }
                if block.items.iter().any(|member| matches!(member, ImplItem::Fn(_))) {
                    add(Kind::Type, name, text(item), Vec::new());
                }
            }
            syn::Item::ForeignMod(block) => {
                for member in &block.items {
                    // A link name marks a C++ symbol, which is no part of the C interface.
                    if let ForeignItem::Fn(function) = member
                        && !function.attrs.iter().any(|attr| attr.path().is_ident("link_name"))
                    {
                        let (code, abi) = signature(&function.sig)?;
                        add(Kind::Function, function.sig.ident.to_string(), code, abi);
                    }
                }
            }
            _ => bail!("unexpected item in bindgen's output: {}", text(item)),
        }
    }
    Ok(items)
}

fn signature(signature: &syn::Signature) -> Result<(String, Vec<String>)> {
    if signature.variadic.is_some() {
        bail!("{} is variadic", signature.ident);
    }
    let result = match &signature.output {
        // Stable Rust cannot put `!` in a `Result`.
        ReturnType::Type(_, never) if text(never) == "!" => "()".to_owned(),
        ReturnType::Default => "()".to_owned(),
        ReturnType::Type(_, result) => text(result),
    };
    let arguments = signature.inputs.iter().filter_map(|argument| match argument {
        FnArg::Typed(argument) => Some(argument),
        FnArg::Receiver(_) => None,
    });
    let (code, types): (Vec<_>, Vec<_>) = arguments
        .map(|argument| (format!("{}: {}", text(&argument.pat), text(&argument.ty)), abi(&argument.ty)))
        .unzip();
    let numbered = types.iter().enumerate().map(|(index, name)| format!("argument {}: {name}", index + 1));
    Ok((
        format!("fn {}({}) -> {result};", signature.ident, code.join(", ")),
        numbered.chain([format!("returns {result}")]).collect(),
    ))
}

fn fields<'a>(fields: impl IntoIterator<Item = &'a syn::Field>) -> Vec<String> {
    fields.into_iter().map(|field| format!("{}: {}", text(&field.ident), abi(&field.ty))).collect()
}

fn text(tokens: &impl ToTokens) -> String {
    let text = tokens.to_token_stream().to_string();
    text.replace(":: core :: ffi :: ", "").replace("* mut ", "*mut ").replace("* const ", "*const ")
}

fn abi(ty: &syn::Type) -> String {
    text(ty).replace("*mut ", "*").replace("*const ", "*").replace("usize]", "]").replace("hipDeviceptr_t", "*c_void")
}
