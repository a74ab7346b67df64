//! Steps that run as another OS user.
