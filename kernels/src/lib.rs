//! The tuned f32 kernels of regraft, vectorised for the CPU that they run on.
