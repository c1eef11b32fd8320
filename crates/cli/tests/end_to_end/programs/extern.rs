//! Supplies the operator Affine, which works once and then fails.

mod net;

struct Operators {
    calls: u32,
}

impl net::Externs for Operators {
    fn affine(&mut self, call: net::Call<'_>) -> Result<(), net::Error> {
        let (x, gain) = (&call.inputs[0], &call.attributes[0]);
        println!("{}: {}, {}x{}", call.node, gain.name, x.dims[0], x.dims[1]);
        let (x, gain) = (x.values::<f32>().unwrap(), gain.value.values::<f32>().unwrap()[0]);
        for (i, y) in call.outputs[0].values_mut::<f32>().unwrap().iter_mut().enumerate() {
            *y = gain * x[i] + i as f32;
        }
        self.calls += 1;
        if self.calls == 1 { Ok(()) } else { Err(net::Error::EXTERN) }
    }
}

fn main() {
    let mut model = net::Model::new(Operators { calls: 0 });
    let (x, mut y) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0; net::OUTPUTS[0].len]);
    model.run(&x, &mut y).unwrap();
    println!("{}", y.map(|value| value.to_string()).join(" "));
    println!("status {}", model.run(&x, &mut y).unwrap_err().code());
}
