//! A `Reduce` with an element for each column.
//!
//! A column always goes to the same thread, which so can keep a partial total without atomics.
//! After the loop those totals are a matrix in scratch memory, which the whole grid *folds*.

mod few_rows;
mod gather;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::{Placement, Scalar, Size, SizeOp};

pub use self::{
    few_rows::{MAX_FEW_ROWS, rows_of_only_loop},
    gather::gather_columns,
};
use super::{
    dealer::{Crew, Dealer},
    lengths::{Formula, formula},
    memory::Owners,
    monoid::Monoid,
    nest::{Axis, Nest},
    stretch::Stretch,
    team::Team,
};
use crate::{
    analysis::{Origin, Origins},
    builtins::{LangItem, Math},
    expand::{Expanded, Expander, endless_slice},
    ir::{
        self, Builder, Class, Combiner, Fold, Group, Local, Op, Operand, Range, Stmt, TeamOp,
        Value, View,
    },
    types::Type,
};

/// The most words of partial totals in a thread's registers.
const MAX_WORDS_IN_REGISTERS: u64 = 64;

#[derive(Clone)]
pub struct Column {
    monoid: Monoid,
    len: Operand,
    /// The prelude's `__Columns`.
    state: Value,
}

/// A team's partial totals for the pushes of one leaf to one parameter.
pub struct Partials {
    param: usize,
    /// The team's row of the matrix, and the matrix itself.
    row: Operand,
    matrix: Operand,
    pitch: Operand,
    axis: Axis,
    /// If the totals are in a variable until the team's last trip: that, and the leaf's stretch.
    in_registers: Option<(Operand, Stretch)>,
}

fn size_of(monoid: &Monoid) -> wr_abi::Type {
    monoid.ty.layout().expect("a `Reduce` holds plain values")
}

fn param_of(handle: Operand, origins: &Origins) -> usize {
    match origins.get(handle).next() {
        Some(Origin::Param { index, .. }) => index,
        _ => unreachable!("the rules have seen that it is one parameter"),
    }
}

/// The parameters that a list pushes to.
fn pushed_params(list: &[Stmt], origins: &Origins) -> Vec<usize> {
    let handles = ir::instrs(list)
        .into_iter()
        .filter_map(|(instr, _)| match instr.op.team()? {
            &TeamOp::PushColumn { handle, .. } => Some(handle),
            _ => None,
        });
    handles
        .map(|handle| param_of(handle, origins))
        .unique()
        .collect()
}

fn load(pointer: Operand, monoid: &Monoid, code: &mut Builder) -> Value {
    let fields = size_of(monoid).fields().into_iter();
    let load_field = |field: wr_abi::Field| {
        let pointer = code.offset(pointer, field.offset);
        code.load(pointer, field.scalar)
    };
    fields.map(load_field).collect()
}

fn store(pointer: Operand, monoid: &Monoid, value: &[Operand], code: &mut Builder) {
    for (field, &part) in size_of(monoid).fields().iter().zip(value) {
        let pointer = code.offset(pointer, field.offset);
        code.store(pointer, part);
    }
}

/// Replaces each push in a list by an update of the total that `place` gives for its parameter and
/// its index.
fn replace_pushes(
    list: &mut Vec<Stmt>,
    origins: &Origins,
    expander: &mut Expander,
    mut place: impl FnMut(usize, Operand, &mut Builder) -> (Monoid, Operand),
) -> Expanded<()> {
    expander.rewrite(list, &mut |expander, instr| {
        let Some(TeamOp::PushColumn {
            handle,
            index,
            value,
        }) = instr.op.team()
        else {
            return Ok(None);
        };
        let (monoid, pointer) = place(param_of(*handle, origins), *index, &mut expander.code);
        let before = load(pointer, &monoid, &mut expander.code);
        let value = monoid.enter(value, expander);
        let after = monoid.combine(&before, &value, expander)?;
        store(pointer, &monoid, &after, &mut expander.code);
        Ok(Some(Vec::new()))
    })
}

/// A variable of so many totals, which start neutral.
fn new_totals(count: u64, monoid: &Monoid, code: &mut Builder) -> Operand {
    let size = size_of(monoid).size();
    let start = code.stack_slot(count * size, size_of(monoid).align());
    for number in 0..count {
        let pointer = code.offset(start, number * size);
        store(pointer, monoid, &monoid.neutral, code);
    }
    start
}

fn monoid_for(combiner: &Combiner, expander: &mut Expander) -> Expanded<Monoid> {
    Monoid::new(combiner, expander)?.self_contained(expander)
}

/// Whether an axis is `0..len`.
fn covers(axis: Axis, len: Operand) -> bool {
    axis.range.start.bits() == Some(0) && axis.range.end == len && !axis.range.inclusive
}

impl Dealer<'_, '_, '_, '_> {
    /// Starts the totals of a parameter, and gives it its result for no pushes.
    pub fn declare_column(
        &mut self,
        combiner: &Combiner,
        param: usize,
        stride: Operand,
        len: Operand,
    ) -> Expanded<()> {
        let monoid = monoid_for(combiner, &mut self.expander)?;
        let element = Size::Number(size_of(&monoid).size());
        let bytes = formula(SizeOp::Mul, self.lengths.of_param(param), element);
        let code = &mut self.expander.code;
        let grid = Owners {
            count: Size::Number(1),
            index: Operand::usize(0),
        };
        let totals = self.memory.scratch(bytes, grid, &self.lengths, code);
        let column = Column::new(monoid, Some(totals), param, stride, len, code);
        self.expander.call(
            LangItem::StartColumns,
            &column.generics(),
            None,
            &[&column.state],
        )?;
        self.columns.insert(param, column);
        Ok(())
    }

    pub fn fold(&mut self, fold: &Fold, grid: &Team) -> Expanded<()> {
        let column = &self.columns[&fold.param];
        let generics = [&column.generics()[..], &[Type::Const(grid.block)]].concat();
        let shape = [fold.rows, fold.pitch, fold.first, fold.columns];
        let partials = [&endless_slice(fold.start)[..], &shape].concat();
        let args = [&partials[..], &column.state, &grid.blocks];
        self.expander.call(
            LangItem::FoldColumns,
            &generics,
            Some(column.monoid.operator),
            &args,
        )?;
        // The next run of the loop must not store totals while some block still folds these.
        if self.may_repeat {
            grid.sync(&mut self.expander)?;
        }
        Ok(())
    }

    /// Gives the pushes of a leaf in a split loop their partial totals. Those are in registers if
    /// the leaf has a `plain` stretch of one batch, and then this gives the local that must hold a
    /// trip's position in that.
    pub fn place_pushes(
        &mut self,
        nest: &Nest,
        body: &mut Vec<Stmt>,
        plain: Option<Stretch>,
        crew: &mut Crew,
    ) -> Expanded<Option<Local>> {
        let params = pushed_params(body, &self.addresses.origins);
        if params.is_empty() {
            return Ok(None);
        }
        let columns = params.iter().map(|param| &self.columns[param]);
        let words: u64 = columns.clone().map(|it| it.monoid.ty.word_count()).sum();
        let in_registers = plain.filter(|stretch| {
            stretch.is_one_batch
                && stretch.batch * stretch.width * words <= MAX_WORDS_IN_REGISTERS
                && columns
                    .clone()
                    .all(|column| covers(nest.last_axis(), column.len))
        });

        let mut places = FxHashMap::default();
        let setup = self.nested(|this| {
            for &param in &params {
                let partials = this.start_partials(param, nest.last_axis(), in_registers, crew)?;
                places.insert(param, partials.in_registers.map_or(partials.row, |it| it.0));
                crew.partials.push(partials);
            }
            Ok(())
        })?;
        crew.setup.extend(setup);
        let position = in_registers.map(|_| {
            self.expander
                .code
                .symbols
                .locals
                .alloc(Scalar::Usize.into())
        });
        // Another trip's bounds may give a column to another thread.
        crew.reuses_memory |= position.is_none();
        // So may this leaf's own, if it runs again.
        let has_fixed_bounds = self.lengths.of_axis(nest.last_axis()).is_some();
        if position.is_none() && crew.is_in_loop && !has_fixed_bounds {
            crew.team.sync(&mut self.expander)?;
        }
        replace_pushes(
            body,
            &self.addresses.origins,
            &mut self.expander,
            |param, index, code| {
                let monoid = &self.columns[&param].monoid;
                let index = position.map_or(index, Operand::Local);
                (
                    monoid.clone(),
                    code.unchecked_element(places[&param], index, size_of(monoid).size()),
                )
            },
        )?;
        Ok(position)
    }

    fn start_partials(
        &mut self,
        param: usize,
        axis: Axis,
        plain: Option<Stretch>,
        crew: &Crew,
    ) -> Expanded<Partials> {
        let column = &self.columns[&param];
        let size = size_of(&column.monoid).size();
        let step = Size::Number(Placement::ALIGNMENT);
        let steps = formula(SizeOp::DivCeil, self.lengths.of_param(param), step.clone());
        let pitch: Formula = formula(SizeOp::Mul, steps, step);
        let row_bytes = formula(SizeOp::Mul, pitch.clone(), Size::Number(size));
        let code = &mut self.expander.code;
        let first_team = Owners {
            index: Operand::usize(0),
            ..crew.owners()
        };
        let matrix = self
            .memory
            .scratch(row_bytes, first_team, &self.lengths, code);
        let pitch = self.lengths.write(&pitch, code);
        let row_start = code.mul(crew.team.index, pitch);
        let count = |stretch: Stretch| stretch.batch * stretch.width;
        Ok(Partials {
            param,
            row: code.unchecked_element(matrix, row_start, size),
            matrix,
            pitch,
            axis,
            in_registers: plain.map(|it| (new_totals(count(it), &column.monoid, code), it)),
        })
    }

    /// For a team that will get a trip: fills the rows that it updates in memory.
    pub fn clear_partials(&mut self, crew: &Crew) -> Expanded<()> {
        let in_memory = crew.partials.iter().filter(|it| it.in_registers.is_none());
        for partials in in_memory.clone() {
            let Column { monoid, len, .. } = &self.columns[&partials.param];
            let code = &mut self.expander.code;
            let index = code.symbols.locals.alloc(Scalar::Usize.into());
            let body = code.nested(|code| {
                let pointer =
                    code.unchecked_element(partials.row, index.into(), size_of(monoid).size());
                store(pointer, monoid, &monoid.neutral, code);
            });
            let own = Range {
                start: crew.team.rank,
                step: crew.team.size,
                ..Range::up_to(*len)
            };
            code.counted_loop(index, own, body);
        }
        match in_memory.count() {
            0 => Ok(()),
            _ => crew.team.sync(&mut self.expander),
        }
    }

    /// For a team that has had a trip: stores the totals that it has in registers.
    pub fn store_partials(&mut self, crew: &Crew) {
        for partials in &crew.partials {
            let Some((totals, stretch)) = partials.in_registers else {
                continue;
            };
            let Column { monoid, len, .. } = &self.columns[&partials.param];
            let code = &mut self.expander.code;
            let spots = stretch.spots(&[partials.axis], Operand::usize(0), code);
            let chunks = spots.into_iter().map(|spot| spot.chunk);
            let positions = (0..stretch.batch * stretch.width).collect_vec();
            for (chunk, positions) in chunks
                .into_iter()
                .zip(positions.chunks(stretch.width as usize))
            {
                let mut values = Vec::new();
                for position in positions {
                    let pointer = code.offset(totals, position * size_of(monoid).size());
                    values.extend(load(pointer, monoid, code));
                }
                let group = Box::new(Group {
                    view: View {
                        start: partials.row,
                        len: *len,
                    },
                    index: code.mul(chunk, Operand::usize(stretch.width)),
                    element: size_of(monoid),
                });
                code.effect(Op::StoreGroup { group, values });
            }
        }
    }

    /// Folds the totals of the teams of a loop with so many trips.
    pub fn fold_partials(&mut self, crew: &Crew, trips: Operand, grid: &Team) -> Expanded<()> {
        for partials in &crew.partials {
            let fold = Fold {
                param: partials.param,
                start: partials.matrix,
                rows: self
                    .expander
                    .code
                    .math(Math::Min, &[crew.team.count, trips]),
                pitch: partials.pitch,
                first: Operand::usize(0),
                columns: self.columns[&partials.param].len,
            };
            self.fold(&fold, grid)?;
        }
        Ok(())
    }
}

impl Column {
    /// Without `totals`, its state serves only to store results.
    fn new(
        monoid: Monoid,
        totals: Option<Operand>,
        param: usize,
        stride: Operand,
        len: Operand,
        code: &mut Builder,
    ) -> Self {
        let results = code.value(
            Op::Param {
                index: param,
                part: 0,
            },
            Class::Pointer,
        );
        let state = [
            endless_slice(totals.unwrap_or(Operand::Unused(Class::Pointer))),
            endless_slice(results),
            vec![stride, len],
            monoid.neutral.clone(),
            monoid.identity_or_zeros(),
            vec![Operand::bool(monoid.identity().is_some())],
        ];
        Self {
            monoid,
            len,
            state: state.concat(),
        }
    }

    fn generics(&self) -> [Type; 3] {
        let Monoid {
            ty,
            given,
            is_lifted,
            ..
        } = &self.monoid;
        [ty.clone(), given.clone(), Type::Const((*is_lifted).into())]
    }
}
