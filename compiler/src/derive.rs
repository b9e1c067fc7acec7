//! Picks the entries and variants that a compilation needs, and runs the pipeline on each.

use std::{cmp::Reverse, collections::VecDeque};

use itertools::Itertools;
use rustc_hash::FxHashSet;
use wr_abi::{LaunchSizes, Target};

use crate::{
    classes::LaunchClass,
    diagnostic::Diagnostic,
    pipeline::{Derived, Pipeline, Stage},
    program::Program,
    teams::MAX_FEW_ROWS,
    typed::Kernel,
};

/// One entry, and what its code may assume.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub name: &'a str,
    /// A value for each of the kernel's `const` generics.
    pub constants: &'a [u64],
    /// The launches to compile a variant for. Without them the code assumes only the constants.
    pub launches: Option<&'a LaunchSizes>,
    /// Whether the code assumes nothing of those launches but their [`crate::Variant::class`].
    pub assumes_only_class: bool,
}

impl<'a> Entry<'a> {
    fn general(name: &'a str) -> Self {
        Self {
            name,
            constants: &[],
            launches: None,
            assumes_only_class: false,
        }
    }
}

/// Its methods give nothing only once they have reported an error.
pub struct Deriver<'p> {
    pub program: Program<'p>,
    pub target: Target,
}

impl Deriver<'_> {
    pub fn one(&mut self, wanted: Entry) -> Option<Derived> {
        let is_wanted = |kernel: &&Kernel| {
            kernel.entry.name == wanted.name
                && kernel.entry.constants.len() == wanted.constants.len()
        };
        let Some(kernel) = self.program.kernels().iter().find(is_wanted).cloned() else {
            let message = format!("there is no entry `{}` with such constants", wanted.name);
            let error = Diagnostic::new(None, message);
            self.program.diagnostics().report(error);
            return None;
        };
        self.run(&kernel, wanted, None)
    }

    /// Every entry, each followed by its variants for the classes.
    pub fn all(&mut self, classes: &[LaunchClass], shows: Option<Stage>) -> Option<Vec<Derived>> {
        let diagnostics = self.program.diagnostics();
        let kernels = self.program.kernels().to_vec();
        let entries = kernels.iter().map(|kernel| &kernel.entry).collect_vec();
        // A kernel with an error has no entry, so its names would seem to be missing.
        if !diagnostics.has_errors() {
            diagnostics.ok(classes.iter().try_for_each(|class| class.check(&entries)))?;
        }

        let mut names = FxHashSet::default();
        for entry in &entries {
            names.extend([entry.name.clone(), entry.source_name().to_owned()]);
        }
        let mut all = Vec::new();
        for kernel in &kernels {
            let Some(general) = self.run(kernel, Entry::general(&kernel.entry.name), shows) else {
                continue;
            };
            let variants = self.variants(kernel, &general.kernel.entry, classes, shows);
            all.push(general);
            for mut variant in variants.into_iter().flatten() {
                store(&mut variant, &mut names);
                all.push(variant);
            }
        }
        Some(all)
    }

    /// Each class gets a fast variant. Where the general code would give other bits, or a kernel
    /// has `const` generics and so none, it also gets one for any strides and alignment.
    fn variants(
        &mut self,
        kernel: &Kernel,
        entry: &wr_abi::Kernel,
        classes: &[LaunchClass],
        shows: Option<Stage>,
    ) -> Option<Vec<Derived>> {
        let mut variants = Vec::new();
        let applying = classes.iter().filter(|class| class.applies_to(entry));
        let mut classes: VecDeque<_> = applying.cloned().collect();
        while let Some(class) = classes.pop_front() {
            let sample = self.program.diagnostics().ok(class.sample(entry))?;
            let constants = sample.constants(entry).collect_vec();
            let launches = LaunchSizes(vec![sample]);
            let fast = Entry {
                constants: &constants,
                launches: Some(&launches),
                ..Entry::general(&entry.name)
            };
            let fast_code = self.run(kernel, fast, shows)?;
            let has_own_teams = fast_code.depends_on_lengths();
            // Nothing has named the lengths that it would be for.
            if class.0.is_empty() && has_own_teams {
                continue;
            }
            // The sample's rows are few only by chance, unless the class has named them.
            let with_many = class.with_unnamed(&fast_code.few_rows, 2 * MAX_FEW_ROWS, entry);
            classes.extend(with_many);
            variants.push(fast_code);
            if has_own_teams || !constants.is_empty() {
                let safe = Entry {
                    assumes_only_class: true,
                    ..fast
                };
                variants.push(self.run(kernel, safe, shows)?);
            }
        }
        // A host takes the first that fits, and one that assumes more is faster.
        let distinct = variants
            .into_iter()
            .unique_by(|variant| variant.requirements.clone());
        let best_first = distinct.sorted_by_key(|variant| Reverse(variant.requirements.len()));
        Some(best_first.collect())
    }

    fn run(&mut self, kernel: &Kernel, wanted: Entry, shows: Option<Stage>) -> Option<Derived> {
        let pipeline = Pipeline {
            program: &mut self.program,
            target: self.target,
            constants: wanted.constants,
            launch: wanted.launches,
            assumes_only_class: wanted.assumes_only_class,
            shows,
        };
        pipeline.run(kernel.clone()).ok()
    }
}

/// Makes a variant an entry of its own, with a name that is not yet among `names`.
fn store(variant: &mut Derived, names: &mut FxHashSet<String>) {
    let entry = &mut variant.kernel.entry;
    let mut candidates = (1..).map(|number| format!("{}_variant{number}", entry.name));
    let name = candidates.find(|name| names.insert(name.clone()));
    let name = name.expect("the numbers do not end");
    entry.variant_of = Some(std::mem::replace(&mut entry.name, name));
    entry.requires = std::mem::take(&mut variant.requirements);
}
