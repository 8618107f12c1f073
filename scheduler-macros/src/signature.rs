//! The mistakes in a signature that show in its tokens. Types are left to the compiler.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    FnArg, Generics, Lifetime, ParenthesizedGenericArguments, Receiver, ReturnType, Signature,
    Type, TypeBareFn, TypeInfer, TypeReference, parse_quote,
};

use crate::errors::Errors;
use crate::marker::Owner;

const MAX_EXTRACTORS: usize = 12;

/// How a job's method takes `self`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SelfKind {
    Shared,
    Arc,
}

impl SelfKind {
    pub fn of(receiver: &Receiver) -> Option<Self> {
        match ungrouped(&receiver.ty) {
            Type::Reference(TypeReference { mutability: None, .. }) => Some(Self::Shared),
            Type::Path(path) if path.path.segments.last()?.ident == "Arc" => Some(Self::Arc),
            _ => None,
        }
    }
}

/// Checks a function that the scheduler is to call.
pub(crate) fn check_handler(signature: &Signature, owner: &Owner, errors: &mut Errors) {
    if let Some(unsafety) = signature.unsafety {
        errors.on(unsafety, "a job can't be an `unsafe fn`; call it from a safe one");
    }
    if !signature.generics.params.is_empty() {
        let message = "a job can't be generic; call this from a job that names the types";
        errors.on(&signature.generics, message);
    }
    if let Some(excess) = signature.inputs.iter().nth(MAX_EXTRACTORS) {
        errors.on(
            excess,
            format!(
                "a job takes {MAX_EXTRACTORS} arguments at most; gather some state in one struct"
            ),
        );
    }
    for input in &signature.inputs {
        match input {
            FnArg::Receiver(receiver) => check_receiver(receiver, errors),
            FnArg::Typed(argument) => match ungrouped(&argument.ty) {
                Type::Reference(_) => errors.on(
                    &argument.ty,
                    "a job's argument can't be a reference; take `JobContext`, `State<T>`, `Data<T>` or `Scheduler` by value",
                ),
                Type::ImplTrait(_) => errors.on(&argument.ty, "a job can't be generic; name the argument's type"),
                _ => {}
            },
        }
    }
    if matches!(owner, Owner::Unknown) {
        let needs_jobs = "a job in an `impl` block needs `#[jobs]` on that block";
        if let Some(receiver) = signature.receiver() {
            errors.on(receiver, needs_jobs);
        } else if let Some(mention) = find_self_type(signature.to_token_stream()) {
            errors.on(mention, needs_jobs);
        }
    }
}

fn check_receiver(receiver: &Receiver, errors: &mut Errors) {
    let why = match ungrouped(&receiver.ty) {
        _ if SelfKind::of(receiver).is_some() => return,
        Type::Reference(_) => "take `&self`, and keep what changes in a `Mutex` or an atomic",
        _ => "take `&self` or `self: Arc<Self>`",
    };
    errors.on(receiver, format!("a job's runs share `self`; {why}"));
}

fn find_self_type(tokens: TokenStream) -> Option<TokenTree> {
    tokens.into_iter().find_map(|token| match &token {
        TokenTree::Group(group) => find_self_type(group.stream()),
        TokenTree::Ident(name) if name == "Self" => Some(token),
        _ => None,
    })
}

/// Checks a function whose body is to be spawned.
pub(crate) fn check_task(signature: &Signature, errors: &mut Errors) {
    if let Some(unsafety) = signature.unsafety {
        errors.on(unsafety, "a task can't be an `unsafe fn`; call it from a safe one");
    }
    if let Some(constness) = signature.constness {
        errors.on(constness, "a task is spawned at run time; remove `const`");
    }
    for input in &signature.inputs {
        let mut search = Borrows { generics: &signature.generics, is_found: false };
        match input {
            FnArg::Receiver(receiver) => search.visit_type(&receiver.ty),
            FnArg::Typed(argument) => search.visit_type(&argument.ty),
        }
        match input {
            _ if !search.is_found => {}
            FnArg::Receiver(receiver) => errors.on(
                receiver,
                "a task may outlive its caller, so it can't borrow `self`; take `self: Arc<Self>` or `self`",
            ),
            FnArg::Typed(argument) => errors.on(
                &argument.ty,
                "a task may outlive its caller, so it can't borrow; take an owned value, such as a `String`, `Vec` or `Arc`",
            ),
        }
    }
}

/// Searches a type for a lifetime that the caller chooses.
struct Borrows<'a> {
    generics: &'a Generics,
    is_found: bool,
}

impl Visit<'_> for Borrows<'_> {
    fn visit_type_reference(&mut self, reference: &TypeReference) {
        self.is_found |= reference.lifetime.is_none();
        visit::visit_type_reference(self, reference);
    }

    fn visit_lifetime(&mut self, lifetime: &Lifetime) {
        self.is_found |= lifetime.ident == "_"
            || self.generics.lifetimes().any(|declared| declared.lifetime == *lifetime);
    }

    // `fn(&str)` and `Fn(&str)` borrow only during their own calls.
    fn visit_type_bare_fn(&mut self, _: &TypeBareFn) {}
    fn visit_parenthesized_generic_arguments(&mut self, _: &ParenthesizedGenericArguments) {}
}

/// What the function returns, or `None` if it never does: `!` can't be named on stable Rust.
pub(crate) fn output(signature: &Signature) -> Option<Type> {
    match &signature.output {
        ReturnType::Default => Some(parse_quote!(())),
        ReturnType::Type(_, output) if matches!(ungrouped(output), Type::Never(_)) => None,
        ReturnType::Type(_, output) => Some((**output).clone()),
    }
}

/// The type as an expression can name it, with `_` for each `impl Trait`.
pub(crate) fn nameable(mut ty: Type) -> Type {
    struct Infer;

    impl VisitMut for Infer {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            if let Type::ImplTrait(opaque) = ty {
                let underscore_token = syn::Token![_](opaque.impl_token.span);
                *ty = Type::Infer(TypeInfer { underscore_token });
            }
            visit_mut::visit_type_mut(self, ty);
        }
    }

    Infer.visit_type_mut(&mut ty);
    ty
}

/// The `#[cfg]`s of an argument, which the compiler leaves for macros to repeat.
pub(crate) fn conditions(attributes: &[syn::Attribute]) -> TokenStream {
    let is_cfg = |attribute: &&syn::Attribute| attribute.path().is_ident("cfg");
    attributes.iter().filter(is_cfg).map(ToTokens::to_token_stream).collect()
}

fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}
