//! Lets the shared scenarios drive this client. tests/clients/scenarios/README.md has the protocol.

mod blocking;
mod ffi;
mod request;
mod setup;
mod tasks;

use request::Request;
use setup::Setup;
use std::io;

fn main() {
    let mut args = std::env::args().skip(1);
    let variant = args.next();
    let setup = Setup::new(args);
    let requests = io::stdin().lines().map(|line| Request::parse(&line.unwrap()));
    println!("ready");
    match variant.as_deref() {
        Some("blocking") => blocking::serve(setup, requests),
        Some("tokio") => tasks::serve(setup, requests),
        _ => panic!("usage: driver blocking|tokio SETTING…"),
    }
}
