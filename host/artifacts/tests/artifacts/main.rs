//! Fetches from small HTTP servers on loopback.
#![cfg(test)]

mod archives;
mod cache;
mod checksums;
mod fixture;
mod folders;
mod locating;
mod registry;
mod server;
mod transfers;
