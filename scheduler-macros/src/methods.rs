//! `#[jobs]`: tells each function of an `impl` block what `Self` is.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{ImplItem, ItemImpl};

use crate::arguments::Arguments;
use crate::errors::Errors;
use crate::marker::{Attribute, Entry, Marker, Owner, attribute_span};

pub(crate) fn mark(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Arguments { runtime, others } = Arguments::parse(arguments, &mut errors);
    for argument in others {
        errors.on(argument.name, "`#[jobs]` takes only `crate = path`; put this on a method");
    }
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        let message =
            "`#[jobs]` goes on an `impl` block; a function takes `#[scheduled]` or `#[job]`";
        errors.at(attribute_span(&item), message);
        return quote!(#errors #item);
    };

    let entry = Entry {
        attribute: Attribute::Jobs,
        span: Span::call_site(),
        arguments: runtime.map(|runtime| quote!(crate = #runtime)).unwrap_or_default(),
    };
    let marker = Marker { owner: owner(&block, &mut errors), entries: vec![entry] }.to_attribute();
    for item in &mut block.items {
        // Any attribute may turn out to be one of ours, renamed or inside `cfg_attr`.
        if let ImplItem::Fn(function) = item
            && function.attrs.iter().any(|attribute| !attribute.path().is_ident("doc"))
        {
            function.attrs.push(marker.clone());
        }
    }
    quote!(#errors #block)
}

fn owner(block: &ItemImpl, errors: &mut Errors) -> Owner {
    if let Some((_, path, _)) = &block.trait_ {
        errors.on(
            path,
            "`#[jobs]` can't go on a trait's `impl`; schedule a method of the type's own that calls this one",
        );
        Owner::Refused
    } else if block.generics.params.is_empty() {
        Owner::Impl(block.self_ty.clone())
    } else {
        errors.on(
            &block.generics,
            "`#[jobs]` can't go on a generic `impl`; name the one type to run, as in `impl Service<Postgres>`",
        );
        Owner::Refused
    }
}
