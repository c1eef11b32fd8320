//! A chat with SmolLM2: `chat tokenizer.json`, and then a message to a line.

use std::io::{Write, stdin, stdout};
use tokenizers::{Result, Tokenizer};

mod net {
    include!(concat!(env!("OUT_DIR"), "/net.rs"));
}

const LONGEST_REPLY: usize = 300;

struct Chat {
    model: net::Model,
    logits: Vec<f32>,
}

impl Chat {
    /// Adds tokens to the conversation, and gives the likeliest one to follow them.
    fn feed(&mut self, tokens: &[u32]) -> Result<u32> {
        for piece in tokens.chunks(net::INPUTS[0].len) {
            let past = self.model.dim("past").unwrap_or(0);
            let total = past + piece.len();
            self.model.set_dim("seq", piece.len())?;
            self.model.set_dim("total", total).or(Err("the conversation has filled the cache"))?;
            let ids: Vec<i64> = piece.iter().map(|&id| id.into()).collect();
            let positions: Vec<i64> = (past as i64..total as i64).collect();
            self.model.run(&ids, &vec![1; total], &positions, &mut self.logits)?;
        }
        let (rows, words) = (self.model.output_size(0, 1), self.model.output_size(0, 2));
        let last = &self.logits[(rows - 1) * words..][..words];
        Ok((0..words).max_by(|&a, &b| last[a].total_cmp(&last[b])).unwrap_or(0) as u32)
    }
}

fn main() -> Result<()> {
    let tokenizer = Tokenizer::from_file(std::env::args().nth(1).ok_or("usage: chat tokenizer.json")?)?;
    let end = tokenizer.token_to_id("<|im_end|>").ok_or("the tokenizer has no <|im_end|>")?;
    let mut chat = Chat { model: net::Model::new(), logits: vec![0.0; net::OUTPUTS[0].len] };
    let mut opening = "<|im_start|>system\nYou are a helpful assistant.";
    for line in stdin().lines() {
        let turn = format!("{opening}<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n", line?);
        opening = "";
        let mut token = chat.feed(tokenizer.encode(turn, false)?.get_ids())?;
        let mut text = tokenizer.decode_stream(true);
        for _ in 0..LONGEST_REPLY {
            if token == end {
                break;
            }
            print!("{}", text.step(token)?.unwrap_or_default());
            stdout().flush()?;
            token = chat.feed(&[token])?;
        }
        println!();
    }
    Ok(())
}
