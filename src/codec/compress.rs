//! From a user's options to a stream: finds the tolerances, reuses or makes a fit, and searches for a PSNR or a size.

use std::sync::Arc;

use super::encode::{self, Written};
use super::exact::{exp2, log2};
use super::fit::Fit;
use super::format::Header;
use super::grid::Grid;
use super::learned::Aid;
use super::mapping::Tolerance;
use super::plan::{Plan, Surveyed};
use super::rewritable::grid_step;
use super::session::{Session, Sink};
use super::{Bound, Effort, Options, Range};
use crate::error::require;
use crate::{Error, Field, Result};

/// Smaller components cost more to describe than to store.
const LEAST_CODED_BYTES: usize = 64;
/// A kept fit is replaced at once if its stream grows by this factor, and at the next call if it changes by the second.
const SLIPS: [f64; 2] = [2.0, 1.25];
/// A search stops once its stream is this close to the goal: in octaves of size, or of root mean square error.
const CLOSE: f64 = 0.02;
const MAX_TRIES: usize = 24;
/// The relative bounds that a search spans, as powers of two.
const SEARCHED: [f64; 2] = [-56.0, 1.0];

struct Job<'a, 'b, 'c> {
    session: &'a mut Session<'b>,
    field: &'a Field<'a>,
    options: &'a Options,
    header: Header,
    surveyed: Surveyed,
    /// Each component's range, halved so that it cannot overflow.
    half_ranges: Vec<f64>,
    fit: &'a mut Option<Fit>,
    sink: &'a mut Sink<'c>,
}

/// Returns the stream's length. `fit` is the last fit of this field, and becomes the next.
pub fn compress(
    session: &mut Session,
    field: &Field,
    options: &Options,
    aid: Option<Arc<Aid>>,
    fit: &mut Option<Fit>,
    sink: &mut Sink,
) -> Result<usize> {
    options.check(field.components())?;
    let header = Header::new(field, Grid::for_layout(field.layout()), options);
    let most = match options.bound {
        Bound::Size(bytes) => Some(bytes.try_into().unwrap_or(usize::MAX)),
        Bound::Ratio(ratio) => Some((field.bytes() as f64 / ratio) as usize),
        _ => None,
    };
    if field.bytes() / field.components() < LEAST_CODED_BYTES {
        let bytes = encode::verbatim(session, &header, field, sink)?.bytes;
        return most.filter(|&most| bytes > most).map_or(Ok(bytes), |most| Err(unreachable_size(most, bytes)));
    }
    let thorough = !matches!(options.bound, Bound::Absolute(bound) | Bound::Relative(bound) if bound > 0.0);
    let mut surveyed = Surveyed::new(session.backend, field, options.fill, thorough)?;
    let latent_alone = aid.as_deref().is_some_and(Aid::stands_alone);
    surveyed.aid = aid;
    let range = |c: usize| options.ranges.as_ref().map_or(surveyed.totals[c].range(), |ranges| Some(ranges[c]));
    let half_ranges =
        (0..field.components()).map(|c| range(c).map_or(0.0, |Range { min, max }| 0.5 * max - 0.5 * min)).collect();
    let mut job = Job { session, field, options, header, surveyed, half_ranges, fit, sink };
    let each = |tolerance| vec![tolerance; field.components()];
    let tolerances = match options.bound {
        // At this bound every tile is constant, and takes the decoded latent.
        _ if latent_alone => job.relative(|_| 4.0),
        Bound::Absolute(bound) if options.rewritable => each(Tolerance::OnGrid(grid_step(bound))),
        Bound::Absolute(bound) => each(Tolerance::Absolute(bound)),
        Bound::Relative(share) => job.relative(|_| share),
        Bound::Pointwise(share) => each(Tolerance::Pointwise(share)),
        Bound::Lossless => each(Tolerance::Lossless),
        Bound::Psnr(decibels) => return job.reach_psnr(decibels),
        Bound::Size(_) | Bound::Ratio(_) => return job.reach_size(most.unwrap_or(usize::MAX)),
    };
    Ok(job.write(&tolerances, latent_alone)?.bytes)
}

fn unreachable_size(most: usize, least: usize) -> Error {
    Error::invalid(format!("no stream of this field fits in {most} bytes: the smallest has {least}"))
}

impl Job<'_, '_, '_> {
    fn relative(&self, share: impl Fn(usize) -> f64) -> Vec<Tolerance> {
        // A little less, so that the bound also holds for a range that was worked out in f32.
        let bound = |(c, half): (usize, &f64)| (share(c) * (2.0 - 4.0 * f64::from(f32::EPSILON)) * half).min(f64::MAX);
        // A subnormal product may have been rounded up by much.
        let tolerance = |bound: f64| Tolerance::Absolute(if bound.is_normal() { bound } else { 0.0 });
        self.half_ranges.iter().enumerate().map(bound).map(tolerance).collect()
    }

    fn write(&mut self, tolerances: &[Tolerance], measure: bool) -> Result<Written> {
        let mut plan = Plan::new(&self.surveyed, tolerances);
        let mut kept = self.fit.take().filter(|fit| fit.suits(&plan, self.options));
        loop {
            if kept.as_ref().map_or(self.options.effort != Effort::Fastest, |fit| fit.modes.depend_on_texture()) {
                plan.examine(self.session.backend)?;
            }
            let mut fit = match kept.take() {
                Some(fit) => fit,
                None => Fit::new(self.session, &plan, self.options)?,
            };
            let masking = plan.masking_zeros().filter(|_| fit.masks_zeros);
            let written = encode::coded(
                self.session,
                &self.header,
                masking.as_ref().unwrap_or(&plan),
                &mut fit,
                self.options.effort,
                measure,
                self.sink,
            )?;
            let bytes = written.as_ref().map_or(self.field.bytes(), |written| written.bytes) as f64;
            let growth = bytes / *fit.first_bytes.get_or_insert(bytes);
            if growth <= SLIPS[0] {
                *self.fit = (1.0 / SLIPS[1]..SLIPS[1]).contains(&growth).then_some(fit);
                return written.map_or_else(|| encode::verbatim(self.session, &self.header, self.field, self.sink), Ok);
            }
            tracing::debug!(growth, "the kept fit has slipped");
        }
    }

    /// A field that is compressed again and again has changed little, so its searches start where they last ended.
    fn resumed(&self, mut searches: Vec<Search>) -> Vec<Search> {
        let last = self.fit.as_ref().and_then(|fit| fit.found.as_ref());
        if let Some((_, found)) = last.filter(|(bound, _)| *bound == self.options.bound) {
            searches.iter_mut().zip(found).for_each(|(search, &at)| search.at = at);
        }
        searches
    }

    fn remember(&mut self, searches: &[Search]) {
        if let Some(fit) = self.fit {
            fit.found = Some((self.options.bound, searches.iter().map(|search| search.at).collect()));
        }
    }

    /// Tunes each component's bound until its error is just under what the PSNR allows.
    fn reach_psnr(&mut self, decibels: f64) -> Result<usize> {
        let allowed = -decibels * std::f64::consts::LOG2_10 / 20.0;
        // Errors spread evenly up to the bound have a root mean square of 0.58 times it.
        let mut searches = self.resumed(vec![Search::new(allowed + 0.78, 1.0); self.half_ranges.len()]);
        loop {
            let written = self.write(&self.relative(|c| searches[c].share()), true)?;
            let mut done = true;
            for (search, &rms_share) in searches.iter_mut().zip(&written.rms_shares) {
                let excess = if rms_share > 0.0 { log2(rms_share) + search.at - allowed + 1e-6 } else { -CLOSE };
                done &= search.is_done(excess);
            }
            if done {
                self.remember(&searches);
                return Ok(written.bytes);
            }
        }
    }

    /// Finds the tightest relative bound at which the stream fits.
    fn reach_size(&mut self, most: usize) -> Result<usize> {
        let bits = 8.0 * most as f64 / (self.field.bytes() / self.field.dtype().size()) as f64;
        // The search runs on the bound's inverse, so that the size rises with it.
        let mut search = Search::new(10.0 + bits + 2.0 * log2(bits.clamp(0.05, 1.0)), 1.0 / (bits + 1.5));
        search.span = [-SEARCHED[1], -SEARCHED[0]];
        let mut search = self.resumed(vec![search])[0];
        if bits > 12.0 {
            let bytes = self.write(&vec![Tolerance::Lossless; self.half_ranges.len()], true)?.bytes;
            if bytes <= most {
                return Ok(bytes);
            }
        }
        loop {
            let bytes = self.write(&self.relative(|_| exp2(-search.at)), true)?.bytes;
            let excess = if bytes == most { 0.0 } else { log2(bytes as f64 / most.max(1) as f64) };
            if bytes > most && search.at <= search.span[0] {
                return Err(unreachable_size(most, bytes));
            }
            if search.is_done(excess) {
                self.remember(&[search]);
                return Ok(bytes);
            }
        }
    }
}

/// Looks for a point at which a rising function is just under zero, by secants kept inside a bracket.
#[derive(Clone, Copy)]
struct Search {
    at: f64,
    slope: f64,
    span: [f64; 2],
    /// The highest point known to be under zero, and the lowest known to be over.
    bracket: [Option<f64>; 2],
    last: Option<(f64, f64)>,
    tries: usize,
}

impl Search {
    fn new(at: f64, slope: f64) -> Self {
        Self { at, slope, span: SEARCHED, bracket: [None; 2], last: None, tries: 0 }
    }

    /// The relative bound to try; past the tightest, none at all.
    fn share(&self) -> f64 {
        if self.at > self.span[0] { exp2(self.at) } else { 0.0 }
    }

    /// Takes the function's value at the current point. Unless that will do, moves to the next.
    fn is_done(&mut self, value: f64) -> bool {
        self.tries += 1;
        self.bracket[usize::from(value > 0.0)] = Some(self.at);
        let [low, high] = [0, 1].map(|end| self.bracket[end].unwrap_or(self.span[end]));
        let patience = self.tries < MAX_TRIES / 2 && high - low > CLOSE / 4.0;
        if value <= 0.0 && (value >= -CLOSE || !patience) {
            return true;
        }
        if let Some((at, earlier)) = self.last.filter(|&(at, _)| at != self.at) {
            self.slope = ((value - earlier) / (self.at - at)).clamp(self.slope / 4.0, self.slope * 4.0);
        }
        self.last = Some((self.at, value));
        let next = self.at - (value + CLOSE / 2.0) / self.slope;
        self.at = match self.bracket {
            _ if self.tries >= MAX_TRIES => self.span[0],
            // A new fit may move the function, so a point that was under zero is approached again from below.
            [Some(_), _] if !patience => {
                (low.min(self.at) - CLOSE * (self.tries as f64 - 1.0).min(4.0)).max(self.span[0])
            }
            [Some(_), Some(_)] if !(low < next && next < high) => 0.5 * (low + high),
            _ => next.clamp(self.span[0], self.span[1]),
        };
        false
    }
}

impl Options {
    fn check(&self, components: usize) -> Result<()> {
        self.bound.check()?;
        require!(self.bound != Bound::Ratio(0.0), "a ratio must be more than zero");
        for (component, range) in self.ranges.iter().flatten().enumerate() {
            let valid = range.min.is_finite() && range.max.is_finite() && range.min <= range.max;
            require!(
                valid,
                "the range of component {component} must be finite and in order, but it is {} to {}",
                range.min,
                range.max
            );
        }
        let given = self.ranges.as_ref().map_or(components, Vec::len);
        require!(given == components, "the field has {components} components, but {given} ranges were given");
        Ok(())
    }
}
