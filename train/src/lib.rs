//! The parts of regraft that need data.
