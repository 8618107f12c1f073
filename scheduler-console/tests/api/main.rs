//! The API through its router, in virtual time unless a store or a socket is the point. Every
//! answer is checked against the OpenAPI document.

mod client;
mod editing;
mod guards;
mod looking;
mod mounting;
mod patching;
mod schema;
mod steering;
mod stored;
