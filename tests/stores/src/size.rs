/// How large a load test is: `full` if `LOAD_FULL_SIZE` is set, and otherwise `reduced`, which shows
/// the same fault sooner.
pub fn load_size(reduced: usize, full: usize) -> usize {
    if std::env::var_os("LOAD_FULL_SIZE").is_some() { full } else { reduced }
}
