//! From the IR to PTX.
//!
//! The module is written as LLVM's text form, because inkwell's builder cannot ask for `.loc` lines
//! without full debug mode. inkwell then parses, verifies and compiles it.

mod arithmetic;
mod backend;
mod clusters;
mod control;
mod fault_handler;
mod faults;
mod function;
mod instructions;
mod kernels;
mod memory;
mod module;
mod reductions;
mod threads;
mod tidy;
mod value;
mod workarounds;

pub use self::{
    backend::{optimised_ir, ptx},
    kernels::{describe, write},
};
