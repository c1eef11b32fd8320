//! The loop IR and instruction set tables of modelc.
