//! The code that registers a job or handler. Its other half is the runtime's `annotated` module.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{FnArg, Ident, Path, Signature, parse_quote};

use crate::key::{Key, Kind};
use crate::marker::Owner;
use crate::plan::{HandlerPlan, JobPlan, Plan, TriggerPlan};
use crate::setting::Setting;
use crate::signature::{self, SelfKind};

pub(crate) fn expand(
    signature: &Signature,
    plan: &Plan,
    owner: &Owner,
    runtime: &Path,
) -> TokenStream {
    let function = &signature.ident;
    let name = function.unraw().to_string();
    let declarer = Ident::new("__declarer", Span::mixed_site());
    let closure = Ident::new("__handler", Span::mixed_site());
    let handler = match signature.asyncness {
        Some(_) => quote!(#closure),
        None => quote!(#runtime::blocking(#closure)),
    };

    let declare = format_ident!("__declare_{name}");
    let (callee, declare_path) = match owner {
        Owner::Impl(owner) => {
            (quote_spanned!(function.span()=> Self::#function), quote!(<#owner>::#declare))
        }
        Owner::Unknown | Owner::Refused => (quote!(#function), quote!(#declare)),
    };

    let job = plan.job.as_ref().map(|JobPlan { settings, triggers }| {
        let job = quote!(#runtime::Job::new(#name, #handler));
        let keys = keys(&job, settings, triggers, plan.async_task.is_some(), runtime);
        quote!(#declarer.job(|| #keys);)
    });
    let named = plan.handler.as_ref().map(|HandlerPlan { name, settings }| {
        let name = optional(name.as_ref().map(|name| value(name, runtime)));
        let job = Ident::new("__job", Span::mixed_site());
        let keys = keys(&quote!(#job), settings, &[], false, runtime);
        quote!(#declarer.handler(#callee, || #name, #handler, |#job| #keys);)
    });

    let adapter = adapter(signature, &callee, runtime);
    let line = quote_spanned!(function.span()=> ::core::line!());
    let file = quote_spanned!(function.span()=> ::core::file!());
    let declare = quote! {
        #[doc(hidden)]
        fn #declare(#declarer: &mut #runtime::__private::Declarer<'_>) {
            #[#runtime::__private::linkme::distributed_slice(#runtime::__private::SCHEDULER_REGISTRY)]
            #[linkme(crate = #runtime::__private::linkme)]
            static __REGISTRATION: #runtime::__private::Registration =
                #runtime::__private::Registration::new(
                    ::core::module_path!(), #name, #file, #line, #declare_path,
                );

            let #closure = #adapter;
            #job
            #named
        }
    };
    match owner {
        // As an associated function, it lets the attribute's values mention `Self`.
        Owner::Impl(_) => declare,
        Owner::Unknown | Owner::Refused => quote!(const _: () = { #declare };),
    }
}

/// A closure that calls the function. It checks each type apart, so that an unfit one causes one
/// error, on that type.
fn adapter(signature: &Signature, callee: &TokenStream, runtime: &Path) -> TokenStream {
    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    let self_kind = signature.receiver().and_then(SelfKind::of);
    for (position, input) in signature.inputs.iter().enumerate() {
        let parameter = format_ident!("__argument{position}", span = Span::mixed_site());
        match input {
            FnArg::Receiver(receiver) => {
                let borrow = (self_kind == Some(SelfKind::Shared)).then(|| quote!(&));
                let owner = Ident::new("Self", receiver.self_token.span);
                parameters.push(quote!(#parameter));
                arguments.push(quote! {
                    #borrow <#owner as #runtime::__private::JobOwner>::probe().this(#parameter)
                });
            }
            FnArg::Typed(argument) => {
                let (ty, conditions) = (&argument.ty, signature::conditions(&argument.attrs));
                parameters.push(quote!(#conditions #parameter));
                arguments.push(quote! {
                    #conditions <#ty as #runtime::__private::JobArgument>::probe().argument(#parameter)
                });
            }
        }
    }
    let span = signature.ident.span();
    let call = quote_spanned!(span=> #callee(#(#arguments),*));

    let output = signature::output(signature);
    let is_direct = output.is_some() && self_kind != Some(SelfKind::Shared);
    let output = output.map_or_else(|| parse_quote!(()), signature::nameable);
    let (method, body) = match signature.asyncness {
        None => (quote!(call), quote!(move || #call)),
        Some(_) if is_direct => (quote!(future), call),
        Some(_) => (quote!(future), quote_spanned!(span=> async move { #call.await })),
    };
    quote!(|#(#parameters),*| <#output as #runtime::__private::JobOutput>::probe().#method(#body))
}

/// A pair: `job` with the keys that go straight to their setters, and the other keys.
fn keys(
    job: &TokenStream,
    settings: &[Setting],
    triggers: &[TriggerPlan],
    is_async_task: bool,
    runtime: &Path,
) -> TokenStream {
    let setters = settings.iter().filter(|setting| setting.key.kind() == Kind::Expression);
    let setters = setters.map(|Setting { name, value, .. }| quote!(.#name(#value)));
    let fields = fields(settings, runtime);
    let triggers = triggers.iter().map(|trigger| trigger_settings(trigger, runtime));
    let [limit, limit_by] = [Key::Limit, Key::LimitBy].map(|key| {
        let own = settings.iter().filter(|setting| setting.key == key);
        Vec::from_iter(own.map(|setting| value(setting, runtime)))
    });
    quote! {(
        #job #(#setters)*,
        #runtime::__private::JobSettings {
            #fields
            limit: ::std::vec![#(#limit),*],
            limit_by: ::std::vec![#(#limit_by),*],
            is_async_task: #is_async_task,
            triggers: ::std::vec![#(#triggers),*],
            ..::core::default::Default::default()
        },
    )}
}

fn trigger_settings(trigger: &TriggerPlan, runtime: &Path) -> TokenStream {
    let TriggerPlan { schedule, settings } = trigger;
    let given = value(schedule, runtime);
    let when = match schedule.key {
        Key::Cron => quote!(Cron(#given)),
        Key::FixedRate => quote!(FixedRate(#given)),
        Key::FixedDelay => quote!(FixedDelay(#given)),
        Key::At => quote!(At(#given)),
        Key::InitialDelay => quote!(After(#given)),
        _ => quote!(Custom(#runtime::Trigger::new(#given))),
    };
    let fields = fields(settings, runtime);
    let values_of = |key| {
        settings.iter().filter(move |setting| setting.key == key).map(|setting| &setting.value)
    };
    let calendars = values_of(Key::Calendar);
    let data = values_of(Key::TriggerData).next();
    let data = optional(data.map(|data| quote!(#runtime::__private::trigger_data(#data))));
    quote! {
        #runtime::__private::TriggerSettings {
            #fields
            calendars: ::std::vec![#(#calendars),*],
            trigger_data: #data,
            ..#runtime::__private::TriggerSettings::new(#runtime::__private::When::#when)
        }
    }
}

/// The settings that may be text and are given once, each as the field that is named for its key.
fn fields(settings: &[Setting], runtime: &Path) -> TokenStream {
    let is_field = |key: Key| key.kind() != Kind::Expression && !key.is_repeatable();
    (settings.iter().filter(|setting| is_field(setting.key)))
        .map(|setting| {
            let field = Ident::new(setting.key.name(), Span::call_site());
            let value = optional(Some(value(setting, runtime)));
            quote!(#field: #value,)
        })
        .collect()
}

fn value(setting: &Setting, runtime: &Path) -> TokenStream {
    let Setting { key, value, literal, .. } = setting;
    let ty = match key.kind() {
        Kind::Cron => quote!(#runtime::Cron),
        Kind::Period | Kind::Span => quote!(::core::time::Duration),
        Kind::Instant(_) => quote!(#runtime::chrono::DateTime<#runtime::chrono::Utc>),
        Kind::Zone => quote!(#runtime::Zone),
        Kind::Dialect => quote!(#runtime::Dialect),
        Kind::Window => quote!(#runtime::Window),
        Kind::Days => quote!(#runtime::Days),
        Kind::Count => quote!(::core::primitive::u32),
        Kind::Priority => quote!(::core::primitive::i32),
        Kind::Name => quote!(::std::string::String),
        Kind::KeyedLimit => {
            return quote_spanned!(value.span()=> #runtime::__private::limit_by(#value));
        }
        Kind::Overlap => quote!(#runtime::Overlap),
        Kind::Misfire => quote!(#runtime::Misfire),
        Kind::Scope => quote!(#runtime::Scope),
        Kind::Recovery => quote!(#runtime::Recovery),
        Kind::Expression => return quote!(#value),
    };
    let span = value.span();
    let value = literal.as_ref().map_or_else(|| quote!(#value), |text| quote!(#text));
    quote_spanned!(span=> <_ as #runtime::__private::Setting<#ty>>::into_value(#value))
}

fn optional(value: Option<TokenStream>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
