//! What data adds to removing channels: a better choice, and a recovery without training.

mod refit;
mod scores;

pub use refit::refit;
pub use scores::channel_scores;
