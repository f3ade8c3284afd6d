//! Each fault as the mock injects it, and as RabbitMQ is made to have it.

use harewire_mock::Broker;
use harewire_testbed::{Alarm, Cluster};

use super::line::Line;

const END_CONNECTIONS: &str = "\
    [exit(P, kill) || P <- rabbit_networking:local_connections() ++ rabbit_stream:list(<<\"/\">>)].";

pub(super) fn inject(broker: &Broker, line: &Line<'_>) {
    match line.word(0) {
        "block" => broker.block_publishers(),
        "unblock" => broker.unblock_publishers(),
        "drop" => broker.drop_connections(),
        "restart" => broker.restart(),
        "interrupt" => {
            assert!(broker.set_stream_available(line.word(1), false));
            assert!(broker.set_stream_available(line.word(1), true));
        }
        other => panic!("unknown fault {other}"),
    }
}

pub(super) fn cause(cluster: &Cluster, line: &Line<'_>) {
    match line.word(0) {
        "block" => cluster.raise_alarm(0, Alarm::Disk),
        "unblock" => cluster.clear_alarm(0, Alarm::Disk),
        "drop" => _ = cluster.node(0).ctl(&["eval", END_CONNECTIONS]),
        "restart" => cluster.restart(0),
        "interrupt" => _ = cluster.node(0).tool("streams", &["restart_stream", line.word(1)]),
        other => panic!("unknown fault {other}"),
    }
}
