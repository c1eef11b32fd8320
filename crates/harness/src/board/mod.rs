//! Emulated microcontrollers. They run the same program as the host does, over a few stand-ins for an operating
//! system, and their clock counts one nanosecond for each instruction.

use crate::Language;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Board {
    pub name: &'static str,
    c_compiler: &'static str,
    c_flags: &'static str,
    rust_flags: &'static str,
    emulator: &'static str,
    /// Where the processor starts, then code and constants, and then variables, the stack and the heap.
    addresses: [u32; 3],
    ram_bytes: u32,
    /// In one tick of the board's timer.
    instructions_per_tick: f64,
}

impl Board {
    /// With far more memory than the real chip has.
    pub const CORTEX_M0: Self = Self {
        name: "cortex-m0",
        c_compiler: "arm-none-eabi-gcc",
        c_flags: "-mthumb -mcpu=cortex-m0",
        rust_flags: "--target=thumbv6m-none-eabi",
        emulator: "qemu-system-arm -M microbit -global nrf51-soc.flash-size=0x4000000 \
                   -global nrf51-soc.sram-size=0x2000000",
        addresses: [0, 0x400, 0x2000_0000],
        ram_bytes: 32 << 20,
        instructions_per_tick: 62.5,
    };
    pub const CORTEX_M4: Self = Self {
        name: "cortex-m4",
        c_compiler: "arm-none-eabi-gcc",
        c_flags: "-mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard",
        rust_flags: "--target=thumbv7em-none-eabihf -Ctarget-cpu=cortex-m4",
        emulator: "qemu-system-arm -M mps2-an386",
        addresses: [0, 0x2100_0000, 0x2000_0000],
        ram_bytes: 4 << 20,
        instructions_per_tick: 40.0,
    };
    pub const CORTEX_M55: Self = Self {
        name: "cortex-m55",
        c_compiler: "arm-none-eabi-gcc",
        c_flags: "-mthumb -mcpu=cortex-m55 -mfloat-abi=hard",
        rust_flags: "--target=thumbv8m.main-none-eabihf -Ctarget-cpu=cortex-m55",
        emulator: "qemu-system-arm -M mps3-an547",
        addresses: [0, 0x6000_0000, 0x6800_0000],
        ram_bytes: 64 << 20,
        instructions_per_tick: 31.25,
    };
    pub const RV32: Self = Self {
        name: "rv32",
        c_compiler: "riscv64-unknown-elf-gcc",
        c_flags: "-march=rv32imac -mabi=ilp32 --specs=picolibc.specs",
        rust_flags: "--target=riscv32imac-unknown-none-elf",
        emulator: "qemu-system-riscv32 -M virt -bios none",
        addresses: [0x8000_0000, 0x8000_0400, 0x8400_0000],
        ram_bytes: 32 << 20,
        instructions_per_tick: 100.0,
    };
    pub const ALL: [Self; 4] = [Self::CORTEX_M0, Self::CORTEX_M4, Self::CORTEX_M55, Self::RV32];

    pub(crate) fn c_compiler(&self) -> &'static str {
        self.c_compiler
    }

    /// Writes what [`Board::flags`] name, and gives the host's program as the board needs it.
    pub(crate) fn adapt(&self, language: Language, program: &str, folder: &Path) -> io::Result<String> {
        fs::write(folder.join("start.c"), include_str!("start.c"))?;
        let [boot, flash, ram] = self.addresses;
        let symbols = format!("BOOT = {boot:#x}; FLASH = {flash:#x}; RAM = {ram:#x}; RAM_BYTES = {};", self.ram_bytes);
        fs::write(folder.join("link.ld"), format!("{symbols}\n{}", include_str!("link.ld")))?;
        let (stand_ins, left_out) = match language {
            Language::C => (include_str!("stand_ins.c"), ["#include <", "#define _DEFAULT_SOURCE"]),
            Language::Rust => (include_str!("stand_ins.rs"), ["//!"; 2]),
        };
        Ok(stand_ins.to_owned()
            + &program
                .split_inclusive('\n')
                .filter(|line| !left_out.iter().any(|start| line.starts_with(start)))
                .collect::<String>())
    }

    /// The C compiler builds the start-up code and links in both languages.
    pub(crate) fn flags(&self, language: Language, folder: &Path) -> Vec<String> {
        let mut flags: Vec<_> = self.c_flags.split(' ').map(String::from).collect();
        flags.push(format!("-DINSTRUCTIONS_PER_TICK={:?}", self.instructions_per_tick));
        flags.push(folder.join("start.c").display().to_string());
        flags.extend(["-T".into(), folder.join("link.ld").display().to_string()]);
        flags.extend(["-O2", "-nostartfiles", "-Wl,--no-warn-rwx-segments"].map(String::from));
        if language == Language::C {
            return flags;
        }
        let links = flags.into_iter().chain(["-lc".into(), "-lgcc".into()]).map(|flag| format!("-Clink-arg={flag}"));
        self.rust_flags
            .split(' ')
            .map(String::from)
            .chain([format!("-Clinker={}", self.c_compiler)])
            .chain(links)
            .collect()
    }

    /// The program reads the file `request` in its working directory, and writes `results` there.
    pub(crate) fn command(&self, executable: &Path, arguments: &[String]) -> Command {
        let mut words = self.emulator.split_whitespace();
        let mut command = Command::new(words.next().expect("the emulator"));
        command.args(words).args(["-display", "none", "-icount", "shift=0", "-kernel"]).arg(executable);
        command.arg("-semihosting-config").arg(format!("enable=on,arg=program,arg={}", arguments.join(",arg=")));
        command
    }
}
