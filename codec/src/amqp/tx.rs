//! Transactions. Clients send the requests.

methods! {
    class tx = 90;

    /// Makes the channel transactional, which excludes confirms.
    Select as TxSelect = 10 "tx.select" -> SelectOk {}

    /// Confirms that the channel is transactional.
    SelectOk as TxSelectOk = 11 "tx.select-ok" {}

    /// Applies the publishes and acknowledgements since the last commit or rollback.
    Commit as TxCommit = 20 "tx.commit" -> CommitOk {}

    /// Confirms a commit.
    CommitOk as TxCommitOk = 21 "tx.commit-ok" {}

    /// Discards the publishes and acknowledgements since the last commit or rollback.
    Rollback as TxRollback = 30 "tx.rollback" -> RollbackOk {}

    /// Confirms a rollback.
    RollbackOk as TxRollbackOk = 31 "tx.rollback-ok" {}
}
