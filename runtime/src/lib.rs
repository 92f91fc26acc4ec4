//! The interpreter of regraft.
