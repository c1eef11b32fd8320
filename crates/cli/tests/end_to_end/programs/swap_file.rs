//! Opens swap files that are amiss, and cuts one short while it is in use.

include!("frames.rs");

fn shared<T: Send + Sync>(model: T) -> T {
    model
}

fn main() {
    for path in ["missing.swap", "digits", "other.swap", "short.swap", "unfinished.swap", "newer.swap"] {
        println!("{path} {}", net::Model::open(path).unwrap_err().code());
    }
    let mut model: net::Model = shared(net::Model::open("net.swap").unwrap());
    let all = std::fs::read("net.swap").unwrap();
    std::fs::write("net.swap", &all[..all.len() - 50000]).unwrap();
    println!("cut short in use {}", model.run(&IDS, &mut [0.0; 512]).unwrap_err().code());
    std::fs::write("net.swap", all).unwrap();
    model.reset();
    let mut plain = plain::Model::new();
    (0..3).for_each(|_| compare_a_frame(&mut model, &mut plain));
}
