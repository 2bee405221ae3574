//! Expands `#[kernel]`, which turns a Rust function into a GPU kernel and a host function that launches it.
//!
//! A kernel crate is compiled for the host and for the GPU, and both builds see the same expansion:
//!
//! | Item | Built for | Purpose |
//! | --- | --- | --- |
//! | The *argument block*, `__kernel_NAME` | Both | A hidden struct of the arguments, with the body as a function |
//! | The *launcher*, `NAME` | The host | Fills a block, and enqueues the kernel |
//! | For each instance, `entry` and `RECORD` | The GPU | What `redroc-build` makes the kernel's entry point from |
//! | For each instance, `impl Instance` | The host | Leads the launcher to the embedded code |
//!
//! An *instance* is the kernel with one list of generic arguments, and a kernel without generics has
//! one. The body is also compiled for the host, where it never runs, so that editors and `cargo check`
//! see into it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Block, Error, Ident, Index, ItemFn, Result, ReturnType, Signature, Visibility};

use crate::options::Options;
use crate::parameter::Parameter;

pub fn expand(options: Options, function: ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block: body } = function;
    check_signature(&sig, &options)?;
    let kernel = Kernel::new(vis, sig)?;

    let (launcher_attributes, body_attributes): (Vec<_>, Vec<_>) = attrs.into_iter().partition(is_for_callers);
    let mut items = kernel.argument_block(&body_attributes, &body);
    items.extend(kernel.launcher(&launcher_attributes));

    if kernel.signature.generics.params.is_empty() {
        items.extend(kernel.instance(&[], options.max_threads));
    } else {
        for list in &options.instances {
            let arguments: Vec<_> = list.args.iter().map(ToTokens::to_token_stream).collect();
            items.extend(kernel.instance(&arguments, options.max_threads));
        }
    }
    Ok(items)
}

/// Refuses a function that cannot be a kernel. The parameters are checked separately.
fn check_signature(signature: &Signature, options: &Options) -> Result<()> {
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

/// Whether an attribute belongs on the launcher. Any other, such as `#[allow]`, goes on the body.
fn is_for_callers(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc") || attribute.path().is_ident("deprecated")
}

/// What all the generated items need to know about the function.
struct Kernel {
    visibility: Visibility,
    signature: Signature,
    parameters: Vec<Parameter>,
    /// The name of the argument block.
    block: Ident,
}

impl Kernel {
    fn new(visibility: Visibility, signature: Signature) -> Result<Self> {
        let is_safe = signature.unsafety.is_none();
        let inputs = signature.inputs.iter().enumerate();
        let parameters = inputs.map(|(index, input)| Parameter::new(index, input, is_safe)).collect::<Result<_>>()?;
        let block = format_ident!("__kernel_{}", signature.ident.unraw(), span = Span::call_site());
        Ok(Self { visibility, signature, parameters, block })
    }

    /// The struct, with its constants, the kernel's body, and `enter`, which calls the body with the fields.
    fn argument_block(&self, attributes: &[Attribute], body: &Block) -> TokenStream {
        let Self { visibility, block, .. } = self;
        let Signature { unsafety, generics, inputs, .. } = &self.signature;
        let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
        let type_parameters = generics.type_params().map(|parameter| &parameter.ident);
        let fields: Vec<_> = self.parameters.iter().map(|parameter| &parameter.field_type).collect();
        // Field 0 is the header.
        let indices: Vec<_> = (1..=fields.len()).map(Index::from).collect();
        let is_unsafe = unsafety.is_some();
        let private = quote!(::redroc_device::__private);

        quote! {
            #[doc(hidden)]
            #[repr(C)]
            #[allow(non_camel_case_types, dead_code)]
            // `redroc` fills the header in at each launch, with such things as where to report a panic. The
            // `PhantomData` uses each type parameter, in case no other field does.
            #visibility struct #block #impl_generics(
                #private::Header, #(#fields,)* ::core::marker::PhantomData<fn() -> (#(#type_parameters,)*)>
            ) #where_clause;

            impl #impl_generics #block #type_generics #where_clause {
                // The launcher compares this digest between the two builds. It finds the GPU's kernel by name
                // alone, so the module and the line are included to tell apart two kernels of one name.
                const LAYOUT: u64 = #private::layout_of::<Self>(::core::module_path!(), &[
                    ::core::line!() as u64,
                    #is_unsafe as u64,
                    #(<#fields as #private::Field>::LAYOUT, ::core::mem::offset_of!(Self, #indices) as u64),*
                ]);
                #[allow(dead_code)]
                // The most axes along which a launch may have several threads, without two sharing an output's element.
                const AXES: usize = #private::fewest_axes(&[#(<#fields as #private::Field>::AXES),*]);

                #(#attributes)*
                #[inline(always)]
                #unsafety fn body(#inputs) #body

                // The arguments borrow from `self`, so that none can be kept for a later launch.
                #[allow(dead_code)]
                #[inline(always)]
                unsafe fn enter(&self) {
                    unsafe { Self::body(#(self.#indices.get()),*) }
                }
            }
        }
    }

    /// The host's function, which has the kernel's own name.
    fn launcher(&self, attributes: &[Attribute]) -> TokenStream {
        let Self { visibility, block, .. } = self;
        let Signature { ident: name, unsafety, generics, .. } = &self.signature;
        let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
        let predicates = where_clause.into_iter().flat_map(|clause| &clause.predicates);
        let names: Vec<_> = self.parameters.iter().map(|parameter| &parameter.name).collect();
        let host_types = self.parameters.iter().map(|parameter| &parameter.host_type);
        let fields = self.parameters.iter().map(|parameter| &parameter.field_type);
        let private = quote!(::redroc_device::__private);

        // These names are hygienic, so they cannot clash with the kernel's own parameters.
        let stream = Ident::new("stream", Span::mixed_site());
        let config = Ident::new("config", Span::mixed_site());
        let launch = Ident::new("launch", Span::mixed_site());
        let arguments = Ident::new("arguments", Span::mixed_site());

        quote! {
            #(#attributes)*
            #[cfg(not(target_arch = "amdgpu"))]
            #[allow(clippy::too_many_arguments)]
            #visibility #unsafety fn #name #impl_generics(
                #stream: &#private::Arc<#private::HipStream>,
                #config: #private::LaunchConfig,
                #(#names: #host_types),*
            ) -> #private::Result<()>
            where
                #block #type_generics: #private::Instance,
                #(#predicates,)*
            {
                #[allow(unused_mut)]
                let mut #launch = #private::Launch::of::<#block #type_generics>();
                let #arguments: #block #type_generics = #block(
                    #private::Header::EMPTY,
                    // Each field's `new` also registers any buffer, so that the launch is ordered after work on it.
                    #(<#fields>::new(&mut #launch, #names)?,)*
                    ::core::marker::PhantomData
                );
                unsafe { #launch.enqueue(#stream, #config, #arguments) }
            }
        }
    }

    /// An instance's name for messages, such as `axpy<f32>`, and its symbol, such as `axpy__f32`.
    fn instance_names(&self, generic_arguments: &[TokenStream]) -> (String, String) {
        let name = self.signature.ident.unraw().to_string();
        if generic_arguments.is_empty() {
            return (name.clone(), name);
        }
        let texts: Vec<String> = generic_arguments.iter().map(|tokens| tokens.to_string().replace(' ', "")).collect();
        let suffix = texts.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        (format!("{name}<{}>", texts.join(", ")), format!("{name}__{suffix}"))
    }

    /// The GPU's and the host's items for one instance.
    fn instance(&self, generic_arguments: &[TokenStream], max_threads: u64) -> TokenStream {
        let (name, symbol) = self.instance_names(generic_arguments);
        let is_safe = self.signature.unsafety.is_none();
        let block = &self.block;
        let block = quote!(#block<#(#generic_arguments),*>);
        let private = quote!(::redroc_device::__private);

        quote! {
            // `redroc-build` looks for these two exported names, and reads the record's words in this order.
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
                    // `redroc-build` generates this file, which defines `code!`.
                    include!(env!(
                        "REDROC_KERNELS",
                        "a crate with kernels must call `redroc_build::kernels` in build.rs"
                    ));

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
}
