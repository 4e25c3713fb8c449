//! Takes one machine through its steps.
