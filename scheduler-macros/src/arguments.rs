//! The syntax that all the attributes share: `key = value` and bare words, between commas.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Expr, ExprLit, ExprPath, Ident, Lit, Path, Token};

use crate::errors::Errors;

pub(crate) struct Argument {
    pub name: Ident,
    pub value: Option<Expr>,
}

#[derive(Default)]
pub(crate) struct Arguments {
    /// The value of `crate`.
    pub runtime: Option<Path>,
    pub others: Vec<Argument>,
}

impl Arguments {
    /// Reads what it can: after a malformed argument it goes on from the next comma.
    pub fn parse(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut arguments = Self::default();
        let parser = |input: ParseStream<'_>| {
            while !input.is_empty() {
                let attempt = input.fork();
                match attempt.parse() {
                    Ok(argument) => {
                        input.advance_to(&attempt);
                        arguments.add(argument, errors);
                    }
                    Err(error) => errors.push(error),
                }
                while !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
                    input.parse::<TokenTree>()?;
                }
            }
            Ok(())
        };
        if let Err(error) = parser.parse2(tokens) {
            errors.push(error);
        }
        arguments
    }

    fn add(&mut self, argument: Argument, errors: &mut Errors) {
        if argument.name != "crate" {
            return self.others.push(argument);
        }
        let path = match argument.value {
            Some(Expr::Path(ExprPath { qself: None, path, .. })) => Some(path),
            Some(Expr::Lit(ExprLit { lit: Lit::Str(text), .. })) => text.parse().ok(),
            _ => None,
        };
        match path {
            None => errors.on(argument.name, "`crate` takes a path, as in `crate = ::scheduler`"),
            Some(_) if self.runtime.is_some() => errors.on(argument.name, "`crate` is given twice"),
            Some(path) => self.runtime = Some(path),
        }
    }
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let is_over = || input.is_empty() || input.peek(Token![,]);
        if input.peek(Lit) {
            return Err(
                input.error("this value needs a key before it, such as `cron =` or `name =`")
            );
        }
        let name = Ident::parse_any(input)
            .map_err(|error| syn::Error::new(error.span(), "expected `key = value`"))?;
        if is_over() {
            return Ok(Self { name, value: None });
        }
        if input.parse::<Token![=]>().is_err() {
            return Err(input.error(format!("expected `=`, as in `{name} = value`")));
        }
        if is_over() {
            return Ok(Self { name, value: None });
        }
        let mut value = input.parse()?;
        // `macro_rules!` wraps what it substitutes in an invisible group.
        while let Expr::Group(group) = value {
            value = *group.expr;
        }
        if !is_over() {
            return Err(input.error("expected `,` before the next key"));
        }
        Ok(Self { name, value: Some(value) })
    }
}
