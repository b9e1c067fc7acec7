//! Does in 32 bits what the source does in 64, where the values are known to fit.
//!
//! A GPU's registers have 32 bits, so a `usize` takes two of them, and two or more instructions.
//! The pass starts from the uses that look at a whole value: comparisons, divisions, indices and
//! loop counters. Where the range analysis shows that their operands fit, they take the low halves.
//!
//! The low half of a sum, a product or a bitwise operation depends only on the low halves of its
//! operands, whether or not those fit. So it is computed from them, and the wide code is left dead.
//!
//! A variable that only ever holds small numbers is replaced by one of 32 bits.

use rustc_hash::{FxHashMap, FxHashSet};
use wr_abi::Scalar;

use crate::{
    analysis::{Origin, Origins, Polynomial, Ranges},
    builtins::Math,
    ir::{
        self, BinaryOp, Bounds, Builder, Class, Element, Instr, Kernel, Local, Op, Operand, Site,
        Stmt, StmtId, StmtKind, UnaryOp,
    },
};

const MAX_NARROW: i128 = u32::MAX as i128;
/// The most instructions that are repeated for one use. `simplify` shares them among uses.
const MAX_REPEATED: usize = 32;
const LARGE_FAMILY: usize = 8;

enum Plan {
    /// Takes the low half of each wide operand.
    Operands,
    /// Takes the low half of a view's length.
    Length,
    /// Also takes that of its index, less a constant that the address can hold.
    Index { constant: i128 },
    /// Also multiplies that by the size of an element in 32 bits.
    Bytes { constant: i128 },
}

/// The checked accesses, with their constants, by the length and by the rest of the index.
///
/// A check in 32 bits is the cheapest. But those of a large family had better keep their constants
/// apart: then they share one address, and `merge_checks` leaves only the first and the last.
#[derive(Default)]
struct Families(FxHashMap<(Operand, Polynomial), Vec<(StmtId, i128)>>);

impl Families {
    fn note(&mut self, stmt: &Stmt, ranges: &mut Ranges) {
        if let Some(&Op::Element(element)) = stmt.op()
            && element.is_checked()
            && let Some(constant) = separable_constant(element.index, MAX_NARROW, ranges)
            && let Some(index) = ranges.congruent(element.index)
            && let Some(rest) = index.plus_constant(-constant)
        {
            let family = self.0.entry((element.view.len, rest)).or_default();
            family.push((stmt.id, constant));
        }
    }

    fn plans(self) -> impl Iterator<Item = (StmtId, Plan)> {
        let large = self.0.into_values().filter(|it| it.len() >= LARGE_FAMILY);
        large
            .flatten()
            .map(|(stmt, constant)| (stmt, Plan::Index { constant }))
    }
}

pub fn run(kernel: &mut Kernel, ranges: &mut Ranges) {
    let is_candidate =
        |local| matches!(kernel.symbols.class(local), Class::Scalar(ty) if is_wide(ty));
    let small = ranges.small_variables(&mut kernel.body, is_candidate);
    let origins = Origins::of(kernel);
    let mut plans = FxHashMap::default();
    let mut definitions = FxHashMap::default();
    let mut families = Families::default();
    ranges.walk(&mut kernel.body, &mut |stmt, ranges| {
        let plan = match stmt.results() {
            [variable] if small.contains(variable) => Some(Plan::Operands),
            _ => plan(stmt, &origins, ranges),
        };
        if matches!(plan, Some(Plan::Index { .. })) {
            families.note(stmt, ranges);
        }
        plans.extend(plan.map(|plan| (stmt.id, plan)));
        if let Some(op @ (Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. })) = stmt.op() {
            definitions.insert(Operand::from(stmt.results()[0]), op.clone());
        }
    });
    plans.extend(families.plans());
    let mut code = Builder::new(&mut kernel.symbols, Site::default());
    code.rewrite(&mut kernel.body, |code, stmt, _| {
        match plans.get(&stmt.id) {
            Some(plan) => Narrower {
                code,
                definitions: &definitions,
                lows: FxHashMap::default(),
            }
            .apply(plan, stmt),
            None => code.list.push(stmt),
        }
    });
    replace_variables(kernel, &small);
}

/// Keeps only the low half of each small variable, and widens that wherever it is read.
fn replace_variables(kernel: &mut Kernel, small: &FxHashSet<Local>) {
    let mut halves = FxHashMap::default();
    let mut code = Builder::new(&mut kernel.symbols, Site::default());
    code.rewrite(&mut kernel.body, |code, mut stmt, _| {
        let mut half_of = |variable: Local, code: &mut Builder| {
            let new_half = || code.symbols.locals.alloc(Scalar::U32.into());
            *halves.entry(variable).or_insert_with(new_half)
        };
        stmt.map_operands(|operand| match operand {
            Operand::Local(variable) if small.contains(&variable) => {
                let half = half_of(variable, code);
                code.cast(half.into(), code.symbols.scalar(variable))
            }
            _ => operand,
        });
        match (stmt.op(), stmt.results()) {
            (Some(&Op::Copy(value)), &[variable]) if small.contains(&variable) => {
                let half = half_of(variable, code);
                let low = code.cast(value, Scalar::U32);
                code.assign(half, low);
            }
            _ => code.list.push(stmt),
        }
    });
}

fn is_wide(ty: Scalar) -> bool {
    ty.is_integer() && ty.size() == 8
}

fn plan(stmt: &Stmt, origins: &Origins, ranges: &mut Ranges) -> Option<Plan> {
    let looks_at_whole_values = match &stmt.kind {
        StmtKind::Instr(Instr { op, results }) => match *op {
            Op::Element(element) => return plan_element(element, origins, ranges),
            Op::LoadGroup { ref group, .. } | Op::StoreGroup { ref group, .. } => {
                return ranges
                    .fits(group.view.len, MAX_NARROW)
                    .then_some(Plan::Length);
            }
            Op::Binary { op, .. } => {
                op.is_comparison() || matches!(op, BinaryOp::Div | BinaryOp::Rem | BinaryOp::Shr)
            }
            Op::Math { function, .. } => matches!(function, Math::Min | Math::Max),
            Op::Unary {
                op: UnaryOp::Cast, ..
            } => ranges.type_of(results[0].into()).is_float(),
            _ => false,
        },
        StmtKind::For(counted) => {
            is_wide(ranges.type_of(counted.range.end))
                && ranges.has_headroom(&counted.range, MAX_NARROW)
        }
        _ => false,
    };
    let operands = stmt.operands();
    let narrows = looks_at_whole_values
        && is_wide(ranges.type_of(operands[0]))
        && operands
            .iter()
            .all(|&operand| ranges.fits(operand, MAX_NARROW));
    narrows.then_some(Plan::Operands)
}

/// For an array of a fixed length. A product of 32 bits and a sum take less time than the wide
/// multiplication that gives an address at once.
fn plan_bytes(element: Element, len: u64, origins: &Origins, ranges: &mut Ranges) -> Option<Plan> {
    // A block's and a thread's own arrays have addresses of 32 bits anyway, and `hoist` needs the
    // indices of those that are written.
    let is_read_only = |origin| matches!(origin, Origin::Param { mutable: false, .. });
    let mut origins = origins.get(element.view.start).peekable();
    let is_argument = origins.peek().is_some() && origins.all(is_read_only);
    if !is_argument || element.bounds != Bounds::Proven || element.stride <= 1 {
        return None;
    }
    let max_len = MAX_NARROW / i128::from(element.stride);
    if i128::from(len.max(1)) > max_len {
        return None;
    }
    let constant = separable_constant(element.index, max_len, ranges)?;
    Some(Plan::Bytes { constant })
}

fn plan_element(element: Element, origins: &Origins, ranges: &mut Ranges) -> Option<Plan> {
    if let Some(len) = element.view.len.bits() {
        return plan_bytes(element, len, origins, ranges);
    }
    if !ranges.fits(element.view.len, MAX_NARROW) {
        return None;
    }
    if element.bounds != Bounds::Proven {
        let fits = ranges.fits(element.index, MAX_NARROW);
        return Some(if fits {
            Plan::Index { constant: 0 }
        } else {
            Plan::Length
        });
    }
    let constant = separable_constant(element.index, MAX_NARROW, ranges)?;
    Some(Plan::Index { constant })
}

/// The constant term of an index if the rest lies from 0 up to `max`, and else 0. Neighbours such
/// as `x[i - 1]` and `x[i + 1]` then share the address of `x[i]`.
fn separable_constant(index: Operand, max: i128, ranges: &mut Ranges) -> Option<i128> {
    let index = ranges.congruent(index)?;
    let constant = index.constant_term();
    let is_separable =
        constant != 0 && ranges.is_within(&index.plus_constant(constant.checked_neg()?)?, max);
    Some(if is_separable { constant } else { 0 })
}

struct Narrower<'n, 'a> {
    code: &'n mut Builder<'a>,
    definitions: &'n FxHashMap<Operand, Op>,
    lows: FxHashMap<Operand, Operand>,
}

impl Narrower<'_, '_> {
    fn apply(&mut self, plan: &Plan, mut stmt: Stmt) {
        match &mut stmt.kind {
            StmtKind::Instr(Instr {
                op: Op::Element(element),
                ..
            }) => {
                let len = self.low(element.view.len);
                element.view.len = self.code.cast(len, Scalar::Usize);
                match *plan {
                    Plan::Index { constant } => {
                        element.index = self.scaled_index(element.index, constant, 1);
                    }
                    Plan::Bytes { constant } => {
                        let stride = std::mem::replace(&mut element.stride, 1);
                        element.index = self.scaled_index(element.index, constant, stride);
                        let stride = Operand::usize(stride);
                        element.view.len =
                            self.code.binary(BinaryOp::Mul, element.view.len, stride);
                    }
                    Plan::Operands | Plan::Length => {}
                }
            }
            StmtKind::Instr(Instr {
                op: Op::LoadGroup { group, .. } | Op::StoreGroup { group, .. },
                ..
            }) => {
                let len = self.low(group.view.len);
                group.view.len = self.code.cast(len, Scalar::Usize);
            }
            StmtKind::Instr(Instr { op, results }) => {
                op.map_operands(|operand| self.low(operand));
                let ty = self.code.symbols.scalar(results[0]);
                let narrow = self
                    .code
                    .value(op.clone(), if is_wide(ty) { Scalar::U32 } else { ty });
                let value = self.code.cast(narrow, ty);
                return self.code.assign(results[0], value);
            }
            StmtKind::For(counted) => {
                let wide = std::mem::replace(
                    &mut counted.counter,
                    self.code.symbols.locals.alloc(Scalar::U32.into()),
                );
                let widening = self.code.nested(|code| {
                    let value = code.cast(counted.counter.into(), code.symbols.scalar(wide));
                    code.assign(wide, value);
                });
                counted.body.splice(..0, widening);
                let start = self.low(counted.range.start);
                let end = self.low(counted.range.end);
                let step = self.low(counted.range.step);
                let step = self.code.cast(step, Scalar::Usize);
                counted.range = ir::Range {
                    start,
                    end,
                    step,
                    has_headroom: true,
                    ..counted.range
                };
            }
            _ => unreachable!("nothing else has a plan"),
        }
        self.code.list.push(stmt);
    }

    /// `index * factor`, of which all but the index's `constant` term is computed in 32 bits.
    fn scaled_index(&mut self, index: Operand, constant: i128, factor: u64) -> Operand {
        let index = self.low(index);
        let code = &mut *self.code;
        let rest = code.binary(
            BinaryOp::Sub,
            index,
            Operand::integer(Scalar::U32, constant),
        );
        let rest = code.binary(BinaryOp::Mul, rest, Operand::u32(factor as u32));
        let rest = code.cast(rest, Scalar::Usize);
        let constant = Operand::usize((constant as u64).wrapping_mul(factor));
        code.binary(BinaryOp::Add, rest, constant)
    }

    /// An integer's low half, as a `u32`.
    fn low(&mut self, operand: Operand) -> Operand {
        use BinaryOp::*;
        if let Some(&low) = self.lows.get(&operand) {
            return low;
        }
        let is_traced =
            is_wide(self.code.symbols.scalar(operand)) && self.lows.len() < MAX_REPEATED;
        // This entry counts the operand against the limit until its own is known.
        self.lows.insert(operand, operand);
        let low = match self.definitions.get(&operand).filter(|_| is_traced) {
            Some(&Op::Binary {
                op: op @ (Add | Sub | Mul | BitAnd | BitOr | BitXor),
                left,
                right,
            }) => {
                let left = self.low(left);
                let right = self.low(right);
                self.code.binary(op, left, right)
            }
            Some(&Op::Binary {
                op: Shl,
                left,
                right: count,
            }) => {
                let left = self.low(left);
                self.code.binary(Shl, left, count)
            }
            Some(&Op::Select {
                condition,
                then,
                otherwise,
            }) => {
                let then = self.low(then);
                let otherwise = self.low(otherwise);
                self.code.select(condition, then, otherwise)
            }
            Some(&Op::Unary {
                op: UnaryOp::Cast,
                value,
            }) if !self.code.symbols.scalar(value).is_float() => self.low(value),
            _ => self.code.cast(operand, Scalar::U32),
        };
        self.lows.insert(operand, low);
        low
    }
}
