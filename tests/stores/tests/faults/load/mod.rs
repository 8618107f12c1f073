//! Loads whose harm shows only in a real process. `LOAD_FULL_SIZE=1` gives them their full sizes.

mod large_data;
mod large_pause;
mod poison;
