//! The samples of `--calibrate`: data sets as a case has them, or a file for each if the model has one input.

use crate::error::{Error, Result};
use modelc_frontend::{Declared, DeclaredDim, convert_numbers, read_tensor, starred_part};
use modelc_inputs::{Data, Kind, Reader, is_rate};
use modelc_ir::Tensor;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// How far pictures and sound are looked for in folders, such as one for each class.
const DEEPEST_FOLDER: usize = 3;

/// A tensor for each input, by name.
pub type Sample = Vec<(String, Tensor)>;

/// The tensors with these names, if they are all there.
pub fn all_of(tensors: &[(String, Tensor)], names: &[String]) -> Option<Vec<Tensor>> {
    names.iter().map(|name| Some(tensors.iter().find(|(other, _)| other == name)?.1.clone())).collect()
}

#[derive(Default)]
pub struct Samples {
    /// Without inputs that are constants.
    pub list: Vec<Sample>,
    /// The folder, and all that was read.
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
    /// Whether any came from a picture or a sound.
    pub are_prepared: bool,
    /// The first sound whose rate had to be taken for the model's.
    assumed_rate: Option<(PathBuf, u32)>,
}

impl Samples {
    /// A data set has a file for each input, or for each that options leave open.
    pub fn read(folder: &Path, reader: &Reader) -> Result<Self> {
        let is_constant = |name: &String| reader.options.constants.iter().any(|(constant, _)| constant == name);
        let is_state =
            |name: &str| reader.options.states.iter().any(|(pattern, _)| starred_part(pattern, name).is_some());
        let (all, mut open) = (reader.model.inputs(), reader.model.inputs());
        open.retain(|input| !is_constant(&input.name) && !is_state(&input.name));
        let mut samples = Self { files: vec![folder.into()], ..Self::default() };
        let is_data_set = |entry: &PathBuf| entry.is_dir() && stem(entry).starts_with("test_data_set_");
        let data_sets = entries(folder)?.into_iter().filter(is_data_set);
        let mut sets = data_sets.map(|set| inputs_in(&set)).collect::<Result<Vec<_>>>()?;
        if sets.is_empty() && open.len() == 1 {
            sets.extend(samples.loose_files(folder)?.into_iter().map(|file| vec![file]));
        } else if sets.is_empty() {
            sets.push(inputs_in(folder)?);
        }
        let names = Vec::from_iter(open.iter().map(|input| &input.name));
        for set in sets.iter().filter(|set| !set.is_empty()) {
            let Some(inputs) = [&all, &open].into_iter().find(|inputs| inputs.len() == set.len()) else {
                let place = set[0].parent().unwrap_or(folder).display();
                return Err(Error::new(format!("{place} has {} input(s), but the model takes {names:?}", set.len())));
            };
            samples.add(set, inputs, reader)?;
        }
        if samples.list.is_empty() {
            let help = match names.len() {
                1 => "put .npy files, pictures, sound or CSV files there".into(),
                _ => format!(
                    "put them there as test_data_set_N/input_K.npy or .pb, for {names:?}; \
                     any file is a sample if --const and --state leave only one input"
                ),
            };
            return Err(Error::new(format!("{} holds no samples to calibrate with", folder.display())).help(help));
        }
        samples.list.iter_mut().for_each(|sample| sample.retain(|(name, _)| !is_constant(name)));
        Ok(samples)
    }

    /// The tensors, or else the pictures and sound, or else the tables. What lies beside them is their source or their labels.
    fn loose_files(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let is_answer = |file: &PathBuf| stem(file).starts_with("output_") || stem(file).ends_with(".expected");
        let own = Vec::from_iter(entries(folder)?.into_iter().filter(|file| !is_answer(file)));
        let of_kind = |kind| Vec::from_iter(own.iter().filter(|file| Kind::by_name(file) == Some(kind)).cloned());
        let tensors = of_kind(Kind::Tensor);
        if !tensors.is_empty() {
            let stems: BTreeSet<_> = tensors.iter().map(|file| stem(file)).collect();
            let is_left_out = |file: &&PathBuf| is_media(file) && !stems.contains(&stem(file));
            self.notes.extend(own.iter().find(is_left_out).map(|file| {
                format!("only the .npy and .pb files in {} are samples, and not {}", folder.display(), file.display())
            }));
            return Ok(tensors);
        }
        let media = self.media_in(folder, DEEPEST_FOLDER)?;
        let is_prose = |file: &PathBuf| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"));
        Ok(if media.is_empty() {
            of_kind(Kind::Table).into_iter().filter(|file| !is_prose(file)).collect()
        } else {
            media
        })
    }

    fn media_in(&mut self, folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
        let mut media = Vec::new();
        for entry in entries(folder)? {
            if !entry.is_dir() {
                media.extend(Some(entry).filter(|file| is_media(file)));
            } else if depth > 0 {
                media.extend(self.media_in(&entry, depth - 1)?);
                self.files.push(entry);
            }
        }
        Ok(media)
    }

    /// Those of a file for each input.
    fn add(&mut self, set: &[PathBuf], inputs: &[&Declared], reader: &Reader) -> Result<()> {
        let mut pairs = Vec::from_iter(set.iter().zip(inputs).enumerate());
        pairs.sort_by_key(|(_, (_, input))| !is_rate(&input.name));
        let (mut batches, mut first) = (vec![Vec::new(); set.len()], Sample::new());
        for (position, (file, input)) in pairs {
            for tensor in self.pieces(file, input, &first, reader)? {
                batches[position].extend(batch(tensor, file, input)?);
            }
            first.extend(batches[position].first().map(|tensor| (input.name.clone(), tensor.clone())));
        }
        let count = batches.iter().map(Vec::len).max().unwrap_or(0);
        if let Some(odd) = batches.iter().position(|batch| ![1, count].contains(&batch.len())) {
            let (file, own) = (set[odd].display(), batches[odd].len());
            return Err(Error::new(format!("{file} has {own} samples, and another input beside it has {count}")));
        }
        let named = |number: usize| {
            let pairs = inputs.iter().zip(&batches);
            pairs.map(|(input, batch)| (input.name.clone(), batch[number % batch.len()].clone())).collect()
        };
        self.list.extend((0..count).map(named));
        Ok(())
    }

    fn pieces(&mut self, file: &Path, input: &Declared, beside: &Sample, reader: &Reader) -> Result<Vec<Tensor>> {
        self.files.push(file.into());
        if Kind::by_name(file) == Some(Kind::Tensor) {
            let tensor = read_tensor(file).map_err(Error::new)?;
            let pixels = reader.pixels.iter().find(|one| one.name == input.name);
            return Ok(vec![pixels.and_then(|one| one.nearest_pixels(&tensor)).map_or(tensor, |(nearest, _)| nearest)]);
        }
        let data = decode(reader, file, input, beside)?;
        if let Some(rate) = data.assumed_rate {
            let (first, first_rate) = self.assumed_rate.get_or_insert((file.into(), rate));
            if *first_rate != rate {
                let error =
                    Error::new(format!("{} has {first_rate} Hz, and {} has {rate}", first.display(), file.display()));
                return Err(error.help("give the model's rate with --sample-rate"));
            }
        }
        self.are_prepared |= data.kind.is_media();
        add_new(&mut self.notes, data.warnings);
        add_new(&mut self.files, data.files);
        Ok(data.pieces)
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

#[cfg(feature = "media")]
pub fn decode(reader: &Reader, file: &Path, input: &Declared, beside: &[(String, Tensor)]) -> Result<Data> {
    reader.read(file, input, beside).map_err(|error| Error::new(format!("{error:#}")))
}

#[cfg(not(feature = "media"))]
pub fn decode(_: &Reader, file: &Path, _: &Declared, _: &[(String, Tensor)]) -> Result<Data> {
    let error = Error::new(format!("{} needs a decoder, and modelc-build was compiled without", file.display()));
    Err(error.help("add features = [\"media\"] to modelc-build under [build-dependencies]"))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn is_media(file: &Path) -> bool {
    Kind::by_name(file).is_some_and(Kind::is_media)
}

/// By name, with shorter ones first so that numbers are in order. Hidden ones, such as macOS's `._cat.jpg`, are left out.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> =
        entries.map_err(|error| Error::new(format!("cannot list {}: {error}", folder.display())))?;
    entries.retain(|entry| !stem(entry).starts_with('.'));
    entries.sort_by_key(|entry| (stem(entry).len(), entry.clone()));
    Ok(entries)
}

/// An input's tensor counts, and another file for it only where there is none.
fn inputs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = entries(folder)?;
    let is_tensor = |file: &PathBuf| Kind::by_name(file) == Some(Kind::Tensor);
    let tensors: BTreeSet<_> = files.iter().filter(|file| is_tensor(file)).map(|file| stem(file)).collect();
    let is_numbered = |stem: &str| stem.strip_prefix("input_").is_some_and(|number| number.parse::<usize>().is_ok());
    files.retain(|file| match is_tensor(file) {
        true => stem(file).starts_with("input_"),
        false => Kind::by_name(file).is_some() && is_numbered(&stem(file)) && !tensors.contains(&stem(file)),
    });
    match (0..files.len()).find(|&number| stem(&files[number]) != format!("input_{number}")) {
        Some(number) => Err(Error::new(format!("{} needs exactly one file for input_{number}", folder.display()))),
        None => Ok(files),
    }
}

/// The samples in a file: one, which may lack its batch axis, or several along its first axis.
fn batch(mut tensor: Tensor, file: &Path, input: &Declared) -> Result<Vec<Tensor>> {
    let described = format!("{}{:?}", tensor.ty(), tensor.dims());
    let misfit = |why: &str| Error::new(format!("{} does not suit input {:?}: {why}", file.display(), input.name));
    if let Some(ty) = input.ty.filter(|&ty| ty != tensor.ty()) {
        let unconverted = |why| misfit(&format!("it is {described}, and the model takes {ty}: {why}"));
        tensor = convert_numbers(&tensor, ty).map_err(unconverted)?;
    }
    if tensor.ty().is_float() && tensor.iter().any(|value| value.to_f64().is_nan()) {
        return Err(misfit("it holds a NaN"));
    }
    let Some(declared) = &input.dims else { return Ok(vec![tensor]) };
    let fits = |dims: &[usize]| {
        let differs =
            |(dim, size): (&DeclaredDim, &usize)| matches!(dim, DeclaredDim::Fixed(fixed @ 1..) if fixed != size);
        dims.len() == declared.len() && !declared.iter().zip(dims).any(differs)
    };
    let ranked = |dims: &[usize]| [&vec![1; declared.len().saturating_sub(dims.len())], dims].concat();
    let (dims, count) = match tensor.dims() {
        // Images one at a time, since the interpreter keeps every layer of a sample.
        dims @ [count @ (2..), rest @ ..] if rest.len() >= 3 && fits(dims) && fits(&ranked(rest)) => {
            (ranked(rest), *count)
        }
        dims if fits(&ranked(dims)) => (ranked(dims), 1),
        [count @ (1..), rest @ ..] if fits(&ranked(rest)) => (ranked(rest), *count),
        _ => return Err(misfit(&format!("it is {described}, and the model takes {declared:?}"))),
    };
    let bytes = tensor.bytes().len() / count;
    let sample = |number: usize| {
        Tensor::from_bytes(tensor.ty(), &dims[..], tensor.bytes().slice(number * bytes..).slice(..bytes))
    };
    (0..count).map(|number| sample(number).map_err(Error::new)).collect()
}
