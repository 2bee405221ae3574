//! Expands `#[kernel]`.
//!
//! A hidden struct is the argument block, and has the body as a function. The host gets a launcher
//! that fills the block, and the GPU an entry point for each instance. The body is also compiled
//! for the host, where it never runs, so that editors and `cargo check` see into it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Error, Ident, Index, ItemFn, Result, ReturnType, Signature};

use crate::options::Options;
use crate::parameter::Parameter;

fn check(signature: &Signature, options: &Options) -> Result<()> {
    let refuse = |at: &dyn ToTokens, message| Err(Error::new_spanned(at, message));
    let generics = &signature.generics;
    if let ReturnType::Type(_, ty) = &signature.output {
        refuse(ty, "a kernel returns nothing; write to an `Output<T>`")
    } else if signature.asyncness.is_some() || signature.constness.is_some() || signature.abi.is_some() {
        refuse(signature, "a kernel cannot be `async`, `const` or `extern`")
    } else if !signature.ident.to_string().is_ascii() {
        refuse(&signature.ident, "a kernel's name must be ASCII")
    } else if let Some(lifetime) = generics.lifetimes().next() {
        refuse(lifetime, "a kernel's arguments live for one launch; leave the lifetime out")
    } else if !generics.params.is_empty() && options.instances.is_empty() {
        refuse(generics, "list what to compile a generic kernel for, as in `#[kernel(instances(<f32>, <f64>))]`")
    } else if let Some(instance) = options.instances.iter().find(|list| list.args.len() != generics.params.len()) {
        refuse(instance, "an instance needs one argument for each of the kernel's generic parameters")
    } else {
        Ok(())
    }
}

pub fn expand(options: Options, function: ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block: body } = function;
    check(&sig, &options)?;
    let Signature { ident: name, unsafety, generics, inputs, .. } = &sig;
    let parameters = inputs.iter().enumerate().map(|(index, input)| Parameter::new(index, input, unsafety.is_none()));
    let parameters = parameters.collect::<Result<Vec<_>>>()?;
    let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let fields: Vec<_> = parameters.iter().map(|parameter| &parameter.field).collect();
    let host_types = parameters.iter().map(|parameter| &parameter.host);
    let indices: Vec<_> = (1..=parameters.len()).map(Index::from).collect();
    let is_unsafe = unsafety.is_some();

    let is_for_callers =
        |attribute: &Attribute| ["doc", "deprecated"].iter().any(|name| attribute.path().is_ident(name));
    let (outer, inner): (Vec<_>, Vec<_>) = attrs.into_iter().partition(is_for_callers);
    let private = quote!(::redroc_device::__private);
    let block = format_ident!("__kernel_{}", name.unraw(), span = Span::call_site());
    let (declared, used, bounds) = generics.split_for_impl();
    let predicates = bounds.into_iter().flat_map(|bounds| &bounds.predicates);
    let types = generics.type_params().map(|parameter| &parameter.ident);
    let [stream, config, launch, arguments] =
        ["stream", "config", "launch", "arguments"].map(|name| Ident::new(name, Span::mixed_site()));

    let listed = options.instances.iter().map(|list| list.args.iter().map(ToTokens::to_token_stream).collect());
    let instances: Vec<Vec<_>> = if generics.params.is_empty() { vec![Vec::new()] } else { listed.collect() };
    let instances = instances.iter().map(|arguments| instance(&sig, &block, arguments, options.max_threads));

    Ok(quote! {
        #[doc(hidden)]
        #[repr(C)]
        #[allow(non_camel_case_types, dead_code)]
        #vis struct #block #declared(
            #private::Header, #(#fields,)* ::core::marker::PhantomData<fn() -> (#(#types,)*)>
        ) #bounds;

        impl #declared #block #used #bounds {
            // The GPU's build is searched by name alone, so the digest also tells namesakes apart.
            const LAYOUT: u64 = #private::layout_of::<Self>(::core::module_path!(), &[
                ::core::line!() as u64,
                #is_unsafe as u64,
                #(<#fields as #private::Field>::LAYOUT, ::core::mem::offset_of!(Self, #indices) as u64),*
            ]);
            #[allow(dead_code)]
            const AXES: usize = #private::fewest_axes(&[#(<#fields as #private::Field>::AXES),*]);

            #(#inner)*
            #[inline(always)]
            #unsafety fn body(#inputs) #body

            // The arguments borrow from `self`, so that none can be kept for a later launch.
            #[allow(dead_code)]
            #[inline(always)]
            unsafe fn enter(&self) {
                unsafe { Self::body(#(self.#indices.get()),*) }
            }
        }

        #(#outer)*
        #[cfg(not(target_arch = "amdgpu"))]
        #[allow(clippy::too_many_arguments)]
        #vis #unsafety fn #name #declared(
            #stream: &#private::Arc<#private::HipStream>,
            #config: #private::LaunchConfig,
            #(#names: #host_types),*
        ) -> #private::Result<()>
        where
            #block #used: #private::Instance,
            #(#predicates,)*
        {
            #[allow(unused_mut)]
            let mut #launch = #private::Launch::of::<#block #used>();
            let #arguments: #block #used =
                #block(#private::Header::EMPTY, #(<#fields>::new(&mut #launch, #names)?,)* ::core::marker::PhantomData);
            unsafe { #launch.enqueue(#stream, #config, #arguments) }
        }

        #(#instances)*
    })
}

fn instance(signature: &Signature, block: &Ident, arguments: &[TokenStream], max_threads: u64) -> TokenStream {
    let mut name = signature.ident.unraw().to_string();
    let is_safe = signature.unsafety.is_none();
    let mut symbol = name.clone();
    if !arguments.is_empty() {
        let texts: Vec<String> = arguments.iter().map(|argument| argument.to_string().replace(' ', "")).collect();
        name += &format!("<{}>", texts.join(", "));
        symbol += &format!("__{}", texts.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    }
    let private = quote!(::redroc_device::__private);
    let block = quote!(#block<#(#arguments),*>);
    quote! {
        // `redroc-build` looks for these two names.
        #[cfg(target_arch = "amdgpu")]
        const _: () = {
            #[unsafe(export_name = concat!("redroc.kernel.", env!("CARGO_PKG_NAME"), ".", #symbol))]
            unsafe extern "C" fn entry(block: &#block) {
                unsafe { block.enter() }
            }

            #[unsafe(export_name = concat!("redroc.record.", env!("CARGO_PKG_NAME"), ".", #symbol))]
            static RECORD: [u64; 4] = [
                ::core::mem::size_of::<#block>() as u64,
                ::core::mem::align_of::<#block>() as u64,
                <#block>::LAYOUT,
                #max_threads,
            ];
        };

        #[cfg(not(target_arch = "amdgpu"))]
        const _: () = {
            mod __embedded {
                include!(env!("REDROC_KERNELS", "a crate with kernels must call `redroc_build::kernels` in build.rs"));

                pub fn code() -> &'static #private::Code {
                    code!(#symbol)
                }
            }

            unsafe impl #private::Instance for #block {
                fn kernel() -> &'static #private::Kernel {
                    static KERNEL: #private::Kernel = #private::Kernel::new(#private::Signature {
                        name: #name,
                        symbol: #symbol,
                        layout: <#block>::LAYOUT,
                        axes: <#block>::AXES,
                        is_safe: #is_safe,
                        code: __embedded::code,
                    });
                    &KERNEL
                }
            }
        };
    }
}
