//! Supplies TFLite's custom operator Shift, which adds its option bytes to its input.

mod net;

fn describe<Bytes>(tensor: &net::Tensor<Bytes>) {
    tensor.scales.iter().zip(tensor.zero_points).for_each(|(scale, zero_point)| print!("{scale} {zero_point}, "));
    println!("axis {}", tensor.scale_axis);
}

struct Operators;

impl net::Externs for Operators {
    fn shift(&mut self, call: net::Call<'_>) -> Result<(), net::Error> {
        call.inputs.iter().for_each(describe);
        describe(&call.outputs[0]);
        let (options, x) = (&call.attributes[0], call.inputs[0].values::<i8>().unwrap());
        for (i, y) in call.outputs[0].values_mut::<i8>().unwrap().iter_mut().enumerate() {
            *y = x[i] + options.value.bytes()[i] as i8;
        }
        print!("{}: ", options.name);
        Ok(())
    }
}

fn main() {
    let mut y = [0; 3];
    net::Model::new(Operators).run(&[1, 2, 3], &mut y).unwrap();
    println!("{} {} {}", y[0], y[1], y[2]);
}
