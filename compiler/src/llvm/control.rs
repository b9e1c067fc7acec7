//! Flattens the tree of control flow into basic blocks, and turns variables into phis.
//!
//! `simplify` assigns a variable only on the edges into one join, so the assignments since the last
//! edge are exactly the values that the next one carries.

use itertools::Itertools;

use super::{
    function::{Edge, Function},
    module::{KEEP_ROLLED, KEEP_WHOLE},
    value::Block,
};
use crate::ir::{self, Op, Stmt, StmtKind, WarpOp};

const MANY_BARRIERS: usize = 5;

impl Function<'_, '_> {
    /// Tells whether control gets to the list's end.
    pub fn list(&mut self, list: &[Stmt]) -> bool {
        list.iter().all(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> bool {
        self.site = stmt.site;
        match &stmt.kind {
            StmtKind::Instr(instr) => {
                let values = self.instr(instr);
                for (&local, value) in instr.results.iter().zip(values) {
                    self.assign(local, value);
                }
                true
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.operand(*condition);
                let [then_block, else_block, join] = [(); 3].map(|()| self.new_block());
                self.branch(&condition, then_block, else_block);
                let mut edges = Vec::new();
                for (block, arm) in [(then_block, then), (else_block, otherwise)] {
                    self.start_block(block);
                    if self.list(arm) {
                        edges.push(self.leave_for(join));
                    }
                }
                self.join(join, &edges)
            }
            StmtKind::Loop(body) => {
                self.repeat(body);
                false
            }
            StmtKind::Block(label, body) => {
                let end = self.new_block();
                self.open_labels.insert(*label, (end, Vec::new()));
                let last_edge = self.list(body).then(|| self.leave_for(end));
                let (_, mut edges) = self.open_labels.remove(label).expect("it was opened above");
                edges.extend(last_edge);
                self.join(end, &edges)
            }
            StmtKind::Break(label) => {
                let edge = self.leave_for(self.open_labels[label].0);
                self.open_labels
                    .get_mut(label)
                    .expect("a break is inside its block")
                    .1
                    .push(edge);
                false
            }
            StmtKind::For(_) | StmtKind::Partition { .. } => {
                unreachable!("earlier stages replace these")
            }
        }
    }

    /// Starts a block with a phi for each variable that its edges carry, unless it has no edge.
    fn join(&mut self, block: Block, edges: &[Edge]) -> bool {
        let Some(first) = edges.first() else {
            return false;
        };
        self.start_block(block);
        for (variable, value) in &first.values {
            let incoming = edges
                .iter()
                .map(|edge| format!("[{}, {}]", edge.values[variable].name, edge.from));
            let phi = self.value(
                value.ty,
                format_args!("phi {} {}", value.ty, incoming.format(", ")),
            );
            self.define(*variable, phi);
        }
        true
    }

    fn repeat(&mut self, body: &[Stmt]) {
        let site = self.site;
        let [head, latch] = [(); 2].map(|()| self.new_block());
        let entry = self.leave_for(head);
        self.start_block(head);
        // What the next trip starts with is not known yet, so the phis name registers for it.
        let mut carried = Vec::new();
        for (&variable, first) in &entry.values {
            let next = self.new_register(first.ty);
            let phi = self.value(
                first.ty,
                format_args!(
                    "phi {} [{}, {}], [{}, {latch}]",
                    first.ty, first.name, entry.from, next.name
                ),
            );
            self.define(variable, phi.clone());
            carried.push((variable, phi, next));
        }
        let at_end = self.list(body).then(|| self.leave_for(latch));
        self.site = site;
        self.start_block(latch);
        for (variable, phi, next) in carried {
            let value = at_end
                .as_ref()
                .and_then(|edge| edge.values.get(&variable))
                .unwrap_or(&phi);
            self.effect(format_args!(
                "{} = bitcast {value} to {}",
                next.name, next.ty
            ));
        }
        match self.hints_for(body) {
            Some(hints) => self.effect(format_args!("br label {head}, !llvm.loop !{hints}")),
            None => self.effect(format_args!("br label {head}")),
        }
    }

    /// The metadata that tells LLVM and ptxas what to leave alone in a loop.
    fn hints_for(&self, body: &[Stmt]) -> Option<usize> {
        let teams = self.kernel.entry.teams.as_ref();
        let has_few_registers = teams.is_some_and(|teams| teams.is_cooperative);
        if has_few_registers && has_many_phases(body) {
            return Some(KEEP_WHOLE);
        }
        let is_kept_rolled = |stmt: &Stmt| matches!(stmt.op(), Some(Op::KeepRolled));
        body.iter().any(is_kept_rolled).then_some(KEEP_ROLLED)
    }
}

/// What one phase of such a loop computes early would take registers from all the others. Once
/// ptxas has to spill, it also waits for each load before it starts the next.
fn has_many_phases(body: &[Stmt]) -> bool {
    let instrs = ir::instrs(body);
    let barriers = instrs.iter().filter(|it| matches!(it.0.op, Op::Barrier));
    let is_of_warp = |op: &Op| {
        matches!(
            op,
            Op::Warp {
                op: WarpOp::Sync,
                ..
            }
        )
    };
    barriers.count() >= MANY_BARRIERS || ir::any_instr(body, is_of_warp)
}
