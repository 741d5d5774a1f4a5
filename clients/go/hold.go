package dlock

import (
	"context"
	"errors"
	"runtime"
	"time"
)

// A Hold is the right to a lock. It is safe for use by many goroutines.
// If it and its contexts become unreachable, it is no longer renewed.
type Hold struct{ *lease }

func (c *Client) newHold(t terms, owner string, token int64, p promise, mayBeOnItsWay bool) *Hold {
	l := &lease{terms: t, client: c, owner: owner, token: token, mayBeOnItsWay: mayBeOnItsWay}
	c.locked(func() {
		l.timer = time.AfterFunc(forever, func() { c.locked(l.onTimer) })
		c.leases[l] = struct{}{}
		l.keep(p)
		if c.open.Err() != nil {
			l.end(fail(ErrLost, "the client was closed"))
		}
	})
	hold := &Hold{l}
	runtime.SetFinalizer(hold, (*Hold).Detach)
	return hold
}

// Token is the fencing token. Pass it to whatever you write to.
func (h *Hold) Token() int64 { return h.token }

// Owner is the name under which the server knows the hold.
func (h *Hold) Owner() string { return h.owner }

// Err is nil while the hold lasts. Afterwards it is ErrLost or ErrReleased.
func (h *Hold) Err() (err error) {
	h.client.locked(func() { err = h.check() })
	return err
}

// TimeLeft is how long the hold is sure to last. It is 0 once the hold has ended.
func (h *Hold) TimeLeft() (left time.Duration) {
	h.client.locked(func() {
		if now := time.Now(); h.check() == nil {
			left = h.until.Sub(now)
		}
	})
	return left
}

type holdKey struct{}

// Context returns a copy of parent that is also cancelled when the hold ends. Err says why.
func (h *Hold) Context(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	h.client.locked(func() {
		if h.check() != nil {
			cancel()
		}
		h.cancels = append(h.cancels, cancel)
	})
	// Only this outer context keeps the hold from its finalizer.
	return context.WithValue(ctx, holdKey{}, h)
}

// Renew makes the hold last for at least lease from now, within its MaxHold.
func (h *Hold) Renew(ctx context.Context, lease time.Duration) error {
	return h.change(ctx, "RENEW", h.keys, h.owner, millis(lease), "TOKEN", h.token)
}

// Downgrade makes an exclusive hold shared, with no gap. It changes several keys one by one.
func (h *Hold) Downgrade(ctx context.Context) error {
	for index := range h.keys {
		if err := h.change(ctx, "DOWNGRADE", h.keys[index:index+1], h.owner, "TOKEN", h.token); err != nil {
			return err
		}
	}
	return nil
}

func (h *Hold) change(ctx context.Context, verb string, keys []string, rest ...any) error {
	if err := h.Err(); err != nil {
		return err
	}
	p, err := h.client.askAsHolder(ctx, verb, keys, rest...)
	h.client.locked(func() {
		switch {
		case err == nil && len(keys) < len(h.keys):
			// The session now knows that key by this request, so all are brought under one again.
			h.client.forget(p.request)
			h.onLoss(ErrUnavailable)
		case err == nil:
			h.keep(p)
		case errors.Is(err, ErrLost):
			h.end(err)
		}
		if err == nil {
			err = h.check()
		}
	})
	return err
}

// Detach stops the renewal, and does not release. Client.Resume can take the hold over.
func (h *Hold) Detach() {
	h.client.locked(func() {
		h.isReleased = h.isReleased || h.check() == nil
		h.end(ErrReleased)
	})
}

// Release frees the lock. It returns ErrLost if the hold had not lasted until now.
// After ErrUnavailable, it goes on trying in the background. A second call does nothing.
func (h *Hold) Release() error {
	var lost error
	c, wasReleased := h.client, false
	c.locked(func() {
		lost, wasReleased, h.isReleased = h.check(), h.isReleased, true
		h.end(ErrReleased)
	})
	if wasReleased {
		return nil
	}
	// A lost hold may still have its lock, for example if it was revoked.
	words := []any{h.owner, "TOKEN", h.token, "DEPTH", 0}
	reply, err := c.insist(c.Timeout, "RELEASE", h.keys, words...)
	if keys := h.keys; h.mayBeOnItsWay {
		c.abandon(keys, h.owner)
	} else if isUnavailable(err) {
		go func() { _, _ = c.insist(longestDelay, "RELEASE", keys, words...) }()
	}
	depths, _ := reply.([]any)
	for _, depth := range depths {
		if depth == nil {
			err = fail(ErrLost, "one of its keys was no longer held")
		}
	}
	if lost != nil {
		return lost
	}
	return asLoss(err)
}
