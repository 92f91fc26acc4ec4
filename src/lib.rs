//! Regraft.
