//! The state of one function's text. The other files of this module add what goes into it.

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
};

use itertools::Itertools;
use la_arena::ArenaMap;
use rustc_hash::FxHashMap;
use wr_grammar::Span;

use super::{
    module::{COMPILE_UNIT, FIRST_FILE, Module},
    value::{Block, Name, Type, Value},
};
use crate::ir::{Class, Kernel, Label, Local, Operand, RegionId, Scopes, Site};

/// A way into a join, with the value that it gives each variable.
pub struct Edge {
    pub from: Block,
    pub values: BTreeMap<Local, Value>,
}

pub struct Function<'m, 'a> {
    pub module: &'m mut Module<'a>,
    pub kernel: &'m Kernel,
    pub scopes: Scopes,
    pub site: Site,
    /// For each open `Block` of the IR: the basic block after it, and the edges to that so far.
    pub open_labels: FxHashMap<Label, (Block, Vec<Edge>)>,
    pub addresses: ArenaMap<RegionId, Value>,
    /// The condition of each vote so far, by its result.
    pub votes: FxHashMap<Operand, Operand>,
    /// The block that is being written.
    pub block: Block,
    locals: ArenaMap<Local, Value>,
    /// The variables that have been assigned since the last edge.
    assigned: BTreeMap<Local, Value>,
    allocas: String,
    body: String,
    name_count: u32,
    subprogram: usize,
    locations: FxHashMap<Span, usize>,
}

impl<'m, 'a> Function<'m, 'a> {
    const ENTRY: Block = Block(0);

    pub fn new(module: &'m mut Module<'a>, kernel: &'m Kernel) -> Self {
        let name = &kernel.entry.name;
        let line = module.source.position(kernel.span).0.number;
        let subprogram = module.add_metadata(format!(
            "distinct !DISubprogram(name: \"{name}\", file: !{FIRST_FILE}, line: {line}, scopeLine: {line}, \
             type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, unit: !{COMPILE_UNIT})"
        ));
        Self {
            module,
            kernel,
            scopes: Scopes::of(&kernel.body),
            site: kernel.span.into(),
            open_labels: FxHashMap::default(),
            block: Self::ENTRY,
            assigned: BTreeMap::new(),
            addresses: ArenaMap::default(),
            votes: FxHashMap::default(),
            locals: ArenaMap::default(),
            allocas: String::new(),
            body: String::new(),
            name_count: Self::ENTRY.0,
            subprogram,
            locations: FxHashMap::default(),
        }
    }

    pub fn finish(self, params: &str, attributes: &str) -> String {
        let Self {
            allocas,
            body,
            subprogram,
            ..
        } = self;
        let name = &self.kernel.entry.name;
        format!(
            "define ptx_kernel void @{name}({params}) {attributes} !dbg !{subprogram} {{\nb0:\n{allocas}{body}}}\n\n"
        )
    }

    pub fn new_block(&mut self) -> Block {
        self.name_count += 1;
        Block(self.name_count)
    }

    pub fn new_register(&mut self, ty: Type) -> Value {
        self.name_count += 1;
        Value {
            ty,
            name: Name::Register(self.name_count),
        }
    }

    pub fn start_block(&mut self, block: Block) {
        self.block = block;
        _ = writeln!(self.body, "b{}:", block.0);
    }

    /// Ends the block with a jump.
    pub fn leave_for(&mut self, to: Block) -> Edge {
        self.effect(format_args!("br label {to}"));
        Edge {
            from: self.block,
            values: std::mem::take(&mut self.assigned),
        }
    }

    pub fn branch(&mut self, condition: &Value, then: Block, otherwise: Block) {
        self.effect(format_args!(
            "br {condition}, label {then}, label {otherwise}"
        ));
    }

    /// Writes an instruction that has no result.
    pub fn effect(&mut self, instruction: impl Display) {
        let location = self.location();
        _ = writeln!(self.body, "  {instruction}, !dbg !{location}");
    }

    fn location(&mut self) -> usize {
        let span = self.site.span;
        *self.locations.entry(span).or_insert_with(|| {
            let (line, column) = self.module.source.position(span);
            let file = FIRST_FILE + usize::from(line.file);
            let column = column.min(u16::MAX.into());
            let scope = format!(
                "!DILexicalBlockFile(scope: !{}, file: !{file}, discriminator: 0)",
                self.subprogram
            );
            self.module.add_metadata(format!(
                "!DILocation(line: {}, column: {column}, scope: {scope})",
                line.number
            ))
        })
    }

    /// Writes an instruction, whose result means nothing if its type is `void`.
    pub fn value(&mut self, ty: Type, instruction: impl Display) -> Value {
        if ty == Type::Void {
            self.effect(instruction);
            return Value::undefined(ty);
        }
        let register = self.new_register(ty);
        self.effect(format_args!("{} = {instruction}", register.name));
        register
    }

    /// Calls `llvm.<name>`.
    pub fn intrinsic(&mut self, ty: Type, name: &str, args: &[Value]) -> Value {
        let call = self.call_of(ty, &format!("llvm.{name}"), args);
        self.value(ty, format_args!("call {call}"))
    }

    /// Declares a function, and gives the text of a call from its type on.
    pub fn call_of(&mut self, ty: Type, name: &str, args: &[Value]) -> String {
        let types = args.iter().map(|arg| arg.ty).format(", ");
        self.module
            .declarations
            .insert(format!("declare {ty} @{name}({types})"));
        format!("{ty} @{name}({})", args.iter().format(", "))
    }

    /// Reserves memory on the stack, and gives its address.
    pub fn alloca(&mut self, layout: impl Display) -> Value {
        let address = self.new_register(Type::Pointer);
        _ = writeln!(self.allocas, "  {} = alloca {layout}", address.name);
        address
    }

    pub fn operand(&self, operand: Operand) -> Value {
        match operand {
            Operand::Const(scalar, bits) => Value::constant(scalar, bits),
            // Arithmetic on `undef` can give poison, which a guard that is false would not hide.
            Operand::Unused(Class::Scalar(scalar)) => Value::constant(scalar, 0),
            Operand::Unused(Class::Pointer) => Value::undefined(Type::Pointer),
            Operand::Local(local) => self.locals[local].clone(),
        }
    }

    pub fn assign(&mut self, local: Local, value: Value) {
        if self.scopes.is_value(local) {
            self.define(local, value);
        } else {
            self.assigned.insert(local, value);
        }
    }

    pub fn define(&mut self, local: Local, value: Value) {
        self.locals.insert(local, value);
    }
}
