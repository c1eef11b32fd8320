//! The ways in which a model fails to give outputs.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// modelc declined the model, or the inputs do not fit it.
    Refused(String),
    /// The compiler's messages about the generated code.
    DoesNotCompile(String),
    /// The generated code returned one of its statuses.
    Status { code: i32, message: String },
    /// modelc or the generated code crashed, hung, or wrote where it must not.
    Crashed(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) | Self::Crashed(reason) => f.write_str(reason),
            Self::DoesNotCompile(messages) => write!(f, "the generated code does not compile:\n{messages}"),
            Self::Status { code, message } => write!(f, "the run failed with status {code}: {message}"),
        }
    }
}

impl std::error::Error for Failure {}

/// Turns a panic into a failure, so that one model's fault does not hide the results of the others.
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Failure::Crashed(format!("modelc panicked: {}", text.unwrap_or("no message")))
    })
}
