//! This crate's own `print!` and `println!`, through which no name from a model can steer a terminal.

use std::fmt::Arguments;
use std::io::Write;

macro_rules! print {
    ($($text:tt)+) => {
        $crate::stdout::write(format_args!($($text)+))
    };
}

macro_rules! println {
    ($($text:tt)+) => {
        $crate::stdout::write(format_args!("{}\n", format_args!($($text)+)))
    };
}

pub fn write(text: Arguments) {
    crate::interrupt::wait_if_ending();
    if let Err(error) = std::io::stdout().write_all(modelc_ir::printable(&text.to_string()).as_bytes()) {
        crate::terminal::error(format_args!("cannot write the results: {error}"));
        modelc_harness::remove_temporary_folders();
        std::process::exit(1);
    }
}
