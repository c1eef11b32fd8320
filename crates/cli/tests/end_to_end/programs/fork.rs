//! Forks after loading, as a server does. Each process has its own number of frames, and so its own state.

include!("frames.rs");

use std::io::{Read, Write};

unsafe extern "C" {
    safe fn fork() -> i32;
    safe fn alarm(seconds: u32) -> u32;
    safe fn wait(status: &mut i32) -> i32;
}

fn await_children() {
    let mut status = 0;
    while wait(&mut status) > 0 {
        assert_eq!(status, 0);
    }
}

fn main() {
    alarm(100);
    let (mut model, mut plain) = (net::Model::open("net.swap").unwrap(), plain::Model::new());
    let (mut gate, mut opener) = std::io::pipe().unwrap();
    for child in 0..4 {
        (0..child.min(1)).for_each(|_| compare_a_frame(&mut model, &mut plain));
        if fork() != 0 {
            continue;
        }
        alarm(100);
        // The first never runs, the second waits until its parent has moved on, and the last forks again.
        if child == 1 {
            gate.read_exact(&mut [0]).unwrap();
        }
        if child == 3 && fork() == 0 {
            alarm(100);
            model.reset();
            plain.reset();
        }
        (0..3 * child).for_each(|_| compare_a_frame(&mut model, &mut plain));
        drop(model);
        return await_children();
    }
    (0..8).for_each(|_| compare_a_frame(&mut model, &mut plain));
    opener.write_all(&[0]).unwrap();
    await_children();
    compare_a_frame(&mut model, &mut plain);
    println!("all agree");
}
