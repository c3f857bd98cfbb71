//! Least squares on a Gram matrix, with weights that are worth the bits that they take.

use nalgebra::DMatrix;

use crate::Result;
use crate::codec::backend::{Backend, Gram};
use crate::codec::exact::{log2, power_of_two};
use crate::codec::model::filter::{Filter, MAX_PRECISION};

/// The first matrix of a [`Gram`], made symmetric.
pub fn matrix(backend: &mut dyn Backend, gram: &Gram) -> Result<DMatrix<f64>> {
    let (n, entries) = (gram.columns, backend.gram(gram)?);
    Ok(DMatrix::from_fn(n, n, |i, j| entries[i.max(j) * n + i.min(j)]))
}

/// Unweighted, over the first `samples` samples.
pub fn plain(columns: usize, samples: usize) -> Gram<'static> {
    Gram { first: 0, columns, samples, runs: 1, filter: &[], spread: 0.0, floor: 1.0 }
}

/// The Gram matrix of new columns, each a sum of weighted old ones.
pub fn combined<C: AsRef<[(usize, f64)]>>(gram: &DMatrix<f64>, columns: &[C]) -> DMatrix<f64> {
    let times = |matrix: &DMatrix<f64>| {
        let mut product = DMatrix::zeros(matrix.nrows(), columns.len());
        for (mut new, column) in product.column_iter_mut().zip(columns) {
            column.as_ref().iter().for_each(|&(old, weight)| new.axpy(weight, &matrix.column(old), 1.0));
        }
        product
    };
    times(&times(gram).transpose())
}

/// The weighted sum of squares of a combination of the columns.
pub fn energy(gram: &DMatrix<f64>, weights: &[f64]) -> f64 {
    let terms: Vec<_> = weights.iter().copied().enumerate().filter(|&(_, weight)| weight != 0.0).collect();
    combined(gram, &[terms])[0].max(0.0)
}

/// What a filter's residual costs.
#[derive(Clone, Copy)]
pub struct Stakes {
    pub samples: usize,
    /// The cells that the filter will serve.
    pub cells: f64,
    /// The energy for each sample below which a better filter saves little.
    pub floor: f64,
}

impl Stakes {
    pub fn bits(&self, energy: f64) -> f64 {
        0.5 * self.cells * log2(energy / self.samples as f64 + self.floor)
    }
}

/// A regression of a Gram matrix's last column on the others.
pub struct Regression {
    /// The Cholesky factor; its last row holds the target in orthogonal coordinates.
    factor: DMatrix<f64>,
    inputs: usize,
}

impl Regression {
    pub fn new(mut gram: DMatrix<f64>) -> Option<Self> {
        let inputs = gram.nrows() - 1;
        let ridge = 1e-13 * gram.trace() + 1e-4;
        gram.set_diagonal(&gram.diagonal().add_scalar(ridge));
        Some(Self { factor: gram.cholesky()?.unpack(), inputs })
    }

    /// The energy that the first `used` inputs leave.
    pub fn left(&self, used: usize) -> f64 {
        (used..=self.inputs).map(|i| self.factor[(self.inputs, i)]).map(|part| part * part).sum()
    }

    /// Back substitution. Rounding each weight as it is found lets the later ones make up for it.
    fn substitute(&self, used: usize, round: impl Fn(f64) -> f64) -> (Vec<f64>, f64) {
        let (mut weights, mut energy) = (vec![0.0; used], self.left(used));
        for i in (0..used).rev() {
            let column = &self.factor.as_slice()[i * (self.inputs + 1)..];
            let rest =
                column[self.inputs] - column[i + 1..].iter().zip(&weights[i + 1..]).map(|(a, b)| a * b).sum::<f64>();
            weights[i] = round(rest / column[i]);
            let error = rest - column[i] * weights[i];
            energy += error * error;
        }
        (weights, energy)
    }

    pub fn exact(&self) -> Vec<f64> {
        self.substitute(self.inputs, |weight| weight).0
    }

    /// The filter whose own bits and residual cost least, and that cost.
    pub fn cheapest(&self, stakes: Stakes) -> (Filter, f64) {
        // A filter fits its samples better than it will fit the field.
        let residual =
            |energy: f64, used: usize| stakes.bits(energy * (1.0 + 8.0 * used as f64 / stakes.samples as f64));
        let costs = (0..=self.inputs).map(|used| (used, residual(self.left(used), used) + 5.0 * used as f64));
        let used = costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(used, _)| used);
        // Start from the precision at which rounding costs about a bit for each weight.
        let pivots =
            self.factor.diagonal().iter().take(used).map(|pivot| pivot * pivot).sum::<f64>() / used.max(1) as f64;
        let slack = 12.0 * (self.left(used) + stakes.floor * stakes.samples as f64) / stakes.cells;
        let start = (0.5 * log2((pivots / slack).max(1.0))) as u32;
        let candidates = (start.saturating_sub(1)..start + 2).map(|precision| {
            let precision = precision.min(MAX_PRECISION);
            let scale = power_of_two(precision as i32);
            let (weights, energy) =
                self.substitute(used, |weight| (weight.clamp(-64.0, 64.0) * scale).round_ties_even() / scale);
            let filter = Filter::rounded(weights, precision);
            let bits = filter.bits() + residual(energy, used);
            (filter, bits)
        });
        candidates.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
    }
}
