package main

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"dlock"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// The default of DLOCK's clients.
const leaseSeconds = 30

// A lock waits for its turn, and returns the way to release it.
type lock func() func() error
type locks func(key string) lock

var ctx = context.Background()
var libraries = map[string]func(address string) locks{"dlock": overDlock, "redsync": overRedsync, "etcd": overEtcd}

func overDlock(address string) locks {
	client := dlock.New(redis.NewClient(&redis.Options{Addr: address}))
	return func(key string) lock {
		return func() func() error { return must(client.Acquire(ctx, key)).Release }
	}
}

func overRedsync(address string) locks {
	client := redsync.New(goredis.NewPool(redis.NewClient(&redis.Options{Addr: address})))
	return func(key string) lock {
		// By default it gives up after 32 tries.
		mutex := client.NewMutex(key, redsync.WithExpiry(leaseSeconds*time.Second), redsync.WithTries(math.MaxInt))
		unlock := func() error {
			if !must(mutex.Unlock()) {
				return errors.New("redsync did not release")
			}
			return nil
		}
		return func() func() error {
			check(mutex.Lock())
			return unlock
		}
	}
}

func overEtcd(address string) locks {
	// One shared connection lets gRPC batch its writes, and several are no faster.
	client := must(etcd.New(etcd.Config{Endpoints: []string{address}}))
	// A lease for each key outlasts the round, since its end would write in somebody else's turn.
	var leases sync.Map
	return func(key string) lock {
		if _, exists := leases.Load(key); !exists {
			leases.Store(key, must(concurrency.NewSession(client, concurrency.WithTTL(leaseSeconds))))
		}
		lease, _ := leases.Load(key)
		mutex := concurrency.NewMutex(lease.(*concurrency.Session), key)
		return func() func() error {
			// etcd's client would wait for ever for a cluster that is down.
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			check(mutex.Lock(ctx))
			return func() error {
				defer cancel()
				return mutex.Unlock(ctx)
			}
		}
	}
}
