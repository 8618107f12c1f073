//! How far a run has got, for people.

use scheduler_console::__json::ProgressView;

const BAR_WIDTH: usize = 20;

/// `30 of 120 (25%)`, or `30 done` if the total isn't known.
pub fn in_words(progress: &ProgressView) -> String {
    match share(progress, 100) {
        Some(percent) => format!("{} of {} ({percent}%)", progress.done, progress.total),
        None => format!("{} done", progress.done),
    }
}

/// The same, after a bar if the total is known.
pub fn with_bar(progress: &ProgressView) -> String {
    let bar =
        share(progress, BAR_WIDTH).map(|full| format!("[{:-<BAR_WIDTH$}] ", "#".repeat(full)));
    bar.unwrap_or_default() + &in_words(progress)
}

/// Rounded down, so that it is whole only when all is done.
fn share(&ProgressView { done, total, .. }: &ProgressView, whole: usize) -> Option<usize> {
    (u128::from(done) * whole as u128).checked_div(total.into())?.try_into().ok()
}
