//! Makes one module of the PTX that LLVM writes for each kernel.

use std::fmt::Write;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::Manifest;

use super::fault_handler::{self, HANDLER};

/// Comments, and the labels and sections that only a debugger's tables would use.
const NOISE: [&str; 4] = ["$L__tmp", "$L__func_", "\t.section\t.debug", "\t.file\t"];

/// Makes the text fit to read, and gives its files the manifest's numbers.
pub fn cleaned(ptx: &str) -> String {
    let files = ptx
        .lines()
        .filter_map(|line| line.strip_prefix("\t.file\t")?.split_once(' '));
    let numbers: FxHashMap<_, _> = files
        .map(|(own, name)| (own, name.trim_matches('"')))
        .collect();
    let mut text = String::new();
    for line in ptx.lines() {
        let is_note = line.trim_start().starts_with("// wr.");
        let line = if is_note {
            line
        } else {
            line.split("//").next().unwrap_or(line).trim_end()
        };
        _ = match line
            .strip_prefix("\t.loc\t")
            .and_then(|place| place.split_once(' '))
        {
            Some((file, rest)) => writeln!(
                text,
                "\t.loc\t{} {rest}",
                numbers.get(file).unwrap_or(&file)
            ),
            None if line.is_empty() || NOISE.iter().any(|start| line.starts_with(start)) => Ok(()),
            None if line.starts_with(".visible .entry") => writeln!(text, "\n{line}"),
            None => writeln!(text, "{line}"),
        };
    }
    text
}

pub fn joined(parts: &[String], manifest: &Manifest) -> String {
    let (heads, entries): (Vec<_>, Vec<_>) = parts
        .iter()
        .map(|part| part.split_at(part.find("\n.visible .entry").unwrap_or(0)))
        .unzip();
    // Each directive of a head starts a line with a dot, and kernels may have the same ones.
    let directives = heads
        .iter()
        .flat_map(|head| head.trim_start_matches('.').trim_end().split("\n."))
        .unique()
        .map(|directive| match directive.strip_prefix("extern .func ") {
            Some(name) if name.starts_with(HANDLER) => fault_handler::definition(),
            _ => directive.to_owned(),
        });
    let mut text = format!(
        "{}\n.{}\n{}",
        manifest.to_comment(),
        directives.format("\n."),
        entries.concat()
    );
    for (number, name) in (1..).zip(&manifest.sources) {
        // ptxas takes only ASCII, and no escapes. The manifest has the real name.
        let name = name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"._-/".contains(c),
            "_",
        );
        _ = writeln!(text, "\t.file\t{number} \"{name}\"");
    }
    text + Manifest::END + "\n"
}
