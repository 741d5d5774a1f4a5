package dlock

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// lateness is how long after the end of a wait its outcome may come.
	lateness = time.Second
	// longestDelay is how long a command may be on its way.
	longestDelay = time.Minute
)

// An owner counts how often it is sent, since go-redis resends commands and does not say so.
type owner struct {
	name  string
	sends atomic.Int32
}

func (o *owner) String() string { return o.name }
func (o *owner) MarshalBinary() ([]byte, error) {
	o.sends.Add(1)
	return []byte(o.name), nil
}

// Acquire waits for its turn, and returns a hold that is renewed until it is released.
// If ctx ends first, it returns ctx.Err(). The hold does not depend on ctx.
func (c *Client) Acquire(ctx context.Context, key string, options ...Option) (*Hold, error) {
	t, err := newTerms(key, options)
	if err = c.firstError(ctx, err); err != nil {
		return nil, err
	}
	o := &owner{name: c.newOwner(t.label)}
	p, err := c.await(ctx, &t, o)
	if err == nil {
		return c.newHold(t, o.name, p.value, p, o.sends.Load() > 1), nil
	}
	if o.sends.Load() != 1 || !isReply(err, "") {
		select {
		case <-c.abandon(t.keys, o.name):
		case <-time.After(longestPause):
		}
	}
	return nil, c.firstError(ctx, err)
}

func (c *Client) firstError(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.open.Err() != nil:
		return ErrClosed
	}
	return err
}

func (c *Client) await(ctx context.Context, t *terms, o *owner) (p promise, err error) {
	start, limit := time.Now(), c.Timeout
	if t.wait > 0 {
		limit = least(t.wait, forever-lateness) + lateness
	}
	if limit < forever {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	left := func() time.Duration { return t.wait - time.Since(start) }
	isForeign := func(err error) bool { return c.ForeignIsBusy && isReply(err, "WRONGTYPE ") }
	mayPass := func(err error) bool {
		// The server ends each wait after a year.
		isEarly := isForeign(err) || errors.Is(err, ErrGrace) || isReply(err, "TIMEOUT ")
		return c.open.Err() == nil && (isUnavailable(err) || (isEarly && left() > 0))
	}
	err = persist(ctx, mayPass, func() error {
		p, err = c.ask(ctx, "ACQUIRE", t.keys, append([]any{o}, t.words(left())...)...)
		if err == nil && time.Until(p.until) < t.lease/3 {
			// To ask again renews it.
			c.locked(func() { c.forget(p.request) })
			return fail(ErrUnavailable, "most of the lease had passed before the grant arrived")
		}
		return err
	})
	if isForeign(err) {
		err = refusal("TIMEOUT the key has another kind of lock")
	}
	return p, err
}

// abandon ends whatever the owner has, and whatever a late request of it would take.
func (c *Client) abandon(keys []string, owner string) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// If this fails, a hold that is left runs out by itself.
		_, _ = c.insist(longestDelay, "ABANDON", keys, owner)
	}()
	return done
}

// Resume takes over a hold that was detached, perhaps in another process.
// Of the options, And, Lease and ManualRenewal apply.
func (c *Client) Resume(ctx context.Context, key, owner string, token int64, options ...Option) (*Hold, error) {
	t, err := newTerms(key, options)
	if err = c.firstError(ctx, err); err != nil {
		return nil, err
	}
	p, err := c.askAsHolder(ctx, "RENEW", t.keys, owner, millis(t.lease), "TOKEN", token)
	if err != nil {
		return nil, c.firstError(ctx, err)
	}
	return c.newHold(t, owner, token, p, false), nil
}

// askAsHolder tries for as long as Timeout allows.
func (c *Client) askAsHolder(ctx context.Context, verb string, keys []string, rest ...any) (p promise, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	err = persist(ctx, isUnavailable, func() error {
		p, err = c.ask(ctx, verb, keys, rest...)
		return err
	})
	return p, asLoss(err)
}

// asLoss is for a holder's command: if its key has another type, the lock was overwritten.
func asLoss(err error) error {
	if isReply(err, "WRONGTYPE ") {
		return fail(ErrLost, "the lock's key was overwritten")
	}
	return err
}

// Do runs work while it holds the lock. The context of work also ends if the hold is lost.
// Do returns the error of work, or else that of the release. If work was cancelled by a loss, that is ErrLost.
func (c *Client) Do(ctx context.Context, key string, work func(context.Context, *Hold) error, options ...Option) (err error) {
	hold, err := c.Acquire(ctx, key, options...)
	if err != nil {
		return err
	}
	defer func() {
		released := hold.Release()
		if err == nil || (errors.Is(released, ErrLost) && errors.Is(err, context.Canceled)) {
			err = released
		}
	}()
	return work(hold.Context(ctx), hold)
}
