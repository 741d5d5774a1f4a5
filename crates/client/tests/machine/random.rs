//! Callers that come and go at random, on a network that loses, delays and reorders.

use super::world::*;
use crate::machine::{Engine, Standing, Terms};
use fastrand::Rng;
use std::time::Duration;

const SEEDS: u64 = 100;
const TURNS: usize = 300;

fn faulty(mut rng: Rng) -> Network {
    let one_in = rng.u32(4..40);
    Box::new(move |_, _| match rng.u32(..one_in * 2) {
        0 => None,
        1 => Some(ms(rng.u64(..20_000))),
        _ => Some(ms(rng.u64(..30))),
    })
}

/// The longest lease outlasts the run, so a hold that is left behind is seen.
fn any_terms(rng: &mut Rng) -> Terms {
    let lease = ms([300, 3_000, 30_000, 3_600_000][rng.usize(..4)]);
    let max_hold = (rng.u32(..4) == 0).then_some(lease * 2);
    Terms { asked_lease: Some(lease), max_hold, shared: rng.u32(..3) == 0, ..Terms::default() }
}

/// Returns how many holds it ended.
fn run(seed: u64) -> usize {
    let (mut world, mut rng, mut holds) = (World::new(3), Rng::with_seed(seed), 0);
    world.network = faulty(rng.fork());
    let mut callers: [Option<Call>; 6] = Default::default();
    for _ in 0..TURNS {
        let index = rng.usize(..callers.len());
        match (callers[index].clone(), rng.u32(..20)) {
            (None, _) => {
                let wait = [Duration::ZERO, ms(rng.u64(1..9_000)), Duration::MAX][rng.usize(..3)];
                callers[index] = Some(world.acquire(index % 3, any_terms(&mut rng), wait));
            }
            (_, 0) => world.server.revoke(),
            (Some(call), 1..3) if world.holds(&call) => world.tell(&call, Engine::downgrade),
            (Some(call), 5..) if matches!(world.standing(&call), Standing::Asking(_)) => {}
            (Some(call), _) => {
                holds += usize::from(world.holds(&call));
                world.tell(&call, Engine::forget);
                callers[index] = None;
            }
        }
        world.pass(ms([0, rng.u64(..50), rng.u64(..2_000)][rng.usize(..3)]));
    }
    callers.iter().flatten().for_each(|call| world.tell(call, Engine::forget));
    world.pass(Duration::from_secs(90));
    assert!(world.is_clean());
    holds
}

#[test]
fn no_client_relies_on_time_that_it_lacks_and_nothing_is_left_behind() {
    let holds = (0..SEEDS).map(|seed| {
        std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} has failed"))
    });
    let holds: usize = holds.sum();
    assert!(holds > SEEDS as usize * 10, "only {holds} holds");
}
