//! Links the binary at a fixed address on Linux with glibc.
//!
//! Every agent and check runs under another instance of the binary. A position-independent
//! executable relocates its data at each start, which costs about 1 ms and 1 MiB of private memory
//! for each instance. The stack, the heap and shared libraries are still randomized.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_glibc_linux = env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu"));
    // A static build links its own position-independent start-up code.
    let is_static =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if is_glibc_linux && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
