//! Brings threads that the source's control flow leaves out to a collective, as helpers.
//!
//! In a region that parts the threads, all of them walk the branches and loops that hold such a
//! collective, with a flag `on`. Those branches only change the flag, and every other statement
//! runs under `if on`. A loop goes on while any thread is on. A break turns its thread off, and
//! *parks* it until the end of its label. So `on` is true in exactly the threads that the source
//! brings to each statement, and only those have any effect.
//!
//! A block collective needs this, because all threads must arrive at its barriers. A warp's
//! reduction or scan gains by it, because a shuffle under a constant mask is several times as fast.
//! There, a vote lets a warp skip what none of its lanes is on for.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wr_abi::{Scalar, WARP_SIZE};

use crate::{
    analysis::{Divergence, Level, Uniformity},
    builtins::{Collective, CollectiveKind, Math, Scope},
    ir::{
        self, BinaryOp, Builder, CollectiveOp, CountedLoop, Guard, Id, Kernel, Label, Local, Op,
        Operand, Site, Stmt, StmtKind,
    },
    types::{Type, USIZE},
};

/// A warp that has no lane on may as well pass this many statements before it votes again.
const MAX_UNSKIPPED: usize = 12;
/// A vote with its branch takes nearly as long as these.
const MAX_UNSKIPPED_SHUFFLES: u64 = 3;
/// `--emit masks` names at most this many conditions for a collective.
const MAX_CONDITIONS: usize = 16;

pub fn for_blocks(kernel: &mut Kernel) {
    let is_one_warp = kernel
        .symbols
        .block
        .is_some_and(|block| block.count() <= WARP_SIZE.into());
    if is_one_warp {
        ir::walk_mut(&mut kernel.body, &mut |stmt| {
            if let Some(Op::Collective(op)) = stmt.op_mut()
                && op.collective.scope == Scope::Block
            {
                op.collective.scope = Scope::Warp;
            }
        });
    } else if ir::any_instr(&kernel.body, Op::spans_block) {
        let uniformity = Uniformity::of(kernel);
        build(
            kernel,
            Scope::Block,
            &uniformity,
            &uniformity.block_divergence,
            &|_| false,
        );
    }
}

/// A collective that `is_cheap` takes no longer than the vote that would skip it. Any counted loop
/// must have a range that the warp shares, and no exits.
pub fn for_warps(kernel: &mut Kernel, is_cheap: &dyn Fn(&CollectiveOp) -> bool) {
    if ir::any_instr(&kernel.body, Op::combines_values) {
        let uniformity = Uniformity::of(kernel);
        build(
            kernel,
            Scope::Warp,
            &uniformity,
            &uniformity.warp_divergence,
            is_cheap,
        );
    }
}

fn build(
    kernel: &mut Kernel,
    scope: Scope,
    uniformity: &Uniformity,
    divergence: &Divergence,
    is_cheap: &dyn Fn(&CollectiveOp) -> bool,
) {
    let code = Builder::new(&mut kernel.symbols, Site::default());
    let mut skeleton = Skeleton {
        on: code.symbols.locals.alloc(Scalar::Bool.into()),
        code,
        scope,
        uniformity,
        divergence,
        is_cheap,
        assigned_in_region: FxHashSet::default(),
        parked: BTreeMap::new(),
        conditions: Vec::new(),
        tile_levels: None,
        has_voted: false,
    };
    skeleton.replace_regions(&mut kernel.body);
}

struct Skeleton<'a> {
    code: Builder<'a>,
    scope: Scope,
    uniformity: &'a Uniformity,
    divergence: &'a Divergence,
    is_cheap: &'a dyn Fn(&CollectiveOp) -> bool,
    /// The locals that the threads which are off may lack.
    assigned_in_region: FxHashSet<Local>,
    on: Local,
    /// For each label that is open in the region or around it: whether this thread waits for its
    /// end.
    parked: BTreeMap<Label, Local>,
    /// The conditions that may have turned threads off, the innermost last.
    conditions: Vec<Site>,
    /// Inside a `partition` into tiles, which all lanes walk together: the tiles' size.
    tile_levels: Option<u32>,
    /// Whether a vote has found a lane of the warp on, and `on` has not changed since.
    has_voted: bool,
}

impl Skeleton<'_> {
    fn nested(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.code.list);
        write(self);
        std::mem::replace(&mut self.code.list, outer)
    }

    fn replace_regions(&mut self, list: &mut Vec<Stmt>) {
        let old = std::mem::take(list);
        *list = self.nested(|this| {
            for mut stmt in old {
                if let Some(&condition) = this.divergence.regions.get(&stmt.id) {
                    this.region(stmt, condition);
                } else {
                    stmt.lists_mut()
                        .for_each(|inner| this.replace_regions(inner));
                    this.code.list.push(stmt);
                }
            }
        });
    }

    fn region(&mut self, stmt: Stmt, condition: Site) {
        self.code.site = stmt.site;
        self.on = self.code.variable(Operand::TRUE);
        self.conditions = vec![condition];
        self.assigned_in_region.clear();
        let assigned = ir::assigned_in(std::slice::from_ref(&stmt));
        self.assigned_in_region.extend(assigned);
        self.has_voted = false;
        let body = self.nested(|this| this.walk(vec![stmt]));
        // The flags that remain are for the labels around the region.
        let parked = std::mem::take(&mut self.parked);
        for &flag in parked.values() {
            self.code.assign(flag, Operand::FALSE);
        }
        self.code.list.extend(body);
        for (label, flag) in parked {
            self.code.break_if(flag.into(), label);
        }
    }

    /// Whether all threads must walk through this statement.
    fn is_walked(&self, stmt: &Stmt) -> bool {
        ir::any_stmt(std::slice::from_ref(stmt), |inner| match self.scope {
            Scope::Warp => self.divergence.collectives.contains(&inner.id),
            _ => inner.op().is_some_and(Op::spans_block),
        })
    }

    fn set_on(&mut self, on: Operand) {
        self.code.assign(self.on, on);
        self.has_voted = false;
    }

    /// Walks a list that is no loop's body.
    fn walk(&mut self, list: Vec<Stmt>) {
        let end = self.code.symbols.label();
        let body = self.nested(|this| this.walk_until(list, end, false));
        self.code.push(StmtKind::Block(end, body));
        self.has_voted = false;
    }

    /// Leaves for `end` where it finds that no thread is on. A loop's body has to look once.
    fn walk_until(&mut self, list: Vec<Stmt>, end: Label, mut must_look: bool) {
        let mut plain = Vec::new();
        for mut stmt in list {
            if !self.is_walked(&stmt) {
                plain.push(stmt);
                continue;
            }
            self.code.site = stmt.site;
            plain.extend(take_defaults(&mut stmt));
            let is_costly = match stmt.op().and_then(Op::collective) {
                Some(op) => !(self.is_cheap)(op) && !self.takes_few_shuffles(op),
                None => matches!(stmt.kind, StmtKind::For(_)),
            };
            let would_skip_much = is_costly || ir::size(&plain) > MAX_UNSKIPPED;
            if self.scope == Scope::Warp && would_skip_much && !ir::has_exits(&plain) {
                self.leave_if_none_is_on(end);
            }
            let is_uniform = self.uniformity.widest(&stmt.operands()) == Level::Block;
            self.guarded(std::mem::take(&mut plain), Some(&mut stmt));
            // This late, a loop's own test has turned off the threads that are done.
            if std::mem::take(&mut must_look) || self.scope == Scope::Warp && is_costly {
                self.leave_if_none_is_on(end);
            }
            self.statement(stmt, is_uniform);
        }
        self.guarded(plain, None);
    }

    fn takes_few_shuffles(&self, op: &CollectiveOp) -> bool {
        let words = op.generics.first().map_or(0, Type::word_count);
        self.tile_levels
            .is_some_and(|levels| u64::from(levels) * words <= MAX_UNSKIPPED_SHUFFLES)
    }

    fn leave_if_none_is_on(&mut self, end: Label) {
        if self.has_voted {
            return;
        }
        let on = self.code.snapshot(self.on);
        let any_is_on = if self.scope == Scope::Warp {
            self.has_voted = true;
            self.vote(CollectiveKind::Any, on, Scalar::Bool)
        } else {
            self.code
                .value(Op::BlockAny { condition: on }, Scalar::Bool)
        };
        self.code.break_unless(any_is_on, end);
    }

    fn vote(&mut self, kind: CollectiveKind, on: Operand, result: Scalar) -> Operand {
        let mut vote =
            CollectiveOp::new(Collective::of_warp(kind), Vec::new(), None, vec![vec![on]]);
        vote.is_internal = true;
        vote.finds_idle_warp = kind == CollectiveKind::Any;
        self.code.value(Op::Collective(Box::new(vote)), result)
    }

    fn statement(&mut self, mut stmt: Stmt, is_uniform: bool) {
        let entered = self.code.snapshot(self.on);
        if let Some(Op::Collective(op)) = stmt.op_mut() {
            // Where only the trace reads this ballot, ptxas drops it.
            let lanes = (self.scope == Scope::Warp)
                .then(|| self.vote(CollectiveKind::Ballot, entered, Scalar::U32));
            op.guard = Some(Guard { on: entered, lanes });
            op.conditions =
                self.conditions[self.conditions.len().saturating_sub(MAX_CONDITIONS)..].to_vec();
            return self.in_tiles(vec![stmt]);
        }
        let all_come_back =
            !ir::has_exits(std::slice::from_ref(&stmt)) && !matches!(stmt.kind, StmtKind::Loop(_));
        let outer_conditions = self.conditions.len();
        match stmt.kind {
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                self.conditions.extend((!is_uniform).then_some(stmt.site));
                let takes_then = self.code.and(entered, condition);
                let takes_otherwise = self.code.binary(BinaryOp::BitXor, entered, takes_then);
                let after_then = self.arm(takes_then, then);
                let after_otherwise = self.arm(takes_otherwise, otherwise);
                let after_either = self.code.or(after_then, after_otherwise);
                self.set_on(after_either);
            }
            StmtKind::Block(label, body) => {
                let parked = self.code.variable(Operand::FALSE);
                self.parked.insert(label, parked);
                self.walk(body);
                self.parked.remove(&label);
                let either = self.code.or(self.on.into(), parked.into());
                self.set_on(either);
            }
            StmtKind::Loop(body) => {
                let done = self.code.symbols.label();
                self.has_voted = false;
                let body = self.nested(|this| this.walk_until(body, done, true));
                self.code.site = stmt.site;
                self.code.labelled_loop(done, body);
                self.set_on(Operand::FALSE);
            }
            StmtKind::For(counted) => self.counted_loop(counted, entered),
            StmtKind::Partition { key, body, .. } => {
                let own = self
                    .uniformity
                    .tile_levels(&key)
                    .expect("only a partition into tiles is walked");
                let outer = self.tile_levels;
                self.tile_levels = Some(outer.map_or(own, |outer| outer.min(own)));
                self.walk(body);
                self.tile_levels = outer;
            }
            StmtKind::Instr(_) | StmtKind::Break(_) => {
                unreachable!("these are not walked")
            }
        }
        // Said this way, `simplify` can see that the flag is what it was.
        if all_come_back {
            self.set_on(entered);
            self.conditions.truncate(outer_conditions);
        }
    }

    /// All lanes run all trips, as the range is the same for those that are on.
    fn counted_loop(&mut self, mut counted: Box<CountedLoop>, on: Operand) {
        let site = self.code.site;
        let range = &mut counted.range;
        for bound in [&mut range.start, &mut range.end, &mut range.step] {
            *bound = self.lent_to_all(*bound, on);
        }
        // What the loop carries is its own, so the lanes that are off may overwrite it.
        let mut body = std::mem::take(&mut counted.body);
        let carried = take_last(&mut body, Stmt::is_copy);
        counted.body = self.nested(|this| {
            // No thread leaves the body, so the vote before the loop holds in every trip.
            this.code.assign(this.on, on);
            this.walk(body);
            this.code.list.extend(carried);
        });
        self.code.site = site;
        self.code.push(StmtKind::For(counted));
    }

    /// Gives all lanes a value that those which are on share. At least one must be on.
    fn lent_to_all(&mut self, value: Operand, on: Operand) -> Operand {
        if !self.may_be_lacking(value) {
            return value;
        }
        let ty = self.code.symbols.scalar(value);
        let lanes = self.vote(CollectiveKind::Ballot, on, Scalar::U32);
        let lender = self.code.math(Math::TrailingZeros, &[lanes]);
        let mut shuffle = CollectiveOp::new(
            Collective::of_warp(CollectiveKind::Shuffle),
            vec![Type::Scalar(ty), Type::Scalar(Scalar::U32)],
            None,
            vec![vec![value], vec![lender], vec![Operand::integer(ty, 0)]],
        );
        shuffle.is_internal = true;
        self.code.value(Op::Collective(Box::new(shuffle)), ty)
    }

    fn may_be_lacking(&self, operand: Operand) -> bool {
        operand
            .local()
            .is_some_and(|local| self.assigned_in_region.contains(&local))
    }

    /// Walks one arm of a branch, and gives the flag at its end.
    fn arm(&mut self, on: Operand, list: Vec<Stmt>) -> Operand {
        self.set_on(on);
        self.walk(list);
        self.code.snapshot(self.on)
    }

    /// Runs statements under `if on`. The walked statement that comes `next` gets its operands
    /// through variables, as the threads that are off have not computed them.
    fn guarded(&mut self, mut list: Vec<Stmt>, next: Option<&mut Stmt>) {
        if let Some(next) = next.filter(|next| !matches!(next.kind, StmtKind::Partition { .. })) {
            next.map_operands(|operand| {
                if !self.may_be_lacking(operand) {
                    return operand;
                }
                let copy = self
                    .code
                    .variable(Operand::Unused(self.code.symbols.class(operand)));
                list.extend(self.code.nested(|code| code.assign(copy, operand)));
                self.assigned_in_region.insert(copy);
                copy.into()
            });
        }
        if self.scope == Scope::Warp && !ir::has_exits(&list) {
            // Arithmetic does no harm in the lanes that are off, and they would only wait for it.
            // A shorter branch is one that ptxas can turn into predicates.
            let copies = take_last(&mut list, Stmt::is_copy);
            let arithmetic = take_last(&mut list, |stmt| {
                !stmt.is_copy() && stmt.op().is_some_and(|op| self.code.symbols.is_quick(op))
            });
            if self.has_voted || arithmetic.len() <= MAX_UNSKIPPED {
                self.under_flag(std::mem::take(&mut list));
                self.code.list.extend(arithmetic);
            } else {
                list.extend(arithmetic);
            }
            list.extend(copies);
        }
        self.under_flag(list);
    }

    fn under_flag(&mut self, mut list: Vec<Stmt>) {
        if list.is_empty() {
            return;
        }
        let end = self.code.symbols.label();
        let condition = self.code.snapshot(self.on);
        let site = self.code.site;
        let guard_site = *self.conditions.last().expect("a region has a condition");
        self.park_leavers(&mut list, &mut Vec::new(), end, None);
        let then = self.nested(|this| {
            let inside = this.nested(|this| this.in_tiles(list));
            this.code.push(StmtKind::Block(end, inside));
        });
        self.code.site = guard_site;
        self.code.when(condition, then);
        self.code.site = site;
    }

    /// Writes statements, inside the partition that the source has around them.
    fn in_tiles(&mut self, body: Vec<Stmt>) {
        let Some(levels) = self.tile_levels else {
            return self.code.list.extend(body);
        };
        let lane = self.code.id(Id::Lane);
        let tile = self.code.binary(BinaryOp::Shr, lane, Operand::u32(levels));
        self.code.push(StmtKind::Partition {
            key: vec![tile],
            key_type: USIZE,
            body,
        });
    }

    /// Sends the breaks to all but the `own` labels to `end`, with their threads turned off.
    /// `condition` is the innermost one around the list that may differ between threads.
    fn park_leavers(
        &mut self,
        list: &mut Vec<Stmt>,
        own: &mut Vec<Label>,
        end: Label,
        condition: Option<Site>,
    ) {
        for stmt in list.iter_mut().filter(|stmt| stmt.instr().is_none()) {
            let outer_labels = own.len();
            if let StmtKind::Block(label, _) = stmt.kind {
                own.push(label);
            }
            let is_uniform = self.uniformity.widest(&stmt.operands()) == Level::Block;
            let condition = if is_uniform {
                condition
            } else {
                Some(stmt.site)
            };
            stmt.lists_mut()
                .for_each(|inner| self.park_leavers(inner, own, end, condition));
            own.truncate(outer_labels);
        }
        if let Some(&Stmt {
            kind: StmtKind::Break(label),
            ..
        }) = list.last()
            && !own.contains(&label)
        {
            let locals = &mut self.code.symbols.locals;
            let parked = *self
                .parked
                .entry(label)
                .or_insert_with(|| locals.alloc(Scalar::Bool.into()));
            self.conditions.extend(condition);
            list.pop();
            list.extend(self.nested(|this| {
                this.code.assign(parked, Operand::TRUE);
                this.set_on(Operand::FALSE);
                this.code.push(StmtKind::Break(end));
            }));
        }
    }
}

/// Takes out an arm that only gives the branch's results, so that it can run before the branch. The
/// other arm overwrites those, and nothing reads them sooner. That saves a select for each.
fn take_defaults(stmt: &mut Stmt) -> Vec<Stmt> {
    let StmtKind::If {
        then, otherwise, ..
    } = &mut stmt.kind
    else {
        return Vec::new();
    };
    let mut arms = [otherwise, then].into_iter();
    let plain_arm = arms.find(|arm| arm.iter().all(Stmt::is_copy));
    plain_arm.map(std::mem::take).unwrap_or_default()
}

/// Takes as many such statements as there are from the end of a list.
fn take_last(list: &mut Vec<Stmt>, is_taken: impl Fn(&Stmt) -> bool) -> Vec<Stmt> {
    let count = list.iter().rev().take_while(|stmt| is_taken(stmt)).count();
    list.split_off(list.len() - count)
}
