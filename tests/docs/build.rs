//! Copies the attributes' documentation to a page, whose examples `lib.rs` then compiles.
//!
//! To compile them in `scheduler-macros`, Cargo would build the runtime a second time, for the host.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const SOURCE: &str = "../../scheduler-macros/src/lib.rs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let source = fs::read_to_string(SOURCE)?;
    let page =
        Vec::from_iter(source.lines().filter_map(|line| line.strip_prefix("///"))).join("\n");
    assert!(page.contains("```"), "{SOURCE} has no examples");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("attributes.md"), page)?)
}
