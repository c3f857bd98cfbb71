//! The exact solution of the one-dimensional Riemann problem for an ideal gas.

const GAMMA: f64 = 1.4;

/// Density, velocity and pressure.
pub type State = [f64; 3];

fn sound([density, _, pressure]: State) -> f64 {
    (GAMMA * pressure / density).sqrt()
}

/// The change in velocity across the wave that takes a state to pressure `star`.
fn kick(state @ [density, _, pressure]: State, star: f64) -> f64 {
    if star > pressure {
        (star - pressure) * (2.0 / density / ((GAMMA + 1.0) * star + (GAMMA - 1.0) * pressure)).sqrt()
    } else {
        2.0 * sound(state) / (GAMMA - 1.0) * ((star / pressure).powf((GAMMA - 1.0) / (2.0 * GAMMA)) - 1.0)
    }
}

/// The pressure between the waves, by bisection.
fn star_pressure(left: State, right: State) -> f64 {
    let too_high = |p: f64| kick(left, p) + kick(right, p) + right[1] - left[1] > 0.0;
    (0..100)
        .fold((0.0, 1e6), |(low, high), _| {
            if too_high((low + high) / 2.0) { (low, (low + high) / 2.0) } else { ((low + high) / 2.0, high) }
        })
        .0
}

/// The density where `x / t` is `speed`.
pub fn density(left: State, right: State, speed: f64) -> f64 {
    let star = star_pressure(left, right);
    let contact = (left[1] + right[1] + kick(right, star) - kick(left, star)) / 2.0;
    // The right side is the left one, mirrored.
    let (state, sign) = if speed < contact { (left, 1.0) } else { (right, -1.0) };
    let ([density, velocity, pressure], c) = (state, sound(state));
    let (ahead, ratio, mu) = (sign * (velocity - speed) / c, star / pressure, (GAMMA - 1.0) / (GAMMA + 1.0));
    if ratio > 1.0 {
        let mach = (((GAMMA + 1.0) * ratio + GAMMA - 1.0) / (2.0 * GAMMA)).sqrt();
        return if ahead > mach { density } else { density * (ratio + mu) / (mu * ratio + 1.0) };
    }
    let fan = (2.0 / (GAMMA + 1.0) + mu * ahead).max(0.0).powf(2.0 / (GAMMA - 1.0));
    density * fan.clamp(ratio.powf(1.0 / GAMMA), 1.0)
}

#[test]
fn it_has_the_star_pressures_that_toro_tabulates() {
    assert!((star_pressure([1.0, 0.0, 1.0], [0.125, 0.0, 0.1]) - 0.30313).abs() < 1e-5);
    assert!((star_pressure([1.0, -2.0, 0.4], [1.0, 2.0, 0.4]) - 0.00189).abs() < 1e-5);
}
