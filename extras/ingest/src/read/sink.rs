//! What takes a reader's batches.

use crate::Origins;
use crate::error::BoxError;

/// A name for the bounds of a sink.
pub(super) trait Sink<B>: Send + 'static {
    fn write(
        &mut self,
        rows: B,
        from: Origins,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

impl<B, S, F, E> Sink<B> for S
where
    S: FnMut(B, Origins) -> F + Send + 'static,
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxError> + 'static,
{
    fn write(
        &mut self,
        rows: B,
        from: Origins,
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        let written = self(rows, from);
        async { written.await.map_err(Into::into) }
    }
}
