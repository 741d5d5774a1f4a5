//! A queue that a few threads empty in batches.

use crate::threads::{locked, spawn};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// More than one, so that a resend need not wait behind the command that it replaces.
const MAX_THREADS: usize = 4;
const MAX_BATCH: usize = 256;
/// How long items wait for a batch that is under way. One large batch costs less than several.
const PATIENCE: Duration = Duration::from_millis(1);
const IDLE_TIME: Duration = Duration::from_secs(2);

pub(super) struct Batches<T> {
    queue: Mutex<Queue<T>>,
    filled: Condvar,
}

struct Queue<T> {
    items: VecDeque<T>,
    threads: usize,
    /// How many of those are working on a batch.
    busy: usize,
    last_start: Instant,
}

impl<T: Send + 'static> Batches<T> {
    pub fn new() -> Arc<Self> {
        let (items, last_start) = (VecDeque::new(), Instant::now());
        let queue = Mutex::new(Queue { items, threads: 0, busy: 0, last_start });
        Arc::new(Self { queue, filled: Condvar::new() })
    }

    /// If all threads are busy and there is room for another, that one will run `work`.
    pub fn push(self: &Arc<Self>, item: T, work: impl Fn(Vec<T>) + Send + 'static) {
        let mut queue = locked(&self.queue);
        queue.items.push_back(item);
        if queue.busy < queue.threads {
            // A thread that takes one item takes those behind it too.
            if queue.items.len() % MAX_BATCH == 1 {
                self.filled.notify_one();
            }
        } else if queue.threads < MAX_THREADS {
            let batches = self.clone();
            // After a failure the item waits for the next attempt to start one.
            queue.threads += usize::from(spawn("dlock-send", move || batches.serve(work)).is_ok());
        }
    }

    fn serve(&self, work: impl Fn(Vec<T>)) {
        let mut queue = locked(&self.queue);
        loop {
            let woken = self.filled.wait_timeout_while(queue, IDLE_TIME, |it| it.items.is_empty());
            queue = woken.unwrap_or_else(PoisonError::into_inner).0;
            let count = queue.items.len().min(MAX_BATCH);
            if count == 0 {
                queue.threads -= 1;
                return;
            }
            let pause = PATIENCE.saturating_sub(queue.last_start.elapsed());
            if queue.busy > 0 && count < MAX_BATCH && !pause.is_zero() {
                let woken = self.filled.wait_timeout(queue, pause);
                queue = woken.unwrap_or_else(PoisonError::into_inner).0;
                continue;
            }
            let batch = queue.items.drain(..count).collect();
            (queue.busy, queue.last_start) = (queue.busy + 1, Instant::now());
            drop(queue);
            work(batch);
            queue = locked(&self.queue);
            queue.busy -= 1;
        }
    }
}
