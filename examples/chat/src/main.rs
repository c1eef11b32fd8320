//! Replies to each line of stdin: chat [MAX_TOKENS]

mod net {
    include!(concat!(env!("OUT_DIR"), "/net.rs"));
}

use std::io::{Write, stdin, stdout};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut model = net::Model::new();
    let max_tokens = std::env::args().nth(1).map_or(Ok(300), |most| most.parse())?;
    let how = net::Sampling { max_tokens, ..Default::default() };
    for message in stdin().lines() {
        model.chat(&message?, &how, |text| {
            print!("{text}");
            stdout().flush().ok();
        })?;
        println!();
    }
    Ok(())
}
