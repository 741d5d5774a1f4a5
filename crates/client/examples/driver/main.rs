//! Lets the shared scenarios drive this client. tests/clients/scenarios/README.md has the protocol.

mod blocking;
mod elections;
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
    let mut elections =
        elections::Elections::new(setup.clone(), variant.as_deref() == Some("tokio"));
    let requests = requests.filter_map(|request| elections.serve(request));
    println!("ready");
    match variant.as_deref() {
        Some("blocking") => blocking::serve(setup, requests),
        Some("tokio") => tasks::serve(setup, requests),
        _ => panic!("usage: driver blocking|tokio SETTING…"),
    }
}
