//! The built-in functions' source, and its syntax tree.
//!
//! Parsing all of it would be most of the work for a small kernel. So a compilation gets the core,
//! which holds all that the compiler itself calls, and only those other files that it can reach.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;
use wr_grammar::{FileId, ast};

/// A file of wr that ships inside wrc.
#[derive(Clone, Copy, Debug)]
pub struct LibraryFile {
    /// From the compiler's own directory.
    pub path: &'static str,
    pub text: &'static str,
}

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        [$(LibraryFile { path: $path, text: include_str!(concat!("../", $path)) }),*]
    };
}
pub(crate) use files;

/// It describes what has no declaration, and is not compiled.
const FORMS: &[LibraryFile] = &files!["prelude/forms.txt"];

const CORE: &[LibraryFile] = &files![
    "prelude/basics.wr",
    "prelude/warp.wr",
    "prelude/reduce.wr",
    "prelude/block.wr",
    "prelude/raked.wr",
    "prelude/grid.wr",
    "prelude/team.wr",
    "prelude/math/basic.wr",
    "prelude/math/fp8.wr",
];

/// The core uses none of these.
const OPTIONAL: &[LibraryFile] = &files![
    "prelude/team_algorithms.wr",
    "prelude/scatter.wr",
    "prelude/math/integers.wr",
    "prelude/math/tools.wr",
    "prelude/math/exp.wr",
    "prelude/math/log.wr",
    "prelude/math/powers.wr",
    "prelude/math/hyperbolic.wr",
    "prelude/math/sigmoid.wr",
    "prelude/math/special.wr",
    "prelude/math/trig.wr",
    "prelude/math/arcs.wr",
];

/// Every file that declares or describes something built in.
pub fn all_files() -> impl Iterator<Item = LibraryFile> {
    [FORMS, CORE, OPTIONAL].into_iter().flatten().copied()
}

/// A kernel can have a team only if its source has one of these words. The compiler then calls the
/// first of the optional files.
const TEAM_WORDS: [&str; 12] = [
    "par",
    "reduce",
    "scan",
    "scratch",
    "Reduce",
    "team_rank",
    "team_size",
    "team_leader",
    "team_reduce",
    "team_scan",
    "team_broadcast",
    "sync_team",
];

/// A set of the optional files, with a bit for each.
type Files = usize;
const SETS: usize = 1 << OPTIONAL.len();

/// The number of the optional file that declares each name.
static DECLARED_IN: LazyLock<FxHashMap<&str, usize>> = LazyLock::new(|| {
    let mut declared = FxHashMap::default();
    for (number, file) in OPTIONAL.iter().enumerate() {
        declared.extend(
            file.text
                .lines()
                .filter_map(declared_name)
                .map(|name| (name, number)),
        );
    }
    declared
});

/// The name of the item that a line starts. Only the items of a file are not indented.
pub fn declared_name(line: &str) -> Option<&str> {
    let (keyword, rest) = line.split_once(' ')?;
    if !matches!(keyword, "fn" | "const" | "struct") {
        return None;
    }
    wr_grammar::words(rest).next()
}

/// The functions that users may call although their tree has not got them.
pub fn optional_functions<'a>() -> impl Iterator<Item = &'a str> {
    let names = DECLARED_IN.keys().copied();
    names.filter(|name| !name.starts_with("__"))
}

/// A tree with every item that these texts may use.
pub fn for_texts<'a>(texts: impl Iterator<Item = &'a str>) -> &'static ast::File {
    let texts: Vec<_> = texts.collect();
    let words = texts.iter().flat_map(|text| wr_grammar::words(text));
    let implied = words.map(implied_by).fold(0, |all, files| all | files);
    tree(reachable(texts) | implied)
}

/// The tree of all files.
pub fn whole() -> &'static ast::File {
    tree(SETS - 1)
}

fn tree(files: Files) -> &'static ast::File {
    static TREES: [OnceLock<Box<ast::File>>; SETS] = [const { OnceLock::new() }; SETS];
    TREES[files].get_or_init(|| Box::new(parse(files)))
}

/// The files that the compiler itself may call, in a source with this word.
fn implied_by(word: &str) -> Files {
    match word {
        "Scatter" => 1 << DECLARED_IN["__Scatter"],
        _ => TEAM_WORDS.contains(&word).into(),
    }
}

fn reachable(mut unread: Vec<&str>) -> Files {
    let mut files = 0;
    while let Some(text) = unread.pop() {
        for &number in wr_grammar::words(text).filter_map(|word| DECLARED_IN.get(word)) {
            if files & 1 << number == 0 {
                files |= 1 << number;
                unread.push(OPTIONAL[number].text);
            }
        }
    }
    files
}

fn parse(files: Files) -> ast::File {
    let optional = OPTIONAL.iter().enumerate();
    let reached = optional.filter_map(|(number, file)| (files & 1 << number != 0).then_some(file));
    let mut text = String::new();
    for file in CORE.iter().chain(reached) {
        // The parser would take far longer to skip the comments and the indentation.
        let lines = file.text.split_inclusive('\n').map(str::trim_start);
        text.extend(lines.filter(|line| !line.starts_with("//")));
    }
    let parsed = wr_grammar::parse(&text, FileId::Prelude);
    assert!(
        parsed.errors.is_empty(),
        "the prelude does not parse: {:?}",
        parsed.errors
    );
    parsed.file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_core_needs_no_other_file() {
        assert_eq!(reachable(CORE.iter().map(|file| file.text).collect()), 0);
    }

    #[test]
    fn a_text_gets_what_it_reaches_and_no_more() {
        let tree = for_texts(["x.sinh() // no sin"].into_iter());
        let has = |name| tree.functions.iter().any(|item| item.name.text == name);
        assert_eq!(
            ["sinh", "__polynomial", "sin"].map(has),
            [true, true, false]
        );
    }
}
