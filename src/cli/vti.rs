//! VTK's XML image files, for ParaView and VisIt.

use std::path::Path;

use eddypack::checkpoint::ValueType;
use eddypack::{Dtype, Region, Result};

use super::array::{ComponentAxis, Form};
use super::files::write_whole;

/// Values at the points of a grid whose first axis is x.
pub struct Image<'a> {
    pub region: Region,
    pub spacing: [f64; 3],
    pub origin: [f64; 3],
    pub time: Option<f64>,
    /// Each one's name, type and values, in the order that [`form`] gives.
    pub arrays: Vec<(&'a str, ValueType, &'a [u8])>,
}

pub fn is_named(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("vti"))
}

/// VTK has the components fastest, and then x.
pub fn form(dtype: Dtype, shape: &[usize], components: usize) -> Form {
    Form { fortran_order: true, ..Form::new(dtype, shape, components, Some(ComponentAxis::First)) }
}

impl Image<'_> {
    pub fn write(&self, path: &Path) -> Result<()> {
        let Region { start, shape } = &self.region;
        let ends = |a: usize| start.get(a).map_or("0 0".into(), |first| format!("{first} {}", first + shape[a] - 1));
        let extent = [0, 1, 2].map(ends).join(" ");
        let [origin, spacing] = [self.origin, self.spacing].map(|v| v.map(|x| format!("{x:?}")).join(" "));
        write_whole(path, |file| {
            writeln!(file, r#"<?xml version="1.0"?>"#)?;
            writeln!(
                file,
                r#"<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">"#
            )?;
            writeln!(file, r#"<ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">"#)?;
            if let Some(time) = self.time.filter(|time| time.is_finite()) {
                let array = r#"DataArray type="Float64" Name="TimeValue" NumberOfTuples="1" format="ascii""#;
                writeln!(file, "<FieldData><{array}>{time:?}</DataArray></FieldData>")?;
            }
            writeln!(file, r#"<Piece Extent="{extent}"><PointData>"#)?;
            let mut offset = 0;
            for (name, value_type, bytes) in &self.arrays {
                let (size, kind) = (value_type.carrier().size(), if value_type.is_integer() { "Int" } else { "Float" });
                let components = bytes.len() / size / shape.iter().product::<usize>();
                write!(file, r#"<DataArray type="{kind}{}" Name="{}" "#, 8 * size, escaped(name))?;
                writeln!(file, r#"NumberOfComponents="{components}" format="appended" offset="{offset}"/>"#)?;
                offset += size_of::<u64>() + bytes.len();
            }
            write!(file, "</PointData></Piece></ImageData>\n<AppendedData encoding=\"raw\">_")?;
            for (_, _, bytes) in &self.arrays {
                file.write_all(&(bytes.len() as u64).to_le_bytes())?;
                file.write_all(bytes)?;
            }
            Ok(writeln!(file, "\n</AppendedData></VTKFile>")?)
        })
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
