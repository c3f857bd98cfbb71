//! Arrays in `.npy` and raw files.

use std::path::Path;

use clap::{Args, ValueEnum};
use eddypack::checkpoint::ValueType;
use eddypack::{Dtype, Error, Result, StreamInfo};
use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use super::array::{Array, ComponentAxis, Form};
use super::files::{Contents, about, check_format, starts_like, write_whole};
use super::report::extents;

/// An output with one of these extensions gets no header.
const RAW_EXTENSIONS: [&str; 5] = ["raw", "bin", "dat", "f32", "f64"];

/// What a file does not say about its array.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Input")]
pub struct ArrayFormat {
    /// The extents of a raw file, such as 256,256,128
    #[arg(long, value_parser = shape)]
    shape: Option<::std::vec::Vec<usize>>,
    /// The type of a raw file's values
    #[arg(long, value_enum)]
    dtype: Option<Precision>,
    /// Which axis of a raw file is fastest [default: c]
    #[arg(long, value_enum, ignore_case = true)]
    order: Option<AxisOrder>,
    /// The byte order of a raw file [default: little]
    #[arg(long, value_enum)]
    endian: Option<ByteOrder>,
    /// The axis that holds components [default: the first of four axes, none of fewer]
    #[arg(long, value_enum, value_name = "AXIS")]
    components: Option<ComponentAxis>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Precision {
    #[value(alias = "float16")]
    F16 = 2,
    #[value(alias = "float32")]
    F32 = 4,
    #[value(alias = "float64")]
    F64 = 8,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AxisOrder {
    /// The last
    C,
    /// The first
    #[value(alias = "f")]
    Fortran,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ByteOrder {
    Little,
    Big,
}

/// How the values lie in a file, from `offset` to its end.
struct Stored {
    extents: Vec<usize>,
    precision: Precision,
    order: AxisOrder,
    endian: ByteOrder,
    offset: usize,
}

fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x93NUMPY")
}

fn has_raw_name(path: &Path) -> bool {
    path.extension().is_some_and(|given| RAW_EXTENSIONS.iter().any(|raw| given.eq_ignore_ascii_case(raw)))
}

/// Whether a file is `.npy`, or is named like a raw array and holds something other than a stream.
fn holds_array(path: &Path) -> bool {
    starts_like(path, |bytes| is_npy(bytes) || has_raw_name(path) && !bytes.is_empty() && !StreamInfo::has_magic(bytes))
}

/// Fails if an output of another kind, such as a stream, would replace an array.
pub fn check_spared(output: &Path, kind: &str) -> Result<()> {
    if holds_array(output) {
        return Err(Error::invalid(format!("{} holds an array, which the {kind} would replace", output.display())));
    }
    Ok(())
}

/// Fails if [`write`] would not give the format that the name promises. Call it before the work.
pub fn check_name(output: &Path) -> Result<()> {
    check_format(output, ".npy or raw values")
}

impl ArrayFormat {
    /// Maps the file, and copies it only to swap bytes, align or widen f16 to f32.
    pub fn read(&self, path: &Path) -> Result<Array> {
        let array = self.read_any(path)?;
        about(path, || self.form(array.form(), &array.form().extents).and_then(|_| array.field().map(drop)))?;
        if let (None, &[count, _, _, 1..=8]) = (self.components, &array.form().extents[..])
            && count > 16
        {
            let name = path.display();
            eprintln!("eddypack: {name} is read as {count} components; if they are last, pass --components last");
        }
        Ok(array)
    }

    /// As [`ArrayFormat::read`], for an array that need not be one field.
    pub fn read_any(&self, path: &Path) -> Result<Array> {
        about(path, || {
            let contents = Contents::of(path)?;
            let stored = if is_npy(&contents) { self.npy(&contents) } else { self.raw(&contents) }?;
            let form = Form {
                dtype: if stored.precision == Precision::F64 { Dtype::F64 } else { Dtype::F32 },
                extents: stored.extents.clone(),
                fortran_order: stored.order == AxisOrder::Fortran,
                component_axis: self.component_axis(&stored.extents),
            };
            stored.check_length(&contents, form.values()?)?;
            stored.load(contents, form)
        })
    }

    /// The form of a field of these extents, in an array like `whole`.
    pub fn form(&self, whole: &Form, extents: &[usize]) -> Result<Form> {
        let axes = extents.len();
        if !(1..=4).contains(&axes) {
            return Err(Error::invalid(format!("the array has {axes} axes; a field has 1 to 3, and components")));
        }
        Ok(Form { extents: extents.to_vec(), component_axis: self.component_axis(extents), ..*whole })
    }

    fn component_axis(&self, extents: &[usize]) -> Option<ComponentAxis> {
        self.components.or((extents.len() == 4).then_some(ComponentAxis::First))
    }

    fn npy(&self, bytes: &[u8]) -> Result<Stored> {
        let mut rest = bytes;
        let header = NpyHeader::from_reader(&mut rest)
            .map_err(|error| Error::invalid(format!("the .npy header is truncated or damaged: {error}")))?;
        let refusal = || {
            let (name, fix) = (header.dtype().descr(), "convert it, or save each real part as an array of its own");
            Error::invalid(format!("the array has dtype {name}, not float16, float32 or float64: {fix}"))
        };
        let DType::Plain(name) = header.dtype() else { return Err(refusal()) };
        let stored = Stored {
            extents: header.shape().iter().map(|&extent| extent as usize).collect(),
            precision: match (name.type_char(), name.size_field()) {
                (TypeChar::Float, 2) => Precision::F16,
                (TypeChar::Float, 4) => Precision::F32,
                (TypeChar::Float, 8) => Precision::F64,
                _ => return Err(refusal()),
            },
            order: if header.order() == Order::Fortran { AxisOrder::Fortran } else { AxisOrder::C },
            endian: if name.endianness() == Endianness::Big { ByteOrder::Big } else { ByteOrder::Little },
            offset: bytes.len() - rest.len(),
        };
        let conflicts = [
            ("--shape", self.shape.as_ref().is_some_and(|shape| *shape != stored.extents)),
            ("--dtype", self.dtype.is_some_and(|precision| precision != stored.precision)),
            ("--order", self.order.is_some_and(|order| order != stored.order)),
            ("--endian", self.endian.is_some_and(|endian| endian != stored.endian)),
        ];
        match conflicts.into_iter().find(|&(_, conflicts)| conflicts) {
            Some((option, _)) => Err(Error::invalid(format!("{option} contradicts the .npy header: leave it out"))),
            None => Ok(stored),
        }
    }

    fn raw(&self, bytes: &[u8]) -> Result<Stored> {
        let (Some(extents), Some(precision)) = (self.shape.clone(), self.dtype) else {
            return Err(Error::invalid(match bytes {
                [] => "the file is empty",
                _ if StreamInfo::has_magic(bytes) => "this is an eddypack stream, not an array",
                [b'P', b'K', 3, 4, ..] => "this is an .npz archive: unzip it, and give one of its .npy files",
                _ => "this is not a .npy file; a raw file needs --shape and --dtype",
            }));
        };
        let (order, endian) = (self.order.unwrap_or(AxisOrder::C), self.endian.unwrap_or(ByteOrder::Little));
        Ok(Stored { extents, precision, order, endian, offset: 0 })
    }
}

impl Stored {
    fn check_length(&self, contents: &[u8], values: usize) -> Result<()> {
        let (found, size) = (contents.len() - self.offset, self.precision as usize);
        let needed = values * size;
        let hint = match found {
            _ if found == needed => return Ok(()),
            _ if self.offset > 0 && found < needed => "; it is truncated",
            _ if self.offset > 0 => "; was more than one array saved to it?",
            _ if found == needed + 8 => "; if Fortran wrote it with record markers, write it with access='stream'",
            _ => "; check --shape and --dtype",
        };
        let (shape, bits) = (extents(&self.extents), 8 * size);
        Err(Error::invalid(format!("{shape} f{bits} values take {needed} bytes, but the file holds {found}{hint}")))
    }

    fn load(&self, contents: Contents, form: Form) -> Result<Array> {
        let aligned = contents[self.offset..].as_ptr().addr().is_multiple_of(form.dtype.size());
        match self.precision {
            Precision::F16 => self.convert(&contents, form, |bytes| f16::from_le_bytes(bytes).to_f32()),
            _ if aligned && self.endian == ByteOrder::Little => Array::in_place(form, contents, self.offset),
            Precision::F32 => self.convert(&contents, form, f32::from_le_bytes),
            Precision::F64 => self.convert(&contents, form, f64::from_le_bytes),
        }
    }

    fn convert<T: eddypack::Element, const N: usize>(
        &self,
        contents: &[u8],
        form: Form,
        from_le_bytes: impl Fn([u8; N]) -> T,
    ) -> Result<Array> {
        Array::filled(form, |values| {
            for (value, mut bytes) in values.iter_mut().zip(contents[self.offset..].as_chunks().0.iter().copied()) {
                if self.endian == ByteOrder::Big {
                    <[u8]>::reverse(&mut bytes);
                }
                *value = from_le_bytes(bytes);
            }
        })
    }
}

/// Writes a host array as `.npy`, or as bare values if the name has one of the [`RAW_EXTENSIONS`].
pub fn write(path: &Path, array: &Array) -> Result<()> {
    write_values(path, array.form(), array.form().dtype.into(), array.bytes())
}

/// As [`write`], for values of any type in the order of `form`.
pub fn write_values(path: &Path, form: &Form, value_type: ValueType, bytes: &[u8]) -> Result<()> {
    let kind = match value_type {
        ValueType::F32 | ValueType::F64 => 'f',
        ValueType::C32 | ValueType::C64 => 'c',
        ValueType::I32 | ValueType::I64 => 'i',
    };
    write_whole(path, |mut file| {
        if !has_raw_name(path) {
            npyz::WriteOptions::new_header_only()
                .dtype(DType::Plain(format!("<{kind}{}", value_type.size()).parse().expect("a NumPy type")))
                .shape(&form.extents.iter().map(|&extent| extent as u64).collect::<Vec<_>>())
                .order(if form.fortran_order { Order::Fortran } else { Order::C })
                .writer(&mut file)
                .write_header_only()?;
        }
        Ok(file.write_all(bytes)?)
    })
}

/// Extents with commas or an `x` between them.
pub fn shape(text: &str) -> Result<Vec<usize>, String> {
    let extents = text.trim_matches(['(', ')', '[', ']', ',', ' ']).split([',', 'x']).map(|n| n.trim().parse());
    extents.collect::<Result<_, _>>().map_err(|_| "expected extents, such as 256,256,128".into())
}
