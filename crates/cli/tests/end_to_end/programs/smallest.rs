//! Uses as little of a private module as a program can, so that the rest could draw warnings.

mod net {
    include!("net.rs");
}

fn main() -> Result<(), net::Error> {
    net::Model::new().run(&[0.0; 64], &mut [0.0; 10])
}
