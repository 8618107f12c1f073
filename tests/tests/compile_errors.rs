//! What the compiler says of each likely mistake with the attributes.
//!
//! After a change to a message, rewrite the snapshots with `TRYBUILD=overwrite` and read the diff.

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
