//! A per-thread cache of recently parsed expressions. Many jobs tend to have the same expression,
//! each read from its own row or request, and the cache lets them share one allocation.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use super::{Dialect, Expression, parse};
use crate::error::ParseError;

const CAPACITY: usize = 16;

struct Parsed {
    text: String,
    dialect: Option<Dialect>,
    expression: Arc<Expression>,
}

thread_local! {
    static RECENT: RefCell<VecDeque<Parsed>> = const { RefCell::new(VecDeque::new()) };
}

pub(super) fn get_or_parse(
    text: &str,
    dialect: Option<Dialect>,
) -> Result<Arc<Expression>, ParseError> {
    let fresh = || parse::parse(text, dialect).map(Arc::new);
    let shared = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        if let Some(known) =
            recent.iter().find(|known| known.text == text && known.dialect == dialect)
        {
            return Ok(Arc::clone(&known.expression));
        }
        let expression = fresh()?;
        recent.truncate(CAPACITY - 1);
        recent.push_front(Parsed {
            text: text.to_owned(),
            dialect,
            expression: Arc::clone(&expression),
        });
        Ok(expression)
    });
    shared.unwrap_or_else(|_| fresh())
}
