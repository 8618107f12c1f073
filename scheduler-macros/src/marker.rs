//! How attributes stack. Each adds itself to one marker, which is kept last among the function's
//! attributes. The compiler thus resolves every attribute under whatever name it was imported, and
//! other macros, such as `#[tracing::instrument]`, see the function as it was written.

use std::fmt;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Ident, Meta, Path, Signature, Type, Visibility, parenthesized, parse_quote, token};

use crate::arguments::Arguments;
use crate::errors::Errors;

const MARKER: &str = "__scheduler_attributes";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attribute {
    Scheduled,
    AsyncTask,
    Job,
    Jobs,
}

impl Attribute {
    const ALL: [Self; 4] = [Self::Scheduled, Self::AsyncTask, Self::Job, Self::Jobs];

    fn name(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::AsyncTask => "async_task",
            Self::Job => "job",
            Self::Jobs => "jobs",
        }
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`#[{}]`", self.name())
    }
}

/// One attribute as the user wrote it.
pub(crate) struct Entry {
    pub attribute: Attribute,
    pub span: Span,
    pub arguments: TokenStream,
}

/// What is known of the item around a function.
#[derive(Clone, Default)]
pub(crate) enum Owner {
    /// A module, or an `impl` block without `#[jobs]`.
    #[default]
    Unknown,
    Impl(Box<Type>),
    /// An `impl` block that `#[jobs]` has already reported as unfit.
    Refused,
}

/// Written as `[owner] attribute(arguments) attribute(arguments)`.
#[derive(Default)]
pub(crate) struct Marker {
    pub owner: Owner,
    pub entries: Vec<Entry>,
}

/// Moves an attribute of a function into its marker.
pub(crate) fn defer(
    attribute: Attribute,
    arguments: TokenStream,
    item: TokenStream,
) -> TokenStream {
    let split = |input: ParseStream<'_>| {
        let attributes = input.call(syn::Attribute::parse_outer)?;
        let ahead = input.fork();
        ahead.parse::<Visibility>()?;
        let name = ahead.parse::<Signature>()?.ident;
        ahead.parse::<proc_macro2::Group>()?;
        Ok((attributes, name, input.parse::<TokenStream>()?))
    };
    let Ok((mut attributes, name, rest)) = split.parse2(item.clone()) else {
        let mut errors = Errors::default();
        let advice = match syn::parse2::<syn::ItemImpl>(item.clone()) {
            Ok(_) => "; put it on a method, and `#[jobs]` on this block",
            Err(_) => " with a body",
        };
        errors.at(attribute_span(&item), format!("{attribute} goes on a function{advice}"));
        return quote!(#errors #item);
    };
    let mut marker = Marker::take(&mut attributes);
    let span = Span::call_site().resolved_at(name.span());
    marker.entries.push(Entry { attribute, span, arguments });
    attributes.push(marker.to_attribute());
    quote!(#(#attributes)* #rest)
}

/// The attribute being expanded, as part of the user's code, so that an error there doesn't come
/// with a note on where it originates.
pub(crate) fn attribute_span(item: &TokenStream) -> Span {
    let first = item.clone().into_iter().next();
    first.map_or_else(Span::call_site, |token| Span::call_site().resolved_at(token.span()))
}

impl Marker {
    fn take(attributes: &mut Vec<syn::Attribute>) -> Self {
        let is_marker = |attribute: &syn::Attribute| {
            attribute.path().segments.last().is_some_and(|last| last.ident == MARKER)
        };
        match attributes.iter().position(is_marker).map(|found| attributes.remove(found).meta) {
            Some(Meta::List(list)) => list.parse_args().unwrap_or_default(),
            _ => Self::default(),
        }
    }

    /// The path of `scheduler_runtime`: the last `crate = path` that was given, if any.
    pub fn runtime(&self) -> Path {
        let given = self.entries.iter().rev().find_map(|entry| {
            Arguments::parse(entry.arguments.clone(), &mut Errors::default()).runtime
        });
        given.unwrap_or_else(|| parse_quote!(::scheduler_runtime))
    }

    pub fn to_attribute(&self) -> syn::Attribute {
        let runtime = self.runtime();
        let marker = Ident::new(MARKER, Span::call_site());
        let owner = match &self.owner {
            Owner::Unknown => quote!(),
            Owner::Impl(owner) => owner.to_token_stream(),
            Owner::Refused => quote!(!),
        };
        let entries = self.entries.iter().map(|Entry { attribute, span, arguments }| {
            let name = Ident::new(attribute.name(), *span);
            quote!(#name(#arguments))
        });
        parse_quote!(#[#runtime::__private::#marker([#owner] #(#entries)*)])
    }
}

impl Parse for Marker {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let owner;
        syn::bracketed!(owner in input);
        let owner = match (!owner.is_empty()).then(|| owner.parse()).transpose()? {
            None => Owner::Unknown,
            Some(Type::Never(_)) => Owner::Refused,
            Some(owner) => Owner::Impl(Box::new(owner)),
        };
        let mut entries = Vec::new();
        while input.peek2(token::Paren) {
            let name: Ident = input.parse()?;
            let attribute = Attribute::ALL.into_iter().find(|known| name == known.name());
            let attribute = attribute.ok_or_else(|| input.error("unknown attribute"))?;
            let arguments;
            parenthesized!(arguments in input);
            entries.push(Entry { attribute, span: name.span(), arguments: arguments.parse()? });
        }
        Ok(Self { owner, entries })
    }
}
