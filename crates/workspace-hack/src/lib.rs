//! Cargo resolves features for the packages on its command line. Without this crate, building the bench or the
//! Python crate after `cargo test` would enable more features of a few low-level crates and rebuild everything.
