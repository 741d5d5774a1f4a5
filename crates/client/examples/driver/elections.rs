//! Campaigns, and the questions about a lock. Each has a thread.

use crate::request::Request;
use crate::setup::Setup;
use dlock_client::{Candidate, Error, Term};
use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub struct Elections {
    setup: Arc<Setup>,
    is_async: bool,
    candidates: HashMap<String, Candidate>,
}

impl Elections {
    pub fn new(setup: Arc<Setup>, is_async: bool) -> Self {
        Self { setup, is_async, candidates: HashMap::new() }
    }

    /// Gives back a request of another kind.
    pub fn serve(&mut self, request: Request) -> Option<Request> {
        let (setup, is_async) = (self.setup.clone(), self.is_async);
        match &*request.verb {
            "inspect" => drop(thread::spawn(move || request.answer(inspect(&setup, &request)))),
            "leader" => drop(thread::spawn(move || request.answer(leader(&setup, &request)))),
            "campaign" => {
                let candidate =
                    setup.lock(&request).candidate(&request.options.need::<String>("value"));
                self.candidates.insert(request.id.clone(), candidate.clone());
                thread::spawn(move || campaign(&setup, &request, &candidate, is_async));
            }
            "resign" => self.candidates[&request.id].resign(),
            _ => return Some(request),
        }
        None
    }
}

fn inspect(setup: &Setup, request: &Request) -> Result<String, Error> {
    let status = setup.client.inspect(request.options.need::<String>("keys"))?;
    let holders = status.holders.iter().map(|it| {
        format!(" {},{},{}", if it.is_revoked { "revoked" } else { "holder" }, it.token, it.label)
    });
    let waiters = status.waiters.iter().map(|it| format!(" waiter,{}", it.label));
    Ok(format!("status{}", String::from_iter(holders.chain(waiters))))
}

fn leader(setup: &Setup, request: &Request) -> Result<String, Error> {
    let leader = setup.client.leader(request.options.need::<String>("keys"))?;
    Ok(leader.map_or("nobody".into(), |it| format!("leader {} {}", it.token, it.value)))
}

fn campaign(setup: &Setup, request: &Request, candidate: &Candidate, is_async: bool) {
    let key = format!("{}:leaders", request.options.need::<String>("keys"));
    let start = |term: &Term| {
        request.say(&format!(
            "leading {} {}",
            term.token(),
            setup.counter(key.clone()).add_at_once(1)
        ));
    };
    let stop = || {
        setup.counter(key.clone()).add_at_once(-1);
        request.say("stopped");
    };
    let result = if is_async {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(sendable(candidate.campaign_async(|term| async move {
            start(&term);
            term.ended().await;
            stop();
        })))
    } else {
        candidate.campaign(|term| {
            start(&term);
            assert!(term.wait_for_end(Duration::MAX));
            stop();
        })
    };
    request.answer(result.map(|_| "resigned"));
}

/// As `tokio::spawn` would demand.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}
