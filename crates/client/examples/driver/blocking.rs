//! The blocking API, with a thread for each ID.

use crate::ffi;
use crate::request::{Failure, Request};
use crate::setup::Setup;
use dlock_client::{Error, Guard};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

/// How long a holder listens for a loss before it looks for a request.
const TICK: Duration = Duration::from_millis(20);

pub fn serve(setup: Arc<Setup>, requests: impl Iterator<Item = Request>) {
    let mut inboxes = HashMap::new();
    for request in requests {
        if request.is_new() {
            let (setup, (sender, inbox)) = (setup.clone(), channel());
            inboxes.insert(request.id.clone(), sender);
            thread::spawn(move || {
                if let Err(failure) = run(&setup, &request, &inbox) {
                    request.answer(Err::<&str, _>(failure));
                }
            });
        } else {
            let _ = inboxes[&request.id].send(request);
        }
    }
}

fn run(setup: &Setup, request: &Request, inbox: &Receiver<Request>) -> Result<(), Failure> {
    let options = &request.options;
    let guard = match &*request.verb {
        "count" => return count(setup, request),
        "many" => return many(setup, request, inbox),
        "resume" => {
            setup.lock(request).resume(&options.need::<String>("owner"), options.need("token"))?
        }
        _ => setup.lock(request).require_within(options.wait())?,
    };
    setup.announce(request, guard.token(), guard.owner());
    hold(setup, request, guard, inbox);
    Ok(())
}

fn hold(setup: &Setup, first: &Request, mut guard: Guard, inbox: &Receiver<Request>) {
    let mut is_lost = false;
    loop {
        let next = if is_lost { inbox.recv().ok() } else { inbox.try_recv().ok() };
        let Some(request) = next else {
            if is_lost {
                return;
            }
            is_lost = guard.wait_for_loss(TICK).inspect(|_| first.say("lost")).is_some();
            continue;
        };
        match &*request.verb {
            "left" => request.answer_left(guard.time_left()),
            "downgrade" => request.answer(guard.downgrade().map(|()| "downgraded")),
            "release" => return request.answer(guard.release().map(|()| "released")),
            "detach" => {
                guard.detach();
                return request.say("detached");
            }
            "fork" => {
                let has_succeeded;
                let lock = setup.lock(&request);
                (guard, has_succeeded) = ffi::in_child(guard, |inherited| {
                    drop(inherited);
                    lock.acquire().and_then(Guard::release).is_ok()
                });
                request.say(if has_succeeded {
                    "forked"
                } else {
                    "error refused the child failed"
                });
            }
            verb => panic!("a holder cannot {verb}"),
        }
    }
}

fn many(setup: &Setup, request: &Request, inbox: &Receiver<Request>) -> Result<(), Failure> {
    let guards = request.numbered_keys().map(|key| setup.lock_on(&key, request).acquire());
    let guards = guards.collect::<Result<Vec<_>, _>>()?;
    request.say("held");
    if inbox.recv().is_ok() {
        guards.into_iter().try_for_each(Guard::release)?;
        request.say("released");
    }
    Ok(())
}

fn count(setup: &Setup, request: &Request) -> Result<(), Failure> {
    let lock = setup.lock(request);
    let work = || -> Result<(), Error> {
        let mut counter = setup.counter(request.options.need("counter"));
        (0..request.options.need("rounds")).try_for_each(|_: u32| {
            let guard = lock.acquire()?;
            counter.add_one();
            guard.release()
        })
    };
    thread::scope(|scope| {
        let workers = 0..request.options.need::<u32>("workers");
        let workers: Vec<_> = workers.map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })?;
    request.say("counted");
    Ok(())
}
