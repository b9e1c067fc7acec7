//! Collects the instructions of one entry.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wr_abi::{Arch, Dim3, Line, PtxVersion, Scalar};

use super::{
    names::Names,
    registers::share_slots,
    statement::{Decoded, Operand, Refusal},
};
use crate::program::{Instr, Kernel, Op, Register, SINK, Source};

pub struct Builder<'a, 'm> {
    pub names: Names<'a, 'm>,
    pub version: PtxVersion,
    /// The guard of the statement that is being decoded.
    pub guard: Option<(Register, bool)>,
    /// From a `wr.lanes` note, for the next instruction: before PTX 6.0 that has no member mask.
    pub noted_mask: Option<Operand<'a>>,
    /// From a `wr.half` note, for the next atomic: the address of the half that it is meant for.
    pub noted_half: Option<Operand<'a>>,
    pub collectives: Vec<String>,
    /// The name of the module's fault handler, and those of its parameters.
    pub handler: Option<(&'a str, Vec<&'a str>)>,
    code: Vec<Instr>,
    line: Line,
    labels: FxHashMap<&'a str, usize>,
    /// The index of each branch, and its label, which may come later.
    branches: Vec<(usize, &'a str)>,
}

impl<'a, 'm> Builder<'a, 'm> {
    pub fn new(names: Names<'a, 'm>, version: PtxVersion) -> Self {
        Self {
            names,
            version,
            guard: None,
            noted_mask: None,
            noted_half: None,
            collectives: Vec::new(),
            handler: None,
            code: Vec::new(),
            line: Line::default(),
            labels: FxHashMap::default(),
            branches: Vec::new(),
        }
    }

    /// Line 0 is what LLVM gives code merged from several lines; the last one is the best guess.
    pub fn move_to_line(&mut self, file: u64, line: u64) {
        if line != 0 {
            self.line = Line {
                file: file.wrapping_sub(1) as u8,
                number: line as u32,
            };
        }
    }

    pub fn place_label(&mut self, label: &'a str) {
        self.labels.insert(label, self.code.len());
    }

    pub fn declare_handler(&mut self, name: &'a str, params: Vec<&'a str>) {
        for param in &params {
            self.names.declare_registers(param, None);
        }
        self.handler = Some((name, params));
    }

    /// Ends the entry's own code.
    pub fn start_handler(&mut self) {
        self.guard = None;
        self.code.push(self.instr(Op::Exit));
        if let Some((name, _)) = self.handler {
            self.place_label(name);
        }
    }

    pub fn emit_branch(&mut self, label: &'a str) -> Decoded {
        self.branches.push((self.code.len(), label));
        // `finish` fills in the target.
        self.emit(Op::Branch(0), &[], &[])
    }

    /// Adds an instruction. Each source comes with the type that it is read as.
    pub fn emit(
        &mut self,
        op: Op,
        results: &[Operand<'a>],
        sources: &[(&Operand<'a>, Scalar)],
    ) -> Decoded {
        let mut instr = self.instr(op);
        for result in results {
            let Operand::Name(name) = result else {
                return Err(Refusal::Unknown);
            };
            instr.results.push(self.register(name)?);
        }
        for &(operand, ty) in sources {
            instr.sources.push(self.source(operand, ty)?);
        }
        self.code.push(instr);
        Ok(())
    }

    fn instr(&self, op: Op) -> Instr {
        Instr {
            op,
            guard: self.guard,
            results: SmallVec::new(),
            sources: SmallVec::new(),
            line: self.line,
        }
    }

    fn register(&mut self, name: &'a str) -> Decoded<Register> {
        self.names.register(name).map_err(Refusal::Named)
    }

    fn source(&mut self, operand: &Operand<'a>, ty: Scalar) -> Decoded<Source> {
        Ok(match *operand {
            Operand::Number(bits) if ty == Scalar::Bool => Source::Constant((bits != 0).into()),
            Operand::Number(bits) => Source::Constant(ty.wrap(bits.into())),
            Operand::Name(name) => match self.names.address(name) {
                Some(address) => Source::Constant(ty.wrap(address.into())),
                None => Source::Register(self.register(name)?, ty.wrap(-1)),
            },
            _ => return Err(Refusal::Unknown),
        })
    }

    pub fn finish(
        mut self,
        name: &str,
        arch: Arch,
        required_block: Option<Dim3>,
        cluster: u32,
    ) -> Result<Kernel, String> {
        self.guard = None;
        self.code.push(self.instr(Op::Exit));
        for (position, label) in self.branches {
            let Some(&target) = self.labels.get(label) else {
                return Err(format!("there is no label `{label}`"));
            };
            self.code[position].op = Op::Branch(target);
        }
        let registers = self.names.register_count();
        drop_padding_words(&mut self.code, registers);
        let registers = share_slots(&mut self.code, registers);
        Ok(Kernel {
            name: name.to_owned(),
            arch,
            required_block,
            cluster,
            variables: self.names.variables,
            registers,
            code: self.code,
            collectives: self.collectives,
        })
    }
}

/// LLVM rounds a load of three words up to four. The program never asked for the fourth, so it is
/// neither a race nor out of bounds.
fn drop_padding_words(code: &mut [Instr], registers: usize) {
    let mut is_read = vec![false; registers];
    for source in code.iter().flat_map(|instr| &instr.sources) {
        if let &Source::Register(register, _) = source {
            is_read[register as usize] = true;
        }
    }
    for instr in code {
        if !matches!(instr.op, Op::Load(_)) || instr.results.len() == 1 {
            continue;
        }
        for result in &mut instr.results {
            if !is_read[*result as usize] {
                *result = SINK;
            }
        }
    }
}
