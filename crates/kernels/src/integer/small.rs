//! Weights that use about half of a byte's range, as quantizing with `reduce_range` leaves them. Any two of their products
//! with unsigned bytes have a sum that fits 16 bits, so a multiply that would saturate with others is exact.

use modelc_ir::Strided;

/// 255 times this fits.
const MOST_SUM: i32 = 128;

/// The two least weights of an output channel, and its two greatest. Each pair has the outermost first.
#[derive(Clone, Copy)]
pub struct Extremes([[i32; 2]; 2]);

impl Extremes {
    /// Of each channel in turn. Plain loops: build scripts run this unoptimised.
    pub fn of_channels(bytes: &[u8], view: &Strided, axis: usize) -> impl Iterator<Item = Self> {
        let others = view.narrowed(axis, 0, 1);
        let (places, step) = (crate::pack::offsets(&others.dims, &others.strides), view.strides[axis]);
        (0..view.dims[axis] as isize).map(move |channel| {
            let (first, places, mut n) = (others.offset + channel * step, &places[..], 0);
            let (mut least, mut most) = ([i32::from(i8::MAX); 2], [i32::from(i8::MIN); 2]);
            while n < places.len() {
                let weight = bytes[(first + places[n]) as usize] as i8 as i32;
                if weight < least[1] {
                    least = [least[0].min(weight), least[0].max(weight)];
                }
                if weight > most[1] {
                    most = [most[0].max(weight), most[0].min(weight)];
                }
                n += 1;
            }
            Self([least, most])
        })
    }

    pub fn middle(&self) -> i32 {
        (self.0[0][0] + self.0[1][0]) / 2
    }

    /// Whether the weights are still bytes when `centre` is taken off them.
    pub fn fit_around(&self, centre: i32) -> bool {
        self.0.iter().all(|pair| i8::try_from(pair[0] - centre).is_ok())
    }

    pub fn are_small_around(&self, centre: i32) -> bool {
        let [least, most] = self.0.map(|[a, b]| a + b - 2 * centre);
        self.fit_around(centre) && least >= -MOST_SUM && most <= MOST_SUM
    }
}
