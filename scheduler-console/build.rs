//! Has Cargo embed the page's files again when one is added or removed, which the compiler alone
//! wouldn't notice.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
