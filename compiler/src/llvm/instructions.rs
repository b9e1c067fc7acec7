//! Sends each instruction to the code that writes it.

use itertools::Itertools;
use wr_abi::Scalar;

use super::{
    function::Function,
    value::{BOOL, I32, Type, Value},
};
use crate::ir::{AtomicOp, Instr, Op, Operand, WarpOp};

impl Function<'_, '_> {
    /// Writes an instruction, and gives its results.
    pub fn instr(&mut self, instr: &Instr) -> Vec<Value> {
        let symbols = &self.kernel.symbols;
        let result = match instr.op {
            Op::Copy(value) => self.operand(value),
            Op::Unary { op, value } => self.unary(op, value, symbols.class(instr.results[0])),
            Op::Binary { op, left, right } => self.binary(op, left, right),
            Op::Math { function, ref args } => {
                let values = self.operands(args);
                self.math(function, symbols.scalar(args[0]), &values)
            }
            Op::Select {
                condition,
                then,
                otherwise,
            } => {
                let on_condition = |arm| self.votes.get(arm) == Some(&condition);
                let follows_vote = [&then, &otherwise].into_iter().any(on_condition);
                let [mut condition, then, otherwise] =
                    [condition, then, otherwise].map(|operand| self.operand(operand));
                // The vote has the condition in a predicate. LLVM would work it out again as a mask.
                if follows_vote {
                    condition = self.opaque(&condition);
                }
                self.select(&condition, &then, &otherwise)
            }
            Op::PackHalves { low, high } => {
                let element = if symbols.scalar(low) == Scalar::F16 {
                    &Type::Half
                } else {
                    &Type::BFloat
                };
                let halves = self.operands(&[low, high]);
                let pair = self.vector(element, &halves);
                let word = self.convert("bitcast", &pair, I32);
                // LLVM would round a half by itself if it had another use.
                self.opaque(&word)
            }
            Op::NextTrip { counter, step } => {
                let [counter, step] = [counter, step].map(|operand| self.operand(operand));
                self.operate("add", &counter, &step.name)
            }
            Op::Id(id) => self.id(id),
            Op::Param { index, part } => self.param(index, part),

            Op::Address(region) => self.addresses[region].clone(),
            Op::Offset { pointer, bytes } => {
                let pointer = self.operand(pointer);
                self.offset(&pointer, bytes)
            }
            Op::Element(element) => {
                let [start, index] =
                    [element.view.start, element.index].map(|operand| self.operand(operand));
                self.element(&start, &index, element.stride)
            }
            Op::Load { pointer } => {
                let pointer = self.operand(pointer);
                match instr.results[..] {
                    [result] => self.load(&pointer, Type::of(symbols.class(result))),
                    _ => return self.load_words(&pointer, instr.results.len()),
                }
            }
            Op::Atomic {
                op,
                pointer,
                ref values,
            } => {
                let pointer = self.operand(pointer);
                let values = self.operands(values);
                let ty = symbols.scalar(instr.results[0]);
                if op == AtomicOp::Swap && !self.scopes.is_read(instr.results[0]) {
                    self.atomic_store(ty, &pointer, &values[0]);
                    return Vec::new();
                }
                self.atomic(op, ty, &pointer, &values)
            }
            Op::Warp { op, mask } => {
                if let WarpOp::Vote { condition } = op {
                    self.votes.insert(instr.results[0].into(), condition);
                }
                self.warp(op, mask)
            }
            Op::BlockAny { condition } => {
                let condition = self.operand(condition);
                self.barrier(BOOL, "red.or", Some(condition))
            }
            ref op => {
                self.instr_without_result(op);
                return Vec::new();
            }
        };
        vec![result]
    }

    fn instr_without_result(&mut self, op: &Op) {
        match *op {
            Op::Store {
                pointer,
                ref values,
            } => {
                let pointer = self.operand(pointer);
                let value = match &self.operands(values)[..] {
                    [only] => only.clone(),
                    words => self.vector(&I32, words),
                };
                self.store(&pointer, &value);
            }
            Op::Fence => self.effect(r#"fence syncscope("device") acq_rel"#),
            Op::CopyAsync { to, from } => self.copy_async(to, from),
            Op::AtomicAddAll {
                pointer,
                ref values,
            } => self.atomic_add_all(pointer, values),
            Op::Prefetch { pointer } => self.prefetch(pointer),
            Op::AwaitCopies => self.await_copies(),
            Op::ClusterStore {
                pointer,
                block,
                word,
            } => self.cluster_store(pointer, block, word),
            Op::ClusterBarrier { orders_memory } => self.cluster_barrier(orders_memory),
            Op::Print { format, arguments } => {
                let args = self.operands(&[format, arguments]);
                let call = self.call_of(I32, "vprintf", &args);
                self.value(I32, format_args!("call {call}"));
            }
            Op::CheckAll { ok, ref checks } => self.check_all(ok, checks),
            Op::Announce { collective, who } => self.announce(collective, who),
            Op::Barrier => _ = self.barrier(Type::Void, "sync", None),
            Op::KeepRolled => {}
            Op::Rejoin => self.marker("", &[]),
            Op::Pin { word } => {
                let word = self.operand(word);
                self.marker("", &[word]);
            }
            _ => unreachable!("an earlier stage replaces {op:?}"),
        }
    }

    pub fn operands(&self, operands: &[Operand]) -> Vec<Value> {
        operands
            .iter()
            .map(|&operand| self.operand(operand))
            .collect_vec()
    }
}
