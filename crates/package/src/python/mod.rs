//! A wheel, which holds the model as a shared library for this machine's platform, and a source package for any other.

use crate::compiler::{library_source, native_toolchain, shared_library};
use crate::{Files, Generated, Package, file};
use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::write::GzEncoder;
use modelc_harness::TemporaryFolder;
use sha2::{Digest, Sha256};
use std::env::consts::{ARCH, OS};
use std::io::{Cursor, Write};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const MODULES: [(&str, &str); 4] = [
    ("__init__.py", include_str!("__init__.py")),
    ("_calls.py", include_str!("_calls.py")),
    ("_program.py", include_str!("_program.py")),
    ("py.typed", ""),
];
const METADATA: &str = "Metadata-Version: 2.2\nName: {{name}}\nVersion: {{version}}\nSummary: A compiled model\n\
    Requires-Python: >=3.10\nRequires-Dist: numpy\nDescription-Content-Type: text/markdown\n\n";
/// Weights hardly shrink, and would take long to.
const MOST_COMPRESSED_BYTES: usize = 16 << 20;
/// 1980, before which a wheel that is built from the sources could date no file.
const FILE_TIME: u64 = 315_619_200;

type Members<'a> = Vec<(String, &'a [u8])>;

pub(crate) fn files(package: &Package, generated: Generated) -> Result<Files> {
    let folder = TemporaryFolder::new_in(&std::env::temp_dir())?;
    let library = std::fs::read(shared_library(&native_toolchain()?, &generated, &folder)?)?;
    let (module, stem) = (package.name.identifier(), package.fill("{{net}}-{{version}}"));
    let readme = package.fill(include_str!("README.md.in")) + &generated.interface.summary();
    let metadata = package.fill(METADATA) + &readme;
    let weights = generated.side_file.iter().map(|bytes| ("weights.bin", &bytes[..]));
    let shared = MODULES.map(|(name, text)| (name, text.as_bytes())).into_iter().chain(weights);
    let shared: Members = shared.map(|(name, bytes)| (format!("{module}/{name}"), bytes)).collect();

    let tag = format!("py3-none-{}", platform());
    let about = format!("Wheel-Version: 1.0\nGenerator: modelc\nRoot-Is-Purelib: false\nTag: {tag}\n");
    let built = vec![
        (format!("{module}/_library.{}", std::env::consts::DLL_EXTENSION), &library[..]),
        (format!("{stem}.dist-info/METADATA"), metadata.as_bytes()),
        (format!("{stem}.dist-info/WHEEL"), about.as_bytes()),
    ];
    let wheel = wheel([shared.clone(), built].concat(), &format!("{stem}.dist-info/RECORD"))?;

    let [project, setup] =
        [include_str!("pyproject.toml.in"), include_str!("setup.py.in")].map(|own| package.fill(own));
    let main = library_source(&generated);
    let sources = vec![
        (format!("{module}/_library.c"), main.as_bytes()),
        (format!("{module}/net.c"), &generated.source[..]),
        ("pyproject.toml".into(), project.as_bytes()),
        ("setup.py".into(), setup.as_bytes()),
        ("README.md".into(), readme.as_bytes()),
        ("PKG-INFO".into(), metadata.as_bytes()),
    ];
    let sources = tarball([shared, sources].concat(), &stem)?;
    Ok(vec![file(format!("{stem}-{tag}.whl"), wheel), file(format!("{stem}.tar.gz"), sources)])
}

/// As pip spells this machine's. The library needs only the C library that it was linked with.
fn platform() -> String {
    match (OS, ARCH) {
        ("macos", "aarch64") => "macosx_11_0_arm64".into(),
        ("macos", _) => format!("macosx_10_12_{ARCH}"),
        ("windows", "x86_64") => "win_amd64".into(),
        ("windows", "aarch64") => "win_arm64".into(),
        ("linux", "arm") => "linux_armv7l".into(),
        _ => format!("{OS}_{ARCH}"),
    }
}

fn wheel(members: Members, record_name: &str) -> Result<Vec<u8>> {
    let line = |(name, bytes): &(String, &[u8])| {
        format!("{name},sha256={},{}\n", URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)), bytes.len())
    };
    let record = members.iter().map(line).collect::<String>() + record_name + ",,\n";
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members.into_iter().chain([(record_name.into(), record.as_bytes())]) {
        let is_large = bytes.len() > MOST_COMPRESSED_BYTES;
        let method = if is_large { CompressionMethod::Stored } else { CompressionMethod::Deflated };
        archive.start_file(name, SimpleFileOptions::default().compression_method(method).large_file(is_large))?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

fn tarball(members: Members, folder: &str) -> Result<Vec<u8>> {
    let is_large = members.iter().any(|(_, bytes)| bytes.len() > MOST_COMPRESSED_BYTES);
    let level = if is_large { Compression::none() } else { Compression::default() };
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), level));
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(FILE_TIME);
        archive.append_data(&mut header, format!("{folder}/{name}"), bytes)?;
    }
    Ok(archive.into_inner()?.finish()?)
}
