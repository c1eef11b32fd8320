//! Compiles many modules into one program, and finds the ones at fault when that fails.

use crate::temporary::TemporaryFolder;
use crate::{Failure, Harness, Language, Program, contain_panic, host};
use modelc_emit::{OutputFile, Provenance};
use modelc_loops::Module;
use std::sync::Arc;
use std::{fs, io};

struct Batch<'a> {
    harness: &'a Harness,
    modules: &'a [&'a Module],
    folder: Arc<TemporaryFolder>,
    results: Vec<Option<Result<Program, Failure>>>,
    compiler_runs: usize,
}

pub fn compile(harness: &Harness, modules: &[&Module]) -> io::Result<Vec<Result<Program, Failure>>> {
    let folder = Arc::new(TemporaryFolder::new_in(&std::env::temp_dir())?);
    let mut batch = Batch { harness, modules, folder, results: Vec::new(), compiler_runs: 0 };
    for position in 0..modules.len() {
        let printed = batch.print(position);
        for file in printed.iter().flatten() {
            fs::write(batch.folder.path().join(&file.name), &file.bytes)?;
        }
        batch.results.push(printed.err().map(Err));
    }
    let printed: Vec<_> = (0..modules.len()).filter(|&position| batch.results[position].is_none()).collect();
    batch.build(&printed)?;
    Ok(batch.results.into_iter().map(|result| result.expect("each module is built or fails")).collect())
}

impl Batch<'_> {
    fn print(&self, position: usize) -> Result<Vec<OutputFile>, Failure> {
        let module = self.modules[position];
        if let Some(operator) = module.externs.first() {
            return Err(Failure::Refused(format!(
                "only your own program can run it, since that supplies {operator:?}\n  help: use `modelc build`"
            )));
        }
        let options = modelc_emit::Options {
            language: self.harness.toolchain.language,
            name: host::prefix(self.harness, position),
            file_stem: host::file_stem(position),
            embed: self.harness.embed,
            no_std: self.harness.no_std,
            has_dsp: false,
            section: None,
            provenance: Provenance::default(),
            profile: self.harness.profile,
        };
        contain_panic(|| modelc_emit::emit(module.clone(), &options))?.map_err(|error| Failure::Refused(error.0))
    }

    /// Gives each of `members` its result.
    fn build(&mut self, members: &[usize]) -> io::Result<()> {
        if members.is_empty() {
            return Ok(());
        }
        let (executable, messages) = self.run_compiler(members)?;
        let (named, others): (Vec<_>, Vec<_>) =
            members.iter().partition(|&&position| !lines_about(&messages, position).is_empty());
        if executable.is_none() && named.is_empty() {
            self.require_working_compiler()?;
        }
        match (executable, members) {
            (None, &[only]) => self.results[only] = Some(Err(Failure::DoesNotCompile(messages))),
            (None, _) if named.is_empty() => {
                let (first, second) = members.split_at(members.len() / 2);
                self.build(first)?;
                self.build(second)?;
            }
            (None, _) => {
                named.iter().try_for_each(|&position| self.build(&[position]))?;
                self.build(&others)?;
            }
            (Some(executable), _) => {
                let path = self.folder.path().join(executable);
                for &position in members {
                    let warnings = if named.is_empty() { messages.clone() } else { lines_about(&messages, position) };
                    let (module, folder) = (self.modules[position], self.folder.clone());
                    let program = Program::new(self.harness, module, folder, path.clone(), position, warnings);
                    self.results[position] = Some(Ok(program));
                }
            }
        }
        Ok(())
    }

    /// Bad flags would otherwise be blamed on every model in turn.
    fn require_working_compiler(&mut self) -> io::Result<()> {
        match self.run_compiler(&[])? {
            (Some(_), _) => Ok(()),
            (None, messages) => Err(io::Error::other(format!("the compiler fails even without a model:\n{messages}"))),
        }
    }

    /// The executable's name if the compiler succeeds, and its messages.
    fn run_compiler(&mut self, members: &[usize]) -> io::Result<(Option<String>, String)> {
        let toolchain = &self.harness.toolchain;
        let source = match toolchain.language {
            Language::C => "main.c",
            Language::Rust => "main.rs",
        };
        let models: Vec<_> = members.iter().map(|&position| (position, self.modules[position])).collect();
        let folder = self.folder.path();
        let mut program = host::source(self.harness, folder, &models);
        if let Some(board) = toolchain.board {
            program = board.adapt(toolchain.language, &program, folder)?;
        }
        fs::write(folder.join(source), program)?;
        if toolchain.is_cuda {
            fs::write(folder.join(host::cuda::SOURCE), host::cuda::source(members))?;
        }
        self.compiler_runs += 1;
        let executable = format!("program{}{}", self.compiler_runs, std::env::consts::EXE_SUFFIX);
        let path = folder.join(&executable);
        // A program that is told where its weights lie is of no use once this folder is gone.
        let is_whole = models.iter().all(|(_, module)| module.swap.is_none() && !module.data_is_lent);
        // One for a GPU depends on which, and the cache knows only the processor.
        let cache = self.harness.cache.as_ref().filter(|_| is_whole && self.compiler_runs == 1 && !toolchain.is_cuda);
        // A cache that cannot be used costs only time.
        let entry = cache.and_then(|cache| Some((cache, cache.entry(toolchain, folder).ok()?)));
        if entry.as_ref().is_some_and(|(cache, entry)| cache.fetch(entry, &path).is_ok()) {
            return Ok((Some(executable), String::new()));
        }
        let (has_succeeded, messages) = toolchain.compile(&folder.join(source), &path)?;
        if let Some((cache, entry)) = entry.filter(|_| has_succeeded && messages.is_empty()) {
            cache.store(&entry, &path).ok();
        }
        Ok((has_succeeded.then_some(executable), messages))
    }
}

/// The compiler's messages that name this module's file.
fn lines_about(messages: &str, position: usize) -> String {
    let file = format!("{}.", host::file_stem(position));
    messages.lines().filter(|line| line.contains(&file)).collect::<Vec<_>>().join("\n")
}
