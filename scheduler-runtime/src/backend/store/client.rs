//! A scheduler that only looks at a store and steers it. It is no node: it claims nothing, has no
//! heartbeat, and leaves retention to the nodes, whose setting it can't know.

use super::StoreNode;
use crate::model::error::Error;

impl StoreNode {
    /// Learns the database's time.
    pub async fn attach(&self) -> Result<(), Error> {
        let asked_at = self.now().steady;
        let poll = self.store.poll(self.identity.id, None, &[]).await?;
        self.note_contact(poll.now, asked_at);
        Ok(())
    }

    /// Starts the tasks that tell of the runs that it asks for.
    pub(super) fn start_client_tasks(&self) {
        self.keep(|node| async move { node.keep_polling().await });
        self.keep(|node| async move { node.store.hear_changes(|| node.polling.poll_now()).await });
    }
}
