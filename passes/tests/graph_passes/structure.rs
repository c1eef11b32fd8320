//! Two rules for the source of the passes and of the kernel generators.

use modelc_loops::Isa;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn roots() -> [PathBuf; 2] {
    ["src", "../crates/kernels/src"].map(|root| Path::new(env!("CARGO_MANIFEST_DIR")).join(root))
}

/// Each file's path from the root, and its text.
fn sources(root: &Path) -> Vec<(String, String)> {
    let (mut folders, mut files) = (vec![root.to_path_buf()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                let name = path.strip_prefix(root).unwrap().to_str().unwrap().into();
                files.push((name, std::fs::read_to_string(path).unwrap()));
            }
        }
    }
    assert!(files.len() > 20, "{}", root.display());
    files
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// For each of the crate's modules, with those inside it, the others that it names.
fn imports(root: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let (mut owners, lib) = (BTreeMap::new(), std::fs::read_to_string(root.join("lib.rs")).unwrap());
    for export in lib.split("pub use ").skip(1) {
        let names: Vec<_> = words(export.split(';').next().unwrap()).collect();
        owners.extend(names.iter().filter(|name| !lib.contains(&format!("mod {name};"))).map(|name| (*name, names[0])));
    }
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in sources(root).iter().filter(|(path, _)| path != "lib.rs") {
        let module = words(path).next().unwrap();
        let named = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => words(group.split(';').next().unwrap()).collect(),
            None => Vec::from_iter(words(rest).next()),
        });
        let others = named.map(|name| owners.get(name).copied().unwrap_or(name)).filter(|&other| other != module);
        imports.entry(module.into()).or_default().extend(others.map(String::from));
    }
    imports
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for root in roots() {
        let mut left = imports(&root);
        while let Some((leaf, _)) = left.iter().find(|(module, others)| {
            others.iter().all(|other| !left.contains_key(other)) || left.values().all(|all| !all.contains(*module))
        }) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "a circle in {}: {left:?}", root.display());
    }
}

#[test]
fn no_file_names_an_instruction_set() {
    let registered = Isa::REGISTRY.iter().filter(|isa| **isa != Isa::Portable).flat_map(|isa| [isa.name(), isa.target]);
    let stems = registered.map(|name| name.split(['_', '-']).next().unwrap());
    let names: Vec<_> = stems.chain(["x86", "aarch64", "thumb", "vnni", "webassembly", "risc-v", "riscv"]).collect();
    for (path, text) in roots().iter().flat_map(|root| sources(root)) {
        let text = format!("{path} {text}").to_lowercase();
        let found = names.iter().find(|name| text.contains(**name));
        assert!(found.is_none(), "{path} names {found:?}: ask the instruction set's record what it can do");
    }
}
