//! PNG pictures of slices and curves. The font is built in, so that they need nothing of the system.

mod curves;
mod slice;

use std::path::Path;

pub use curves::Curves;
use eddypack::{Error, ErrorKind, Result};
use plotters::coord::Shift;
use plotters::prelude::*;
pub use slice::{Colours, Cut, Slice};

const PANEL_PIXELS: (usize, usize) = (560, 480);
const TITLE_PIXELS: usize = 44;
const FONT: &str = "sans-serif";

type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
type Drawn = std::result::Result<(), Box<dyn std::error::Error>>;

pub enum Panel {
    Slice(Slice),
    Curves(Curves),
}

/// Writes the panels under a title, `columns` to a row.
pub fn write(path: &Path, title: &str, columns: usize, panels: &[Panel]) -> Result<()> {
    super::array_file::check_spared(path, "picture")?;
    let grid = (panels.len().div_ceil(columns), columns.min(panels.len()));
    let (width, height) = (grid.1 * PANEL_PIXELS.0, grid.0 * PANEL_PIXELS.1 + TITLE_PIXELS);
    let (mut pixels, size) = (vec![u8::MAX; 3 * width * height], (width as u32, height as u32));
    let drawn = draw(BitMapBackend::with_buffer(&mut pixels, size).into_drawing_area(), title, grid, panels);
    drawn.map_err(|error| Error::new(ErrorKind::Internal, format!("cannot draw {}: {error}", path.display())))?;
    super::files::write_whole(path, |file| {
        let mut encoder = png::Encoder::new(file, size.0, size.1);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header().map_err(std::io::Error::from)?;
        Ok(writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(std::io::Error::from)?)
    })
}

fn draw(page: Area, title: &str, grid: (usize, usize), panels: &[Panel]) -> Drawn {
    plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
        .map_err(|_| "the font is damaged")?;
    let (top, body) = page.split_vertically(TITLE_PIXELS as u32);
    top.margin(12, 0, 0, 0).titled(title, (FONT, 22))?;
    for (area, panel) in body.split_evenly(grid).iter().zip(panels) {
        match panel {
            Panel::Slice(slice) => slice.draw(&area.margin(8, 8, 8, 8)),
            Panel::Curves(curves) => curves.draw(&area.margin(8, 8, 8, 24)),
        }?;
    }
    Ok(page.present()?)
}

/// A tick's label, without the noise of its last digits.
fn label(value: &f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-2..1e5).contains(&rounded.abs()) { format!("{rounded}") } else { format!("{rounded:e}") }
}

/// The range of the values that are finite, widened if that is one value or none.
fn finite_range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let ends = values.filter(|value| value.is_finite()).map(|value| (value, value));
    let (low, high) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0));
    // Ticks cannot be found in a range that overflows, or that has almost no digits.
    let (low, high) = (low.clamp(-1e300, 1e300), high.clamp(-1e300, 1e300));
    let least = if low == 0.0 && high < 1e-300 { 1.0 } else { 1e-5 * low.abs().max(high.abs()).max(1e-295) };
    if high - low < least { (low - least, high + least) } else { (low, high) }
}
