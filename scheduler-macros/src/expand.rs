//! The marker's macro: all of a function's attributes at once.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ItemFn;

use crate::errors::Errors;
use crate::marker::{Marker, Owner};
use crate::plan::Plan;
use crate::{register, signature, spawn};

/// The function is always emitted, so that a mistake causes no further errors where it is called.
pub(crate) fn function(marker: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let parsed = syn::parse2::<Marker>(marker)
        .and_then(|marker| Ok((marker, syn::parse2::<ItemFn>(item.clone())?)));
    let (marker, function) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            errors.push(error);
            return quote!(#errors #item);
        }
    };
    let plan = Plan::new(&marker.entries, &mut errors);
    let runtime = marker.runtime();

    if plan.job.is_some() || plan.handler.is_some() {
        signature::check_handler(&function.sig, &marker.owner, &mut errors);
        if errors.is_empty() && !matches!(marker.owner, Owner::Refused) {
            let registration = register::expand(&function.sig, &plan, &marker.owner, &runtime);
            // `async` chooses where a job runs, and extractors can only be taken by value.
            return quote! {
                #[allow(clippy::unused_async, clippy::needless_pass_by_value)]
                #item
                #registration
            };
        }
    } else if plan.async_task.is_some() {
        let earlier_errors = errors.count();
        signature::check_task(&function.sig, &mut errors);
        if errors.count() == earlier_errors {
            let function = spawn::expand(function, plan.task_limit.as_ref(), &runtime);
            return quote!(#errors #function);
        }
    }
    quote!(#errors #item)
}
