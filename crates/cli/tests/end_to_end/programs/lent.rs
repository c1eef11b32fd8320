//! Hands a model weights that are amiss, and then its own.

include!("frames.rs");

fn main() {
    let [own, other] = ["net.rs.bin", "other.c.bin"].map(|path| std::fs::read(path).unwrap());
    let shifted = [&[0], &own[..]].concat();
    for (name, weights) in [("other", &other[..]), ("short", &own[..own.len() - 1]), ("misaligned", &shifted[1..])] {
        println!("{name} {}", net::Model::with_weights(weights).unwrap_err().code());
    }
    println!("small arena {}", net::Model::with_arena_and_weights(&mut [], &own).unwrap_err().code());
    let (mut model, mut plain) = (net::Model::with_weights(own).unwrap(), plain::Model::new());
    (0..3).for_each(|_| compare_a_frame(&mut model, &mut plain));
    println!("right");
}
