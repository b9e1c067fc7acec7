//! Turns each bounds check into a comparison, and lets neighbouring checks share one branch.
//!
//! Checks are neighbours if only arithmetic lies between them, which may as well run first. Their
//! common test passes exactly if all of them do. Only if it fails do they run one by one, in their
//! old order, so the message is the same.

use std::cmp::Ordering;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::Scalar;

use crate::{
    builtins::Math,
    ir::{
        self, BinaryOp, Bounds, Builder, Check, Element, Fault, Kernel, Op, Operand, Site, Stmt,
        StmtKind, UnaryOp,
    },
};

/// A check that waits for the next keeps its operands in registers, so it waits only so long.
const MAX_GAP: usize = 24;
const MAX_MERGED: usize = 32;
/// An access needs only its distance from the first of its kin. So the indices of so many checks
/// that others imply are worked out only once the common test has failed.
const MANY_IMPLIED: usize = 6;

pub fn run(kernel: &mut Kernel) {
    let mut definitions = FxHashMap::default();
    for (instr, _) in ir::instrs(&kernel.body) {
        if matches!(
            instr.op,
            Op::Unary {
                op: UnaryOp::Cast,
                ..
            } | Op::Binary { .. }
        ) {
            definitions.insert(Operand::from(instr.results[0]), instr.op.clone());
        }
    }
    let mut merger = Merger {
        code: Builder::new(&mut kernel.symbols, Site::default()),
        definitions,
    };
    merger.list(&mut kernel.body);
}

/// A check that has not been written yet.
struct Pending {
    check: Check,
    /// For a bounds check, the length, and the index as another plus a constant.
    family: Option<(Operand, Operand)>,
    offset: i32,
}

struct Merger<'a> {
    code: Builder<'a>,
    definitions: FxHashMap<Operand, Op>,
}

impl Merger<'_> {
    fn list(&mut self, list: &mut Vec<Stmt>) {
        let outer = std::mem::take(&mut self.code.list);
        let mut pending = Vec::new();
        // The arithmetic since the last check. It goes before the branch only if another check
        // comes.
        let mut gap = Vec::new();
        for mut stmt in std::mem::take(list) {
            stmt.lists_mut().for_each(|inner| self.list(inner));
            if stmt.op().is_some_and(Op::can_fault) {
                if pending.len() == MAX_MERGED {
                    self.write(&mut pending);
                }
                self.code.list.append(&mut gap);
                pending.push(self.take_check(stmt));
                continue;
            }
            let can_wait = stmt
                .op()
                .is_some_and(|op| self.code.symbols.can_speculate(op));
            gap.push(stmt);
            if !can_wait || gap.len() > MAX_GAP {
                self.write(&mut pending);
                self.code.list.append(&mut gap);
            }
        }
        self.write(&mut pending);
        self.code.list.append(&mut gap);
        *list = std::mem::replace(&mut self.code.list, outer);
    }

    /// Writes all of the statement but its check.
    fn take_check(&mut self, mut stmt: Stmt) -> Pending {
        self.code.site = stmt.site;
        let StmtKind::Instr(instr) = &mut stmt.kind else {
            unreachable!("only an instruction can fault")
        };
        match &mut instr.op {
            Op::Element(
                element @ Element {
                    bounds: Bounds::Checked { .. },
                    ..
                },
            ) => {
                let pending = self.take_bounds_check(element, stmt.site);
                self.code.list.push(stmt);
                pending
            }
            Op::Check(check) => Pending {
                check: Check::clone(check),
                family: None,
                offset: 0,
            },
            _ => unreachable!("checks are merged once"),
        }
    }

    fn take_bounds_check(&mut self, element: &mut Element, site: Site) -> Pending {
        let Element {
            index,
            view,
            bounds,
            stride,
        } = *element;
        let fault = Fault::Index {
            index,
            len: view.len,
            signed: bounds == Bounds::Checked { signed: true },
        };
        element.bounds = Bounds::Proven;
        let ok = match self.definitions.get(&index) {
            // As a `u32`, a negative index is at least 2^31. One comparison of 32 bits then does.
            Some(&Op::Unary { value, .. }) if self.code.symbols.scalar(value) == Scalar::I32 => {
                let unsigned = self.code.cast(value, Scalar::U32);
                element.index = self.code.cast(unsigned, Scalar::Usize);
                let limit = self
                    .code
                    .math(Math::Min, &[view.len, Operand::usize(1 << 31)]);
                let limit = self.code.cast(limit, Scalar::U32);
                self.code.binary(BinaryOp::Lt, unsigned, limit)
            }
            _ => self.code.binary(BinaryOp::Lt, index, view.len),
        };
        let (base, offset) = self.split_index(index);
        // Only elements of no size can be so many that a sum of two indices wraps.
        let family = (stride > 0).then_some((view.len, base));
        Pending {
            check: Check {
                ok,
                fault,
                span: site.span,
            },
            family,
            offset,
        }
    }

    /// An index as another plus a small constant.
    fn split_index(&self, mut index: Operand) -> (Operand, i32) {
        let mut offset = 0i32;
        for _ in 0..MAX_MERGED {
            let Some(&Op::Binary { op, left, right }) = self.definitions.get(&index) else {
                break;
            };
            let (base, more) = match (op, left, right) {
                (BinaryOp::Add, base, Operand::Const(_, bits))
                | (BinaryOp::Add, Operand::Const(_, bits), base) => (base, bits),
                (BinaryOp::Sub, base, Operand::Const(_, bits)) => (base, bits.wrapping_neg()),
                _ => break,
            };
            let Some(sum) = i32::try_from(more as i64)
                .ok()
                .and_then(|more| offset.checked_add(more))
            else {
                break;
            };
            index = base;
            offset = sum;
        }
        (index, offset)
    }

    fn write(&mut self, pending: &mut Vec<Pending>) {
        let are_implied = pending.iter().map(|it| it.is_between(pending));
        let are_implied = are_implied.collect_vec();
        let mut ok = Operand::TRUE;
        for (candidate, _) in pending.iter().zip(&are_implied).filter(|it| !it.1) {
            ok = self.code.and(ok, candidate.check.ok);
        }
        let pending = std::mem::take(pending);
        if ok == Operand::TRUE {
            return;
        }
        if are_implied.iter().filter(|&&it| it).count() < MANY_IMPLIED {
            let checks = pending.into_iter().map(|it| it.check).collect();
            return self.code.effect(Op::CheckAll { ok, checks });
        }
        let search = self.code.nested(|code| {
            let checks = pending.into_iter().map(|it| it.worked_out_again(code));
            let checks = checks.collect();
            let ok = Operand::FALSE;
            code.effect(Op::CheckAll { ok, checks });
        });
        self.code.branch(ok, Vec::new(), search);
    }
}

impl Pending {
    /// An index that lies between two others of its array is in bounds if they are.
    fn is_between(&self, all: &[Self]) -> bool {
        let kin = all
            .iter()
            .filter(|other| other.family.is_some() && other.family == self.family);
        let sides = kin.map(|other| other.offset.cmp(&self.offset));
        let sides = sides.collect_vec();
        sides.contains(&Ordering::Less) && sides.contains(&Ordering::Greater)
    }

    /// The same check, on an index that shares no step with that of the access.
    fn worked_out_again(mut self, code: &mut Builder) -> Check {
        if let Some((len, base)) = self.family.filter(|_| self.offset != 0)
            && let Fault::Index { index, .. } = &mut self.check.fault
        {
            let base = code.opaque(base);
            *index = code.add(base, Operand::integer(Scalar::Usize, self.offset.into()));
            self.check.ok = code.binary(BinaryOp::Lt, *index, len);
        }
        self.check
    }
}
