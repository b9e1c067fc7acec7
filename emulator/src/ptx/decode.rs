//! Decodes the statements for memory, control and the warp, and the compiler's notes.

use std::slice;

use wr_abi::{
    PtxVersion,
    Scalar::{self, Bool, U32, U64},
};

use super::{
    builder::Builder,
    frame::is_frame_pointer,
    statement::{Decoded, Modifiers, Operand, Refusal, Statement, require},
};
use crate::{
    compute::Combine,
    program::{Op, Space, Transfer, WarpOp},
};

impl<'a> Builder<'a, '_> {
    pub fn decode(&mut self, statement: &Statement<'a>) -> Result<(), String> {
        self.guard = match statement.guard {
            Some((name, value)) => Some((self.names.register(name)?, value)),
            None => None,
        };
        let (name, mut modifiers) = Modifiers::split(statement.opcode);
        let decoded = self.instruction(name, &mut modifiers, &statement.operands);
        match decoded {
            Ok(()) if modifiers.are_all_taken() => Ok(()),
            Err(Refusal::Named(problem)) => Err(problem),
            _ => Err(format!(
                "the emulator does not run `{}` with {} operands",
                statement.opcode,
                statement.operands.len()
            )),
        }
    }

    fn instruction(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand<'a>],
    ) -> Decoded {
        match (name, operands) {
            ("st", [Operand::Address(slot), value])
                if self.is_call_parameter(slot) && modifiers.take("param") =>
            {
                self.arithmetic("mov", modifiers, &slot[0], slice::from_ref(value))
            }
            ("ld", [result, Operand::Address(slot)])
                if self.is_call_parameter(slot) && modifiers.take("param") =>
            {
                self.arithmetic("mov", modifiers, result, slot)
            }
            // This takes the load for the whole of a fence, though it releases nothing.
            ("ld", [results, address]) if modifiers.replace("acquire", "relaxed") => {
                self.load(modifiers, results, address)?;
                self.emit(Op::Fence, &[], &[])
            }
            ("ld", [results, address]) => self.load(modifiers, results, address),
            ("st", [address, values]) => self.store(modifiers, address, values),
            ("atom", [result, address, values @ ..]) => {
                self.atomic(modifiers, result, address, values)
            }
            ("red", [address, values @ Operand::List(_)]) => {
                self.vector_addition(modifiers, address, values)
            }
            ("red", [address, values @ ..]) => {
                self.atomic(modifiers, &Operand::Name("_"), address, values)
            }
            ("add", [result, base, Operand::Number(offset)]) => {
                let sources = [self.base_address(base, *offset), Operand::Number(*offset)];
                self.arithmetic(name, modifiers, result, &sources)
            }
            ("call", _) => self.call(modifiers, operands),
            ("bra", &[Operand::Name(label)]) => {
                modifiers.take("uni");
                self.emit_branch(label)
            }
            ("ret" | "exit", []) => self.emit(Op::Exit, &[], &[]),
            ("trap", []) => self.emit(Op::Fail, &[], &[]),
            ("fence", []) => {
                require(modifiers.take_one_of(&["acq_rel", "sc"]).is_some())?;
                require(modifiers.take("gpu"))?;
                self.emit(Op::Fence, &[], &[])
            }
            ("membar", []) if modifiers.take("gl") => self.emit(Op::Fence, &[], &[]),
            // Only the fault handler has this, to order its writes for the host.
            ("membar", []) if modifiers.take("sys") => Ok(()),
            // An event for a profiler.
            ("pmevent", [Operand::Number(_)]) if modifiers.take("mask") => Ok(()),
            ("barrier", []) if modifiers.take("cluster") => self.cluster_barrier(modifiers),
            ("mapa", [result, address, rank]) if modifiers.take("shared::cluster") => {
                let sources = [(address, modifiers.take_type()?), (rank, U32)];
                self.emit(Op::MapAddress, slice::from_ref(result), &sources)
            }
            ("cp", _) if modifiers.take("async") => self.copy(modifiers, operands),
            ("prefetch", [Operand::Address(_)]) => {
                require(modifiers.take("global") && modifiers.take("L2"))
            }
            ("wr", _) => self.note(modifiers, operands),
            ("bar", _) if !modifiers.take("warp") => self.barrier(modifiers, operands),
            ("bar" | "membar" | "shfl" | "vote" | "match" | "redux", _) => {
                self.warp(name, modifiers, operands)
            }
            (_, [result, sources @ ..]) => self.arithmetic(name, modifiers, result, sources),
            _ => Err(Refusal::Unknown),
        }
    }

    /// The parameters of a call are kept as registers.
    fn is_call_parameter(&self, address: &[Operand]) -> bool {
        matches!(address, [Operand::Name(name)] if self.names.is_single_register(name))
    }

    fn call(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        modifiers.take("uni");
        match operands {
            [
                Operand::List(_),
                Operand::Name("vprintf"),
                Operand::List(args),
            ] => {
                let [format, values] = &args[..] else {
                    return Err(Refusal::Unknown);
                };
                self.emit(Op::Print, &[], &[(format, U64), (values, U64)])
            }
            [Operand::Name("__assertfail"), Operand::List(_)] => self.emit(Op::Fail, &[], &[]),
            [Operand::Name(callee), Operand::List(args)] => self.call_handler(callee, args),
            _ => Err(Refusal::Unknown),
        }
    }

    fn call_handler(&mut self, callee: &'a str, args: &[Operand<'a>]) -> Decoded {
        let (name, params) = self.handler.clone().ok_or(Refusal::Unknown)?;
        require(name == callee && params.len() == args.len())?;
        for (param, arg) in params.into_iter().zip(args) {
            let (name, mut modifiers) = Modifiers::split("mov.b64");
            self.arithmetic(
                name,
                &mut modifiers,
                &Operand::Name(param),
                slice::from_ref(arg),
            )?;
        }
        self.emit_branch(name)
    }

    /// A comment that starts with `wr.`.
    fn note(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        use Operand::{Name, Number};
        match *operands {
            [ref mask] if modifiers.take("lanes") => {
                self.noted_mask = Some(mask.clone());
                Ok(())
            }
            [ref address] if modifiers.take("half") => {
                self.noted_half = Some(address.clone());
                Ok(())
            }
            // `frame` has read these already.
            [Name(_), Number(_)] if modifiers.take("local") => Ok(()),
            [Name(array), Number(offset), Number(size)] if modifiers.take("shared") => self
                .names
                .describe_shared(array, offset, size)
                .map_err(Refusal::Named),
            [Name(collective), Number(file), Number(line), ref members] => {
                let name = self.collectives.len();
                let op = if modifiers.take("block") {
                    let is_sync = collective == "sync_block";
                    Op::Announce { name, is_sync }
                } else {
                    require(modifiers.take("warp"))?;
                    Op::Warp(WarpOp::Announce(name))
                };
                self.move_to_line(file, line);
                self.collectives.push(collective.to_owned());
                self.emit(op, &[], &[(members, U32)])
            }
            _ => Err(Refusal::Unknown),
        }
    }

    /// Replaces the frame pointer by the address of the variable that `offset` leads to.
    fn base_address(&self, base: &Operand<'a>, offset: u64) -> Operand<'a> {
        if is_frame_pointer(base)
            && let Some(address) = self.names.frame_address(offset)
        {
            return Operand::Number(address);
        }
        base.clone()
    }

    fn base_and_offset(&self, address: &Operand<'a>) -> Decoded<(Operand<'a>, i64)> {
        let Operand::Address(parts) = address else {
            return Err(Refusal::Unknown);
        };
        let offset = match parts.get(1) {
            Some(&Operand::Number(offset)) => offset,
            _ => 0,
        };
        Ok((self.base_address(&parts[0], offset), offset as i64))
    }

    /// How an instruction accesses memory, and its base address.
    fn transfer(
        &self,
        modifiers: &mut Modifiers,
        address: &Operand<'a>,
    ) -> Decoded<(Transfer, Operand<'a>)> {
        let (base, offset) = self.base_and_offset(address)?;
        let reaches_cluster = modifiers.take("shared::cluster");
        let space = if reaches_cluster {
            Some(Space::Shared)
        } else {
            modifiers.take_parsed()
        };
        // Each scope that wrc uses spans all threads that can reach the memory.
        if space != Some(Space::Shared) || !modifiers.take("cluster") {
            modifiers.take_one_of(&["gpu", "sys"]);
        }
        let transfer = Transfer {
            space,
            ty: modifiers.take_type()?,
            offset,
            atomic: modifiers.take_one_of(&["relaxed", "volatile"]).is_some(),
            read_only: modifiers.take("nc"),
            reaches_cluster,
        };
        Ok((transfer, base))
    }

    fn load(
        &mut self,
        modifiers: &mut Modifiers,
        results: &Operand<'a>,
        address: &Operand<'a>,
    ) -> Decoded {
        let (transfer, base) = self.transfer(modifiers, address)?;
        let results = vector_elements(modifiers, results)?;
        self.emit(Op::Load(transfer), results, &[(&base, U64)])
    }

    fn store(
        &mut self,
        modifiers: &mut Modifiers,
        address: &Operand<'a>,
        values: &Operand<'a>,
    ) -> Decoded {
        let (transfer, base) = self.transfer(modifiers, address)?;
        let values = vector_elements(modifiers, values)?;
        let sources = address_and_values(&base, values, transfer.ty);
        self.emit(Op::Store(transfer), &[], &sources)
    }

    fn atomic(
        &mut self,
        modifiers: &mut Modifiers,
        result: &Operand<'a>,
        address: &Operand<'a>,
        values: &[Operand<'a>],
    ) -> Decoded {
        let (mut transfer, base) = self.transfer(modifiers, address)?;
        transfer.atomic = true;
        let combine = modifiers.take_parsed().ok_or(Refusal::Unknown)?;
        require(values.len() == if combine == Combine::Cas { 2 } else { 1 })?;
        require(combine == Combine::Add || !transfer.ty.is_float())?;
        require(modifiers.take("noftz") == transfer.ty.is_half())?;
        let noted_half = self.noted_half.take();
        let mut sources = address_and_values(&base, values, transfer.ty);
        let op = match &noted_half {
            Some(half) => {
                require(combine == Combine::Cas && transfer.ty == U32)?;
                sources.push((half, U64));
                Op::WordCas(transfer)
            }
            None => Op::Atomic(transfer, combine),
        };
        self.emit(op, slice::from_ref(result), &sources)
    }

    fn vector_addition(
        &mut self,
        modifiers: &mut Modifiers,
        address: &Operand<'a>,
        values: &Operand<'a>,
    ) -> Decoded {
        let (mut transfer, base) = self.transfer(modifiers, address)?;
        transfer.atomic = true;
        require(transfer.space == Some(Space::Global) && transfer.ty.is_float())?;
        require(modifiers.take("add") && modifiers.take("noftz") == transfer.ty.is_half())?;
        let values = vector_elements(modifiers, values)?;
        let sources = address_and_values(&base, values, transfer.ty);
        self.emit(Op::AddAll(transfer), &[], &sources)
    }

    fn cluster_barrier(&mut self, modifiers: &mut Modifiers) -> Decoded {
        modifiers.take("aligned");
        let (op, states_order) = if modifiers.take("wait") {
            (Op::ClusterWait, modifiers.take("acquire"))
        } else {
            require(modifiers.take("arrive"))?;
            let is_relaxed = modifiers.take("relaxed");
            let op = Op::ClusterArrive {
                releases: !is_relaxed,
            };
            (op, is_relaxed || modifiers.take("release"))
        };
        if states_order && self.version < PtxVersion(80) {
            return Err(Refusal::Named(
                "a cluster's barrier may state its order only from PTX 8.0 on; without one, it \
                 releases and acquires"
                    .to_owned(),
            ));
        }
        self.emit(op, &[], &[])
    }

    fn copy(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        match operands {
            [] if modifiers.take("wait_all") => self.emit(Op::FinishCopies, &[], &[]),
            [to, from, Operand::Number(16)] => {
                require(
                    ["cg", "shared", "global"]
                        .iter()
                        .all(|word| modifiers.take(word)),
                )?;
                let (to, to_offset) = self.base_and_offset(to)?;
                let (from, from_offset) = self.base_and_offset(from)?;
                let op = Op::StartCopy([to_offset, from_offset]);
                self.emit(op, &[], &[(&to, U64), (&from, U64)])
            }
            _ => Err(Refusal::Unknown),
        }
    }

    fn barrier(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        match operands {
            [Operand::Number(0)] if modifiers.take("sync") => {
                self.emit(Op::Barrier(None), &[], &[])
            }
            [result, Operand::Number(0), predicate] if modifiers.take("red") => {
                modifiers.take_type()?;
                let reduction = modifiers.take_parsed().ok_or(Refusal::Unknown)?;
                let op = Op::Barrier(Some(reduction));
                self.emit(op, slice::from_ref(result), &[(predicate, Bool)])
            }
            _ => Err(Refusal::Unknown),
        }
    }

    fn warp(&mut self, name: &str, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        let noted_mask = self.noted_mask.take();
        let (mask, operands) = match &noted_mask {
            Some(mask) => (mask, operands),
            None => {
                require(modifiers.take("sync"))?;
                operands.split_last().ok_or(Refusal::Unknown)?
            }
        };
        let ty = modifiers.take_type().unwrap_or(U32);
        let (op, input_types): (_, &[_]) = match name {
            "shfl" => {
                let mode = modifiers.take_parsed().ok_or(Refusal::Unknown)?;
                (WarpOp::Shuffle(mode), &[U32, U32, U32])
            }
            "vote" if modifiers.take("ballot") => (WarpOp::Ballot, &[Bool]),
            "vote" if modifiers.take("any") => (WarpOp::Any, &[Bool]),
            "match" if modifiers.take("any") => (WarpOp::Match(ty), &[ty]),
            "redux" if ty.is_integer() => {
                let combine = modifiers.take_parsed().ok_or(Refusal::Unknown)?;
                (WarpOp::Redux(combine, ty), &[ty])
            }
            "bar" => (WarpOp::Sync, &[]),
            "membar" if modifiers.take("cta") => (WarpOp::Sync, &[]),
            _ => return Err(Refusal::Unknown),
        };
        require(operands.len() >= input_types.len())?;
        let (results, inputs) = operands.split_at(operands.len() - input_types.len());
        require(match op {
            WarpOp::Sync => results.is_empty(),
            // A second result says whether the source lane was in range.
            WarpOp::Shuffle(_) => matches!(results.len(), 1 | 2),
            _ => results.len() == 1,
        })?;
        let mut sources: Vec<_> = inputs.iter().zip(input_types.iter().copied()).collect();
        sources.push((mask, U32));
        self.emit(Op::Warp(op), results, &sources)
    }
}

/// The registers of a load or store, which must be as many as its vector modifier says.
fn vector_elements<'o, 'a>(
    modifiers: &mut Modifiers,
    operand: &'o Operand<'a>,
) -> Decoded<&'o [Operand<'a>]> {
    let elements = match operand {
        Operand::List(elements) => elements,
        single => slice::from_ref(single),
    };
    let vector = modifiers.take_one_of(&["v2", "v4", "v8"]);
    require(elements.len() == vector.map_or(1, |index| [2, 4, 8][index]))?;
    Ok(elements)
}

fn address_and_values<'o, 'a>(
    base: &'o Operand<'a>,
    values: &'o [Operand<'a>],
    ty: Scalar,
) -> Vec<(&'o Operand<'a>, Scalar)> {
    let mut sources = vec![(base, U64)];
    sources.extend(values.iter().map(|value| (value, ty)));
    sources
}
