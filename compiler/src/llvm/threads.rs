//! Thread ids, and the instructions through which threads meet.

use itertools::Itertools;
use wr_abi::{Line, PtxVersion, WARP_SIZE};

use super::{
    function::Function,
    memory::combining_name,
    value::{BOOL, I32, I64, Type, Value},
};
use crate::{
    builtins::Collective,
    ir::{Id, Operand, WarpOp},
};

/// Lets LLVM move loads and stores past an inline assembly that touches no memory.
pub const NO_MEMORY: &str = "willreturn memory(inaccessiblemem: readwrite)";

/// PTX's special registers that describe a launch.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Register {
    Tid,
    Ntid,
    Ctaid,
    Nctaid,
}

impl Function<'_, '_> {
    pub fn id(&mut self, id: Id) -> Value {
        let value = match id {
            Id::ThreadIdx(axis) => self.register(Register::Tid, axis),
            Id::BlockDim(axis) => self.register(Register::Ntid, axis),
            Id::BlockIdx(axis) => self.register(Register::Ctaid, axis),
            Id::GridDim(axis) => self.register(Register::Nctaid, axis),
            Id::Thread => self.thread_id(),
            Id::Block => self.block_id(),
            Id::BlockCount => self.volume(Register::Nctaid, I64),
            Id::Lane if self.kernel.symbols.block.is_none() => {
                self.intrinsic(I32, "nvvm.read.ptx.sreg.laneid", &[])
            }
            Id::Lane => {
                let thread = self.thread_id();
                self.operate("and", &thread, WARP_SIZE - 1)
            }
            Id::GlobalSize => {
                let blocks = self.id(Id::BlockCount);
                self.threads_in(&blocks)
            }
            Id::Global => {
                let blocks_before = self.block_id();
                let threads_before = self.threads_in(&blocks_before);
                let thread = self.id(Id::Thread);
                self.operate("add", &threads_before, thread.name)
            }
        };
        self.convert("zext", &value, I64)
    }

    fn threads_in(&mut self, blocks: &Value) -> Value {
        let block_size = self.volume(Register::Ntid, I32);
        let block_size = self.convert("zext", &block_size, I64);
        self.operate("mul", blocks, block_size.name)
    }

    fn register(&mut self, register: Register, axis: usize) -> Value {
        let symbols = &self.kernel.symbols;
        let extent = match register {
            Register::Tid | Register::Ntid => symbols.block.map(|block| block.0[axis]),
            Register::Ctaid | Register::Nctaid => (symbols.has_flat_grid && axis > 0).then_some(1),
        };
        let name = format!("{register}.{}", ["x", "y", "z"][axis]);
        match (register, extent) {
            (Register::Ntid | Register::Nctaid, Some(extent)) => Value::integer(I32, extent),
            (Register::Tid | Register::Ctaid, Some(1)) => Value::integer(I32, 0),
            _ => self.intrinsic(I32, &format!("nvvm.read.ptx.sreg.{name}"), &[]),
        }
    }

    /// The product of an extent's three axes.
    fn volume(&mut self, extent: Register, ty: Type) -> Value {
        let mut volume = Value::integer(ty, 1);
        for axis in 0..3 {
            let length = self.register(extent, axis);
            let length = self.convert("zext", &length, ty);
            volume = self.operate("mul nuw", &volume, length.name);
        }
        volume
    }

    /// `x + width * (y + height * z)`.
    fn linear(&mut self, position: Register, extent: Register, ty: Type) -> Value {
        let mut index = Value::integer(ty, 0);
        for axis in (0..3).rev() {
            let [position, extent] = [position, extent].map(|register| {
                let value = self.register(register, axis);
                self.convert("zext", &value, ty)
            });
            let scaled = self.operate("mul nuw", &index, extent.name);
            index = self.operate("add nuw", &scaled, position.name);
        }
        index
    }

    fn thread_id(&mut self) -> Value {
        self.linear(Register::Tid, Register::Ntid, I32)
    }

    fn block_id(&mut self) -> Value {
        self.linear(Register::Ctaid, Register::Nctaid, I64)
    }

    pub fn assembly(
        &mut self,
        ty: Type,
        template: &str,
        constraints: &str,
        args: &[Value],
        memory: &str,
    ) -> Value {
        let args = args.iter().format(", ");
        let callee = format!(r#"asm sideeffect "{template}", "{constraints}""#);
        self.value(
            ty,
            format_args!("call {ty} {callee}({args}) convergent nounwind {memory}"),
        )
    }

    /// A comment that stays where it is. Its arguments are 32-bit registers.
    pub fn marker(&mut self, comment: &str, args: &[Value]) {
        let constraints = args.iter().map(|_| "r").join(",");
        self.assembly(Type::Void, comment, &constraints, args, NO_MEMORY);
    }

    /// The emulator draws its trace from these.
    pub fn announce(&mut self, collective: Collective, who: Operand) {
        let Line { file, number } = self.module.source.position(self.site.span).0;
        let scope = if collective.spans_block() {
            "block"
        } else {
            "warp"
        };
        let start = format!(
            "// wr.{scope} {collective}, {}, {number}",
            u32::from(file) + 1
        );
        match who.bits() {
            Some(constant) => self.marker(&format!("{start}, {constant:#x};"), &[]),
            None => {
                let who = self.operand(who);
                let word = self.convert("zext", &who, I32);
                self.marker(&format!("{start}, $0;"), &[word]);
            }
        }
    }

    pub fn barrier(&mut self, ty: Type, kind: &str, condition: Option<Value>) -> Value {
        let args = [Value::integer(I32, 0)]
            .into_iter()
            .chain(condition)
            .collect_vec();
        let call = self.call_of(
            ty,
            &format!("llvm.nvvm.barrier.cta.{kind}.aligned.all"),
            &args,
        );
        // Threads must meet at one barrier, and `convergent` alone lets LLVM peel a loop that only
        // some of them repeat.
        self.value(ty, format_args!("call {call} noduplicate"))
    }

    pub fn warp(&mut self, op: WarpOp, mask: Operand) -> Value {
        let mask = self.operand(mask);
        let result = if self.module.target.ptx_version() < PtxVersion::WITH_MASKS {
            self.without_mask(op, mask.clone())
        } else {
            self.with_mask(op, mask.clone())
        };
        if !matches!(op, WarpOp::Vote { .. }) {
            return result;
        }
        // Where several groups vote at one instruction, the hardware gives each the bits of all.
        let lanes = self.operate("and", &result, &mask.name);
        // LLVM would note each test of these lanes as a fact about the mask, and search all such
        // facts at each use of it.
        if mask.as_integer().is_some() {
            lanes
        } else {
            self.opaque(&lanes)
        }
    }

    fn with_mask(&mut self, op: WarpOp, mask: Value) -> Value {
        match op {
            WarpOp::Vote { condition } => {
                let args = [mask, self.operand(condition)];
                self.intrinsic(I32, "nvvm.vote.ballot.sync", &args)
            }
            WarpOp::Any { condition } => {
                let args = [mask, self.operand(condition)];
                self.intrinsic(BOOL, "nvvm.vote.any.sync", &args)
            }
            WarpOp::Match { word } => {
                let word = self.operand(word);
                self.intrinsic(
                    I32,
                    &format!("nvvm.match.any.sync.{}", word.ty),
                    &[mask, word],
                )
            }
            WarpOp::Shuffle {
                mode,
                word,
                lane,
                clamp,
            } => {
                let args = [
                    mask,
                    self.operand(word),
                    self.operand(lane),
                    self.operand(clamp),
                ];
                self.intrinsic(I32, &format!("nvvm.shfl.sync.{mode}.i32"), &args)
            }
            WarpOp::Redux { op, word } => {
                let name = format!(
                    "nvvm.redux.sync.{}",
                    combining_name(op, self.kernel.symbols.scalar(word))
                );
                let args = [self.operand(word), mask];
                self.intrinsic(I32, &name, &args)
            }
            WarpOp::Sync => self.intrinsic(Type::Void, "nvvm.bar.warp.sync", &[mask]),
        }
    }

    /// Before PTX 6.0 these act on the lanes that are in step. A comment keeps the mask, so that
    /// the emulator checks them as strictly as the others.
    fn without_mask(&mut self, op: WarpOp, mask: Value) -> Value {
        match op {
            WarpOp::Vote { condition } => {
                let args = [self.operand(condition), mask];
                self.assembly(
                    I32,
                    r"// wr.lanes $2;\0A\09vote.ballot.b32 $0, $1;",
                    "=r,b,r",
                    &args,
                    NO_MEMORY,
                )
            }
            WarpOp::Shuffle {
                mode,
                word,
                lane,
                clamp,
            } => {
                let template = format!(r"// wr.lanes $4;\0A\09shfl.{mode}.b32 $0, $1, $2, $3;");
                let args = [
                    self.operand(word),
                    self.operand(lane),
                    self.operand(clamp),
                    mask,
                ];
                self.assembly(I32, &template, "=r,r,r,r,r", &args, NO_MEMORY)
            }
            WarpOp::Any { condition } => {
                let args = [self.operand(condition), mask];
                self.assembly(
                    BOOL,
                    r"// wr.lanes $2;\0A\09vote.any.pred $0, $1;",
                    "=b,b,r",
                    &args,
                    NO_MEMORY,
                )
            }
            WarpOp::Sync => self.assembly(
                Type::Void,
                r"// wr.lanes $0;\0A\09membar.cta;",
                "r,~{memory}",
                &[mask],
                "",
            ),
            WarpOp::Match { .. } | WarpOp::Redux { .. } => {
                unreachable!("the targets that have these need a newer PTX")
            }
        }
    }
}
