//! The async API, with a tokio task for each ID.

use crate::request::{Failure, Request};
use crate::setup::Setup;
use dlock_client::{AsyncGuard, Error};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::runtime::Builder;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::{JoinSet, block_in_place};

type Inbox = UnboundedReceiver<Request>;

pub fn serve(setup: Arc<Setup>, requests: impl Iterator<Item = Request>) {
    let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let mut inboxes = HashMap::new();
    for request in requests {
        if request.is_new() {
            let (setup, (sender, mut inbox)) = (setup.clone(), unbounded_channel());
            inboxes.insert(request.id.clone(), sender);
            runtime.spawn(async move {
                if let Err(failure) = run(&setup, &request, &mut inbox).await {
                    request.answer(Err::<&str, _>(failure));
                }
            });
        } else {
            let _ = inboxes[&request.id].send(request);
        }
    }
}

async fn run(setup: &Setup, request: &Request, inbox: &mut Inbox) -> Result<(), Failure> {
    let options = &request.options;
    let guard = match &*request.verb {
        "count" => return count(setup, request).await,
        "many" => return many(setup, request, inbox).await,
        "resume" => {
            let owner: String = options.need("owner");
            setup.lock(request).resume_async(&owner, options.need("token")).await?
        }
        _ => {
            let lock = setup.lock(request);
            tokio::select! {
                guard = lock.require_within_async(options.wait()) => guard?,
                _ = inbox.recv() => return Err(Failure("cancelled", "the future was dropped".into())),
            }
        }
    };
    setup.announce(request, guard.token(), guard.owner());
    hold(request, guard, inbox).await;
    Ok(())
}

async fn hold(first: &Request, guard: AsyncGuard, inbox: &mut Inbox) {
    let mut is_lost = false;
    loop {
        let next = tokio::select! {
            next = inbox.recv() => next,
            _ = guard.lost(), if !is_lost => {
                is_lost = true;
                first.say("lost");
                continue;
            }
        };
        let Some(request) = next else { return };
        match &*request.verb {
            // It came too late.
            "cancel" => {}
            "left" => request.answer_left(guard.time_left()),
            "downgrade" => request.answer(guard.downgrade().await.map(|()| "downgraded")),
            "release" => return request.answer(guard.release().await.map(|()| "released")),
            "detach" => {
                guard.detach();
                return request.say("detached");
            }
            verb => panic!("a holder cannot {verb}"),
        }
    }
}

async fn many(setup: &Setup, request: &Request, inbox: &mut Inbox) -> Result<(), Failure> {
    let mut guards = Vec::new();
    for key in request.numbered_keys() {
        guards.push(setup.lock_on(&key, request).acquire_async().await?);
    }
    request.say("held");
    if inbox.recv().await.is_some() {
        for guard in guards {
            guard.release().await?;
        }
        request.say("released");
    }
    Ok(())
}

async fn count(setup: &Setup, request: &Request) -> Result<(), Failure> {
    let mut workers = JoinSet::new();
    for _ in 0..request.options.need::<u32>("workers") {
        let (lock, rounds) = (setup.lock(request), request.options.need::<u32>("rounds"));
        let mut counter = block_in_place(|| setup.counter(request.options.need("counter")));
        workers.spawn(async move {
            for _ in 0..rounds {
                let guard = lock.acquire_async().await?;
                block_in_place(|| counter.add_one());
                guard.release().await?;
            }
            Ok::<_, Error>(())
        });
    }
    workers.join_all().await.into_iter().collect::<Result<(), _>>()?;
    request.say("counted");
    Ok(())
}
