//! The table of intrinsics: what each becomes in the IR.

use wr_abi::{Scalar, WARP_SIZE};

use super::{context::Lowerer, layout};
use crate::{
    builtins::{BuiltInOperator, Intrinsic, ScalarStep},
    ir::{
        AtomicOp, BinaryOp, FULL_MASK, Id, Op, Operand, ShuffleMode, TeamOp, UnaryOp, Value, WarpOp,
    },
    typed::{Code, Instance},
};

const LAST_LANE: Operand = Operand::u32(WARP_SIZE - 1);

impl Lowerer<'_> {
    /// `args` has a value for each parameter that the prelude declares, but for those of `fn`
    /// types.
    pub fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        instance: &Instance,
        args: &[Value],
    ) -> Value {
        use Intrinsic::*;
        let results = layout::classes(&instance.returns);
        let unary = |op, value: &Value| Op::Unary {
            op,
            value: value[0],
        };
        let atomic = |op| Op::Atomic {
            op,
            pointer: args[0][0],
            values: args[1..].concat().into(),
        };
        let op = match (intrinsic, args) {
            (ThreadId, []) => Op::Id(Id::Thread),
            (GlobalId, []) => Op::Id(Id::Global),
            (LaneId, []) => Op::Id(Id::Lane),
            (BlockId, []) => Op::Id(Id::Block),
            (BlockCount, []) => Op::Id(Id::BlockCount),
            (GlobalSize, []) => Op::Id(Id::GlobalSize),
            (TeamRank, []) => Op::Team(Box::new(TeamOp::Rank)),
            (TeamSize, []) => Op::Team(Box::new(TeamOp::Size)),
            (TeamIsGrid, []) => return vec![Operand::bool(self.team_is_grid())],
            (ThreadIdx, []) => return self.axes(Id::ThreadIdx),
            (BlockDim, []) => return self.axes(Id::BlockDim),
            (BlockIdx, []) => return self.axes(Id::BlockIdx),
            (GridDim, []) => return self.axes(Id::GridDim),

            (SizeOf, []) => return vec![Operand::usize(layout::of(&instance.generics[0]).size())],
            (IsFloat, []) => {
                return vec![Operand::bool(
                    instance.generics[0].scalar().is_some_and(Scalar::is_float),
                )];
            }
            (FastMath, []) => return vec![Operand::bool(self.fast_math)],

            (Operator(operator), [a, b]) => return self.operate(operator, a, b),

            (ToBits | FromBits, [value]) => unary(UnaryOp::Reinterpret, value),
            (Opaque, [value]) => unary(UnaryOp::Opaque, value),
            (SameBits, [a, b]) => return vec![self.same_bits(a, b)],
            (ToWords, [value]) => {
                return value
                    .iter()
                    .flat_map(|&part| self.code.words(part))
                    .collect();
            }
            (FromWords, [words]) => {
                let mut words = words.iter().copied();
                return layout::scalars(&instance.returns)
                    .map(|ty| self.code.join_words(&mut words, ty))
                    .collect();
            }
            (Convert, [value]) => {
                let parts = value.iter().zip(layout::scalars(&instance.returns));
                return parts.map(|(&part, ty)| self.code.cast(part, ty)).collect();
            }

            (Load, [slice, index, fill]) => {
                return self.load_group(instance, slice, index[0], fill);
            }
            (Load, [slice, index]) => return self.load_whole(instance, slice, index[0]),
            (Store, [slice, index, values]) => {
                return self.store_group(instance, slice, index[0], values);
            }
            (AddressOf, [slice]) => return vec![self.address_of(instance, slice)],
            (Fence, []) => Op::Fence,
            (AtomicLoad, _) => atomic(AtomicOp::Load),
            (Acquire, _) => atomic(AtomicOp::Acquire),
            (AtomicSwap, _) => atomic(AtomicOp::Swap),
            (AtomicCas, _) => atomic(AtomicOp::Cas),
            (AtomicWordCas, _) => atomic(AtomicOp::WordCas),
            (AtomicAnd, _) => atomic(AtomicOp::And),
            (AtomicOr, _) => atomic(AtomicOp::Or),
            (AtomicXor, _) => atomic(AtomicOp::Xor),
            (AtomicAdd, _) => atomic(AtomicOp::Add),
            (AtomicMin, _) => atomic(AtomicOp::Min),
            (AtomicMax, _) => atomic(AtomicOp::Max),

            (Vote, [condition, mask]) => return vec![self.code.vote(condition[0], mask[0])],
            (VoteAny, [condition, mask]) => return vec![self.vote_any(condition[0], mask[0])],
            (Match, [value, mask]) => return vec![self.match_words(value, mask[0])],
            (ShflIdx, [value, lane, mask]) => {
                return self.shuffle(ShuffleMode::Idx, value, lane[0], LAST_LANE, mask[0]);
            }
            (ShflBfly, [value, lanes, mask]) => {
                return self.shuffle(ShuffleMode::Bfly, value, lanes[0], LAST_LANE, mask[0]);
            }
            (ShflDown, [value, lanes, mask]) => {
                return self.shuffle(ShuffleMode::Down, value, lanes[0], LAST_LANE, mask[0]);
            }
            (ShflClamped, [value, lane, clamp, mask]) => {
                return self.shuffle(ShuffleMode::Idx, value, lane[0], clamp[0], mask[0]);
            }
            (Redux, [word, mask]) => Op::Warp {
                op: WarpOp::Redux {
                    op: self.redux_op(instance),
                    word: word[0],
                },
                mask: mask[0],
            },
            (SyncWarp, [mask]) => Op::Warp {
                op: WarpOp::Sync,
                mask: mask[0],
            },
            (Barrier, []) => Op::Barrier,
            (ClusterBarrier, [orders_memory]) => Op::ClusterBarrier {
                orders_memory: orders_memory[0] != Operand::FALSE,
            },
            (ClusterStore, [place, block, word]) => Op::ClusterStore {
                pointer: place[0],
                block: block[0],
                word: word[0],
            },
            (CopyAsync, [to, from]) => Op::CopyAsync {
                to: to[0],
                from: from[0],
            },
            (AwaitCopies, []) => Op::AwaitCopies,
            (KeepRolled, []) => Op::KeepRolled,
            (BlockAny, [condition]) => Op::BlockAny {
                condition: condition[0],
            },
            _ => unreachable!("the prelude declares {intrinsic:?} with other parameters"),
        };
        match results[..] {
            [class] => vec![self.code.value(op, class)],
            _ => self.code.instr(op, &results),
        }
    }

    fn axes(&mut self, id: fn(usize) -> Id) -> Value {
        (0..3).map(|axis| self.code.id(id(axis))).collect()
    }

    fn operate(&mut self, operator: BuiltInOperator, left: &[Operand], right: &[Operand]) -> Value {
        let step = operator.scalar_step().expect("the others have a body");
        let combine = |(&left, &right)| match step {
            ScalarStep::Binary(op) => self.code.binary(op, left, right),
            ScalarStep::Math(math) => self.code.math(math, &[left, right]),
        };
        left.iter().zip(right).map(combine).collect()
    }

    fn same_bits(&mut self, left: &[Operand], right: &[Operand]) -> Operand {
        let [left, right] = [left, right].map(|value| {
            value
                .iter()
                .map(|&part| self.code.raw_bits(part))
                .collect::<Value>()
        });
        self.compare_all(BinaryOp::Eq, &left, &right)
    }

    fn redux_op(&self, instance: &Instance) -> AtomicOp {
        use BuiltInOperator::*;
        let code = &self.instances[instance.functions[0]].code;
        let Code::Intrinsic(Intrinsic::Operator(operator)) = code else {
            unreachable!("`redux` is chosen only for built-in operators");
        };
        match operator {
            Add => AtomicOp::Add,
            Min | Minimum => AtomicOp::Min,
            Max | Maximum => AtomicOp::Max,
            And => AtomicOp::And,
            Or => AtomicOp::Or,
            Xor => AtomicOp::Xor,
            _ => unreachable!("`redux` is chosen only for operators that it has"),
        }
    }

    /// Where several groups vote at one instruction, only a ballot can keep them apart.
    fn vote_any(&mut self, condition: Operand, mask: Operand) -> Operand {
        if mask == FULL_MASK {
            return self.code.value(
                Op::Warp {
                    op: WarpOp::Any { condition },
                    mask,
                },
                Scalar::Bool,
            );
        }
        let lanes = self.code.vote(condition, mask);
        self.code.binary(BinaryOp::Ne, lanes, Operand::u32(0))
    }

    /// Lanes match if every part of the value does.
    fn match_words(&mut self, value: &[Operand], mask: Operand) -> Operand {
        let mut peers = mask;
        for &part in value {
            let bits = self.code.raw_bits(part);
            let is_wide = self.code.symbols.scalar(bits).size() == 8;
            let word = self
                .code
                .cast(bits, if is_wide { Scalar::U64 } else { Scalar::U32 });
            let matching = self.code.value(
                Op::Warp {
                    op: WarpOp::Match { word },
                    mask,
                },
                Scalar::U32,
            );
            peers = self.code.and(peers, matching);
        }
        peers
    }

    /// Shuffles any value, word by word.
    fn shuffle(
        &mut self,
        mode: ShuffleMode,
        value: &[Operand],
        lane: Operand,
        clamp: Operand,
        mask: Operand,
    ) -> Value {
        let mut moved = Vec::new();
        for &part in value {
            let mut words = self.code.words(part);
            for word in &mut words {
                let op = WarpOp::Shuffle {
                    mode,
                    word: *word,
                    lane,
                    clamp,
                };
                *word = self.code.value(Op::Warp { op, mask }, Scalar::U32);
            }
            moved.push(
                self.code
                    .join_words(&mut words.into_iter(), self.code.symbols.scalar(part)),
            );
        }
        moved
    }
}
