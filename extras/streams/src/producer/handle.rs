//! What ties a partition's life to its producer's.

use std::{fmt, ops::Deref, sync::Arc};

use super::partition::Partition;
use super::settings::Settings;
use super::task::Task;
use crate::cluster::Cluster;
use crate::error::Result;

/// The application's hold on a partition. Dropping it closes the partition in the background.
pub(crate) struct Handle(pub(super) Arc<Partition>);

impl Handle {
    pub(super) async fn open(
        cluster: &Arc<Cluster>,
        settings: &Arc<Settings>,
        stream: &str,
    ) -> Result<Self> {
        let handle = Self(Arc::new(Partition::new(cluster, settings, stream)));
        tokio::spawn(Task(handle.0.clone()).run());
        handle.opened.wait().await.clone()?;
        Ok(handle)
    }
}

impl Deref for Handle {
    type Target = Partition;

    #[inline]
    fn deref(&self) -> &Partition {
        &self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.begin_close();
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.stream.fmt(f)
    }
}
