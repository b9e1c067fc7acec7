//! LLVM's types and values, and how its text form spells them.

use std::{fmt, rc::Rc};

use wr_abi::Scalar;

use crate::ir::Class;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Void,
    Integer { bits: u32 },
    Half,
    BFloat,
    Float,
    Double,
    Pointer,
    Vector { len: usize, element: &'static Type },
}

pub const BOOL: Type = Type::Integer { bits: 1 };
pub const I8: Type = Type::Integer { bits: 8 };
pub const I16: Type = Type::Integer { bits: 16 };
pub const I32: Type = Type::Integer { bits: 32 };
pub const I64: Type = Type::Integer { bits: 64 };

impl Type {
    pub fn of(class: impl Into<Class>) -> Self {
        match class.into() {
            Class::Pointer => Self::Pointer,
            Class::Scalar(Scalar::F16) => Self::Half,
            Class::Scalar(Scalar::Bf16) => Self::BFloat,
            Class::Scalar(Scalar::F32) => Self::Float,
            Class::Scalar(Scalar::F64) => Self::Double,
            Class::Scalar(scalar) => Self::Integer {
                bits: scalar.width(),
            },
        }
    }

    /// The integer type that takes as many bytes.
    pub fn bits_of(scalar: Scalar) -> Self {
        Self::of(scalar.unsigned())
    }

    /// A `bool` takes a byte in memory.
    pub fn in_memory(self) -> Self {
        if self == BOOL { I8 } else { self }
    }

    /// How it is spelt in the name of an overloaded intrinsic.
    pub fn suffix(self) -> String {
        match self {
            Self::Half => "f16".to_owned(),
            Self::BFloat => "bf16".to_owned(),
            Self::Float => "f32".to_owned(),
            Self::Double => "f64".to_owned(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Integer { bits } => write!(f, "i{bits}"),
            Self::Half => f.write_str("half"),
            Self::BFloat => f.write_str("bfloat"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Pointer => f.write_str("ptr"),
            Self::Vector { len, element } => write!(f, "<{len} x {element}>"),
        }
    }
}

/// A value without its type.
#[derive(Clone)]
pub enum Name {
    Register(u32),
    Integer(i128),
    Float(Scalar, u64),
    Undefined,
    /// A parameter, a variable on the stack, or the address of a global.
    Symbol(Rc<str>),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Register(number) => write!(f, "%t{number}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(ty, bits) => write!(
                f,
                "bitcast ({} {bits} to {})",
                Type::bits_of(ty),
                Type::of(ty)
            ),
            Self::Undefined => f.write_str("undef"),
            Self::Symbol(ref text) => f.write_str(text),
        }
    }
}

/// It displays with its type, as most operands are written.
#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub name: Name,
}

impl Value {
    pub fn integer(ty: Type, value: impl Into<i128>) -> Self {
        Self {
            ty,
            name: Name::Integer(value.into()),
        }
    }

    pub fn constant(scalar: Scalar, bits: u64) -> Self {
        let name = if scalar.is_float() {
            Name::Float(scalar, bits)
        } else {
            Name::Integer(bits.into())
        };
        Self {
            ty: Type::of(scalar),
            name,
        }
    }

    pub fn symbol(ty: Type, text: impl fmt::Display) -> Self {
        Self {
            ty,
            name: Name::Symbol(text.to_string().into()),
        }
    }

    pub fn undefined(ty: Type) -> Self {
        Self {
            ty,
            name: Name::Undefined,
        }
    }

    pub fn as_integer(&self) -> Option<i128> {
        match self.name {
            Name::Integer(value) => Some(value),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

/// A basic block. It displays as a reference to it.
#[derive(Clone, Copy)]
pub struct Block(pub u32);

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%b{}", self.0)
    }
}
