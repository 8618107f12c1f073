//! `#[async_task]` alone. Its other half is the runtime's `task` module.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{AttrStyle, FnArg, Ident, ItemFn, Pat, Path, Signature, parse_quote};

use crate::signature;

/// Turns `async fn f(..) -> T`, or a plain `fn`, into `fn f(..) -> TaskHandle<T>`.
pub(crate) fn expand(function: ItemFn, runtime: &Path) -> TokenStream {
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
    let arguments = quote! {
        ::core::concat!(::core::module_path!(), "::", #name),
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
