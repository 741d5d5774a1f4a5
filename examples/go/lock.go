// Package dlock is a recipe to copy: a fair lock on go-redis's default pool and time-outs.
package dlock

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
)

// WithLock waits for the lock until ctx ends, runs work, and releases the lock.
func WithLock(ctx context.Context, rdb *redis.Client, key string, lease time.Duration,
	work func(token int64, validUntil time.Time) error) (err error) {
	owner, always := uuid.NewString(), context.Background() // Clean up after ctx has ended, too.
	leaseMs := lease.Milliseconds()                         // A Duration is sent as nanoseconds.
	for {
		sent := time.Now()
		try := rdb.Do(ctx, "DLOCK.ACQUIRE", key, owner, leaseMs, "KEEP", 3000, "IDEMPOTENT")
		if token, ok := try.Val().(int64); ok {
			defer func() {
				release := rdb.Do(always, "DLOCK.RELEASE", key, owner, "TOKEN", token, "DEPTH", 0)
				if err == nil {
					err = release.Err()
				}
			}()
			return work(token, sent.Add(lease))
		}
		if err = try.Err(); err != redis.Nil && !redis.HasErrorPrefix(err, "NOREPLICAS") {
			rdb.Do(always, "DLOCK.ABANDON", key, owner) // The reply to a grant may have been lost.
			return err
		}
		time.Sleep(5 * time.Millisecond) // Not WAIT, which would keep a pooled connection.
	}
}
