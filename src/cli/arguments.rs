//! Groups of options that several subcommands take.

use clap::{Args, ValueEnum};
use eddypack::device::{Gpu, Stream};
use eddypack::{Bound, Codec, Device, Effort, Execution, Options, Result};

/// Where the work runs.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// Where to run
    #[arg(long, value_enum, default_value = "cpu")]
    device: DeviceName,
    /// CPU threads [default: the cores that the process was given]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// A cap on scratch memory, such as 64M
    #[arg(long, value_name = "BYTES", value_parser = byte_count)]
    scratch_limit: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceName {
    Cpu,
    Cuda,
    /// The GPU if this build can use one, and otherwise the CPU
    Auto,
}

impl Resources {
    pub fn execution(&self) -> Execution {
        let scratch_limit = self.scratch_limit.map(|bytes| bytes as usize);
        Execution { threads: self.threads, scratch_limit, ..Execution::default() }
    }

    pub fn device(&self) -> Device {
        match self.device {
            DeviceName::Cuda => Device::Cuda,
            DeviceName::Auto if eddypack::device::cuda::require_usable().is_ok() => Device::Cuda,
            DeviceName::Cpu | DeviceName::Auto => Device::Cpu,
        }
    }

    /// The GPU to run on, or None for the CPU.
    pub fn gpu(&self) -> Result<Option<Gpu>> {
        let open = || eddypack::device::cuda::require_usable().and_then(|()| Gpu::new(None, Stream::default()));
        (self.device() == Device::Cuda).then(open).transpose()
    }
}

/// At most one bound. A subcommand that needs one marks the group `Bounds` as required.
#[derive(Args, Clone, Copy)]
#[group(multiple = false)]
#[command(next_help_heading = "Bound")]
pub struct Bounds {
    /// No error is larger than E
    #[arg(long, value_name = "E", allow_hyphen_values = true)]
    abs: Option<f64>,
    /// No error is larger than R times its component's range
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    rel: Option<f64>,
    /// No error is larger than R times its own value
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    pointwise: Option<f64>,
    /// Keep every bit
    #[arg(long)]
    lossless: bool,
    /// Each component's peak signal-to-noise ratio is at least DB
    #[arg(long, value_name = "DB", allow_hyphen_values = true)]
    psnr: Option<f64>,
    /// The stream has at most BYTES, such as 250k or 1.5M
    #[arg(long, value_name = "BYTES", value_parser = byte_count)]
    size: Option<u64>,
    /// The field is at least X times larger than the stream
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    ratio: Option<f64>,
}

impl Bounds {
    pub const NAMES: [&str; 7] = ["abs", "rel", "pointwise", "lossless", "psnr", "size", "ratio"];

    pub fn bound(&self) -> Result<Option<Bound>> {
        let given = [
            self.abs.map(Bound::Absolute),
            self.rel.map(Bound::Relative),
            self.pointwise.map(Bound::Pointwise),
            self.lossless.then_some(Bound::Lossless),
            self.psnr.map(Bound::Psnr),
            self.size.map(Bound::Size),
            self.ratio.map(Bound::Ratio),
        ];
        given.into_iter().flatten().next().map(|bound| bound.check().map(|()| bound)).transpose()
    }
}

/// A bound as the option that asks for it.
pub fn bound_as_option(bound: Bound) -> String {
    match bound {
        Bound::Absolute(value) => format!("--abs {value:e}"),
        Bound::Relative(value) => format!("--rel {value:e}"),
        Bound::Pointwise(value) => format!("--pointwise {value:e}"),
        Bound::Lossless => "--lossless".into(),
        Bound::Psnr(value) => format!("--psnr {value}"),
        Bound::Size(bytes) => format!("--size {bytes}"),
        Bound::Ratio(value) => format!("--ratio {value}"),
    }
}

/// The settings of a compression, other than its bound.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Coding")]
pub struct Coding {
    /// A value that marks missing cells; it comes back exactly and is no part of any range
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    fill: Option<f64>,
    /// The trade between speed and ratio
    #[arg(long, value_enum, default_value = "balanced")]
    effort: EffortName,
    /// Override the library's choice of codec
    #[arg(long, value_enum)]
    codec: Option<CodecName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum EffortName {
    Fastest,
    Balanced,
    Best,
}

#[derive(Clone, Copy, ValueEnum)]
enum CodecName {
    Predictor,
    Interpolation,
    Transform,
}

impl Coding {
    pub fn options(&self, bound: Bound) -> Options {
        let effort = match self.effort {
            EffortName::Fastest => Effort::Fastest,
            EffortName::Balanced => Effort::Balanced,
            EffortName::Best => Effort::Best,
        };
        let codec = self.codec.map(|name| match name {
            CodecName::Predictor => Codec::Predictor,
            CodecName::Interpolation => Codec::Interpolation,
            CodecName::Transform => Codec::Transform,
        });
        Options { fill: self.fill, effort, codec, ..Options::new(bound) }
    }
}

fn byte_count(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text).map_err(|_| "expected bytes, such as 4096, 250k, 1.5M or 2GiB".into())
}
