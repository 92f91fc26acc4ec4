//! The rewrites of regraft that need no data.
