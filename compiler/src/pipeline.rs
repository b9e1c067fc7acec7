//! Takes one checked kernel through every stage before LLVM.

use itertools::Itertools;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator, VariantNames};
use wr_abi::{LaunchSizes, Quantity, Requirement, Size, Target, Teams};

use crate::{
    analysis::{Axes, Polynomial, Ranges, checks_grid},
    diagnostic::Diagnostic,
    expand::{self, Context, Operators, Reported},
    ir::{self, Kernel, Symbols},
    lower::{self, Assumed},
    masks::{self, Explanation},
    passes::{
        self, bounds, exits, frame, groups, hoist, lookups, loop_checks, loops, merge_checks,
        narrow, pointers, simplify, warp_loops,
    },
    program::Program,
    rules, skeleton,
    specialise::specialise,
    teams::{self, Plan, Request},
    tree, typed,
};

/// The stages that work on the IR, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Stage {
    Lower,
    Simplify,
    Unroll,
    Promote,
    OneThread,
    Columns,
    Teams,
    Accumulators,
    Exits,
    Bounds,
    LoopChecks,
    Lookups,
    Pointers,
    Narrow,
    Loops,
    Hoist,
    BlockSkeleton,
    BlockCollectives,
    WarpLoops,
    WarpSkeleton,
    Masks,
    WarpCollectives,
    Groups,
    Frame,
    MergeChecks,
}

impl Stage {
    pub const LAST: Self = Self::MergeChecks;
}

/// A kernel that only LLVM is left for.
pub struct Derived {
    pub kernel: Kernel,
    pub explanations: Vec<Explanation>,
    /// For a variant, what the host must test before each launch.
    pub requirements: Vec<Requirement>,
    /// The part of those that fixes its teams.
    pub class: Vec<Requirement>,
    /// If that is a class of few rows, the quantities that count them.
    pub few_rows: Vec<Quantity>,
    /// The IR after the stage that was asked for.
    pub shown: Option<String>,
}

impl Derived {
    /// Whether its teams are for certain lengths.
    pub fn depends_on_lengths(&self) -> bool {
        let mut class = self.class.iter();
        class.any(|requirement| matches!(requirement, Requirement::Within { .. }))
    }
}

pub struct Pipeline<'a, 'p> {
    pub program: &'a mut Program<'p>,
    pub target: Target,
    /// The values of the kernel's `const` generics. Without them, such a kernel gets no code.
    pub constants: &'a [u64],
    /// The launches to compile a variant for.
    pub launch: Option<&'a LaunchSizes>,
    /// Whether the code takes nothing from those launches but the class of its teams.
    pub assumes_only_class: bool,
    pub shows: Option<Stage>,
}

impl<'p> Pipeline<'_, 'p> {
    pub fn run(mut self, mut checked: typed::Kernel) -> Result<Derived, Reported> {
        let launch = self.launch.filter(|_| !self.assumes_only_class);
        let (assumed, mut requirements) =
            specialise(&mut checked, self.constants, launch, self.program).ok_or(Reported)?;
        let mut symbols = Symbols::new(checked.entry.block.or_else(|| launch?.common_block()));
        symbols.has_flat_grid = launch.is_some_and(LaunchSizes::has_flat_grid);
        let mut kernel = self.lower(&checked, symbols, &assumed)?;
        if let Some(launch) = launch {
            requirements.extend(launch.basic_requirements(&kernel.entry));
        }

        let mut plan = None;
        let mut class = Vec::new();
        // A use counts even if lowering has dropped it, so that no length or early `return`
        // decides whether the kernel needs a grid.
        let has_teams = teams::has_teams(&kernel)
            || tree::uses_team(self.program.instances(), checked.instance);
        if has_teams || self.launch.is_some_and(leaves_grid_open) {
            let planned = plan.insert(self.plan_teams(&checked, &assumed)?);
            class = planned.classes.requirements.clone();
            requirements.extend(class.iter().cloned());
            kernel = self.lower_for_teams(&checked, &assumed)?;
            kernel.symbols.block = Some(planned.launch.block);
            kernel.symbols.shares_registers = planned.shares_registers;
            kernel.symbols.has_picked_grid = launch.is_some_and(leaves_grid_open);
            kernel.symbols.has_flat_grid =
                kernel.symbols.has_picked_grid || launch.is_some_and(LaunchSizes::has_flat_grid);
            if kernel.symbols.has_picked_grid {
                requirements.extend(Requirement::between(Quantity::Grid(0), 0, 0));
            }
        }

        let is_sample = self.constants.len() < checked.entry.constants.len();
        let shows = self.shows;
        let few_rows = plan.iter().flat_map(|plan| &plan.few_rows);
        let few_rows = few_rows.flat_map(Size::names).copied().collect();
        let mut run = Run {
            is_sample,
            launch,
            shows,
            plan,
            ..self.start(kernel)
        };
        run.derived.requirements = requirements;
        run.derived.class = class;
        run.derived.few_rows = few_rows;
        run.up_to(Stage::LAST)?;
        Ok(run.derived)
    }

    fn lower(
        &self,
        checked: &typed::Kernel,
        symbols: Symbols,
        assumed: &Assumed,
    ) -> Result<Kernel, Reported> {
        let lowered = lower::kernel(self.program.instances(), checked.clone(), symbols, assumed);
        self.program.diagnostics().ok(lowered).ok_or(Reported)
    }

    /// A row must have the same bits in every variant. So under `#[fast_math]` it is the rule of
    /// `#[fma]` that says which products are fused, and not LLVM.
    fn lower_for_teams(
        &self,
        checked: &typed::Kernel,
        assumed: &Assumed,
    ) -> Result<Kernel, Reported> {
        let fused = typed::Kernel {
            fma: checked.fma || checked.fast_math,
            ..checked.clone()
        };
        let mut kernel = self.lower(&fused, Symbols::new(checked.entry.block), assumed)?;
        kernel.symbols.has_teams = true;
        kernel.symbols.has_vector_atomics = self.target.has_vector_atomics();
        ir::walk_mut(&mut kernel.body, &mut |stmt| {
            stmt.site.fast_math &= !stmt.op().is_some_and(ir::Op::may_be_fused);
        });
        Ok(kernel)
    }

    fn plan_teams(&mut self, checked: &typed::Kernel, assumed: &Assumed) -> Result<Plan, Reported> {
        let request = Request {
            target: self.target,
            launch: self.launch.and_then(|launches| launches.0.first()),
            team: checked.team,
        };
        let kernel = self.lower_for_teams(checked, &assumed.contiguous(&checked.entry))?;
        if checked.team.is_none() {
            let outcome = rules::ranks_in_trips(&kernel).map_or(Ok(()), Err);
            self.program.diagnostics().ok(outcome).ok_or(Reported)?;
        }
        let mut run = self.start(kernel);
        run.up_to(Stage::OneThread)?;
        let plan = Plan::new(&mut run.derived.kernel, &request);
        self.program.diagnostics().ok(plan).ok_or(Reported)
    }

    /// A run for no launch.
    fn start(&mut self, mut kernel: Kernel) -> Run<'_, 'p> {
        kernel.symbols.has_fast_f64 = self.target.arch().has_fast_f64();
        Run {
            derived: Derived {
                kernel,
                explanations: Vec::new(),
                requirements: Vec::new(),
                class: Vec::new(),
                few_rows: Vec::new(),
                shown: None,
            },
            context: Context {
                program: self.program,
                operators: Operators::default(),
                target: self.target,
            },
            is_sample: false,
            launch: None,
            plan: None,
            shows: None,
        }
    }
}

/// Whether the host will pick the grid, once it has the code.
fn leaves_grid_open(launches: &LaunchSizes) -> bool {
    launches
        .0
        .iter()
        .all(|sizes| sizes.grid == Teams::UNSETTLED)
}

struct Run<'a, 'p> {
    derived: Derived,
    context: Context<'a, 'p>,
    /// Whether the kernel's `const` generics have only the values that it was checked with.
    is_sample: bool,
    launch: Option<&'a LaunchSizes>,
    /// If the kernel has teams.
    plan: Option<Plan>,
    shows: Option<Stage>,
}

impl Run<'_, '_> {
    fn up_to(&mut self, last: Stage) -> Result<(), Reported> {
        for stage in Stage::iter().take_while_inclusive(|&stage| stage != last) {
            self.stage(stage)?;
            self.finish(stage);
        }
        Ok(())
    }

    fn stage(&mut self, stage: Stage) -> Result<(), Reported> {
        let Derived {
            kernel,
            explanations,
            ..
        } = &mut self.derived;
        let context = &mut self.context;
        match stage {
            Stage::Lower => {}
            Stage::Simplify => simplify::run(kernel),
            Stage::Unroll => passes::unroll_all(kernel),
            Stage::Promote => {
                passes::promote_all(kernel);
                self.check_rules()?;
            }
            Stage::OneThread if kernel.symbols.has_teams => {
                teams::serialise(kernel, context)?;
                passes::tidy(kernel);
                teams::sync_renewed_scratch(kernel);
            }
            Stage::Columns if let Some(plan) = &self.plan => {
                tidy_if_changed(kernel, |kernel| {
                    teams::gather_columns(kernel, context, plan)
                })?;
            }
            Stage::Teams if self.plan.is_some() => self.deal()?,
            Stage::OneThread | Stage::Columns | Stage::Teams => {}
            Stage::Accumulators => {
                tidy_if_changed(kernel, |kernel| {
                    expand::scatters(kernel, context)?;
                    expand::accumulators(kernel, context)
                })?;
                if self.is_sample {
                    keep_only_signature(kernel);
                }
            }
            Stage::Exits => simplify_if_changed(kernel, exits::run),
            Stage::Bounds => self.with_ranges(bounds::run),
            Stage::LoopChecks => self.with_ranges(loop_checks::run),
            Stage::Lookups => lookups::run(kernel),
            Stage::Pointers if pointers::may_gain(kernel) => self.with_ranges(pointers::run),
            Stage::Pointers => {}
            Stage::Narrow => self.with_ranges(narrow::run),
            Stage::Loops => {
                loops::run(kernel);
                simplify::run(kernel);
            }
            Stage::Hoist => {
                hoist::run(kernel);
                simplify::run(kernel);
            }
            Stage::BlockSkeleton => tidy_if_changed(kernel, skeleton::for_blocks),
            Stage::BlockCollectives => {
                tidy_if_changed(kernel, |kernel| {
                    expand::block_collectives(kernel, context, explanations)?;
                    expand::grid_reductions(kernel, context, explanations)
                })?;
                replace_counted_loops(kernel, loops::is_done_with);
            }
            Stage::WarpLoops => simplify_if_changed(kernel, warp_loops::run),
            Stage::WarpSkeleton => {
                let is_cheap = |op: &_| expand::is_one_instruction(op, context);
                simplify_if_changed(kernel, |kernel| skeleton::for_warps(kernel, &is_cheap));
                let operator_size = |op: &ir::CollectiveOp| {
                    op.operator.map_or(0, |id| context.operators.get(id).size)
                };
                simplify_if_changed(kernel, |kernel| {
                    loops::replace_shared(kernel, &is_cheap, &operator_size)
                });
            }
            Stage::Masks => masks::derive(kernel, context.target, explanations),
            Stage::WarpCollectives => {
                expand::warp_collectives(kernel, context, explanations)?;
                expand::arithmetic(kernel, context)?;
                passes::tidy(kernel);
                replace_counted_loops(kernel, |_| true);
            }
            Stage::Groups => tidy_if_changed(kernel, groups::run),
            Stage::Frame => {
                frame::run(kernel);
                let errors = rules::memory_limits(kernel, context.target);
                self.report(errors)?;
            }
            Stage::MergeChecks => merge_checks::run(kernel),
        }
        Ok(())
    }

    /// The rules apply to the code that remains once constants have been folded.
    fn check_rules(&mut self) -> Result<(), Reported> {
        let kernel = &mut self.derived.kernel;
        let axes = Axes::of(kernel);
        kernel.entry.block_axes = axes.block;
        kernel.entry.grid_axes = axes.grid;
        kernel.entry.checks_grid = checks_grid(kernel);
        let (_, shared_bytes) = kernel.symbols.shared_layout();
        kernel.entry.cheap_blocks = kernel.entry.auto_grid && shared_bytes == 0;
        let (operators, mut errors) = Operators::of(kernel, self.context.program);
        self.context.operators = operators;
        let has_sound_operators = errors.is_empty();
        errors.extend(rules::placement(kernel));
        errors.extend(rules::auto_grid(kernel));
        errors.extend(rules::counted_grid(kernel));
        if kernel.symbols.has_teams {
            // The rules of teams must not take a closure's loops for the team's own.
            if has_sound_operators {
                let context = &mut self.context;
                tidy_if_changed(kernel, |kernel| teams::serialise_closures(kernel, context))?;
                errors.extend(rules::teams(kernel));
                errors.extend(rules::blocks_for_teams(kernel));
            }
            // Its loops suit any grid, but the rest of it may not.
            if !kernel.entry.auto_grid && kernel.entry.grid.is_none() {
                kernel.entry.auto_grid = true;
                kernel.entry.auto_grid = rules::auto_grid(kernel).is_none();
            }
        }
        self.report(errors)
    }

    /// A loop's own bounds prove most of the checks in it, which dealing would hide.
    fn deal(&mut self) -> Result<(), Reported> {
        self.with_ranges(bounds::run);
        let Derived {
            kernel,
            explanations,
            ..
        } = &mut self.derived;
        let plan = self.plan.as_ref().expect("the kernel has teams");
        let mut ranges = Ranges::new(kernel, self.launch);
        let context = &mut self.context;
        let required = teams::deal(
            kernel,
            &mut ranges,
            plan,
            self.launch,
            context,
            explanations,
        )?;
        passes::tidy(kernel);
        self.require(required);
        self.require(
            ranges
                .assumptions
                .iter()
                .filter_map(Polynomial::to_requirement),
        );
        Ok(())
    }

    fn require(&mut self, requirements: impl IntoIterator<Item = Requirement>) {
        for requirement in requirements {
            requirement.add_to(&mut self.derived.requirements);
        }
    }

    fn with_ranges(&mut self, pass: fn(&mut Kernel, &mut Ranges)) {
        let kernel = &mut self.derived.kernel;
        let mut ranges = Ranges::new(kernel, self.launch);
        pass(kernel, &mut ranges);
        simplify::run(kernel);
        self.require(
            ranges
                .assumptions
                .iter()
                .filter_map(Polynomial::to_requirement),
        );
    }

    fn report(&self, errors: impl IntoIterator<Item = Diagnostic>) -> Result<(), Reported> {
        let mut outcome = Ok(());
        for error in errors {
            self.context.program.diagnostics().report(error);
            outcome = Err(Reported);
        }
        outcome
    }

    fn finish(&mut self, stage: Stage) {
        let kernel = &self.derived.kernel;
        if cfg!(debug_assertions)
            && let Err(problem) = ir::validate(kernel)
        {
            panic!("invalid IR after `{stage}`: {problem}\n{kernel}");
        }
        if self.shows == Some(stage) {
            self.derived.shown = Some(kernel.to_string());
        }
    }
}

/// A kernel with `const` generics has no general code. The code for a sample has completed its
/// entry in the manifest, and now gives way to a fault.
fn keep_only_signature(kernel: &mut Kernel) {
    let message = "this kernel needs a variant for the values of its `const` generics".into();
    kernel.symbols = Symbols::new(kernel.symbols.block);
    let mut code = ir::Builder::new(&mut kernel.symbols, kernel.span.into());
    code.check(ir::Operand::FALSE, ir::Fault::Assert { message });
    kernel.body = code.list;
}

/// Most kernels give most stages nothing to do.
fn tidy_if_changed<T>(kernel: &mut Kernel, stage: impl FnOnce(&mut Kernel) -> T) -> T {
    let before = kernel.symbols.stmt_count();
    let outcome = stage(kernel);
    if kernel.symbols.stmt_count() > before {
        passes::tidy(kernel);
    }
    outcome
}

fn simplify_if_changed(kernel: &mut Kernel, stage: impl FnOnce(&mut Kernel)) {
    let before = kernel.symbols.stmt_count();
    stage(kernel);
    if kernel.symbols.stmt_count() > before {
        simplify::run(kernel);
    }
}

/// These come from the prelude's algorithms, or have been left for the warp's skeleton.
fn replace_counted_loops(kernel: &mut Kernel, is_chosen: fn(&ir::Stmt) -> bool) {
    simplify_if_changed(kernel, |kernel| loops::replace_plainly(kernel, is_chosen));
}
