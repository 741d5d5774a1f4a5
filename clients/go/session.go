package dlock

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	longestPoll = 2 * time.Second
	// pollDelay spares a short hold its poll.
	pollDelay = 100 * time.Millisecond
	// workersPerNode bounds the renewals in flight. A node that is down delays only its own.
	workersPerNode = 16
)

// A session is one node's, for as long as that node remembers it.
type session struct {
	id       int64
	requests map[*request]struct{}
	start    *time.Timer
	jobs     []func()
	workers  int
}

// A request waits for its outcome. If it has promised a hold, it then waits for word of its loss.
type request struct {
	number  int64
	key     string
	session *session
	news    chan outcome
	// onLoss takes the place of news.
	onLoss func(error)
}

type outcome struct {
	number, value int64
	waited, left  time.Duration
	isPending     bool
	err           error
}

// A promise is a request that has succeeded. Whoever gets one must keep or forget its request.
type promise struct {
	outcome
	request *request
	until   time.Time
}

func parseOutcome(reply any) outcome {
	fields, _ := reply.([]any)
	if len(fields) < 5 {
		return outcome{err: fail(ErrRefused, "the reply is no outcome")}
	}
	number := func(index int) int64 { n, _ := fields[index].(int64); return n }
	o := outcome{number: number(0), value: number(2)}
	o.waited, o.left = time.Duration(number(3))*time.Millisecond, time.Duration(number(4))*time.Millisecond
	status, _ := fields[1].(string)
	if o.isPending = status == "PENDING"; !o.isPending && status != "OK" {
		o.err = refusal(status)
	}
	return o
}

// ask sends a command in the session, and waits for its outcome.
func (c *Client) ask(ctx context.Context, verb string, keys []string, rest ...any) (promise, error) {
	r := &request{number: c.serial.Add(1), key: keys[0], news: make(chan outcome, 4)}
	c.locked(func() { c.requests[r.number] = r })
	sent := time.Now()
	reply, err := c.send(ctx, c.Timeout/2, verb, keys, append(rest, "SESSION", c.name, r.number)...)
	o := outcome{err: err}
	if err == nil {
		o = parseOutcome(reply)
		c.locked(func() { c.join(r, o.number, o.isPending) })
	}
	if o.isPending {
		select {
		case o = <-r.news:
		case <-ctx.Done():
			o.err = fail(ErrUnavailable, "no outcome of DLOCK."+verb+" in time")
		case <-c.open.Done():
			o.err = ErrClosed
		}
	}
	if o.err == nil && o.left == 0 {
		o.err = fail(ErrUnavailable, "the server promised no time")
	}
	if o.err != nil {
		c.locked(func() { c.forget(r) })
		return promise{}, o.err
	}
	// The margin is for the drift of clocks.
	span := o.waited + o.left
	return promise{o, r, sent.Add(span - span/100 - 2*time.Millisecond)}, nil
}

func (c *Client) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

func (c *Client) join(r *request, id int64, isPending bool) {
	s := c.sessions[id]
	if s == nil {
		s = &session{id: id, requests: map[*request]struct{}{}}
		s.start = time.AfterFunc(pollDelay, func() { c.poll(s) })
		c.sessions[id] = s
	}
	r.session, s.requests[r] = s, struct{}{}
	if isPending && s.start.Stop() {
		go c.poll(s)
	}
}

func (c *Client) forget(r *request) {
	delete(c.requests, r.number)
	if r.session != nil {
		delete(r.session.requests, r)
	}
}

func (r *request) hear(o outcome) {
	if r.onLoss == nil {
		select {
		case r.news <- o:
		default: // Only a resend can have so many outcomes.
		}
	} else if o.err != nil {
		r.onLoss(o.err)
	}
}

// poll runs for as long as the session has requests, and the node has the session.
func (c *Client) poll(s *session) {
	cursor, block := s.id, c.longestBlock()
	for {
		key, isNeeded := c.route(s)
		if !isNeeded {
			return
		}
		reply, err := c.send(c.open, block+longestPoll, "POLL", key, c.name, cursor, millis(block))
		if parts, _ := reply.([]any); err == nil && len(parts) >= 2 {
			cursor, _ = parts[0].(int64)
			outcomes, _ := parts[1].([]any)
			c.deliver(outcomes)
		} else if err == nil || (isUnavailable(err) && !isReply(err, "NOSESSION ")) {
			time.Sleep(longestPause)
		} else {
			c.locked(func() { c.endSession(s, err) })
			return
		}
	}
}

// route returns a key that takes a poll to the session's node. If there is none, the session ends.
func (c *Client) route(s *session) ([]string, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() == nil {
		for r := range s.requests {
			return []string{r.key}, true
		}
	}
	c.endSession(s, ErrClosed)
	return nil, false
}

func (c *Client) deliver(outcomes []any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reply := range outcomes {
		if o := parseOutcome(reply); c.requests[o.number] != nil {
			c.requests[o.number].hear(o)
		}
	}
}

// endSession has each request asked again, or fail.
func (c *Client) endSession(s *session, cause error) {
	delete(c.sessions, s.id)
	// The server has not answered these requests, whatever it said to the poll.
	if f, ok := cause.(*failure); ok {
		cause = &failure{kind: f.kind, cause: f.cause}
	}
	for r := range s.requests {
		r.hear(outcome{err: cause})
	}
}

// longestBlock keeps a poll within the user's own read time-out.
func (c *Client) longestBlock() time.Duration {
	var limit time.Duration
	switch rdb := c.redis.(type) {
	case *redis.Client:
		limit = rdb.Options().ReadTimeout
	case *redis.ClusterClient:
		limit = rdb.Options().ReadTimeout
	}
	if limit <= 0 {
		return longestPoll
	}
	return least(longestPoll, limit/2)
}

// enqueue has a job run by one of the session's workers. The caller has the mutex.
func (c *Client) enqueue(s *session, job func()) {
	s.jobs = append(s.jobs, job)
	if s.workers < workersPerNode {
		s.workers++
		go c.work(s)
	}
}

func (c *Client) work(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(s.jobs) > 0 {
		job := s.jobs[0]
		s.jobs[0], s.jobs = nil, s.jobs[1:]
		c.mu.Unlock()
		job()
		c.mu.Lock()
	}
	s.workers--
}
