//! The launches that `wrc build --for` stands for.
//!
//! A variant is compiled for a launch, and a build has none at hand. So this makes up a usual one:
//! the named integers have their values, tensors are contiguous and aligned, and slices are long
//! enough. A poor guess costs only speed, as the host tests all that the variant assumes.

use std::fmt;

use itertools::Itertools;
use wr_abi::{Dim3, Kernel, Param, Placement, Quantity, Size, Sizes, Teams, Type};

use crate::diagnostic::Diagnostic;

/// The value of an integer that is not named. A few of these times a wide row still fit 31 bits.
const USUAL_INTEGER: u32 = 8;
const USUAL_SLICE_LEN: i128 = 1 << 30;

/// Launches in which these extents, `const` generics or integer parameters have these values.
#[derive(Clone, Debug, Default)]
pub struct LaunchClass(pub Vec<(String, u64)>);

impl LaunchClass {
    /// The class that names nothing. A kernel with teams gets it unasked, as its general code
    /// knows of no alignment and so moves one element at a time.
    pub(crate) const USUAL: Self = Self(Vec::new());

    /// Whether it names one of the kernel's integers, and all of its `const` generics.
    pub(crate) fn applies_to(&self, kernel: &Kernel) -> bool {
        if self.0.is_empty() {
            return kernel.teams.is_some()
                && kernel.constants.is_empty()
                && self.sample(kernel).is_ok();
        }
        let mut names = self.0.iter().map(|(name, _)| name);
        let mut constants = kernel.constants.iter();
        names.any(|name| kernel.position_of_integer(name).is_some())
            && constants.all(|name| self.value_of(name).is_some())
    }

    /// Refuses a name that would have no effect.
    pub(crate) fn check(&self, kernels: &[&Kernel]) -> Result<(), Diagnostic> {
        if let Some(name) = self.0.iter().map(|(name, _)| name).duplicates().next() {
            let hint = "give each value a `--for` of its own";
            return Err(self.error(format!("`{name}` has two values")).hint(hint));
        }
        for (name, _) in &self.0 {
            let has_name = |kernel: &&&Kernel| kernel.position_of_integer(name).is_some();
            let owners = kernels.iter().filter(has_name).collect_vec();
            let Some(first) = owners.first() else {
                let problem = format!("no kernel has an extent or an integer parameter `{name}`");
                return Err(self.error(problem).hint("`-D` sets a top-level `const`"));
            };
            if !owners.iter().any(|kernel| self.applies_to(kernel)) {
                let problem = format!(
                    "`{}` needs a value for each of `{}`",
                    first.source_name(),
                    first.constants.join("`, `")
                );
                return Err(self.error(problem).hint("join them, as in `--for M=4,N=8`"));
            }
        }
        Ok(())
    }

    /// The class that also gives these quantities a value, if it has left any of them open.
    pub(crate) fn with_unnamed(
        &self,
        all: &[Quantity],
        value: u64,
        kernel: &Kernel,
    ) -> Option<Self> {
        let names = all.iter().filter_map(|&quantity| match quantity {
            Quantity::Value(position, _) => Some(&kernel.params[usize::from(position)].name),
            _ => None,
        });
        let open = names.unique().filter(|name| self.value_of(name).is_none());
        let mut wider = self.clone();
        wider.0.extend(open.map(|name| (name.clone(), value)));
        (wider.0.len() > self.0.len() && wider.sample(kernel).is_ok()).then_some(wider)
    }

    /// A usual launch of a kernel that the class applies to.
    pub(crate) fn sample(&self, kernel: &Kernel) -> Result<Sizes, Diagnostic> {
        let no_launch = || {
            let problem = format!("`{}` has no launch with such sizes", kernel.source_name());
            let hint = format!("name its other sizes too, which are taken to be {USUAL_INTEGER}");
            self.error(problem).hint(hint)
        };
        let params = kernel.visible_params().chain(kernel.extents());
        let placements = kernel.visible_params().map(|param| self.placement(param));
        Ok(Sizes {
            grid: self.grid(kernel).ok_or_else(no_launch)?,
            block: kernel.block.unwrap_or(match kernel.teams {
                Some(_) => Teams::UNSETTLED,
                None => Dim3::DEFAULT_BLOCK,
            }),
            params: params.map(|param| self.integer(param)).try_collect()?,
            placements: placements.collect::<Option<_>>().ok_or_else(no_launch)?,
        })
    }

    fn integer(&self, param: &Param) -> Result<i128, Diagnostic> {
        match param.ty {
            _ if param.kind.is_slice() => Ok(USUAL_SLICE_LEN),
            Type::Scalar(scalar) if param.is_integer() => {
                let value = self.value_or_usual(&param.name).into();
                if !scalar.range().contains(&value) {
                    return Err(self.error(format!("{value} does not fit `{param}`")));
                }
                Ok(value)
            }
            _ => Ok(0),
        }
    }

    fn placement(&self, param: &Param) -> Option<Placement> {
        let mut placement = Placement::default();
        let mut stride = 1i64;
        for (axis, size) in param.axes.iter().enumerate().rev() {
            placement.strides[axis] = stride;
            stride = stride.checked_mul(self.evaluate(size)?.try_into().ok()?)?;
        }
        Some(placement)
    }

    fn grid(&self, kernel: &Kernel) -> Option<Dim3> {
        if kernel.teams.is_some() && kernel.auto_grid {
            return Some(Teams::UNSETTLED);
        }
        let Some(sizes) = &kernel.grid else {
            return Dim3::of(&vec![USUAL_INTEGER; kernel.grid_axes.into()]);
        };
        let blocks = sizes
            .iter()
            .map(|size| self.evaluate(size)?.try_into().ok());
        let mut blocks: Vec<u32> = blocks.collect::<Option<_>>()?;
        // The sample's few rows may fill one block, which must not make the variant's grid flat.
        for later in &mut blocks[1..] {
            *later = (*later).max(2);
        }
        Dim3::of(&blocks)
    }

    fn evaluate(&self, size: &Size) -> Option<u64> {
        size.evaluate(&|name: &String| Some(self.value_or_usual(name)))
    }

    pub(crate) fn value_or_usual(&self, name: &str) -> u64 {
        self.value_of(name).unwrap_or(USUAL_INTEGER.into())
    }

    pub(crate) fn value_of(&self, wanted: &str) -> Option<u64> {
        let (_, value) = self.0.iter().find(|(name, _)| name == wanted)?;
        Some(*value)
    }

    fn error(&self, problem: String) -> Diagnostic {
        Diagnostic::new(None, format!("--for {self}: {problem}"))
    }
}

impl fmt::Display for LaunchClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.0.iter().map(|(name, value)| format!("{name}={value}"));
        write!(f, "{}", pairs.format(","))
    }
}
