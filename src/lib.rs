//! DLOCK, a fair and fenced lock as a Redis module. docs/design.md explains the layers.

#![deny(unsafe_code)]

mod commands;
#[allow(unsafe_code)]
mod ffi;
mod server;

use std::ffi::CStr;

const NAME: &CStr = c"dlock";

/// For `MODULE LIST`: 1.2.3 is 10203.
const VERSION_NUMBER: i32 = version_part(env!("CARGO_PKG_VERSION_MAJOR")) * 10_000
    + version_part(env!("CARGO_PKG_VERSION_MINOR")) * 100
    + version_part(env!("CARGO_PKG_VERSION_PATCH"));

const fn version_part(digits: &str) -> i32 {
    match i32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("Cargo checks the version"),
    }
}

fn load(loader: &ffi::Loader<'_>) -> Result<(), String> {
    // Older servers crash on some calls that the module makes, and overstate what `WAIT` covers.
    let version @ [major, minor, patch] = ffi::server_version();
    if version < [7, 0, 12] {
        return Err(format!(
            "DLOCK needs Redis 7.0.12 or later, or Valkey, and this server is {major}.{minor}.{patch}"
        ));
    }
    if let Some(arg) = loader.args.first() {
        let arg = arg.bytes().escape_ascii();
        return Err(format!(
            "unknown load argument '{arg}': there are none, and each dlock.* setting is a line of its own"
        ));
    }
    loader.begin();
    // Settings come first: they can fail on the user's input, and a data type cannot be undone.
    loader.add_settings(&server::NUMERIC_SETTINGS, &server::TEXT_SETTINGS)?;
    loader.add_commands(commands::PUBLIC.iter().chain(commands::INTERNAL), NAME)?;
    loader.add_data_type::<server::LockType>()?;
    loader.subscribe::<server::Lifecycle>()?;
    loader.on_timer(server::on_timer);
    loader.listen_to_cluster::<server::Lifecycle>();
    loader.add_info::<server::Metrics>();
    if !loader.context.notifications_are_on() {
        ffi::log_warning(
            "keyspace notifications are off, so dlock.free will not be published: set notify-keyspace-events KEd",
        );
    }
    server::Lifecycle::start(loader.context)?;
    ffi::log_notice(concat!("DLOCK ", env!("CARGO_PKG_VERSION"), " is ready"));
    Ok(())
}
