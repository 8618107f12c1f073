//! A scheduler that only looks at a store and steers it. It is no node: it claims nothing, has no
//! heartbeat, and leaves retention to the nodes, whose setting it can't know.

use super::Stored;
use crate::model::error::Error;

impl Stored {
    /// Learns the database's time, and starts the tasks that tell of the runs that it asks for.
    pub async fn look_on(&self) -> Result<(), Error> {
        let asked_at = self.now().steady;
        let pulse = self.store.pulse(self.member.id, None, &[]).await?;
        self.note_contact(pulse.now, asked_at);
        self.keep(|node| async move { node.keep_watch().await });
        self.keep(|node| async move { node.store.hear_changes(|| node.watch.look_now()).await });
        Ok(())
    }
}
