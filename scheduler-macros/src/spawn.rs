//! `#[async_task]` alone. Its other half is the runtime's `task` module.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use scheduler_core::internal::parse_count;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{AttrStyle, FnArg, Ident, ItemFn, Pat, Path, Signature, parse_quote};

use crate::setting::Setting;
use crate::signature;

/// Turns `async fn f(..) -> T`, or a plain `fn`, into `fn f(..) -> TaskHandle<T>`.
pub(crate) fn expand(function: ItemFn, most: Option<&Setting>, runtime: &Path) -> TokenStream {
    let ItemFn { mut attrs, vis, mut sig, block } = function;
    for attribute in &mut attrs {
        attribute.style = AttrStyle::Outer;
    }
    let output =
        signature::output(&sig).unwrap_or_else(|| parse_quote!(::core::convert::Infallible));
    sig.output = parse_quote!(-> #runtime::TaskHandle<#output>);
    let output = signature::nameable(output);

    let bindings = move_arguments(&mut sig);
    let statements = &block.stmts;
    let value = Ident::new("__value", Span::mixed_site());
    let span = block.brace_token.span.join();
    let (spawn, body) = if sig.asyncness.take().is_some() {
        // An async block can't declare its type, which `?` and coercions need; a first `return` does.
        let unreached = Ident::new("__unreached", output.span());
        let first_return = quote_spanned!(output.span()=> return #unreached);
        let declare_output = quote! {
            if let ::core::option::Option::Some(#unreached) = ::core::option::Option::None::<#output> {
                #first_return;
            }
        };
        let inside = quote!(#declare_output #bindings { #(#statements)* });
        (quote!(spawn), quote_spanned!(span=> async move { #inside }))
    } else {
        let inside = quote!(#bindings { #(#statements)* });
        (quote!(spawn_blocking), quote_spanned!(span=> move || -> #output { #inside }))
    };
    let name = sig.ident.unraw().to_string();
    let permits =
        most.map_or_else(|| quote!(::core::option::Option::None), |most| permits(most, runtime));
    let arguments = quote! {
        ::core::concat!(::core::module_path!(), "::", #name),
        #permits,
        #body,
        |#value| {
            use #runtime::__private::Failure as _;
            (&&&&#runtime::__private::Returned(#value)).failure()
        },
    };
    // A body that isn't `Send` is reported at this call, so it is placed on the function's name.
    let alias = Ident::new("__spawn", sig.ident.span());
    let call = quote_spanned!(alias.span()=> #alias(#arguments));
    quote! {
        #(#attrs)*
        #[allow(clippy::must_use_candidate)]
        #vis #sig {
            use #runtime::__private::#spawn as #alias;
            #call
        }
    }
}

/// The permits that all calls of the function share.
fn permits(most: &Setting, runtime: &Path) -> TokenStream {
    let Setting { value, literal, .. } = most;
    let most = match literal {
        // One that isn't valid has been reported.
        Some(text) => (parse_count(text).unwrap_or(1).max(1) as usize).into_token_stream(),
        None => quote_spanned!(value.span()=> (#value) as ::core::primitive::usize),
    };
    quote!({
        #[allow(clippy::unnecessary_cast, trivial_numeric_casts, unused_parens)]
        static PERMITS: #runtime::__private::TaskPermits = #runtime::__private::TaskPermits::new(#most);
        ::core::option::Option::Some(&PERMITS)
    })
}

/// Gives each argument a plain name, and returns the statements that bind the user's patterns in
/// the task. The task thus owns every argument whole, used or not, as an `async fn` does.
fn move_arguments(signature: &mut Signature) -> TokenStream {
    let mut bindings = TokenStream::new();
    for (position, input) in signature.inputs.iter_mut().enumerate() {
        match input {
            FnArg::Receiver(receiver) => {
                let this = receiver.self_token;
                bindings.extend(quote!(let _ = &#this;));
            }
            FnArg::Typed(argument) => {
                // The user's own name is kept for the documentation.
                let mut name = match &*argument.pat {
                    Pat::Ident(pattern) => pattern.ident.clone(),
                    _ => format_ident!("__argument{position}"),
                };
                name.set_span(name.span().resolved_at(Span::mixed_site()));
                let pattern = std::mem::replace(&mut *argument.pat, parse_quote!(#name));
                let attributes = &argument.attrs;
                let conditions = signature::conditions(attributes);
                bindings.extend(quote! {
                    #conditions let mut #name = #name;
                    #(#attributes)*
                    #[allow(clippy::no_effect_underscore_binding)]
                    let #pattern = #name;
                });
            }
        }
    }
    bindings
}
