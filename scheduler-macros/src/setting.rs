//! A key with its value, and as much of that value as the compiler can see.

use quote::ToTokens;
use syn::{Expr, ExprLit, ExprUnary, Ident, Lit, UnOp};

use crate::arguments::Argument;
use crate::errors::Errors;
use crate::key::{Key, Kind};

pub(crate) struct Setting {
    pub key: Key,
    /// The key as it was written.
    pub name: Ident,
    pub value: Expr,
    /// A string's contents or an integer's digits. `None` for any other expression.
    pub literal: Option<String>,
}

impl Setting {
    pub fn new(key: Key, argument: Argument, errors: &mut Errors) -> Option<Self> {
        let Argument { name, value } = argument;
        let Some(value) = value else {
            errors.on(name, format!("{key} needs a value, as in {}", key.example()));
            return None;
        };
        match literal_text(key, &value) {
            Ok(literal) => Some(Self { key, name, value, literal }),
            Err(message) => {
                errors.on(value, message);
                None
            }
        }
    }

    /// The literal, unless configuration can change it.
    pub fn fixed_text(&self) -> Option<&str> {
        self.literal.as_deref().filter(|text| !text.contains("${"))
    }
}

/// The first of `settings` with this key.
pub(crate) fn find(settings: &[Setting], key: Key) -> Option<&Setting> {
    settings.iter().find(|setting| setting.key == key)
}

fn literal_text(key: Key, value: &Expr) -> Result<Option<String>, String> {
    if key.kind() == Kind::KeyedLimit {
        return match value {
            Expr::Tuple(pair) if pair.elems.len() == 2 => Ok(None),
            _ => Err(format!("{key} takes a limit's name and a key, as in {}", key.example())),
        };
    }
    let is_number = matches!(key.kind(), Kind::Count | Kind::Priority);
    let (sign, unsigned) = match value {
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => ("-", &**expr),
        _ => ("", value),
    };
    let Expr::Lit(ExprLit { lit, .. }) = unsigned else { return Ok(None) };
    let is_duration = matches!(key.kind(), Kind::Period | Kind::Span);
    let has_unit = !lit.suffix().is_empty() && !lit.suffix().starts_with(['u', 'i', 'f'])
        || lit.suffix() == "us";
    match lit {
        _ if matches!(key, Key::Data | Key::TriggerData) => Ok(None),
        _ if key.kind() == Kind::Expression => {
            Err(format!("{key} takes an expression, as in {}", key.example()))
        }
        Lit::Str(text) if sign.is_empty() => Ok(Some(text.value())),
        Lit::Int(_) | Lit::Float(_) if is_duration && has_unit => {
            Err(format!("put the duration in quotes: `\"{}\"`", lit.to_token_stream()))
        }
        Lit::Int(number) if is_duration || (is_number && !has_unit) => {
            Ok(Some(format!("{sign}{}", number.base10_digits())))
        }
        _ if is_duration => {
            Err(format!("{key} takes whole milliseconds or a string, as in {}", key.example()))
        }
        _ if is_number => Err(format!("{key} takes a whole number, as in {}", key.example())),
        _ => Err(format!("{key} takes a string, as in {}", key.example())),
    }
}
