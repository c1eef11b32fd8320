//! Replies to each line of stdin.

mod net {
    include!(concat!(env!("OUT_DIR"), "/net.rs"));
}

use std::io::{Write, stdin, stdout};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut model = net::Model::new();
    let how = net::Sampling { max_tokens: net::CONTEXT as u32 / 7, ..Default::default() };
    for message in stdin().lines() {
        model.chat(&message?, &how, |text| {
            print!("{text}");
            stdout().flush().ok();
        })?;
        println!();
    }
    Ok(())
}
