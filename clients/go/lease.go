package dlock

import (
	"context"
	"errors"
	"time"
)

// A lease is the part of a hold that the client's timers keep alive. Its methods need the mutex.
type lease struct {
	terms
	client *Client
	owner  string
	token  int64
	// mayBeOnItsWay is true if a copy of the request could still reach the server.
	mayBeOnItsWay bool

	until      time.Time
	timer      *time.Timer
	request    *request
	isRenewing bool
	// needsRenewal is true if the session was lost, or the key has moved.
	needsRenewal bool
	isReleased   bool
	err          error
	cancels      []context.CancelFunc
}

// keep takes in a promise, and listens for the loss of the hold.
func (l *lease) keep(p promise) {
	if l.request != nil && (l.check() != nil || p.request.number < l.request.number) {
		l.client.forget(p.request)
		return
	}
	if l.request != nil {
		l.client.forget(l.request)
	}
	if p.until.After(l.until) {
		l.until = p.until
	}
	l.request, p.request.onLoss = p.request, l.onLoss
	l.schedule(time.Until(l.until) - l.lease*2/3)
	for len(p.request.news) > 0 {
		p.request.hear(<-p.request.news)
	}
}

// schedule sets the timer to the next renewal, or to the end of the lease if that is sooner.
func (l *lease) schedule(delay time.Duration) {
	if l.manual && !l.needsRenewal {
		delay = forever
	}
	l.timer.Reset(least(delay, time.Until(l.until)))
}

func (l *lease) onLoss(err error) {
	if errors.Is(err, ErrLost) {
		l.end(err)
	} else if isUnavailable(err) {
		l.needsRenewal = true
		l.schedule(0)
	}
}

// check returns why the hold has ended. It does not wait for a timer that may be late.
func (l *lease) check() error {
	if l.err == nil && !time.Now().Before(l.until) {
		l.end(fail(ErrLost, "its lease has run out"))
	}
	return l.err
}

func (l *lease) end(cause error) {
	if l.err != nil {
		return
	}
	l.err = cause
	l.timer.Stop()
	l.client.forget(l.request)
	delete(l.client.leases, l)
	for _, cancel := range l.cancels {
		cancel()
	}
}

func (l *lease) onTimer() {
	if l.check() != nil {
		return
	}
	l.timer.Reset(time.Until(l.until))
	if !l.isRenewing && (!l.manual || l.needsRenewal) {
		l.isRenewing = true
		l.client.enqueue(l.request.session, l.renew)
	}
}

// renew makes one attempt. It runs without the mutex.
func (l *lease) renew() {
	c := l.client
	c.mu.Lock()
	l.needsRenewal = false
	hasEnded, isManual, lease := l.check() != nil, l.manual, l.lease
	if isManual {
		// This only brings the hold back into a session.
		lease = time.Millisecond
	}
	c.mu.Unlock()
	if hasEnded {
		return
	}
	ctx, cancel := context.WithTimeout(c.open, c.Timeout)
	defer cancel()
	p, err := c.ask(ctx, "RENEW", l.keys, l.owner, millis(lease), "TOKEN", l.token)

	c.mu.Lock()
	defer c.mu.Unlock()
	l.isRenewing = false
	switch err = asLoss(err); {
	case err == nil:
		// A renewal that falls short has reached MaxHold, and no other could add to it.
		l.manual = isManual || p.waited+p.left < l.lease-2*time.Millisecond
		l.keep(p)
	case errors.Is(err, ErrLost):
		l.end(err)
	case l.err == nil:
		l.needsRenewal = true
		l.schedule(least(longestPause, l.lease/10))
	}
}
