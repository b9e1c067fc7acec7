//! Lets the second half of a loop's body run one trip behind the first.
//!
//! The blocks of a grid's scan need one another's totals. If each waited for those of the batch that
//! it has just loaded, all would go in step with the slowest, and memory would be idle meanwhile.
//! One batch later the totals have long arrived.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{nest::Nest, rounds::Trip};
use crate::{
    analysis::Origins,
    ir::{self, BinaryOp, Builder, Class, Local, Op, Operand, Renaming, Stmt},
};

/// Two batches are in a thread's registers at once.
const MAX_CARRIED_WORDS: u64 = 24;

/// The body of a loop whose counter goes from 0 in steps.
pub struct Halves {
    pub counter: Local,
    pub first: Vec<Stmt>,
    pub second: Vec<Stmt>,
}

/// What the second half takes from the first.
pub struct Handover {
    /// The statements that need nothing from the loop but its counter, and so can run again.
    repeated: Vec<Stmt>,
    carried: Vec<Local>,
}

/// Whether a trip's code up to its value can run before the end of an earlier trip, and gains by
/// it. What the rest loads again would by then have left the cache.
pub fn suits(nest: &Nest, dealt: &Trip, origins: &Origins) -> bool {
    let has_effects = ir::any_instr(&dealt.before, |op| {
        op.stores_to().is_some() || matches!(op, Op::Accumulator(_) | Op::Print { .. })
    });
    // The origins are those of the pointers from before the dealing.
    let trip = Trip::new(&nest.axes, nest.body.to_vec());
    let loaded_from = |list| {
        let pointers = ir::instrs(list).into_iter();
        let pointers = pointers.filter_map(|(instr, _)| instr.op.loads_from());
        let all = pointers.flat_map(|pointer| origins.get(pointer));
        all.collect::<FxHashSet<_>>()
    };
    !has_effects && loaded_from(&trip.before).is_disjoint(&loaded_from(&trip.after))
}

impl Halves {
    /// There is none if it would take too many registers.
    pub fn handover(&self, code: &Builder) -> Option<Handover> {
        let assignments = ir::assigned_in(&self.first).into_iter().counts();
        let mut stuck: FxHashSet<Local> = assignments.keys().copied().collect();
        let changed_later: FxHashSet<Local> = ir::assigned_in(&self.second).into_iter().collect();
        let mut repeated = Vec::new();
        for stmt in &self.first {
            let is_arithmetic = stmt.op().is_some_and(|op| code.symbols.can_speculate(op));
            let is_settled = |local| !stuck.contains(&local) && !changed_later.contains(&local);
            let is_only_value = |local| assignments[local] == 1 && !changed_later.contains(local);
            if is_arithmetic
                && stmt.reads().all(is_settled)
                && stmt.results().iter().all(is_only_value)
            {
                repeated.push(stmt.clone());
                stuck.retain(|local| !stmt.results().contains(local));
            }
        }

        let mut used = Vec::new();
        ir::walk(&self.second, &mut |stmt| used.extend(stmt.reads()));
        let carried = used.into_iter().filter(|local| stuck.contains(local));
        let carried = carried.unique().collect_vec();
        // What the second half assigns is mostly a chunk that it is about to store.
        let live = carried.iter().filter(|it| !changed_later.contains(it));
        let words = live.map(|&local| match code.symbols.class(local) {
            Class::Scalar(scalar) => scalar.size().div_ceil(4),
            Class::Pointer => 2,
        });
        (words.sum::<u64>() <= MAX_CARRIED_WORDS).then_some(Handover { repeated, carried })
    }

    /// The body of a loop that has one trip more. `has_first` is false in that one.
    pub fn lagging(
        self,
        handover: Handover,
        step: Operand,
        has_first: Operand,
        code: &mut Builder,
    ) -> Lagging {
        let mut names = Renaming::default();
        let mut copies = Vec::new();
        let setup = code.nested(|code| {
            for &local in &handover.carried {
                let copy = code.variable(Operand::Unused(code.symbols.class(local)));
                names.replace(local, copy.into());
                copies.push(copy);
            }
        });
        let of_first: FxHashSet<Local> = ir::assigned_in(&self.first).into_iter().collect();
        let body = code.nested(|code| {
            for &local in &handover.carried {
                code.assign(local, Operand::Unused(code.symbols.class(local)));
            }
            code.when(has_first, self.first);
            let second = code.nested(|code| {
                let earlier = code.binary(BinaryOp::Sub, self.counter.into(), step);
                names.replace(self.counter, earlier);
                let all = [handover.repeated, self.second].concat();
                let copy = names.copy(&all, code.symbols, |local| !of_first.contains(&local));
                code.list.extend(copy);
            });
            let has_second = code.binary(BinaryOp::Ne, self.counter.into(), Operand::usize(0));
            code.when(has_second, second);
            for (&copy, &local) in copies.iter().zip(&handover.carried) {
                code.assign(copy, local.into());
            }
        });
        Lagging { setup, body }
    }
}

pub struct Lagging {
    /// It goes before the loop.
    pub setup: Vec<Stmt>,
    pub body: Vec<Stmt>,
}
