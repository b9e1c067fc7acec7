//! Parses a module's text into its variables and entries.

use pest::{Parser, error::LineColLocation};
use rustc_hash::FxHashMap;
use wr_abi::{Arch, Dim3, PtxVersion};

use self::parser::{PtxParser, Rule};
use super::{
    builder::Builder,
    frame,
    names::{MAX_VARIABLE_BYTES, Names},
    statement::{Operand, Statement, scalar},
};
use crate::program::{Kernel, Module, Space, Variable};

mod parser {
    #[derive(pest_derive::Parser)]
    #[grammar = "ptx/ptx.pest"]
    pub struct PtxParser;
}

type Pair<'a> = pest::iterators::Pair<'a, Rule>;

#[derive(Debug, thiserror::Error)]
#[error("line {line} of the PTX: {problem}")]
pub struct PtxError {
    pub line: usize,
    pub problem: String,
}

fn error_at(pair: &Pair, problem: impl Into<String>) -> PtxError {
    PtxError {
        line: pair.line_col().0,
        problem: problem.into(),
    }
}

/// The parts of a pair that match a rule.
fn parts<'a>(pair: &Pair<'a>, rule: Rule) -> impl Iterator<Item = Pair<'a>> + use<'a> {
    pair.clone()
        .into_inner()
        .filter(move |part| part.as_rule() == rule)
}

/// The text of the first part that matches a rule, or none.
fn text<'a>(pair: &Pair<'a>, rule: Rule) -> &'a str {
    parts(pair, rule).next().map_or("", |part| part.as_str())
}

/// The bits of an integer or a float.
fn number(pair: Pair) -> Result<u64, PtxError> {
    let text = pair.as_str();
    let digits = text.trim_start_matches('-').trim_end_matches('U');
    let parsed = match digits.split_at_checked(2) {
        Some(("0x" | "0X" | "0f" | "0F" | "0d" | "0D", hex)) => u64::from_str_radix(hex, 16),
        _ => digits.parse(),
    };
    match parsed {
        Ok(magnitude) if text.starts_with('-') => Ok(magnitude.wrapping_neg()),
        Ok(value) => Ok(value),
        Err(_) => Err(error_at(&pair, format!("`{text}` is not a number"))),
    }
}

fn numbers(pair: &Pair) -> Result<Vec<u64>, PtxError> {
    parts(pair, Rule::number).map(number).collect()
}

fn syntax_error(error: pest::error::Error<Rule>) -> PtxError {
    let (LineColLocation::Pos((line, _)) | LineColLocation::Span((line, _), _)) = error.line_col;
    let start: String = error.line().trim().chars().take(60).collect();
    PtxError {
        line,
        problem: format!("the emulator cannot read `{}`", start.escape_debug()),
    }
}

impl Module {
    pub fn parse(ptx: &str) -> Result<Self, PtxError> {
        let mut pairs = PtxParser::parse(Rule::module, ptx).map_err(syntax_error)?;
        let module = pairs.next().expect("the rule for a module has matched");
        let arch = text(&module, Rule::name)
            .parse::<Arch>()
            .map_err(|error| error_at(&module, error.to_string()))?;
        let version = text(&module, Rule::version)
            .parse::<PtxVersion>()
            .map_err(|error| error_at(&module, error.to_string()))?;
        let mut globals = FxHashMap::default();
        for pair in parts(&module, Rule::variable) {
            globals.insert(text(&pair, Rule::name), variable(&pair)?);
        }
        let handler = parts(&module, Rule::function).next();
        let mut kernels = Vec::new();
        for entry in parts(&module, Rule::entry) {
            kernels.push(kernel(&entry, handler.as_ref(), arch, version, &globals)?);
        }
        Ok(Self { kernels })
    }
}

fn variable(pair: &Pair) -> Result<Variable, PtxError> {
    let symbol = text(pair, Rule::name);
    let invalid = |what| error_at(pair, format!("`{symbol}` has an impossible {what}"));
    let without_dot = |rule| &text(pair, rule)[1..];
    let ty = scalar(without_dot(Rule::word)).ok_or_else(|| invalid("type"))?;
    let space = without_dot(Rule::space)
        .parse()
        .map_err(|_| invalid("state space"))?;
    let len = match parts(pair, Rule::extent).next() {
        Some(extent) => numbers(&extent)?.pop(),
        None => Some(1),
    };
    let size = len.map(|len| len.saturating_mul(ty.size()));
    let mut contents = Vec::new();
    if let Some(values) = parts(pair, Rule::contents).next() {
        for value in numbers(&values)? {
            contents.extend(&value.to_le_bytes()[..ty.size() as usize]);
        }
    }
    if !(contents.len() as u64..=MAX_VARIABLE_BYTES).contains(&size.unwrap_or(0)) {
        return Err(invalid("size"));
    }
    // The compiler's symbols are `kernel$name$number`.
    let name = symbol.split('$').nth(1).unwrap_or(symbol);
    Ok(Variable {
        name: name.to_owned(),
        space,
        size,
        contents,
        skew: 0,
        is_dynamic: size.is_none(),
        // A note in the entry tells which arrays are the source's own.
        is_scratch: space == Space::Shared,
    })
}

/// The fault handler is the only function that a module has. It never returns, so it becomes a part
/// of each entry, and a call becomes a jump.
fn kernel<'a>(
    entry: &Pair<'a>,
    handler: Option<&Pair<'a>>,
    arch: Arch,
    version: PtxVersion,
    globals: &FxHashMap<&'a str, Variable>,
) -> Result<Kernel, PtxError> {
    let mut names = Names::new(globals);
    let mut required_block = None;
    let mut cluster = 1;
    let mut body = Vec::new();
    for part in entry.clone().into_inner() {
        match part.as_rule() {
            Rule::variable => names.declare_variable(text(&part, Rule::name), variable(&part)?),
            Rule::shape => required_block = Some(shape(&part)?),
            Rule::cluster => cluster = cluster_size(&part, arch)?,
            Rule::scope => body.extend(part.into_inner()),
            _ => body.push(part),
        }
    }
    if let Some(handler) = handler {
        body.push(handler.clone());
        for part in handler.clone().into_inner() {
            match part.as_rule() {
                Rule::scope => body.extend(part.into_inner()),
                _ => body.push(part),
            }
        }
    }
    let instructions = body
        .iter()
        .filter(|part| part.as_rule() == Rule::instruction);
    let statements: Vec<_> = instructions.map(statement).collect::<Result<_, _>>()?;
    for bytes in frame::variables(statements.iter()) {
        names
            .declare_frame_variable(bytes)
            .map_err(|problem| error_at(entry, problem))?;
    }

    let mut builder = Builder::new(names, version);
    if let Some(handler) = handler {
        let params = parts(handler, Rule::variable).map(|param| text(&param, Rule::name));
        builder.declare_handler(text(handler, Rule::name), params.collect());
    }
    let mut statements = statements.iter();
    for part in &body {
        match part.as_rule() {
            // Inside a scope, these are the parameters of a call, which are kept as registers.
            Rule::variable => builder
                .names
                .declare_registers(text(part, Rule::name), None),
            Rule::registers => {
                for register in parts(part, Rule::register) {
                    let count = numbers(&register)?.pop();
                    builder
                        .names
                        .declare_registers(text(&register, Rule::name), count);
                }
            }
            Rule::location => {
                let place = numbers(part)?;
                builder.move_to_line(place[0], place[1]);
            }
            Rule::function => builder.start_handler(),
            Rule::label => builder.place_label(text(part, Rule::name)),
            Rule::instruction => {
                let statement = statements.next().expect("each instruction has been read");
                builder
                    .decode(statement)
                    .map_err(|problem| error_at(part, problem))?;
            }
            _ => {}
        }
    }
    builder
        .finish(text(entry, Rule::name), arch, required_block, cluster)
        .map_err(|problem| error_at(entry, problem))
}

fn shape(pair: &Pair) -> Result<Dim3, PtxError> {
    let mut shape = [1; 3];
    for (axis, extent) in shape.iter_mut().zip(numbers(pair)?) {
        *axis = extent as u32;
    }
    Ok(Dim3(shape))
}

fn cluster_size(pair: &Pair, arch: Arch) -> Result<u32, PtxError> {
    match shape(pair)?.0 {
        [blocks, 1, 1] if (1..=arch.max_cluster()).contains(&blocks) => Ok(blocks),
        _ => Err(error_at(
            pair,
            "the emulator does not run a cluster of this shape on this target",
        )),
    }
}

fn statement<'a>(pair: &Pair<'a>) -> Result<Statement<'a>, PtxError> {
    let mut statement = Statement {
        guard: None,
        opcode: "",
        operands: Vec::new(),
    };
    for part in pair.clone().into_inner() {
        match part.as_rule() {
            Rule::guard => {
                let is_negated = !text(&part, Rule::negated).is_empty();
                statement.guard = Some((text(&part, Rule::name), !is_negated));
            }
            Rule::opcode => statement.opcode = part.as_str(),
            _ => statement.operands.push(operand(part)?),
        }
    }
    Ok(statement)
}

fn operand(pair: Pair) -> Result<Operand, PtxError> {
    Ok(match pair.as_rule() {
        Rule::name => Operand::Name(pair.as_str()),
        Rule::number => Operand::Number(number(pair)?),
        Rule::address => Operand::Address(operands(pair)?),
        _ => Operand::List(operands(pair)?),
    })
}

fn operands(pair: Pair) -> Result<Vec<Operand>, PtxError> {
    pair.into_inner().map(operand).collect()
}
