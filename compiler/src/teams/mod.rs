//! Deals the trips of `par`, `reduce` and `scan` out among a team's threads.
//!
//! The grid is the team at the top of a kernel. A loop there that holds another, or a team
//! collective, is *split*: each trip gets a smaller team. Every other loop is a *leaf*, whose trips
//! each go to one thread. Loops inside a leaf run in order.
//!
//! A leaf gives a thread *chunks* of neighbouring trips, so that one access can move 16 bytes. In
//! one *round* each thread of the team takes a chunk, and a *batch* is several rounds whose loads
//! start together. Trips do not depend on one another, so any such order is right.
//!
//! The sizes of teams and chunks decide the bits of a float's sum. So they are *planned* on a
//! lowering of the kernel for contiguous tensors, whatever the launch has, and from the launch they
//! take only the class of the inner lengths. The dealing then does its best for the real strides
//! and alignment, in ways that change no bit.

mod classes;
mod columns;
mod deal;
mod dealer;
mod deferred;
mod explain;
mod holding;
mod lag;
mod last_sync;
mod layout;
mod leaves;
mod lengths;
mod lockstep;
mod memory;
mod monoid;
mod near;
mod nest;
mod peel;
mod plan;
mod renewal;
mod resident;
mod rounds;
mod scans;
mod serial;
mod shifted;
mod streams;
mod stretch;
mod survey;
mod team;
mod totals;
mod widths;

pub use self::{
    columns::{MAX_FEW_ROWS, gather_columns},
    deal::deal,
    nest::has_teams,
    plan::{Plan, Request},
    renewal::sync_renewed_scratch,
    serial::{serialise, serialise_closures},
};
