//! Waiting for news of acquisitions. Every wait is a future, which a blocking caller runs itself.

use super::handle::Ticket;
use super::reactor::Sender;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Takes its waker back, so that futures that are dropped during a long hold do not pile up.
struct Registration<'a>(&'a [Ticket], Waker);

impl<'a> Registration<'a> {
    fn new(tickets: &'a [Ticket], waker: &Waker) -> Self {
        for ticket in tickets {
            ticket.reactor().inspect(|reactor| reactor.register(ticket.id, waker));
        }
        Self(tickets, waker.clone())
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        for ticket in self.0 {
            ticket.reactor().inspect(|reactor| reactor.unregister(ticket.id, &self.1));
        }
    }
}

/// Ready when `probe` has a value. It is asked again whenever one of the tickets has news.
pub(crate) async fn watch<T>(tickets: &[Ticket], mut probe: impl FnMut() -> Option<T>) -> T {
    if let Some(found) = probe() {
        return found;
    }
    let mut registration = None;
    poll_fn(|context| {
        drop(registration.take());
        registration = Some(Registration::new(tickets, context.waker()));
        probe().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// The same for a test, but it gives up at `limit`.
pub(crate) async fn watch_until(tickets: &[Ticket], limit: Instant, is_met: impl Fn() -> bool) {
    tickets[0].tell(Sender::Background, |engine, now, id| engine.remind(now, id, limit));
    watch(tickets, || (is_met() || Instant::now() >= limit).then_some(())).await;
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_for(Duration::MAX, pin!(future)).expect("there is no time limit")
}

/// `None` if the future is not ready within `limit`.
pub(crate) fn block_for<T>(
    limit: Duration,
    mut future: Pin<&mut impl Future<Output = T>>,
) -> Option<T> {
    let (end, waker) =
        (Instant::now().checked_add(limit), Arc::new(Unpark(thread::current())).into());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        match end {
            Some(end) => thread::park_timeout(end.checked_duration_since(Instant::now())?),
            None => thread::park(),
        }
    }
}
