//! A plane of a field as a labelled heat map.

use eddypack::codec::is_special;
use eddypack::{Element, Error, Result};
use ndarray::{Array2, Axis};
use plotters::prelude::*;

use super::{Area, Drawn, FONT, finite_range, label};
use crate::cli::array::Array;

const AXIS_NAMES: [&str; 3] = ["x", "y", "z"];
const MASKED: RGBColor = RGBColor(170, 170, 170);
/// The room for the colour bar, and beside and under the map for labels.
const BAR_PIXELS: u32 = 100;
const LABEL_PIXELS: (u32, u32) = (56, 42);
/// A thin field is stretched to be no thinner than this share of its length.
const THINNEST: f64 = 0.25;

/// Which plane of a three-dimensional field a picture shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cut {
    axis: Option<usize>,
    index: Option<usize>,
}

impl std::str::FromStr for Cut {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected x, y or z, or one with an index, such as z=40";
        let (name, index) = text.split_once('=').map_or((text, None), |(name, index)| (name, Some(index)));
        let axis = AXIS_NAMES.iter().position(|axis| *axis == name).ok_or(expected)?;
        Ok(Self { axis: Some(axis), index: index.map(str::parse).transpose().map_err(|_| expected)? })
    }
}

impl Cut {
    /// The axis and index of the plane: by default, the middle of the shortest axis. Fewer axes need no cut.
    pub fn within(self, shape: &[usize]) -> Result<Option<(usize, usize)>> {
        let Ok(shape) = <[usize; 3]>::try_from(shape) else { return Ok(None) };
        let axis = self.axis.or((0..3).rev().min_by_key(|&axis| shape[axis])).unwrap_or(2);
        let (index, name, cells) = (self.index.unwrap_or(shape[axis] / 2), AXIS_NAMES[axis], shape[axis]);
        if index >= cells {
            return Err(Error::invalid(format!("there is no slice at {name} = {index}: that axis has {cells} cells")));
        }
        Ok(Some((axis, index)))
    }
}

/// How values become colours.
#[derive(Clone, Copy)]
pub enum Colours {
    /// From the first value to the second.
    Between(f64, f64),
    /// Blue below zero and red above, as far as the largest value.
    Signed,
}

pub struct Slice {
    pub title: String,
    /// The first axis runs to the right, and the second up. NaN is drawn grey.
    pub values: Array2<f64>,
    pub axes: [&'static str; 2],
    pub colours: Colours,
}

impl Slice {
    /// A plane of one component of a host array, coloured over its own range. The title gains the plane's place.
    pub fn of(title: &str, array: &Array, component: usize, cut: Cut, fill: Option<f64>) -> Result<Self> {
        let plane = cut.within(array.field()?.shape())?;
        let read = array.form().dtype.pick(values::<f32> as fn(&_, _, _, _) -> _, values::<f64>);
        let values = read(array, component, plane, fill);
        let (title, axes) = match plane {
            Some((axis, index)) => {
                (format!("{title}, {} = {index}", AXIS_NAMES[axis]), [["y", "z"], ["x", "z"], ["x", "y"]][axis])
            }
            None => (title.into(), ["x", "y"]),
        };
        let (low, high) = finite_range(values.iter().copied());
        Ok(Self { title, values, axes, colours: Colours::Between(low, high) })
    }

    /// This slice less another, with zero in the middle of its colours.
    pub fn minus(&self, other: &Self, title: &str) -> Self {
        Self { title: title.into(), values: &self.values - &other.values, axes: self.axes, colours: Colours::Signed }
    }

    pub(super) fn draw(&self, area: &Area) -> Drawn {
        let (low, high) = match self.colours {
            Colours::Between(low, high) => (low, high),
            Colours::Signed => finite_range(self.values.iter().flat_map(|&value| [value, -value])),
        };
        let signed = DerivedColorMap::new(&[RGBColor(33, 102, 172), WHITE, RGBColor(178, 24, 43)]);
        let colour = |value: f64| match (self.colours, ((value - low) / (high - low)).clamp(0.0, 1.0)) {
            _ if value.is_nan() => MASKED,
            (Colours::Between(..), share) => ViridisRGB::get_color(share),
            (Colours::Signed, share) => signed.get_color(share),
        };

        let area = area.titled(&self.title, (FONT, 18))?.margin(8, 0, 0, 0);
        let ((columns, rows), (width, height)) = (self.values.dim(), area.dim_in_pixel());
        let room = (f64::from(width - BAR_PIXELS - LABEL_PIXELS.0), f64::from(height - LABEL_PIXELS.1));
        let aspect = (columns as f64 / rows as f64).clamp(THINNEST, THINNEST.recip());
        let size =
            (room.0.min(room.1 * aspect) as u32 + LABEL_PIXELS.0, room.1.min(room.0 / aspect) as u32 + LABEL_PIXELS.1);
        let (across, down) = ((width - BAR_PIXELS - size.0) / 2, (height - size.1) / 2);
        let (map, bar) = area.margin(down, down, across, across).split_horizontally(size.0);

        let mut chart = ChartBuilder::on(&map)
            .y_label_area_size(LABEL_PIXELS.0)
            .x_label_area_size(LABEL_PIXELS.1)
            .build_cartesian_2d(0.0..columns as f64, 0.0..rows as f64)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.axes[0]).y_desc(self.axes[1]).x_labels(columns.clamp(2, 7)).y_labels(rows.clamp(2, 7));
        mesh.disable_mesh().label_style((FONT, 15)).x_label_formatter(&label).y_label_formatter(&label).draw()?;
        paint(&chart.plotting_area().strip_coord_spec(), |x, y| {
            colour(self.values[[(x * columns as f64) as usize, (y * rows as f64) as usize]])
        })?;

        let mut chart = ChartBuilder::on(&bar)
            .margin_left(10)
            .margin_bottom(LABEL_PIXELS.1)
            .set_label_area_size(LabelAreaPosition::Right, BAR_PIXELS - 26)
            .build_cartesian_2d(0.0..1.0, low..high)?;
        // Ticks near zero come out of a sum, with its rounding.
        let tick = |value: &f64| format!("  {}", label(if value.abs() < 1e-9 * (high - low) { &0.0 } else { value }));
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh()
            .set_all_tick_mark_size(0)
            .y_labels(9)
            .label_style((FONT, 14))
            .y_label_formatter(&tick)
            .draw()?;
        paint(&chart.plotting_area().strip_coord_spec(), |_, y| colour(low + y * (high - low)))
    }
}

/// Colours each pixel by its share of the way across and up.
fn paint(area: &Area, colour: impl Fn(f64, f64) -> RGBColor) -> Drawn {
    let (width, height) = area.dim_in_pixel();
    let share = |pixel: u32, pixels: u32| (f64::from(pixel) + 0.5) / f64::from(pixels);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        area.draw_pixel((x as i32, y as i32), &colour(share(x, width), 1.0 - share(y, height)))?;
    }
    Ok(())
}

fn values<T: Element>(
    array: &Array,
    component: usize,
    plane: Option<(usize, usize)>,
    fill: Option<f64>,
) -> Array2<f64> {
    let view = array.view::<T>().index_axis_move(Axis(0), component);
    let view = match plane {
        Some((axis, index)) => view.index_axis_move(Axis(axis), index),
        None if view.ndim() == 1 => view.insert_axis(Axis(1)),
        None => view,
    };
    let fill = fill.map_or(f64::NAN, |fill| T::from_f64(fill).into());
    let values = view.mapv(|value| if is_special(value.into(), fill) { f64::NAN } else { value.into() });
    values.into_dimensionality().expect("a plane has two axes")
}
