//! `nodes`: who shares the store.

use scheduler_console::__json::NodeView;
use scheduler_runtime::NodeInfo;
use serde_json::json;

use super::{Context, Ending};
use crate::exit::Exit;
use crate::text::{Text, or_none};

pub(super) async fn list(context: &Context) -> Ending {
    let (nodes, clock) = (context.scheduler.nodes().await?, context.clock());
    let row = |node: &NodeInfo| {
        let (started, seen) = (clock.both(node.started_at()), clock.relative(node.last_seen_at()));
        let (zone, rules) = (or_none(node.zone()), or_none(node.zone_rules()));
        [node.name().into(), started, seen, zone, rules, node.handlers().join(", ")]
    };
    let views: Vec<_> = nodes.iter().map(NodeView::from).collect();
    context.output.answer(&json!({ "has_store": true, "nodes": views }), |_| {
        Text::list(
            ["NODE", "STARTED", "LAST SEEN", "ZONE", "ZONE RULES", "HANDLERS"],
            nodes.iter().map(row),
        )
    })?;
    if nodes.is_empty() {
        context.remark_on_none("live nodes");
    }
    Ok(Exit::Done)
}
