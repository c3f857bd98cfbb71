//! The one error type: a kind for programs, and a message that names the cause for people.

/// What went wrong, coarsely enough for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument that no call could accept.
    InvalidArgument,
    /// The output needs `needed` bytes.
    BufferTooSmall { needed: usize },
    /// Stored data is truncated, damaged or not ours.
    Corrupt,
    /// Stored data comes from a newer release.
    NewerFormat,
    /// No usable GPU, or a build without CUDA.
    NoGpu,
    /// Host or device memory ran out.
    OutOfMemory,
    /// A training run blew up. The last good weights are kept.
    Diverged,
    /// The CUDA driver reported a failure.
    Cuda,
    /// The operating system reported a failure.
    Io,
    /// MPI reported a failure or is not running, or a build without MPI.
    Mpi,
    /// There is no such checkpoint, or no such item in it.
    NotFound,
    /// Another job is writing to the checkpoint directory.
    Busy,
    /// A flow has a state that no fluid can have, or has blown up.
    Unphysical,
    /// A fault in this library.
    Internal,
}

/// An error from any call.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of any call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(self, doing: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{doing}: {}", self.message))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// Returns an [`ErrorKind::InvalidArgument`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
