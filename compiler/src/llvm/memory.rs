//! Parameters, declared memory, and accesses.

use itertools::Itertools;
use wr_abi::{ParamKind, Scalar};

use super::{
    function::Function,
    value::{BOOL, I8, I16, I32, I64, Type, Value},
};
use crate::ir::{AtomicOp, Kernel, RegionId, Space};

/// More shared memory than this must be dynamic.
const MAX_STATIC_SHARED: u64 = 48 << 10;
pub const GLOBAL_SPACE: u32 = 1;
pub const SHARED_SPACE: u32 = 3;
pub const FAULT_RECORD: &str = "%fault_record";
const RELAXED: &str = r#"syncscope("device") monotonic"#;
const ACQUIRING: &str = r#"syncscope("device") acquire"#;

/// The size of the kernel's shared arrays, if that makes them all dynamic.
pub fn dynamic_shared_bytes(kernel: &Kernel) -> Option<u64> {
    let arrays = kernel
        .symbols
        .regions
        .values()
        .filter(|region| region.space == Space::Shared);
    // ptxas picks the order of static arrays, so any of them may be padded.
    let at_worst: u64 = arrays.map(|array| array.size.next_multiple_of(16)).sum();
    (at_worst > MAX_STATIC_SHARED).then(|| kernel.symbols.shared_layout().1)
}

/// The generic address of a global that lies in an address space.
pub fn generic_address(symbol: &str, space: u32) -> Value {
    Value::symbol(
        Type::Pointer,
        format_args!(r#"addrspacecast (ptr addrspace({space}) @"{symbol}" to ptr)"#),
    )
}

/// How both `atomicrmw` and the `redux` intrinsics spell an integer operation.
pub fn combining_name(op: AtomicOp, ty: Scalar) -> String {
    let is_unsigned = matches!(op, AtomicOp::Min | AtomicOp::Max) && !ty.is_signed();
    format!("{}{op}", if is_unsigned { "u" } else { "" })
}

impl Function<'_, '_> {
    pub fn params(&self) -> String {
        let params = self
            .kernel
            .entry
            .params
            .iter()
            .enumerate()
            .map(|(index, param)| {
                let align = param.ty.align();
                // A `&mut` is never `noalias`, because other threads write through it too.
                let access = if param.kind.is_mutable() {
                    ""
                } else {
                    "noalias readonly "
                };
                let pointer = format!("ptr {access}align {align} %p{index}");
                match (param.kind, &param.ty) {
                    (ParamKind::Value, &wr_abi::Type::Scalar(scalar)) => {
                        format!("{} %p{index}", Type::of(scalar).in_memory())
                    }
                    (ParamKind::Value, ty) => {
                        format!("ptr byval([{} x i8]) align {align} %p{index}", ty.size())
                    }
                    (kind, _) if kind.is_slice() => format!("{pointer}, i64 %p{index}.len"),
                    (ParamKind::Extent, _) => format!("i64 %p{index}"),
                    _ => {
                        let axes = 0..param.axes.len();
                        let strides = axes.map(|axis| format!("i64 %p{index}.stride{axis}"));
                        [pointer].into_iter().chain(strides).join(", ")
                    }
                }
            });
        params
            .chain([format!("ptr align 8 {FAULT_RECORD}")])
            .join(", ")
    }

    pub fn param(&mut self, index: usize, part: usize) -> Value {
        let param = &self.kernel.entry.params[index];
        let name = format!("%p{index}");
        match (param.kind, &param.ty) {
            (ParamKind::Value, &wr_abi::Type::Scalar(scalar)) => {
                let ty = Type::of(scalar);
                self.loaded(Value::symbol(ty.in_memory(), name), ty)
            }
            (ParamKind::Value, ty) => {
                let field = ty.fields()[part];
                let pointer = self.offset(&Value::symbol(Type::Pointer, name), field.offset);
                self.load(&pointer, Type::of(field.scalar))
            }
            (ParamKind::Extent, _) => Value::symbol(I64, name),
            _ if part == 0 => Value::symbol(Type::Pointer, name),
            (kind, _) if kind.is_tensor() => {
                Value::symbol(I64, format_args!("{name}.stride{}", part - 1))
            }
            _ => Value::symbol(I64, format_args!("{name}.len")),
        }
    }

    /// `$` keeps these apart from every kernel's name. The emulator shows the middle part.
    fn symbol(&self, id: RegionId) -> String {
        format!(
            "{}${}${}",
            self.kernel.entry.name,
            self.kernel.symbols.regions[id].name,
            id.into_raw()
        )
    }

    pub fn declare_regions(&mut self) {
        let symbols = &self.kernel.symbols;
        for id in self.kernel.used_regions() {
            let region = &symbols.regions[id];
            let address = match &region.space {
                Space::Stack => self.alloca(format_args!(
                    "[{} x i8], align {}",
                    region.size.max(1),
                    region.align
                )),
                Space::Table(contents) => {
                    self.declare_table(&self.symbol(id), contents, region.align)
                }
                Space::Shared | Space::Scratch => continue,
            };
            self.addresses.insert(id, address);
        }
        let is_dynamic = dynamic_shared_bytes(self.kernel).is_some();
        for (id, offset) in symbols.shared_layout().0 {
            self.declare_shared(id, is_dynamic.then_some(offset));
        }
    }

    pub fn declare_table(&mut self, symbol: &str, contents: &[u8], align: u64) -> Value {
        let escaped = contents
            .iter()
            .format_with("", |byte, write| write(&format_args!("\\{byte:02X}")));
        self.module.declarations.insert(format!(
            r#"@"{symbol}" = internal addrspace({GLOBAL_SPACE}) constant [{} x i8] c"{escaped}", align {align}"#,
            contents.len()
        ));
        generic_address(symbol, GLOBAL_SPACE)
    }

    fn declare_shared(&mut self, id: RegionId, dynamic_offset: Option<u64>) {
        let symbols = &self.kernel.symbols;
        let array = &symbols.regions[id];
        let symbol = self.symbol(id);
        let definition = match dynamic_offset {
            // All dynamic arrays start at one address. A symbol each lets the emulator tell them
            // apart.
            Some(_) => format!("external addrspace({SHARED_SPACE}) global [0 x i8], align 16"),
            // The array is defined only after the optimiser. That would otherwise fold a read of an
            // unwritten array, which hides a mistake, and move a load out of its guard, which makes
            // a race.
            None => format!(
                "extern_weak addrspace({SHARED_SPACE}) global [{} x i8], align {}",
                array.size.max(1),
                array.align
            ),
        };
        self.module
            .declarations
            .insert(format!(r#"@"{symbol}" = {definition}"#));
        let offset = dynamic_offset.unwrap_or(0);
        let address = self.offset(&generic_address(&symbol, SHARED_SPACE), offset);
        self.addresses.insert(id, address);
        // This tells the emulator which arrays are the source's own, and where each lies in its
        // symbol.
        if symbols.shared.values().contains(&id) {
            self.marker(
                &format!(
                    "// wr.shared {}, {offset}, {};",
                    symbol.replace('$', "$$"),
                    array.size
                ),
                &[],
            );
        }
    }

    pub fn offset(&mut self, pointer: &Value, bytes: u64) -> Value {
        self.element(pointer, &Value::integer(I64, bytes), 1)
    }

    pub fn element(&mut self, start: &Value, index: &Value, stride: u64) -> Value {
        self.value(
            Type::Pointer,
            format_args!("getelementptr [{stride} x i8], {start}, {index}"),
        )
    }

    fn loaded(&mut self, stored: Value, ty: Type) -> Value {
        if ty == BOOL {
            self.compare("icmp ne", &stored, 0)
        } else {
            stored
        }
    }

    pub fn load(&mut self, pointer: &Value, ty: Type) -> Value {
        let stored = self.value(
            ty.in_memory(),
            format_args!("load {}, {pointer}", ty.in_memory()),
        );
        self.loaded(stored, ty)
    }

    /// One access of 8 or 16 aligned bytes.
    pub fn load_words(&mut self, pointer: &Value, len: usize) -> Vec<Value> {
        let vector = self.load(pointer, Type::Vector { len, element: &I32 });
        (0..len)
            .map(|position| {
                self.value(I32, format_args!("extractelement {vector}, i32 {position}"))
            })
            .collect()
    }

    pub fn vector(&mut self, element: &'static Type, parts: &[Value]) -> Value {
        let ty = Type::Vector {
            len: parts.len(),
            element,
        };
        let mut vector = Value::undefined(ty);
        for (position, part) in parts.iter().enumerate() {
            vector = self.value(
                ty,
                format_args!("insertelement {vector}, {part}, i32 {position}"),
            );
        }
        vector
    }

    pub fn store(&mut self, pointer: &Value, value: &Value) {
        let value = if value.ty == BOOL {
            &self.convert("zext", value, I8)
        } else {
            value
        };
        self.effect(format_args!("store {value}, {pointer}"));
    }

    /// A swap whose old value nobody wants.
    pub fn atomic_store(&mut self, ty: Scalar, pointer: &Value, value: &Value) {
        let bits = self.convert("bitcast", value, Type::bits_of(ty));
        self.effect(format_args!(
            "store atomic {bits}, {pointer} {RELAXED}, align {}",
            ty.size()
        ));
    }

    pub fn atomic(&mut self, op: AtomicOp, ty: Scalar, pointer: &Value, values: &[Value]) -> Value {
        if op == AtomicOp::Add && ty.is_float() {
            return self.value(
                Type::of(ty),
                format_args!("atomicrmw fadd {pointer}, {} {RELAXED}", values[0]),
            );
        }
        if op == AtomicOp::WordCas {
            return self.word_cas(pointer, values);
        }
        if op == AtomicOp::Cas && ty.is_half() {
            return self.half_cas(pointer, values);
        }
        let bits = Type::bits_of(ty);
        let values = values
            .iter()
            .map(|value| self.convert("bitcast", value, bits))
            .join(", ");
        let old = match op {
            AtomicOp::Load | AtomicOp::Acquire => {
                let order = if op == AtomicOp::Load {
                    RELAXED
                } else {
                    ACQUIRING
                };
                let align = ty.size();
                self.value(
                    bits,
                    format_args!("load atomic {bits}, {pointer} {order}, align {align}"),
                )
            }
            AtomicOp::Cas => {
                let pair = self.value(
                    bits,
                    format_args!("cmpxchg {pointer}, {values} {RELAXED} monotonic"),
                );
                self.value(
                    bits,
                    format_args!("extractvalue {{ {bits}, i1 }} {}, 0", pair.name),
                )
            }
            AtomicOp::Swap => self.value(
                bits,
                format_args!("atomicrmw xchg {pointer}, {values} {RELAXED}"),
            ),
            _ => self.value(
                bits,
                format_args!(
                    "atomicrmw {} {pointer}, {values} {RELAXED}",
                    combining_name(op, ty)
                ),
            ),
        };
        self.convert("bitcast", &old, Type::of(ty))
    }

    /// LLVM's own would work on the word around the half, which the emulator must take for an
    /// access to the neighbour.
    fn half_cas(&mut self, pointer: &Value, values: &[Value]) -> Value {
        let [expected, new] = [0, 1].map(|index| self.convert("bitcast", &values[index], I16));
        let template = "atom.cas.b16 $0, [$1], $2, $3;";
        let args = [pointer.clone(), expected, new];
        let old = self.assembly(I16, template, "=h,l,h,h,~{memory}", &args, "");
        self.convert("bitcast", &old, values[0].ty)
    }

    /// The note tells the emulator which half of the word is meant.
    fn word_cas(&mut self, half: &Value, values: &[Value]) -> Value {
        let address = self.convert("ptrtoint", half, I64);
        let word = self.operate("and", &address, -4);
        let template = r"// wr.half $1;\0A\09atom.cas.b32 $0, [$2], $3, $4;";
        let args = [&[address, word], values].concat();
        self.assembly(I32, template, "=r,l,l,r,r,~{memory}", &args, "")
    }
}
