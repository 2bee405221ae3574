//! Writes docs for the constants and types in the generated ROCm bindings, since the C headers' comments are not
//! copied.
//!
//! The docs state what the declaration itself shows: its C name, its size and the offsets of its fields. The numbers
//! come from the compile-time layout checks that bindgen emits. [`super::items`] calls this before it sorts the items.

use std::collections::BTreeMap;

use quote::ToTokens;
use syn::{Attribute, Expr, Field, Ident, ImplItem, ImplItemFn, Item, Stmt, Visibility, parse_quote};

/// The start of the name that bindgen makes up for a type that has none in C.
pub const ANONYMOUS: &str = "_bindgen_ty_";

/// The numbers of bytes that bindgen's layout checks assert, by label: `Size of T`, `Alignment of T` and `Offset of
/// field: T::f`.
pub type LayoutChecks = BTreeMap<String, String>;

/// Collects the layout checks, which are the statements of `const _: () = { … };` items.
pub fn layout_checks(items: &[Item]) -> LayoutChecks {
    let mut checks = LayoutChecks::new();
    for item in items {
        if let Item::Const(constant) = item
            && constant.ident == "_"
            && let Expr::Block(body) = &*constant.expr
        {
            checks.extend(body.block.stmts.iter().filter_map(parse_check));
        }
    }
    checks
}

/// The label and the number of a statement such as `["Size of T"][size_of::<T>() - 8usize];`.
fn parse_check(statement: &Stmt) -> Option<(String, String)> {
    let Stmt::Expr(Expr::Index(indexing), _) = statement else { return None };
    let Expr::Binary(difference) = &*indexing.index else { return None };
    let label = indexing.expr.to_token_stream().to_string().trim_matches(['[', '"', ']']).to_owned();
    let bytes = difference.right.to_token_stream().to_string().replace("usize", "");
    Some((label, bytes))
}

/// The doc attribute of a constant.
pub fn constant(name: &Ident) -> Attribute {
    doc(&format!("The C constant `{name}`."))
}

/// Adds docs to an item of bindgen's output, and to its fields or methods.
pub fn item(item: &mut Item, checks: &LayoutChecks) {
    match item {
        Item::Const(item) => item.attrs.push(constant(&item.ident)),
        Item::Type(alias) => alias.attrs.push(doc(&format!("The C type `{}`.", alias.ident))),
        // bindgen's own helpers are the only generic types.
        Item::Struct(helper) if !helper.generics.params.is_empty() => helper.attrs.push(parse_quote!(#[doc(hidden)])),
        Item::Struct(item) => item.attrs.insert(0, record("struct", &item.ident, &mut item.fields, checks)),
        Item::Union(item) => item.attrs.insert(0, record("union", &item.ident, &mut item.fields.named, checks)),
        Item::Impl(block) if block.trait_.is_none() && block.generics.params.is_empty() => {
            for member in &mut block.items {
                if let ImplItem::Fn(function) = member {
                    bit_field_method(function);
                }
            }
        }
        _ => {}
    }
}

/// Adds docs to the public fields of a struct or union, and returns the doc attribute for the type itself.
fn record<'a>(
    kind: &str,
    name: &Ident,
    fields: impl IntoIterator<Item = &'a mut Field>,
    checks: &LayoutChecks,
) -> Attribute {
    let mut is_opaque = true;
    for field in fields.into_iter().filter(|field| matches!(field.vis, Visibility::Public(_))) {
        is_opaque = false;
        let member = field.ident.to_token_stream().to_string();
        field.attrs.push(doc(&match checks.get(&format!("Offset of field: {name}::{member}")) {
            Some(offset) => format!("At byte {offset}."),
            None if member.starts_with("__bindgen_anon_") => "A member that has no name in C.".into(),
            None if member.starts_with("_bitfield_") => "Holds bit fields, which have methods of their own.".into(),
            None if member.starts_with('_') => "Padding.".into(),
            None => format!("The C member `{member}`."),
        }));
    }

    let size = checks.get(&format!("Size of {name}")).map_or(String::new(), |size| format!(", of size {size}"));
    doc(&match name.to_string().split_once(&format!("_{ANONYMOUS}")) {
        _ if is_opaque => format!("The opaque C {kind} `{name}`."),
        Some((outer, _)) => format!("An unnamed C {kind} within `{outer}`{size}."),
        None => format!("The C {kind} `{name}`{size}."),
    })
}

/// Adds docs to one of the methods that bindgen makes for bit fields: `x`, `set_x`, `x_raw`, `set_x_raw` and
/// `new_bitfield_1`.
fn bit_field_method(function: &mut ImplItemFn) {
    let full_name = function.sig.ident.to_string();
    let (name, through) = match full_name.strip_suffix("_raw") {
        Some(name) => (name, " through a valid pointer"),
        None => (full_name.as_str(), ""),
    };
    let text = match name.strip_prefix("set_") {
        _ if name.starts_with("new_bitfield_") => "Packs values for the bit fields.".into(),
        Some(field) => format!("Writes the bit field `{field}`{through}."),
        None => format!("Reads the bit field `{name}`{through}."),
    };
    function.attrs.insert(0, doc(&text));
}

fn doc(text: &str) -> Attribute {
    parse_quote!(#[doc = #text])
}
