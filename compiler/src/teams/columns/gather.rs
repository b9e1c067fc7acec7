//! Rewrites the leaves that push to columns, so that no two threads update one partial total.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::Scalar;

use super::{
    covers, few_rows::combine_few_rows, load, monoid_for, new_totals, pushed_params,
    replace_pushes, size_of, store,
};
use crate::teams::{
    monoid::Monoid,
    nest::{self, Axis, Nest, sync_team},
    plan::Plan,
    stretch::steps_to,
};
use crate::{
    analysis::Origins,
    builtins::Math,
    expand::{Context, Expanded, Expander},
    ir::{
        self, BinaryOp, Builder, Class, CountedLoop, Fold, Kernel, Local, Op, Operand, Range,
        Region, Space, Stmt, StmtKind, TeamOp,
    },
};

/// Fewer rows would cost more to fold than to add up.
const MIN_ROWS_IN_GROUP: u64 = 8;

/// Rewrites each leaf at the top of a kernel that pushes to columns, as one that needs no pushes:
///
/// ```text
/// for (group, c) in par((groups, cols)) {
///     let mut total = neutral;
///     for r in (group..rows).step_by(groups) { … total = op(total, value) … }
///     partials[group][c] = total;
/// }
/// ```
///
/// A smaller team has one row of partial totals. So there a leaf over a tuple deals out only its
/// columns, and each thread goes through all rows.
pub fn gather_columns(kernel: &mut Kernel, context: &mut Context, plan: &Plan) -> Expanded<()> {
    if plan.few_rows.is_some() {
        return combine_few_rows(kernel, context);
    }
    let mut gatherer = Gatherer {
        origins: Origins::of(kernel),
        has_other_loops: Nest::all_in(&kernel.body).len() > 1,
        expander: Expander::new(&mut kernel.symbols, context),
        width: Operand::usize(plan.grid.width),
        declared: FxHashMap::default(),
    };
    gatherer.list(&mut kernel.body)
}

struct Gatherer<'e, 'c, 'p> {
    expander: Expander<'e, 'c, 'p>,
    origins: Origins,
    /// The trips of a chunk.
    width: Operand,
    has_other_loops: bool,
    /// For each parameter, its operator and its length.
    declared: FxHashMap<usize, (Monoid, Operand)>,
}

impl Gatherer<'_, '_, '_> {
    fn list(&mut self, list: &mut Vec<Stmt>) -> Expanded<()> {
        let outer = std::mem::take(&mut self.expander.code.list);
        for mut stmt in std::mem::take(list) {
            self.expander.code.site = stmt.site;
            if let Some(TeamOp::Columns {
                combiner,
                param,
                len,
                ..
            }) = nest::team_op(&stmt)
            {
                let monoid = monoid_for(combiner, &mut self.expander)?;
                self.declared.insert(*param, (monoid, *len));
            }
            match Nest::of(&stmt) {
                Some(nest) if !nest.is_split() && pushes_columns(&nest) => {
                    self.leaf(&nest)?;
                    continue;
                }
                Some(_) => in_trip(nest::body_mut(&mut stmt), &mut self.expander.code),
                None => stmt.lists_mut().try_for_each(|inner| self.list(inner))?,
            }
            self.expander.code.list.push(stmt);
        }
        *list = std::mem::replace(&mut self.expander.code.list, outer);
        Ok(())
    }

    fn leaf(&mut self, nest: &Nest) -> Expanded<()> {
        let (&last, outer) = nest.axes.split_last().expect("a loop has an axis");
        let params = pushed_params(nest.body, &self.origins);
        let code = &mut self.expander.code;
        // The new loop gives a trip to another thread than the kernel's other loops do.
        if self.has_other_loops && !outer.is_empty() {
            code.effect(sync_team());
        }
        let one = Operand::usize(1);
        let rows = nest::trip_count(outer, code);
        let threads = code.value(Op::Team(Box::new(TeamOp::Size)), Scalar::Usize);
        let capacity = code.mul(threads, self.width);
        let pitches = params.iter().map(|param| {
            let chunks = code.div_ceil(self.declared[param].1, self.width);
            code.mul(chunks, self.width)
        });
        let pitches = pitches.collect_vec();
        // There are as many groups as give each thread a chunk.
        let widest = pitches
            .iter()
            .fold(one, |most, &it| code.math(Math::Max, &[most, it]));
        let groups = code.binary(BinaryOp::Div, capacity, widest);
        let worthwhile = code.binary(BinaryOp::Div, rows, Operand::usize(MIN_ROWS_IN_GROUP));
        let groups = code.math(Math::Min, &[groups, worthwhile]);
        let groups = if outer.is_empty() {
            one
        } else {
            code.math(Math::Max, &[groups, one])
        };

        let mut folds = Vec::new();
        for (&param, pitch) in params.iter().zip(pitches) {
            let element = size_of(&self.declared[&param].0);
            let region = code.symbols.regions.alloc(Region {
                name: "partials".to_owned(),
                span: nest.site.span,
                space: Space::Scratch,
                size: element.size(),
                align: element.align(),
            });
            let len = code.math(Math::Max, &[capacity, pitch]);
            folds.push(Fold {
                param,
                start: code.value(
                    Op::Team(Box::new(TeamOp::Scratch { region, len })),
                    Class::Pointer,
                ),
                rows: groups,
                pitch,
                first: code.cast(last.range.start, Scalar::Usize),
                columns: last.len(code),
            });
        }

        let group = code.symbols.locals.alloc(Scalar::Usize.into());
        let row_range = Range::up_to(rows);
        let own_rows = Range {
            start: group.into(),
            step: groups,
            ..row_range
        };
        let body = self.trip(nest, group, own_rows, &folds)?;
        let code = &mut self.expander.code;
        code.site = nest.site;
        let mut dealt = code.nested(|code| code.counted_loop(last.counter, last.range, body));
        mark(&mut dealt, nest);
        if outer.is_empty() {
            code.assign(group, Operand::usize(0));
        } else {
            dealt = code.nested(|code| code.counted_loop(group, Range::up_to(groups), dealt));
            mark(&mut dealt, nest);
        }
        code.list.extend(dealt);
        for fold in folds {
            code.effect(Op::Team(Box::new(TeamOp::Fold(fold))));
        }
        Ok(())
    }

    /// The body of the new loop.
    fn trip(
        &mut self,
        nest: &Nest,
        group: Local,
        rows: Range,
        folds: &[Fold],
    ) -> Expanded<Vec<Stmt>> {
        let (&last, outer) = nest.axes.split_last().expect("a loop has an axis");
        let Self {
            declared, origins, ..
        } = self;
        self.expander.nested(|expander| {
            let mut totals = FxHashMap::default();
            for fold in folds {
                totals.insert(
                    fold.param,
                    new_totals(1, &declared[&fold.param].0, &mut expander.code),
                );
            }
            let mut body = nest.body.to_vec();
            replace_pushes(&mut body, origins, expander, |param, _, _| {
                (declared[&param].0.clone(), totals[&param])
            })?;
            let code = &mut expander.code;
            code.site = nest.site;
            for_each_row(outer, rows, body, code);

            let column = code.cast(last.counter.into(), Scalar::Usize);
            for fold in folds {
                let (monoid, len) = &declared[&fold.param];
                let keep = code.nested(|code| {
                    let row_start = code.mul(group.into(), fold.pitch);
                    let index = code.add(row_start, column);
                    let pointer = code.unchecked_element(fold.start, index, size_of(monoid).size());
                    let total = load(totals[&fold.param], monoid, code);
                    store(pointer, monoid, &total, code);
                });
                let exists = match covers(last, *len) {
                    true => Operand::TRUE,
                    false => code.binary(BinaryOp::Lt, column, *len),
                };
                code.when(exists, keep);
            }
            Ok(())
        })
    }
}

/// Leaves one axis to each leaf of a trip's team that pushes to columns.
fn in_trip(list: &mut Vec<Stmt>, code: &mut Builder) {
    *list = code.nested(|code| {
        for mut stmt in std::mem::take(list) {
            match Nest::of(&stmt) {
                Some(nest) if nest.axes.len() > 1 && pushes_columns(&nest) => {
                    deal_only_columns(&nest, code);
                    continue;
                }
                Some(_) => {}
                None => stmt.lists_mut().for_each(|inner| in_trip(inner, code)),
            }
            code.list.push(stmt);
        }
    });
}

fn pushes_columns(nest: &Nest) -> bool {
    ir::any_stmt(nest.body, nest::is_column_push)
}

fn deal_only_columns(nest: &Nest, code: &mut Builder) {
    let (&last, outer) = nest.axes.split_last().expect("a loop has an axis");
    code.site = nest.site;
    let rows = Range::up_to(nest::trip_count(outer, code));
    let body = code.nested(|code| for_each_row(outer, rows, nest.body.to_vec(), code));
    let mut dealt = code.nested(|code| code.counted_loop(last.counter, last.range, body));
    mark(&mut dealt, nest);
    // The new loop gives a trip to another thread than the team's other loops do.
    code.effect(sync_team());
    code.list.extend(dealt);
    code.effect(sync_team());
}

/// Makes a list's one loop an axis of the team's loop.
pub(super) fn mark(list: &mut [Stmt], nest: &Nest) {
    if let [
        Stmt {
            kind: StmtKind::For(counted),
            ..
        },
    ] = list
    {
        let CountedLoop { team, .. } = &mut **counted;
        *team = Some(nest.mark);
    }
}

/// Runs a body for some of the trips of these axes, which are given by their numbers.
pub(super) fn for_each_row(axes: &[Axis], rows: Range, body: Vec<Stmt>, code: &mut Builder) {
    if axes.is_empty() {
        return code.list.extend(body);
    }
    let row = code.symbols.locals.alloc(Scalar::Usize.into());
    let body = code.nested(|code| for_row(axes, row.into(), body, code));
    code.counted_loop(row, rows, body);
}

/// Runs a body for the trip with this number. There must be an axis.
pub(super) fn for_row(axes: &[Axis], row: Operand, body: Vec<Stmt>, code: &mut Builder) {
    for (axis, steps) in axes.iter().zip(steps_to(axes, row, false, code)) {
        let value = axis.value_at(steps, code);
        code.assign(axis.counter, value);
    }
    code.list.extend(body);
}
