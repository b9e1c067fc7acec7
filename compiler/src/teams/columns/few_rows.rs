//! A kernel that only combines the columns of a few rows.
//!
//! A thread can take all rows of its columns in less time than a barrier across the grid would
//! take. So it stores their results itself, and the kernel needs no partial totals.

use rustc_hash::FxHashMap;
use wr_abi::Scalar;

use super::{
    Column, covers,
    gather::{for_each_row, for_row, mark},
    load, monoid_for, new_totals, replace_pushes,
};
use crate::{
    analysis::Origins,
    builtins::LangItem,
    expand::{Context, Expanded, Expander},
    ir::{self, BinaryOp, Builder, Kernel, LoopKind, Operand, Range, Renaming, Stmt, TeamOp},
    teams::{
        lengths::{Formula, Lengths},
        nest::{self, Axis, Nest},
        survey::spans_grid,
    },
};

pub const MAX_FEW_ROWS: u64 = 64;
/// The rows whose loads start together, and the most statements for all of them.
const BATCH: usize = 32;
const MAX_BATCH_SIZE: usize = 1024;

/// The number of rows, if the kernel is one loop that goes through every column of its results.
pub fn rows_of_only_loop(kernel: &Kernel, lengths: &Lengths) -> Option<Formula> {
    let (position, nest) = only_loop(&kernel.body)?;
    let (&last, outer) = nest.axes.split_last()?;
    let (before, after) = (&kernel.body[..position], &kernel.body[position + 1..]);
    let column_lengths = before.iter().filter_map(|stmt| match nest::team_op(stmt)? {
        &TeamOp::Columns { len, .. } => Some(len),
        _ => None,
    });
    let suits = nest.mark.kind == LoopKind::Par
        && !outer.is_empty()
        && !nest.is_split()
        && ir::any_stmt(nest.body, nest::is_column_push)
        && column_lengths.into_iter().all(|len| covers(last, len))
        && !before.iter().chain(after).any(spans_grid);
    lengths.of_axes(outer).filter(|_| suits)
}

/// It must stand directly in the list.
fn only_loop(list: &[Stmt]) -> Option<(usize, Nest<'_>)> {
    let mut nests = list.iter().enumerate();
    let first = nests.find_map(|(position, stmt)| Some((position, Nest::of(stmt)?)));
    first.filter(|_| Nest::all_in(list).len() == 1)
}

/// Leaves the loop only its last axis.
pub fn combine_few_rows(kernel: &mut Kernel, context: &mut Context) -> Expanded<()> {
    let origins = Origins::of(kernel);
    let mut expander = Expander::new(&mut kernel.symbols, context);
    let mut columns = Vec::new();
    for stmt in std::mem::take(&mut kernel.body) {
        expander.code.site = stmt.site;
        if let Some(&TeamOp::Columns {
            ref combiner,
            param,
            len,
            stride,
        }) = nest::team_op(&stmt)
        {
            let monoid = monoid_for(combiner, &mut expander)?;
            let column = Column::new(monoid, None, param, stride, len, &mut expander.code);
            columns.push((param, column));
        } else if let Some(nest) = Nest::of(&stmt) {
            let last = nest.last_axis();
            let body = expander.nested(|expander| trip(&nest, &columns, &origins, expander))?;
            let code = &mut expander.code;
            code.site = nest.site;
            let mut dealt = code.nested(|code| code.counted_loop(last.counter, last.range, body));
            mark(&mut dealt, &nest);
            code.list.extend(dealt);
        } else {
            expander.code.list.push(stmt);
        }
    }
    kernel.body = expander.code.list;
    Ok(())
}

/// Goes through the rows of one column, and stores its results.
fn trip(
    nest: &Nest,
    columns: &[(usize, Column)],
    origins: &Origins,
    expander: &mut Expander,
) -> Expanded<()> {
    let mut totals = FxHashMap::default();
    for (param, Column { monoid, .. }) in columns {
        let total = new_totals(1, monoid, &mut expander.code);
        totals.insert(*param, (monoid.clone(), total));
    }
    let mut body = nest.body.to_vec();
    replace_pushes(&mut body, origins, expander, |param, _, _| {
        totals[&param].clone()
    })?;
    let (&last, outer) = nest.axes.split_last().expect("a loop has an axis");
    expander.code.site = nest.site;
    in_batches(outer, body, &mut expander.code);

    let index = expander.code.cast(last.counter.into(), Scalar::Usize);
    for (param, column) in columns {
        let total = load(totals[param].1, &column.monoid, &mut expander.code);
        let args = [&column.state[..], &[index], &total];
        expander.call(LangItem::SetResult, &column.generics(), None, &args)?;
    }
    Ok(())
}

/// The loop over a whole batch has a constant length, so it will be unrolled.
fn in_batches(axes: &[Axis], body: Vec<Stmt>, code: &mut Builder) {
    let batch = (MAX_BATCH_SIZE / ir::size(&body).max(1)).clamp(1, BATCH);
    let batch = Operand::usize(batch as u64);
    let rows = nest::trip_count(axes, code);
    let left = code.binary(BinaryOp::Rem, rows, batch);
    let whole = code.binary(BinaryOp::Sub, rows, left);

    let [first, offset] = [(); 2].map(|()| code.symbols.locals.alloc(Scalar::Usize.into()));
    let of_row = code.nested(|code| {
        let row = code.add(first.into(), offset.into());
        for_row(axes, row, body.clone(), code);
    });
    // The totals lie outside, so all that the body assigns is its own.
    let of_row = Renaming::default().copy(&of_row, code.symbols, |_| false);
    let of_batch = code.nested(|code| code.counted_loop(offset, Range::up_to(batch), of_row));
    let firsts = Range {
        step: batch,
        ..Range::up_to(whole)
    };
    code.counted_loop(first, firsts, of_batch);

    // A loop with a step of 1 would get short batches, as if its loads were neighbours.
    let others = Range {
        start: whole,
        step: code.opaque(Operand::usize(1)),
        ..Range::up_to(rows)
    };
    for_each_row(axes, others, body, code);
}
