//! Ways to get around a typed tree.

use la_arena::Arena;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::builtins::{Intrinsic, Scope};
use crate::typed::{
    Adapter, Code, Expr, ExprId, ExprKind, InstanceId, Instances, LoopHeader, Pattern, Range,
    Statement, VariableId,
};

/// Gives a reference to each child of `$kind`, which is mutable if that is.
macro_rules! children_of {
    ($kind:expr) => {{
        let mut found = SmallVec::<[_; 4]>::new();
        match $kind {
            ExprKind::Constant(_) | ExprKind::Variable(_) | ExprKind::Error => {}
            ExprKind::Aggregate(parts)
            | ExprKind::Call { args: parts, .. }
            | ExprKind::Print { args: parts, .. } => found.extend(parts),
            ExprKind::Struct(fields) => {
                for (_, value) in fields {
                    found.push(value);
                }
            }
            ExprKind::Repeat(only)
            | ExprKind::Negate(only)
            | ExprKind::Not(only)
            | ExprKind::Deref(only)
            | ExprKind::Borrow(only)
            | ExprKind::Rewrap(only)
            | ExprKind::Cast(only)
            | ExprKind::Member(only, _)
            | ExprKind::Len(only)
            | ExprKind::Inlined(only)
            | ExprKind::Assert {
                condition: only, ..
            }
            | ExprKind::Scratch { len: only, .. }
            | ExprKind::TeamLoop { nest: only, .. }
            | ExprKind::Combine { value: only, .. }
            | ExprKind::Labelled(_, only) => found.push(only),
            ExprKind::Binary(_, first, second)
            | ExprKind::AssertLength {
                len: first,
                declared: second,
                ..
            }
            | ExprKind::Assign {
                value: first,
                place: second,
                ..
            }
            | ExprKind::Index {
                base: first,
                index: second,
                ..
            }
            | ExprKind::Push {
                handle: first,
                value: second,
                ..
            }
            | ExprKind::Partition {
                key: first,
                body: second,
            } => found.extend([first, second]),
            ExprKind::PushColumn {
                handle,
                index,
                value,
                ..
            } => found.extend([handle, index, value]),
            ExprKind::Subslice {
                base, start, end, ..
            } => found.extend([base].into_iter().chain(start).chain(end)),
            ExprKind::If {
                condition,
                then,
                otherwise,
            } => found.extend([condition, then].into_iter().chain(otherwise)),
            ExprKind::Leave(_, value) => found.extend(value),
            ExprKind::Loop { header, body, .. } => {
                match header {
                    LoopHeader::Forever => {}
                    LoopHeader::While(condition) => found.push(condition),
                    LoopHeader::For { range, .. } => {
                        let Range {
                            start,
                            end,
                            stride,
                            adapters,
                            ..
                        } = range;
                        found.extend([start, end].into_iter().chain(stride));
                        for adapter in adapters {
                            if let Adapter::StepBy(step) = adapter {
                                found.push(step);
                            }
                        }
                    }
                }
                found.push(body);
            }
            ExprKind::Block { statements, value } => {
                for statement in statements {
                    if let Statement::Let(_, value) | Statement::Expr(value) = statement {
                        found.push(value);
                    }
                }
                found.extend(value);
            }
        }
        found
    }};
}

/// The expressions directly inside one, in the order of their evaluation.
pub fn children(kind: &ExprKind) -> SmallVec<[ExprId; 4]> {
    children_of!(kind).into_iter().copied().collect()
}

pub fn children_mut(kind: &mut ExprKind) -> SmallVec<[&mut ExprId; 4]> {
    children_of!(kind)
}

/// The variable, dereference or temporary that a place is a part of.
pub fn place_root(exprs: &Arena<Expr>, mut place: ExprId) -> ExprId {
    while let ExprKind::Member(base, _)
    | ExprKind::Index { base, .. }
    | ExprKind::Subslice { base, .. } = exprs[place].kind
    {
        place = base;
    }
    place
}

/// The variables that a pattern declares.
pub fn bound_variables(pattern: &Pattern) -> Vec<VariableId> {
    match pattern {
        Pattern::Ignore => Vec::new(),
        &Pattern::Bind(variable) => vec![variable],
        Pattern::Parts(parts) => parts.iter().flat_map(bound_variables).collect(),
    }
}

/// Whether a function, or any that it calls, has a team's loop or collective, or asks about its team.
pub fn uses_team(instances: &Instances, function: InstanceId) -> bool {
    let mut seen = FxHashSet::from_iter([function]);
    let mut functions = vec![function];
    while let Some(function) = functions.pop() {
        let body = match &instances[function].code {
            Code::Body(body) => body,
            Code::Intrinsic(Intrinsic::TeamRank | Intrinsic::TeamSize) => return true,
            Code::Collective(collective) if collective.scope == Scope::Team => return true,
            _ => continue,
        };
        let mut exprs = vec![body.root];
        while let Some(id) = exprs.pop() {
            let kind = &body.exprs[id].kind;
            match *kind {
                ExprKind::TeamLoop { .. } => return true,
                ExprKind::Call { callee, .. } if seen.insert(body.callees[callee]) => {
                    functions.push(body.callees[callee])
                }
                _ => {}
            }
            exprs.extend(children(kind));
        }
    }
    false
}
