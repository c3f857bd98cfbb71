//! The gas, and the fluxes across a face. `cuda/euler_flux.cuh` makes the same operations in the same order.

use crate::device::vector::{Number, Vector};

/// Density, momentum and total energy. At a face, the momentum across it comes first.
pub type State<N> = [N; 5];

/// A face falls back to first order if it would leave a cell less than this share of its density or pressure.
const FLOOR: f64 = 1.0 / 16.0;

/// Where each of a face's components lies in a cell's state.
#[inline(always)]
pub const fn rotation(axis: usize) -> [usize; 5] {
    [0, 1 + axis, 1 + (axis + 1) % 3, 1 + (axis + 2) % 3, 4]
}

#[derive(Clone, Copy)]
pub struct Gas<N> {
    pub volume: N,
    pub velocity: [N; 3],
    pub pressure: N,
}

impl<N: Number> Gas<N> {
    #[inline(always)]
    pub fn new(q: &State<N>, gamma: f64) -> Self {
        let volume = q[0].recip();
        let velocity = [q[1] * volume, q[2] * volume, q[3] * volume];
        let pressure = dot([q[1], q[2], q[3]], velocity).scale_add(-0.5, q[4]).scale(gamma - 1.0);
        Self { volume, velocity, pressure }
    }

    #[inline(always)]
    fn sound(&self, gamma: f64) -> N {
        (self.pressure * self.volume).scale(gamma).sqrt()
    }

    #[inline(always)]
    fn flux(&self, q: &State<N>) -> State<N> {
        let (u, p) = (self.velocity[0], self.pressure);
        [q[1], q[1].mul_add(u, p), q[2] * u, q[3] * u, (q[4] + p) * u]
    }
}

#[inline(always)]
fn dot<N: Number>(a: [N; 3], b: [N; 3]) -> N {
    a[2].mul_add(b[2], a[1].mul_add(b[1], a[0] * b[0]))
}

/// From density, velocity and pressure.
#[inline(always)]
pub fn conserved<N: Number>([density, u, v, w, pressure]: State<N>, gamma: f64) -> State<N> {
    let momentum = [density * u, density * v, density * w];
    let energy = dot(momentum, [u, v, w]).scale_add(0.5, pressure.scale(1.0 / (gamma - 1.0)));
    [density, momentum[0], momentum[1], momentum[2], energy]
}

/// The cells that a cell's fastest wave crosses in unit time. Infinite or NaN if its state is unphysical.
#[inline(always)]
pub fn wave_rate<V: Vector>(q: &State<V>, gamma: f64, inverse_spacing: [f64; 3]) -> V {
    let gas = Gas::new(q, gamma);
    let (sound, zero, mut rate) = (gas.sound(gamma), q[0].constant(0.0), q[0].constant(0.0));
    for (velocity, inverse) in gas.velocity.into_iter().zip(inverse_spacing) {
        rate = rate.max((velocity.abs() + sound).scale(inverse));
    }
    let infinity = zero.constant(f64::INFINITY);
    rate.or_else(zero.less(q[0].min(gas.pressure)), infinity).or_else(q[0].less(infinity), infinity)
}

/// The HLLC flux, with Roe-averaged wave speeds.
#[inline(always)]
pub fn hllc<N: Number>(ql: &State<N>, qr: &State<N>, gamma: f64) -> State<N> {
    let (l, r) = (Gas::new(ql, gamma), Gas::new(qr, gamma));
    let speeds = wave_speeds((ql, &l), (qr, &r), gamma);
    hllc_between((ql, l.velocity[0], l.pressure), (qr, r.velocity[0], r.pressure), speeds)
}

/// The slowest and the fastest wave.
#[inline(always)]
pub fn wave_speeds<N: Number>((ql, l): (&State<N>, &Gas<N>), (qr, r): (&State<N>, &Gas<N>), gamma: f64) -> [N; 2] {
    let ratio = (qr[0] * l.volume).sqrt();
    let left_weight = (ratio + ratio.constant(1.0)).recip();
    let (right_weight, mut velocity) = (ratio * left_weight, l.velocity);
    for (axis, mean) in velocity.iter_mut().enumerate() {
        *mean = left_weight.mul_add(l.velocity[axis], right_weight * r.velocity[axis]);
    }
    let (hl, hr) = (ql[4] + l.pressure, qr[4] + r.pressure);
    let enthalpy = left_weight.mul_add(hl * l.volume, right_weight * (hr * r.volume));
    let sound = dot(velocity, velocity).scale_add(-0.5, enthalpy).scale(gamma - 1.0).sqrt();
    [velocity[0] - sound, velocity[0] + sound]
}

/// The rest of [`hllc`], from each side's state, velocity across the face and pressure.
#[inline(always)]
pub fn hllc_between<N: Number>(
    (ql, ul, pl): (&State<N>, N, N),
    (qr, ur, pr): (&State<N>, N, N),
    [sl, sr]: [N; 2],
) -> State<N> {
    let zero = sl.constant(0.0);
    let (ml, mr) = (ql[0] * (sl - ul), qr[0] * (sr - ur));
    let contact = (ml.mul_add(ul, pr) - mr.mul_add(ur, pl)) * (ml - mr).recip();

    let right = contact.less(zero);
    let mut q = *ql;
    for c in 0..5 {
        q[c] = qr[c].or_else(right, ql[c]);
    }
    let (s, m, u) = (sr.or_else(right, sl), mr.or_else(right, ml), ur.or_else(right, ul));
    let p = pr.or_else(right, pl);
    // The jump to the star state is a multiple of this, so that the star state itself is never formed.
    let jump = sr.max(zero).or_else(right, sl.min(zero)) * (contact - u) * (s - contact).recip();
    let carried = u + jump;
    let momentum = (jump * q[0]).mul_add(s, q[1].mul_add(u, p));
    [q[0] * carried, momentum, q[2] * carried, q[3] * carried, (jump * m).mul_add(contact, (q[4] + p) * carried)]
}

/// Replaces `flux` by the first-order Rusanov flux wherever it could empty the cell on either side.
///
/// A cell's update is the mean of six states, one for each face (Hu, Adams and Shu, 2013), and Rusanov's flux keeps
/// its own positive up to a CFL number of 1/6. `courant` is the step over the spacing.
#[inline(always)]
pub fn keep_positive<V: Vector>(flux: &mut State<V>, ql: &State<V>, qr: &State<V>, gamma: f64, courant: f64) {
    let (l, r) = (Gas::new(ql, gamma), Gas::new(qr, gamma));
    let (fl, fr) = (l.flux(ql), r.flux(qr));
    let (mut tl, mut tr) = (*ql, *qr);
    for c in 0..5 {
        tl[c] = (fl[c] - flux[c]).scale_add(6.0 * courant, ql[c]);
        tr[c] = (flux[c] - fr[c]).scale_add(6.0 * courant, qr[c]);
    }
    let safe = [
        ql[0].scale(FLOOR).less(tl[0]),
        qr[0].scale(FLOOR).less(tr[0]),
        l.pressure.scale(FLOOR).less(Gas::new(&tl, gamma).pressure),
        r.pressure.scale(FLOOR).less(Gas::new(&tr, gamma).pressure),
    ];
    let speed = (l.velocity[0].abs() + l.sound(gamma)).max(r.velocity[0].abs() + r.sound(gamma));
    for c in 0..5 {
        let rusanov = speed.mul_add(ql[c] - qr[c], fl[c] + fr[c]).scale(0.5);
        for holds in safe {
            flux[c] = flux[c].or_else(holds, rusanov);
        }
    }
}

/// The WENO5 reconstruction of Jiang and Shu in the middle one of five cells: `weno.faces(weno.weights())`.
pub struct Weno<V> {
    middle: V,
    slopes: [V; 2],
    curvatures: [V; 3],
}

impl<V: Vector> Weno<V> {
    #[inline(always)]
    pub fn new([a, b, c, d, e]: [V; 5]) -> Self {
        let (d1, d2) = (c - b, d - c);
        Self { middle: c, slopes: [d1, d2], curvatures: [d1 - (b - a), d2 - d1, (e - d) - d2] }
    }

    /// In proportion to the inverse roughness of each stencil, with no division.
    #[inline(always)]
    pub fn weights(&self) -> [V; 3] {
        let ([d1, d2], [s0, s1, s2]) = (self.slopes, self.curvatures);
        let b0 = roughness(s0, d1.scale_add(2.0, s0));
        let b1 = roughness(s1, d1 + d2);
        let b2 = roughness(s2, d2.scale_add(-2.0, s2));
        let (p0, p1, p2) = (b1 * b2, b0 * b2, b0 * b1);
        // This keeps their squares in range.
        let common = (p0 + p2 + p1).rough_recip();
        [p0 * common, p1 * common, p2 * common]
    }

    /// The values at the cell's lower and upper face.
    #[inline(always)]
    pub fn faces(&self, [p0, p1, p2]: [V; 3]) -> (V, V) {
        let ([d1, d2], [s0, s1, s2]) = (self.slopes, self.curvatures);
        let (w0, w1, w2) = (p0 * p0, (p1 * p1).scale(6.0), p2 * p2);
        let (below, above) = (w0 * (s0 - s1), w2 * (s2 - s1));
        let low = below.scale_add(-1.5, above).mul_add(w0.scale_add(3.0, w1 + w2).recip(), d2.scale_add(-0.5, -d1));
        let high = above.scale_add(-1.5, below).mul_add(w2.scale_add(3.0, w1 + w0).recip(), d1.scale_add(0.5, d2));
        (low.scale_add(1.0 / 3.0, self.middle), high.scale_add(1.0 / 3.0, self.middle))
    }
}

/// Four times a stencil's smoothness indicator, with its epsilon of 1e-6.
#[inline(always)]
fn roughness<V: Vector>(curvature: V, slope: V) -> V {
    curvature.scale(13.0 / 3.0).mul_add(curvature, slope.mul_add(slope, slope.constant(4e-6)))
}
