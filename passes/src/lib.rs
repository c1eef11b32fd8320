//! The passes of modelc, from graph to loop IR.
