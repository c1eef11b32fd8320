//! An Arduino library, which is also a PlatformIO library and an ESP-IDF component.

mod sketch;

use crate::{Files, Generated, Name, Package, file};
use anyhow::{Result, ensure};
use modelc_build::{Embed, Options, Target};

/// Teensy 4 copies all other constants to RAM.
const FLASH_SECTION: &str = ".progmem";
const ONLY_ON_TEENSY: &str = "/* Constants stay in flash by themselves, except on Teensy 4. */
#if !defined(__IMXRT1062__) && !defined({{NET}}_SECTION)
#define {{NET}}_SECTION
#endif
#ifdef ESP8266
#error \"this model reads single bytes of flash, which the ESP8266 cannot\"
#endif

";

const PROPERTIES: &str = "name={{name}}
version={{version}}
author=modelc
maintainer=modelc
sentence=A compiled model.
paragraph=It needs no run-time library, allocates nothing, and keeps its weights in flash.
category=Data Processing
url=
architectures=*
includes={{net}}.h
";
const PLATFORMIO: &str = r#"{
  "name": "{{name}}",
  "version": "{{version}}",
  "description": "A compiled model",
  "frameworks": "*",
  "platforms": "*",
  "headers": "{{net}}.h",
  "build": {"flags": "-O2", "unflags": "-Os"}
}
"#;
const CMAKE: &str = "idf_component_register(SRCS src/{{net}}.c INCLUDE_DIRS src)
target_compile_options(${COMPONENT_LIB} PRIVATE -O2)
";
const COMPONENT: &str = "version: \"{{version}}\"\ndescription: A compiled model\n";
const README: &str = "# {{name}}

A model that modelc has compiled, for boards of 32 bits. Put this folder among Arduino's `libraries`, PlatformIO's `lib` or
ESP-IDF's `components`, and include `<{{net}}.h>`, which describes each call. `examples/Run` is a sketch to start from.

";

pub(crate) fn options(given: Options, name: &Name) -> Result<Options> {
    ensure!(given.target != Target::Cuda, "an Arduino library cannot have --target cuda");
    ensure!(
        given.embed != Some(Embed::File),
        "Arduino's tools take no side file along\n  help: leave --embed out, and the weights are in the source"
    );
    let mut options = given.name(name.identifier()).no_std().or_embed(Embed::Inline);
    // It has portable code for the processors that lack those instructions.
    options.target = if options.target == Target::Auto { Target::CortexM4 } else { options.target };
    options.section.get_or_insert(FLASH_SECTION.into());
    options.out = format!("{}.c", name.identifier()).into();
    Ok(options)
}

pub(crate) fn files(package: &Package, options: &Options, generated: Generated) -> Files {
    let opening = if options.section.as_deref() == Some(FLASH_SECTION) { ONLY_ON_TEENSY } else { "" };
    let mut files = vec![
        file("library.properties", package.fill(PROPERTIES)),
        file("library.json", package.fill(PLATFORMIO)),
        file("CMakeLists.txt", package.fill(CMAKE)),
        file("idf_component.yml", package.fill(COMPONENT)),
        file("README.md", package.fill(README) + &generated.interface.summary()),
        file("examples/Run/Run.ino", package.fill(&sketch::text(&generated, &package.name.identifier()))),
        file(package.fill("src/{{net}}.h"), generated.header),
        file(package.fill("src/{{net}}.c"), [package.fill(opening).into_bytes(), generated.source].concat()),
    ];
    files.extend(generated.side_file.map(|bytes| file("extras/weights.bin", bytes)));
    files
}
