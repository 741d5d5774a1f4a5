package dlock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"dlock"

	"github.com/redis/go-redis/v9"
)

var always = context.Background()

func connect(t *testing.T, options redis.Options) (*redis.Client, *dlock.Client) {
	options.Addr = "127.0.0.1:" + os.Getenv("DLOCK_TEST_PORT")
	rdb := redis.NewClient(&options)
	locks := dlock.New(rdb)
	t.Cleanup(func() {
		locks.Close()
		rdb.FlushAll(always)
		rdb.Close()
	})
	return rdb, locks
}

func expect(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("expected %v, got %v", kind, err)
	}
}

func acquire(t *testing.T, locks *dlock.Client, key string, options ...dlock.Option) *dlock.Hold {
	t.Helper()
	hold, err := locks.Acquire(always, key, options...)
	expect(t, err, nil)
	return hold
}

func waitUntil(t *testing.T, what string, isTrue func() bool) {
	t.Helper()
	for start := time.Now(); !isTrue(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func awaitInfo(t *testing.T, rdb *redis.Client, line string) {
	t.Helper()
	waitUntil(t, line, func() bool {
		return strings.Contains(rdb.Info(always, "clients", "dlock").Val(), "\n"+line+"\r")
	})
}

func TestDoEndsItsContextAtALoss(t *testing.T) {
	rdb, locks := connect(t, redis.Options{})
	expect(t, locks.Do(always, "k", func(ctx context.Context, _ *dlock.Hold) error {
		rdb.Do(always, "DLOCK.REVOKE", "k")
		<-ctx.Done()
		return ctx.Err()
	}, dlock.Lease(time.Hour)), dlock.ErrLost)
	awaitInfo(t, rdb, "dlock_holds:0")
}

func TestDoReleasesAfterAPanic(t *testing.T) {
	_, locks := connect(t, redis.Options{})
	defer func() {
		if recover() != "bug" {
			t.Fatal("the panic did not come through")
		}
		acquire(t, locks, "k", dlock.Wait(0))
	}()
	_ = locks.Do(always, "k", func(context.Context, *dlock.Hold) error { panic("bug") })
}

func TestADeadlineEndsTheWaitAndNotTheHold(t *testing.T) {
	rdb, locks := connect(t, redis.Options{ContextTimeoutEnabled: true})
	ctx, cancel := context.WithCancel(always)
	hold, err := locks.Acquire(ctx, "k")
	expect(t, err, nil)
	cancel()
	ctx, cancel = context.WithTimeout(always, 200*time.Millisecond)
	defer cancel()
	_, err = locks.Acquire(ctx, "k")
	expect(t, err, context.DeadlineExceeded)
	awaitInfo(t, rdb, "dlock_waiters:0")
	expect(t, hold.Release(), nil)
	expect(t, hold.Err(), dlock.ErrReleased)
	expect(t, hold.Release(), nil)
}

func TestAManualLeaseLastsOnlyAsItIsRenewed(t *testing.T) {
	_, locks := connect(t, redis.Options{})
	renewed := acquire(t, locks, "a", dlock.Lease(3*time.Second), dlock.ManualRenewal())
	expect(t, renewed.Renew(always, time.Hour), nil)
	lapsing := acquire(t, locks, "b", dlock.Lease(3*time.Second), dlock.ManualRenewal())
	<-lapsing.Context(always).Done()
	expect(t, lapsing.Renew(always, time.Hour), dlock.ErrLost)
	if lapsing.TimeLeft() != 0 || renewed.TimeLeft() < 50*time.Minute {
		t.Fatal(lapsing.TimeLeft(), renewed.TimeLeft())
	}
}

func TestOnlyAHoldThatNobodyCanReachRunsOut(t *testing.T) {
	rdb, locks := connect(t, redis.Options{})
	ctx := acquire(t, locks, "kept", dlock.Lease(3*time.Second)).Context(always)
	acquire(t, locks, "dropped", dlock.Lease(4*time.Second))
	waitUntil(t, "the lease to run out", func() bool {
		runtime.GC()
		return rdb.Exists(always, "dropped").Val() == 0
	})
	expect(t, ctx.Err(), nil)
}

func TestCloseEndsWaitsAndLeavesTheReleaseToTheHolder(t *testing.T) {
	rdb, locks := connect(t, redis.Options{})
	hold, result := acquire(t, locks, "k"), make(chan error)
	go func() { _, err := locks.Acquire(always, "k"); result <- err }()
	awaitInfo(t, rdb, "dlock_waiters:1")
	expect(t, locks.Close(), nil)
	expect(t, <-result, dlock.ErrClosed)
	<-hold.Context(always).Done()
	awaitInfo(t, rdb, "dlock_waiters:0")
	awaitInfo(t, rdb, "dlock_holds:1")
	expect(t, hold.Release(), dlock.ErrLost)
	awaitInfo(t, rdb, "dlock_holds:0")
}

// The goroutines of timers come in bursts on a slow machine, so this waits for those to end.
func awaitGoroutines(t *testing.T, most int) {
	t.Helper()
	waitUntil(t, fmt.Sprint("at most ", most, " goroutines"), func() bool { return runtime.NumGoroutine() <= most })
}

func TestTenThousandHoldsAndWaitsShareTheirGoroutinesAndOnePoll(t *testing.T) {
	const crowd, batch, spare = 10_000, 500, 50
	rdb, locks := connect(t, redis.Options{})
	// No renewal falls due, and no lease waits for the disk.
	expect(t, rdb.ConfigSet(always, "dlock.failover-grace-ms", "86400000").Err(), nil)
	defer rdb.ConfigSet(always, "dlock.failover-grace-ms", "45000")
	before, holds := runtime.NumGoroutine(), make([]*dlock.Hold, crowd)
	for index := range holds {
		holds[index] = acquire(t, locks, fmt.Sprint(index), dlock.Lease(time.Hour))
	}
	awaitGoroutines(t, before+spare)
	results := make(chan error, crowd)
	for index := 1; index <= crowd; index++ {
		go func(key string) { _, err := locks.Acquire(always, key); results <- err }(fmt.Sprint(index - 1))
		if index%batch == 0 {
			awaitInfo(t, rdb, fmt.Sprint("dlock_waiters:", index))
		}
	}
	awaitInfo(t, rdb, "blocked_clients:1")
	awaitGoroutines(t, before+crowd+spare)
	for _, hold := range holds[:batch] {
		expect(t, hold.Release(), nil)
		expect(t, <-results, nil)
	}
}
