//! What the log and the counters say.

use crate::host::Host;

#[test]
fn the_end_of_a_hold_is_logged_with_its_cause_and_its_length() {
    let mut host = Host::with(|it| it.log_slower_than = 30);
    host.expect(
        "ACQUIRE lease a 10 => token
         ACQUIRE cap b 20 MAXHOLD 20 => token
         ACQUIRE quick c 1000 => token
         ACQUIRE slow d 1000 => token
         ACQUIRE deleted e 1000 => token
         ACQUIRE evicted f 1000 => token
         15
         29
         RELEASE quick c => 0
         30
         RELEASE slow d => 0",
    );
    host.delete("evicted", true);
    host.delete("deleted", false);
    host.run_timer();
    let expected = [
        "lease a 10: the lease of 10 ms ran out",
        "cap b 20: the hold reached MAXHOLD",
        "slow d 30: the hold was released",
        "evicted f 30: the key was evicted",
        "deleted e 30: the key was deleted, overwritten or renamed",
    ];
    assert_eq!(host.incidents(), expected);
    let stats = host.engine.stats();
    assert_eq!([stats.grants, stats.releases, stats.expiries, stats.overrides], [6, 2, 2, 2]);
}

#[test]
fn the_end_of_a_wait_is_logged_with_its_cause_and_its_length() {
    let mut host = Host::with(|it| it.log_slower_than = 30);
    host.expect(
        "ACQUIRE k holder 1000 => token
         ACQUIRE k timed-out 1000 QUEUE 10 c => waiting
         ACQUIRE k lapsed 1000 KEEP 20 => busy
         ACQUIRE k raced 1000 QUEUE 50 c => waiting
         ACQUIRE k cancelled 1000 QUEUE 51 c => waiting
         ACQUIRE k absent 1000 KEEP 50 => busy
         ACQUIRE k,free granted 1000 QUEUE 1000 c => waiting
         25
         30
         CANCEL k raced => true
         CANCEL k cancelled => true
         CANCEL k absent => true",
    );
    assert_eq!(host.view("k").longest_wait(), 30);
    let contended = host.engine.contended(host.now().time).map(|it| it.holder_count());
    assert_eq!(Vec::from_iter(contended), [1, 0]);
    host.expect("RELEASE k holder => 0\n30");
    let expected = [
        "k timed-out 10: the wait ran out",
        "k lapsed 20: the owner did not come back for its place",
        "k raced 50: the wait ran out",
        "k cancelled 30: the wait was cancelled",
        "k absent 30: the wait was cancelled",
        "k holder 30: the hold was released",
        "k granted 30: the wait ended in a grant",
    ];
    assert_eq!(host.incidents(), expected);
    assert_eq!([host.engine.stats().timeouts, host.engine.stats().contended_grants], [3, 2]);
}

#[test]
fn the_keys_of_one_hold_share_an_incident_even_when_others_come_between() {
    let mut host = Host::new();
    host.expect(
        "ACQUIRE a,b,c wide 10 => token
         RENEW b,c wide 30 => 30
         ACQUIRE k other 20 => token
         10
         20
         30",
    );
    let expected = [
        "a wide 10: the lease of 10 ms ran out, on this key and 2 more",
        "k other 20: the lease of 20 ms ran out",
    ];
    assert_eq!(host.incidents(), expected);
}
