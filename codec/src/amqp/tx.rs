//! Transactions. Clients send the requests.

methods! {
    class 90;

    /// Makes the channel transactional, which excludes confirms.
    Select = 10 "tx.select" -> SelectOk {}

    /// Confirms that the channel is transactional.
    SelectOk = 11 "tx.select-ok" {}

    /// Applies the publishes and acknowledgements since the last commit or rollback.
    Commit = 20 "tx.commit" -> CommitOk {}

    /// Confirms a commit.
    CommitOk = 21 "tx.commit-ok" {}

    /// Discards the publishes and acknowledgements since the last commit or rollback.
    Rollback = 30 "tx.rollback" -> RollbackOk {}

    /// Confirms a rollback.
    RollbackOk = 31 "tx.rollback-ok" {}
}
