package dlock

import (
	"math"
	"time"
)

const (
	defaultLease = 30 * time.Second
	// longestWait is the most that the server accepts.
	longestWait = 365 * 24 * time.Hour
	// longestLabel is in bytes.
	longestLabel = 128
	forever      = time.Duration(math.MaxInt64)
)

type terms struct {
	keys                          []string
	wait, lease, minHold, maxHold time.Duration
	shared, manual                bool
	limit, weight                 int64
	holding                       []any
	label                         string
}

// An Option changes one request for a lock.
type Option func(*terms)

// And takes more keys together with the first, all or none. In a cluster they must share a slot.
func And(keys ...string) Option { return func(t *terms) { t.keys = append(t.keys, keys...) } }

// Wait limits the wait, which then ends with ErrBusy. Wait(0) tries once.
// Without it, only the context limits the wait.
func Wait(limit time.Duration) Option { return func(t *terms) { t.wait = limit } }

// Lease is how long the lock stays taken if this process dies. The default is 30 seconds.
func Lease(lease time.Duration) Option { return func(t *terms) { t.lease = lease } }

// Shared lets other shared holders have the lock at the same time.
func Shared() Option { return func(t *terms) { t.shared = true } }

// Permits takes weight permits of a semaphore that has limit of them.
func Permits(weight, limit int64) Option {
	return func(t *terms) { t.shared, t.weight, t.limit = true, weight, limit }
}

// MinHold keeps the lock taken for this long after the grant, even if it is released.
func MinHold(span time.Duration) Option { return func(t *terms) { t.minHold = span } }

// MaxHold ends the hold this long after the grant.
func MaxHold(span time.Duration) Option { return func(t *terms) { t.maxHold = span } }

// ManualRenewal leaves the renewal of the lease to Hold.Renew.
func ManualRenewal() Option { return func(t *terms) { t.manual = true } }

// Label tells people what the hold is for, in up to 128 bytes. Inspect and ErrBusy show it.
func Label(label string) Option { return func(t *terms) { t.label = label } }

// Inside names a hold that the caller keeps until this request ends, so that a deadlock becomes
// ErrDeadlock at once. The holds that it is inside count too.
func Inside(outer *Hold) Option {
	return func(t *terms) { t.holding = append(append(t.holding, outer.holding...), outer.token) }
}

func newTerms(key string, options []Option) (terms, error) {
	t := terms{keys: []string{key}, wait: forever, lease: forever, weight: 1, limit: math.MaxInt64}
	for _, option := range options {
		option(&t)
	}
	if t.lease == forever {
		t.lease = defaultLease
		if t.maxHold > 0 {
			t.lease = least(t.lease, t.maxHold)
		}
	}
	switch {
	case t.lease < time.Millisecond || t.wait < 0 || t.minHold < 0 || t.maxHold < 0:
		return t, fail(ErrInvalid, "a time is negative, or the lease is under a millisecond")
	case t.maxHold > 0 && t.lease > t.maxHold:
		return t, fail(ErrInvalid, "the lease is longer than MaxHold")
	case len(t.label) > longestLabel:
		return t, fail(ErrInvalid, "the label is longer than 128 bytes")
	case t.weight < 1 || t.weight > t.limit:
		return t, fail(ErrInvalid, "the weight must be from 1 to the limit")
	}
	return t, nil
}

// words are the arguments of DLOCK.ACQUIRE that follow the owner.
func (t *terms) words(wait time.Duration) []any {
	words := []any{millis(t.lease), "IDEMPOTENT"}
	add := func(applies bool, more ...any) {
		if applies {
			words = append(words, more...)
		}
	}
	add(wait > 0, "WAIT", millis(least(wait, longestWait)))
	add(t.shared, "SHARED")
	add(t.limit < math.MaxInt64, "LIMIT", t.limit, "WEIGHT", t.weight)
	add(t.minHold > 0, "MINHOLD", millis(t.minHold))
	add(t.maxHold > 0, "MAXHOLD", millis(t.maxHold))
	add(len(t.holding) > 0, append([]any{"HOLDING", len(t.holding)}, t.holding...)...)
	return words
}

// millis rounds up.
func millis(span time.Duration) int64 { return (span + time.Millisecond - 1).Milliseconds() }

func least(a, b time.Duration) time.Duration {
	if a < b {
		return a
	}
	return b
}
