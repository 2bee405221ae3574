//! Parses the options of `#[kernel(instances(<f32>, <f64>), max_threads = 256)]`. Both may be left out.

use syn::parse::{Parse, ParseStream};
use syn::{AngleBracketedGenericArguments, Error, Ident, LitInt, Result, Token};

/// The most threads in a block that any AMD GPU allows.
const MAX_THREADS: u64 = 1024;

pub struct Options {
    /// The generic arguments to compile a generic kernel for, with one list for each instance.
    pub instances: Vec<AngleBracketedGenericArguments>,
    /// The largest block that the kernel may be launched with.
    pub max_threads: u64,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self { instances: Vec::new(), max_threads: MAX_THREADS };
        while !input.is_empty() {
            let name: Ident = input.parse()?;
            if name == "instances" {
                let list;
                syn::parenthesized!(list in input);
                options.instances.extend(list.parse_terminated(AngleBracketedGenericArguments::parse, Token![,])?);
            } else if name == "max_threads" {
                input.parse::<Token![=]>()?;
                let number: LitInt = input.parse()?;
                options.max_threads = number.base10_parse()?;
                if !(1..=MAX_THREADS).contains(&options.max_threads) {
                    return Err(Error::new_spanned(number, "a block has from 1 to 1024 threads"));
                }
            } else {
                return Err(Error::new_spanned(name, "expected `instances(<f32>, <f64>)` or `max_threads = 256`"));
            }

            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}
