//! `engine worker`.
