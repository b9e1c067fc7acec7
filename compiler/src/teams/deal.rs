//! Walks a kernel, and replaces all that it says of teams.

use rustc_hash::FxHashMap;
use wr_abi::{LaunchSizes, Param, ParamKind, Requirement, Scalar, Size, SizeOp, Teams};

use super::{
    dealer::{Crew, Dealer, NextTrip},
    explain,
    holding::Holdings,
    last_sync,
    layout::{Layout, Order, Shape, WARP},
    lengths::{Formula, Lengths, formula, joined},
    memory::Memory,
    monoid::Monoid,
    nest::{self, Nest},
    plan::Plan,
    rounds::{Lookahead, Rounds, Trip},
    streams::{Accesses, Addresses},
    stretch::Stretch,
    survey::{Survey, spans_grid},
    team::{Team, cells_of_a_block, warp_in_grid},
    totals::Total,
    widths::Alignments,
};
use crate::{
    analysis::Ranges,
    builtins::{CollectiveKind, LangItem, Scope},
    diagnostic::Diagnostic,
    expand::{Context, Expanded, Expander, Reported, endless_slice},
    ir::{
        self, AccumulatorStep, BinaryOp, Class, CollectiveOp, Combiner, Id, Kernel, Op, Operand,
        Region, Space, Stmt, StmtKind, TeamLoop, TeamOp, Value,
    },
    masks::Explanation,
};

/// The most rounds in a batch of single trips that stands in for one of chunks.
const MAX_NARROW_BATCH: u64 = 8;

/// For each `reduce` and `scan` of a list so far: its total, and the number of its trips.
type Totals = FxHashMap<TeamLoop, (Total, Operand)>;

/// Gives what the code assumes of the launch's alignment.
pub fn deal(
    kernel: &mut Kernel,
    ranges: &mut Ranges,
    plan: &Plan,
    launch: Option<&LaunchSizes>,
    context: &mut Context,
    explanations: &mut Vec<Explanation>,
) -> Expanded<Vec<Requirement>> {
    ranges.walk(&mut kernel.body, &mut |_, _| {});
    let workspace = kernel.entry.params.len();
    if plan.has_exchange() {
        let cells = cells_of_a_block(plan.exchanged_words);
        kernel
            .entry
            .params
            .push(Param::new("exchange", ParamKind::Workspace, cells));
    }
    let memory = Memory::new(kernel.entry.params.len());
    if plan.has_scratch {
        kernel
            .entry
            .params
            .push(Param::new("scratch", ParamKind::Scratch, Scalar::U8.into()));
    }
    // A kernel that strides over the grid by itself has work that no formula counts.
    let has_own_work = ir::any_instr(&kernel.body, |op| {
        matches!(op, Op::Id(Id::GlobalSize | Id::BlockCount | Id::GridDim(_)))
    });
    let ops = ir::instrs(&kernel.body).into_iter();
    let wanted_totals = ops.filter_map(|(instr, _)| match instr.op.team()? {
        &TeamOp::Total { of, .. } => Some(of),
        _ => None,
    });
    let is_grid_for_one_loop = kernel.symbols.has_picked_grid
        && plan.launch.resident.is_none()
        && !has_own_work
        && Nest::all_in(&kernel.body).len() == 1;
    let mut dealer = Dealer {
        is_grid_for_one_loop,
        wanted_totals: wanted_totals.collect(),
        addresses: Addresses::of(kernel, ranges),
        lengths: Lengths::of(kernel),
        alignments: Alignments::new(kernel, launch),
        expander: Expander::new(&mut kernel.symbols, context),
        plan,
        memory,
        columns: FxHashMap::default(),
        work: Vec::from_iter(has_own_work.then_some(None)),
        may_repeat: false,
        is_guarded: false,
        explanations,
    };
    dealer.expander.code.site = kernel.span.into();
    dealer.kernel(std::mem::take(&mut kernel.body), workspace)?;

    let work: Option<Vec<_>> = dealer.work.into_iter().collect();
    let teams = Teams {
        blocks: work
            .and_then(|all| joined(SizeOp::Max, all))
            .filter(Size::is_well_formed),
        scratch: dealer.memory.scratch_bytes(),
        ..plan.launch.clone()
    };
    if teams
        .scratch
        .as_ref()
        .is_some_and(|it| !it.is_well_formed())
    {
        let message = "the lengths of this kernel's `scratch` arrays are nested too deeply";
        let error = Diagnostic::new(kernel.span, message).hint("pass one as a parameter");
        dealer.expander.context.program.diagnostics().report(error);
        return Err(Reported);
    }
    kernel.body = dealer.expander.code.list;
    kernel.entry.teams = Some(teams);
    Ok(dealer.alignments.requirements)
}

impl Dealer<'_, '_, '_, '_> {
    fn kernel(&mut self, mut body: Vec<Stmt>, workspace: usize) -> Expanded<()> {
        let blocks = self.blocks(workspace)?;
        let layout = self.grid_layout(&body);
        let grid = Team::new(layout, self.plan.threads(), blocks, &mut self.expander.code);
        let mut crew = Crew::new(grid, None, Holdings::default());
        if !self.plan.launch.is_cooperative {
            return self.list(body, &mut crew);
        }

        // The last block to be done with the exchanges clears their cells. It finds that out while
        // it does the rest of its work, but before a `Reduce` lets it end.
        let is_ending = |stmt: &Stmt| matches!(stmt.op(), Some(Op::Accumulator(op)) if matches!(op.step, AccumulatorStep::Finish { .. }));
        let endings = body.split_off(body.iter().position(is_ending).unwrap_or(body.len()));
        last_sync::drop_from(&mut body);
        let rest = body.split_off(body.iter().rposition(spans_grid).map_or(0, |last| last + 1));
        let site = self.expander.code.site;
        self.list(body, &mut crew)?;
        self.expander.code.site = site;
        let ticket = self
            .expander
            .call(LangItem::LeaveBlocks, &[], None, &[&crew.team.blocks])?;
        self.list(rest, &mut crew)?;
        self.expander.code.site = site;
        self.expander.call(
            LangItem::ClearCells,
            &[],
            None,
            &[&ticket, &crew.team.blocks],
        )?;
        self.expander.code.list.extend(endings);
        Ok(())
    }

    /// The prelude's `__Blocks` for a cooperative grid or for a cluster. A kernel never has both.
    fn blocks(&mut self, workspace: usize) -> Expanded {
        let launch = &self.plan.launch;
        let is_cluster = launch.cluster > 1;
        if !is_cluster && !launch.is_cooperative {
            return Ok(Vec::new());
        }
        let code = &mut self.expander.code;
        let block = code.id(Id::Block);
        let (cells, rank, count) = if is_cluster {
            let count = Operand::usize(launch.cluster.into());
            let each = cells_of_a_block(self.plan.exchanged_words);
            let cells = code.symbols.regions.alloc(Region {
                name: "exchange".to_owned(),
                span: code.site.span,
                space: Space::Shared,
                size: each.size() * u64::from(launch.cluster),
                align: each.align(),
            });
            (
                Op::Address(cells),
                code.binary(BinaryOp::Rem, block, count),
                count,
            )
        } else {
            (
                Op::Param {
                    index: workspace,
                    part: 0,
                },
                block,
                code.id(Id::BlockCount),
            )
        };
        let mut blocks = endless_slice(code.value(cells, Class::Pointer));
        let turn = code.stack_slot(Scalar::U32.size(), Scalar::U32.size());
        code.store(turn, Operand::u32(0));
        let words = Operand::usize(self.plan.exchanged_words);
        blocks.extend([turn, rank, count, words, Operand::bool(is_cluster)]);
        if is_cluster {
            self.expander
                .call(LangItem::StartCluster, &[], None, &[&blocks])?;
        }
        Ok(blocks)
    }

    /// Where chunks cannot be stored whole, single trips are faster: then neighbouring lanes store
    /// neighbouring elements.
    fn grid_layout(&mut self, body: &[Stmt]) -> Layout {
        let mut layout = self.plan.grid;
        if self.plan.grid_width_matters || layout.width == 1 {
            return layout;
        }
        let symbols = &*self.expander.code.symbols;
        let survey = Survey::of(body, true, &self.addresses, &self.lengths, symbols);
        let mut has_wide = false;
        let mut has_narrow_store = false;
        for leaf in &survey.leaves {
            for (stream, form) in leaf
                .accesses
                .streams
                .iter()
                .zip(self.forms(leaf, layout.width))
            {
                has_wide |= form.width.is_some();
                has_narrow_store |=
                    stream.is_store && form.width.is_none() && form.is_worth_a_word();
            }
        }
        if has_narrow_store || !has_wide {
            if let Order::Runs { batch } = &mut layout.order
                && self.plan.threads().is_multiple_of(WARP)
                && survey.leaves.iter().all(|leaf| !leaf.is_long)
            {
                *batch = (*batch * layout.width).min(MAX_NARROW_BATCH);
            }
            layout.width = 1;
        }
        layout
    }

    fn list(&mut self, list: Vec<Stmt>, crew: &mut Crew) -> Expanded<()> {
        let mark = crew.holdings.mark();
        let mut totals = Totals::default();
        for stmt in list {
            self.stmt(stmt, crew, &mut totals)?;
        }
        crew.holdings.rewind(mark);
        Ok(())
    }

    fn stmt(&mut self, mut stmt: Stmt, crew: &mut Crew, totals: &mut Totals) -> Expanded<()> {
        self.expander.code.site = stmt.site;
        if let Some(nest) = Nest::of(&stmt) {
            let trips = nest::trip_count(&nest.axes, &mut self.expander.code);
            let total = match nest.is_split() {
                true => self.split(&nest, trips, &crew.team)?,
                false => self.leaf(&nest, trips, crew)?,
            };
            if let Some(total) = total {
                total.end(&crew.team, &mut self.expander)?;
                totals.insert(nest.mark, (total, trips));
            }
            return Ok(());
        }
        if let Some(value) = stmt
            .op()
            .map(|op| self.op(op, crew, totals))
            .transpose()?
            .flatten()
        {
            self.expander.code.assign_all(stmt.results(), &value);
            return Ok(());
        }
        let is_loop = matches!(stmt.kind, StmtKind::Loop(_) | StmtKind::For(_));
        let may_repeat = self.may_repeat;
        let is_in_loop = crew.is_in_loop;
        let is_guarded = std::mem::replace(&mut self.is_guarded, true);
        self.may_repeat |= is_loop;
        crew.is_in_loop |= is_loop;
        for inner in stmt.lists_mut() {
            *inner = self.nested(|this| this.list(std::mem::take(inner), crew))?;
        }
        self.is_guarded = is_guarded;
        self.may_repeat = may_repeat;
        crew.is_in_loop = is_in_loop;
        self.expander.code.list.push(stmt);
        Ok(())
    }

    /// Writes what stands for an instruction, and gives its results, unless it stays as it is.
    fn op(&mut self, op: &Op, crew: &mut Crew, totals: &Totals) -> Expanded<Option<Value>> {
        let code = &mut self.expander.code;
        let team = &crew.team;
        let value = match op {
            Op::Collective(op) if op.collective.scope == Scope::Team => {
                self.collective(op, team)?
            }
            &Op::Address(region)
                if code.symbols.regions[region].space == Space::Shared
                    && team.layout.shape != Shape::Grid =>
            {
                crew.reuses_memory = true;
                vec![self.memory.shared(region, team, code)]
            }
            Op::Team(op) => self.team_op(op, crew, totals)?,
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    fn team_op(&mut self, op: &TeamOp, crew: &mut Crew, totals: &Totals) -> Expanded {
        let team = &crew.team;
        match *op {
            TeamOp::Rank => return Ok(vec![team.rank]),
            TeamOp::Size => return Ok(vec![team.size]),
            TeamOp::Total { ref combiner, of } => {
                return self.total(combiner, totals.get(&of), team);
            }
            TeamOp::Scratch { region, len } => {
                let code = &self.expander.code;
                if code.symbols.is_called_by_library(code.site) {
                    return Ok(vec![self.scratch_of_thread(region, len, team)?]);
                }
                crew.reuses_memory = true;
                if let Some(start) = self.near_scratch(region, len, crew) {
                    return Ok(vec![start]);
                }
                return Ok(vec![self.scratch(
                    region,
                    len,
                    &crew.team,
                    crew.owners(),
                )?]);
            }
            TeamOp::Columns {
                ref combiner,
                param,
                len,
                stride,
            } => self.declare_column(combiner, param, stride, len)?,
            TeamOp::Fold(ref fold) => self.fold(fold, team)?,
            TeamOp::Combine { .. } | TeamOp::PushColumn { .. } => {
                unreachable!("these go with their loops")
            }
        }
        Ok(Vec::new())
    }

    fn total(
        &mut self,
        combiner: &Combiner,
        found: Option<&(Total, Operand)>,
        team: &Team,
    ) -> Expanded {
        let expander = &mut self.expander;
        let Some((total, trips)) = found else {
            let monoid = Monoid::new(combiner, expander)?;
            return Ok(monoid.result(&monoid.neutral, Operand::usize(0), expander));
        };
        let value = total.of_team(team, expander)?;
        Ok(total.monoid.result(&value, *trips, expander))
    }

    fn collective(&mut self, op: &CollectiveOp, team: &Team) -> Expanded {
        self.explanations
            .push(explain::collective(op, self.expander.code.site, team));
        let expander = &mut self.expander;
        let Some(ty) = op.generics.first() else {
            return team.sync(expander).map(|()| Vec::new());
        };
        let Some(operator) = op.operator else {
            return team.broadcast(ty, op.args[0].clone(), expander);
        };
        let monoid = Monoid::new(
            &Combiner {
                operator,
                ty: ty.clone(),
            },
            expander,
        )?;
        let own = monoid.enter(&op.args[0], expander);
        let result = if op.collective.kind == CollectiveKind::Reduce {
            team.reduce(&monoid, own, expander)?
        } else {
            let total = Total::new(monoid.clone(), true, expander);
            let before = total.scan(team, vec![own.clone()], expander)?;
            total.end(team, expander)?;
            monoid.combine(&before[0], &own, expander)?
        };
        Ok(monoid.leave(&result, expander))
    }

    /// Gives each trip of a loop at the top of the kernel a team of its own.
    fn split(&mut self, nest: &Nest, trips: Operand, grid: &Team) -> Expanded<Option<Total>> {
        let code = &mut self.expander.code;
        let layout = self.plan.inner(&nest.key(code.symbols));
        let survey = Survey::of(
            nest.body,
            false,
            &self.addresses,
            &self.lengths,
            code.symbols,
        );
        let mut team = Team::new(layout, grid.block, grid.blocks.clone(), code);
        if layout.shape == Shape::Tile(WARP) && self.plan.launch.is_cooperative {
            team.index = warp_in_grid(grid.block, code);
        }
        let known_trips = self.lengths.of_axes(&nest.axes);
        let size = team.size.bits().expect("only the grid's size is unknown");
        let blocks = known_trips.clone().map(|trips| {
            let threads = formula(SizeOp::Mul, trips, Size::Number(size));
            formula(SizeOp::DivCeil, threads, Size::Number(grid.block))
        });
        let has_team_for_each_trip = blocks.as_ref().is_some_and(|it| self.gets_blocks(it));
        self.work.push(blocks);
        self.explanations.push(explain::split(nest, &team));
        let holdings = Holdings::new(survey.reused, layout.staged_bytes);
        let is_short = nest.axes.len() > 1 && self.alignments.is_short(known_trips.as_ref());
        let mut crew = Crew::new(team, known_trips, holdings);
        let trip = self.trip_of_team(nest, trips, &mut crew)?;

        self.expander.code.site = nest.site;
        self.expander.code.list.append(&mut crew.setup);
        let team = &crew.team;
        let has_trip = self.expander.code.binary(BinaryOp::Lt, team.index, trips);
        let clearing = self.nested(|this| this.clear_partials(&crew))?;
        self.expander.code.when(has_trip, clearing);
        let total = self.start_total(nest, &trip)?;
        let rounds = Rounds {
            team: grid,
            trip: &trip,
            total: total.as_ref(),
            stretch: Stretch {
                is_short,
                // Around a loop, what no trip changes would be worked out early and take registers.
                is_one_batch: has_team_for_each_trip,
                ..Stretch::of_single_trips(Operand::usize(0), trips, team.index, team.count)
            },
            accesses: &Accesses::default(),
            forms: &[],
            held: &FxHashMap::default(),
            leading: &[],
            lookahead: &Lookahead::default(),
        };
        rounds.write(&mut self.expander)?;
        let storing = self.nested(|this| {
            this.store_partials(&crew);
            Ok(())
        })?;
        self.expander.code.when(has_trip, storing);
        if !crew.partials.is_empty() {
            // A scan's exchanges must be over before those of the folding begin.
            total
                .as_ref()
                .map(|it| it.end(grid, &mut self.expander))
                .transpose()?;
            self.fold_partials(&crew, trips, grid)?;
        }
        Ok(total)
    }

    /// Whether the host is sure to launch all the blocks that a loop has work for.
    fn gets_blocks(&mut self, blocks: &Formula) -> bool {
        self.is_grid_for_one_loop
            && blocks.is_well_formed()
            && self.alignments.is_at_most(blocks, Teams::MAX_BLOCKS.into())
    }

    /// The code by which a team runs one trip of a split loop.
    fn trip_of_team(&mut self, nest: &Nest, trips: Operand, crew: &mut Crew) -> Expanded<Trip> {
        let mut trip = Trip::new(&nest.axes, nest.body.to_vec());
        let before = self.nested(|this| {
            if let [axis] = nest.axes[..]
                && this.plan.launch.resident.is_some()
            {
                let code = &mut this.expander.code;
                let own = axis.steps_to_counter(code);
                let next = code.add(own, crew.team.count);
                crew.next_trip = Some(NextTrip {
                    counter: axis.counter,
                    exists: code.binary(BinaryOp::Lt, next, trips),
                });
            }
            this.list(std::mem::take(&mut trip.before), crew)
        })?;
        let after = self.nested(|this| {
            // The team's threads have put the prefix together in different ways.
            if let Some(combiner) = trip.combiner.as_ref().filter(|_| !trip.prefix.is_empty()) {
                let own = this.expander.code.snapshots(&trip.prefix);
                let common = crew.team.broadcast(&combiner.ty, own, &mut this.expander)?;
                this.expander.code.assign_all(&trip.prefix, &common);
            }
            this.list(std::mem::take(&mut trip.after), crew)?;
            this.expander.code.site = nest.site;
            if crew.reuses_memory {
                crew.team.sync(&mut this.expander)?;
            } else if crew.holdings.uses_shared_memory {
                this.expander
                    .call(LangItem::ReleaseStaged, &[], None, &[])?;
            }
            Ok(())
        })?;
        let code = &mut self.expander.code;
        trip.speaks = Some(crew.team.is_leader(code));
        trip.before = crew.team.apart(before, code);
        trip.after = crew.team.apart(after, code);
        Ok(trip)
    }
}
