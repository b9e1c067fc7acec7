//! Statements, and walks over them.

use smallvec::{SmallVec, smallvec};

use super::{
    op::Op,
    operand::{Local, Operand, Site},
    team::TeamLoop,
};
use crate::{builtins::Scope, types::Type};

/// Unique within a kernel. Analyses key their tables by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StmtId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(pub u32);

#[derive(Clone)]
pub struct Stmt {
    pub id: StmtId,
    pub site: Site,
    pub kind: StmtKind,
}

#[derive(Clone)]
pub enum StmtKind {
    Instr(Instr),
    /// The site is that of the condition.
    If {
        condition: Operand,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// Repeats until a break leaves it.
    Loop(Vec<Stmt>),
    /// The `loops` pass replaces these by plain loops; the last go after the warp's skeleton.
    For(Box<CountedLoop>),
    Block(Label, Vec<Stmt>),
    /// Goes to the end of the enclosing block with this label. It is the last of its list.
    Break(Label),
    /// Splits each warp into the groups of lanes with equal keys. The `masks` stage removes these.
    Partition {
        key: Vec<Operand>,
        key_type: Type,
        body: Vec<Stmt>,
    },
}

#[derive(Clone)]
pub struct Instr {
    pub op: Op,
    pub results: SmallVec<[Local; 1]>,
}

#[derive(Clone)]
pub struct CountedLoop {
    /// In each trip, the next value of the range.
    pub counter: Local,
    pub range: Range,
    pub body: Vec<Stmt>,
    pub team: Option<TeamLoop>,
}

/// A range never wraps: it ends with the last value that is not past `end`.
#[derive(Clone, Copy)]
pub struct Range {
    pub start: Operand,
    pub end: Operand,
    /// A positive `usize`.
    pub step: Operand,
    pub inclusive: bool,
    /// Whether `end` plus [`Range::HEADROOM`] steps is known to fit the counter's type.
    pub has_headroom: bool,
}

impl Range {
    pub const HEADROOM: u64 = 16;

    /// `0..end`, of `usize`s.
    pub fn up_to(end: Operand) -> Self {
        Self {
            start: Operand::usize(0),
            end,
            step: Operand::usize(1),
            inclusive: false,
            has_headroom: false,
        }
    }

    /// The number of trips, if it is a constant.
    pub fn trips(&self) -> Option<u128> {
        let end = self.end.number()? + i128::from(self.inclusive);
        let distance = (end - self.start.number()?).max(0) as u128;
        // A loop whose step is 0 has faulted before it starts.
        Some(distance.div_ceil(self.step.bits()?.max(1).into()))
    }
}

impl Stmt {
    /// The statement lists directly inside this one.
    pub fn lists(&self) -> impl Iterator<Item = &[Stmt]> {
        let lists = match &self.kind {
            StmtKind::Instr(_) | StmtKind::Break(_) => [None, None],
            StmtKind::If {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            StmtKind::For(counted) => [Some(&counted.body), None],
            StmtKind::Loop(body) | StmtKind::Block(_, body) | StmtKind::Partition { body, .. } => {
                [Some(body), None]
            }
        };
        lists.into_iter().flatten().map(Vec::as_slice)
    }

    pub fn lists_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        let lists = match &mut self.kind {
            StmtKind::Instr(_) | StmtKind::Break(_) => [None, None],
            StmtKind::If {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            StmtKind::For(counted) => [Some(&mut counted.body), None],
            StmtKind::Loop(body) | StmtKind::Block(_, body) | StmtKind::Partition { body, .. } => {
                [Some(body), None]
            }
        };
        lists.into_iter().flatten()
    }

    /// The operands that this statement itself reads, without those of the statements inside it.
    pub fn operands(&self) -> SmallVec<[Operand; 4]> {
        match &self.kind {
            StmtKind::Instr(instr) => instr.op.operands(),
            StmtKind::If { condition, .. } => smallvec![*condition],
            StmtKind::For(counted) => {
                smallvec![counted.range.start, counted.range.end, counted.range.step]
            }
            StmtKind::Partition { key, .. } => SmallVec::from_slice(key),
            StmtKind::Loop(_) | StmtKind::Block(..) | StmtKind::Break(_) => SmallVec::new(),
        }
    }

    /// Replaces each of [`Self::operands`] by what `change` gives for it.
    pub fn map_operands(&mut self, mut change: impl FnMut(Operand) -> Operand) {
        let mut replace = |operand: &mut Operand| *operand = change(*operand);
        match &mut self.kind {
            StmtKind::Instr(instr) => instr.op.map_operands(change),
            StmtKind::If { condition, .. } => replace(condition),
            StmtKind::For(counted) => {
                let Range {
                    start, end, step, ..
                } = &mut counted.range;
                [start, end, step].into_iter().for_each(replace);
            }
            StmtKind::Partition { key, .. } => key.iter_mut().for_each(replace),
            StmtKind::Loop(_) | StmtKind::Block(..) | StmtKind::Break(_) => {}
        }
    }

    /// The locals among [`Self::operands`].
    pub fn reads(&self) -> impl Iterator<Item = Local> + use<> {
        self.operands().into_iter().filter_map(Operand::local)
    }

    /// The locals that this statement assigns, if it is an instruction.
    pub fn results(&self) -> &[Local] {
        self.instr().map_or(&[], |instr| &instr.results)
    }

    pub fn instr(&self) -> Option<&Instr> {
        match &self.kind {
            StmtKind::Instr(instr) => Some(instr),
            _ => None,
        }
    }

    /// Its mark, if it is a `par`, a `reduce` or a `scan`.
    pub fn team_loop(&self) -> Option<TeamLoop> {
        match &self.kind {
            StmtKind::For(counted) => counted.team,
            _ => None,
        }
    }

    /// Whether it is a team's loop or collective.
    pub fn needs_whole_team(&self) -> bool {
        let collective = self.op().and_then(Op::collective);
        self.team_loop().is_some()
            || collective.is_some_and(|op| op.collective.scope == Scope::Team)
    }

    pub fn op(&self) -> Option<&Op> {
        self.instr().map(|instr| &instr.op)
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.kind, StmtKind::Loop(_) | StmtKind::For(_))
    }

    pub fn is_copy(&self) -> bool {
        matches!(self.op(), Some(Op::Copy(_)))
    }

    pub fn op_mut(&mut self) -> Option<&mut Op> {
        match &mut self.kind {
            StmtKind::Instr(instr) => Some(&mut instr.op),
            _ => None,
        }
    }
}

/// Visits every statement, each before those inside it.
pub fn walk<'a>(list: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in list {
        visit(stmt);
        stmt.lists().for_each(|inner| walk(inner, visit));
    }
}

/// Visits every statement, each before those inside it.
pub fn walk_mut(list: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in list {
        visit(stmt);
        stmt.lists_mut().for_each(|inner| walk_mut(inner, visit));
    }
}

/// Whether a list holds such a statement, at any depth.
pub fn any_stmt(list: &[Stmt], test: impl Fn(&Stmt) -> bool + Copy) -> bool {
    list.iter()
        .any(|stmt| test(stmt) || stmt.lists().any(|inner| any_stmt(inner, test)))
}

/// Whether a list holds such an instruction, at any depth.
pub fn any_instr(list: &[Stmt], test: impl Fn(&Op) -> bool + Copy) -> bool {
    any_stmt(list, |stmt| stmt.op().is_some_and(test))
}

/// The local of every assignment in a list, at any depth, and the counter of every loop.
pub fn assigned_in(list: &[Stmt]) -> Vec<Local> {
    let mut assigned = Vec::new();
    walk(list, &mut |stmt| {
        assigned.extend(stmt.results());
        if let StmtKind::For(counted) = &stmt.kind {
            assigned.push(counted.counter);
        }
    });
    assigned
}

/// Every instruction in a list, at any depth, with its site.
pub fn instrs(list: &[Stmt]) -> Vec<(&Instr, Site)> {
    let mut found = Vec::new();
    walk(list, &mut |stmt| {
        found.extend(stmt.instr().map(|instr| (instr, stmt.site)))
    });
    found
}

/// The number of statements in a list, at any depth.
pub fn size(list: &[Stmt]) -> usize {
    let mut count = 0;
    walk(list, &mut |_| count += 1);
    count
}

/// Whether no thread that enters the list gets to its end.
pub fn always_leaves(list: &[Stmt]) -> bool {
    list.last().is_some_and(|last| match &last.kind {
        StmtKind::Break(_) | StmtKind::Loop(_) => true,
        StmtKind::If { .. } | StmtKind::Partition { .. } => last.lists().all(always_leaves),
        StmtKind::Instr(_) | StmtKind::For(_) | StmtKind::Block(..) => false,
    })
}

/// Whether a thread can leave the statements by a break.
pub fn has_exits(list: &[Stmt]) -> bool {
    !exit_labels(list).is_empty()
}

/// The label of each break that leaves the statements.
pub fn exit_labels(list: &[Stmt]) -> Vec<Label> {
    let mut own_labels = Vec::new();
    let mut exits = Vec::new();
    walk(list, &mut |stmt| match stmt.kind {
        StmtKind::Block(label, _) => own_labels.push(label),
        StmtKind::Break(label) if !own_labels.iter().rev().any(|&own| own == label) => {
            exits.push(label)
        }
        _ => {}
    });
    exits
}
