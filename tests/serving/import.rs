//! `engine import shadow`.
