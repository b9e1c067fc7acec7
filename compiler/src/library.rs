//! The source of the standard library.
//!
//! A program that imports a module gets its files as it gets its own, so they are parsed only then.
//! All that a module declares is public. Its helpers lie in the files that it imports in turn, and
//! those are not passed on to the program.

use itertools::Itertools;

use crate::prelude::{LibraryFile, declared_name, files};

pub const MODULES: &[LibraryFile] = &files![
    "std/random.wr",
    "std/segments.wr",
    "std/select.wr",
    "std/sort.wr",
    "std/top_k.wr",
];

const HELPERS: &[LibraryFile] = &files![
    "std/internal/best.wr",
    "std/internal/codes.wr",
    "std/internal/draws.wr",
    "std/internal/entries.wr",
    "std/internal/merge_sort.wr",
    "std/internal/order.wr",
    "std/internal/radix_sort.wr",
    "std/internal/radix_tiles.wr",
    "std/internal/rank_sort.wr",
    "std/internal/segment_parts.wr",
    "std/internal/segment_steps.wr",
    "std/internal/shares.wr",
    "std/internal/sizing.wr",
];

/// What an import calls the module, such as `std::sort`.
pub fn name_of(module: &LibraryFile) -> String {
    module.path.trim_end_matches(".wr").replace('/', "::")
}

pub fn module(name: &str) -> Option<&'static LibraryFile> {
    MODULES.iter().find(|module| name_of(module) == name)
}

pub fn helper(path: &str) -> Option<&'static LibraryFile> {
    HELPERS.iter().find(|helper| helper.path == path)
}

/// The name of the module that declares an item.
pub fn module_of(item: &str) -> Option<String> {
    let declares =
        |module: &&LibraryFile| module.text.lines().filter_map(declared_name).contains(item);
    MODULES.iter().find(declares).map(name_of)
}

/// What to say about the import of a module that does not exist.
pub fn hint_for_unknown(name: &str) -> String {
    let last_word = name.rsplit("::").next().unwrap_or(name);
    match module_of(last_word) {
        Some(module) => format!("`{last_word}` comes with `import {module};`"),
        None => format!(
            "the modules are {}; a file of your own is written `import \"relative/path.wr\";`",
            MODULES
                .iter()
                .map(|it| format!("`{}`", name_of(it)))
                .join(", ")
        ),
    }
}
