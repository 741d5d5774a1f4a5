//! One set of scenarios for every client. README.md describes the drivers.

/// Makes each named function a module, with a test for each client.
macro_rules! scenarios {
    ($clients:tt: $($name:ident),+ $(,)?) => {$(
        mod $name {
            scenarios!(@tests $name $clients);
        }
    )+};
    ($($name:ident),+ $(,)?) => {
        scenarios!([java_lettuce java_jedis python_sync python_asyncio node_ioredis node_redis
            rust_blocking rust_tokio go_redis]: $($name),+);
    };
    (@tests $name:ident [$($client:ident)+]) => {$(
        #[test]
        fn $client() {
            super::$name(dlock_harness::driver::Client(stringify!($client)));
        }
    )+};
}

mod access;
mod deployments;
mod elections;
mod holds;
mod labels;
mod languages;
mod network;
mod scale;
mod sessions;
mod support;
mod waits;
