//! Gives bindgen's constants and types docs of their own, since the headers' comments are not copied.

use std::collections::BTreeMap;

use quote::ToTokens;
use syn::{Attribute, Expr, Field, Ident, ImplItem, ImplItemFn, Item, Stmt, Visibility, parse_quote};

/// bindgen's name for a type that has none in C.
pub const ANONYMOUS: &str = "_bindgen_ty_";

/// What bindgen's layout checks assert, by their labels: `Size of T`, `Alignment of T` and
/// `Offset of field: T::f`.
pub type Measures = BTreeMap<String, String>;

/// Reads the checks, whose statements look like `["Size of T"][size_of::<T>() - 8usize];`.
pub fn measures(items: &[Item]) -> Measures {
    let checks = items.iter().filter_map(|item| match item {
        Item::Const(check) if check.ident == "_" => match &*check.expr {
            Expr::Block(check) => Some(&check.block.stmts),
            _ => None,
        },
        _ => None,
    });
    let read = |statement: &Stmt| {
        let Stmt::Expr(Expr::Index(line), _) = statement else { return None };
        let Expr::Binary(difference) = &*line.index else { return None };
        let label = line.expr.to_token_stream().to_string().trim_matches(['[', '"', ']']).to_owned();
        Some((label, difference.right.to_token_stream().to_string().replace("usize", "")))
    };
    checks.flatten().filter_map(read).collect()
}

pub fn constant(name: &Ident) -> Attribute {
    doc(&format!("The C constant `{name}`."))
}

pub fn item(item: &mut Item, measures: &Measures) {
    match item {
        Item::Const(item) => item.attrs.push(constant(&item.ident)),
        Item::Type(alias) => alias.attrs.push(doc(&format!("The C type `{}`.", alias.ident))),
        // bindgen's own helpers are the only generic types.
        Item::Struct(helper) if !helper.generics.params.is_empty() => helper.attrs.push(parse_quote!(#[doc(hidden)])),
        Item::Struct(item) => item.attrs.insert(0, record("struct", &item.ident, &mut item.fields, measures)),
        Item::Union(item) => item.attrs.insert(0, record("union", &item.ident, &mut item.fields.named, measures)),
        Item::Impl(block) if block.trait_.is_none() && block.generics.params.is_empty() => {
            for member in &mut block.items {
                if let ImplItem::Fn(function) = member {
                    accessor(function);
                }
            }
        }
        _ => {}
    }
}

/// Describes the fields, and gives the text for the whole.
fn record<'a>(
    kind: &str,
    name: &Ident,
    fields: impl IntoIterator<Item = &'a mut Field>,
    measures: &Measures,
) -> Attribute {
    let mut is_opaque = true;
    for field in fields.into_iter().filter(|field| matches!(field.vis, Visibility::Public(_))) {
        is_opaque = false;
        let own = field.ident.to_token_stream().to_string();
        field.attrs.push(doc(&match measures.get(&format!("Offset of field: {name}::{own}")) {
            Some(offset) => format!("At byte {offset}."),
            None if own.starts_with("__bindgen_anon_") => "A member that has no name in C.".into(),
            None if own.starts_with("_bitfield_") => "Holds bit fields, which have methods of their own.".into(),
            None if own.starts_with('_') => "Padding.".into(),
            None => format!("The C member `{own}`."),
        }));
    }
    let size = measures.get(&format!("Size of {name}")).map_or(String::new(), |size| format!(", of size {size}"));
    doc(&match name.to_string().split_once(&format!("_{ANONYMOUS}")) {
        _ if is_opaque => format!("The opaque C {kind} `{name}`."),
        Some((outer, _)) => format!("An unnamed C {kind} within `{outer}`{size}."),
        None => format!("The C {kind} `{name}`{size}."),
    })
}

fn accessor(function: &mut ImplItemFn) {
    let name = function.sig.ident.to_string();
    let (name, way) = name.strip_suffix("_raw").map_or((&*name, ""), |name| (name, " through a valid pointer"));
    let text = match name.strip_prefix("set_") {
        _ if name.starts_with("new_bitfield_") => "Packs values for the bit fields.".into(),
        Some(field) => format!("Writes the bit field `{field}`{way}."),
        None => format!("Reads the bit field `{name}`{way}."),
    };
    function.attrs.insert(0, doc(&text));
}

fn doc(text: &str) -> Attribute {
    parse_quote!(#[doc = #text])
}
