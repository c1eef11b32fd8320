#[allow(dead_code)]
mod net;

fn main() {
    for text in ["=1+1", "say \"so\"", "élan", "oa", "large"] {
        print!("{} ", net::category(net::FEATURE_KIND, text));
    }
    println!("{} {}", net::category(net::FEATURE_SIZE, "large"), net::category(9, ""));
    println!("{}", Vec::from_iter((0..).map_while(net::label)).join(" "));
}
