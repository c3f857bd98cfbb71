//! Line charts on a logarithmic scale.

use plotters::prelude::*;

use super::{Area, Drawn, FONT, finite_range, label};

/// Colours that stay apart for colour-blind readers.
const COLOURS: [RGBColor; 6] = [
    BLACK,
    RGBColor(230, 120, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
];

/// Named curves. Points that the logarithmic axes cannot show are left out.
pub struct Curves {
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    pub logarithmic_x: bool,
    pub series: Vec<(String, Vec<(f64, f64)>)>,
}

impl Curves {
    /// Energies by shell, from shell 0.
    pub fn spectra(title: impl Into<String>, spectra: &[(&str, &[f64])]) -> Self {
        let points = |energies: &[f64]| energies.iter().enumerate().map(|(k, &energy)| (k as f64, energy)).collect();
        let series = spectra.iter().map(|(name, energies)| (name.to_string(), points(energies))).collect();
        Self { title: title.into(), x_label: "wavenumber k", y_label: "E(k)", logarithmic_x: true, series }
    }

    /// Draws exponents on linear axes, since plotters' logarithmic ones crowd their ticks and lose those below 1e-15.
    pub(super) fn draw(&self, area: &Area) -> Drawn {
        let placed = |points: &[(f64, f64)]| {
            let places = points.iter().map(|&(x, y)| (if self.logarithmic_x { x.log2() } else { x }, y.log10()));
            places.filter(|(x, y)| x.is_finite() && y.is_finite()).collect::<Vec<_>>()
        };
        let curves: Vec<_> = self.series.iter().map(|(_, points)| placed(points)).collect();
        let (left, right) = finite_range(curves.iter().flatten().map(|point| point.0));
        let (bottom, top) = finite_range(curves.iter().flatten().map(|point| point.1));
        let (bottom, top) = (bottom.floor(), top.ceil());
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 18))
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(left..right, bottom..top)?;
        let x_tick = |x: &f64| label(&if self.logarithmic_x { x.exp2() } else { *x });
        let y_tick = |y: &f64| label(&10f64.powf(*y));
        // No more ticks than whole numbers keeps them on whole numbers.
        let ticks = |span: f64| (span as usize + 1).clamp(2, 11);
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.x_label).y_desc(self.y_label).x_label_formatter(&x_tick).y_label_formatter(&y_tick);
        mesh.x_labels(ticks(right - left)).y_labels(ticks(top - bottom)).label_style((FONT, 15));
        mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.12)).draw()?;
        for (((name, _), points), colour) in self.series.iter().zip(curves).zip(COLOURS.into_iter().cycle()) {
            let style = colour.stroke_width(2);
            let curve = chart.draw_series(LineSeries::new(points, style))?;
            curve.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        if self.series.len() > 1 {
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::UpperRight).label_font((FONT, 15)).background_style(WHITE).draw()?;
        }
        Ok(())
    }
}
