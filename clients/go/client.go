// Package dlock takes fair, fenced locks from a Redis server that has the DLOCK module.
package dlock

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const longestPause = 250 * time.Millisecond

// A Client is safe for use by many goroutines. Make one for the process, and set its fields
// before its first use.
type Client struct {
	// Timeout limits each call that does not wait for a lock. The default is 5 seconds.
	Timeout time.Duration
	// ForeignIsBusy treats another kind of lock on a key as a busy lock, for a rolling deploy.
	ForeignIsBusy bool

	redis redis.UniversalClient
	// name is that of its session on each node, and the start of its owners.
	name   string
	serial atomic.Int64
	open   context.Context
	close  context.CancelFunc
	idle   chan func()

	// mu guards these, and every session, request and lease.
	mu       sync.Mutex
	sessions map[int64]*session
	requests map[int64]*request
	leases   map[*lease]struct{}
}

// New makes a Client that sends its commands through rdb. While it waits or holds, it keeps one of
// rdb's connections to each node blocked.
func New(rdb redis.UniversalClient) *Client {
	random := make([]byte, 12)
	if _, err := rand.Read(random); err != nil {
		panic(err)
	}
	c := &Client{Timeout: 5 * time.Second, redis: rdb, name: hex.EncodeToString(random), idle: make(chan func())}
	c.sessions, c.requests, c.leases = map[int64]*session{}, map[int64]*request{}, map[*lease]struct{}{}
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Close ends every wait, and stops all renewal, so every hold is lost. It releases nothing, as a
// holder may still be at work, but Hold.Release works afterwards. It leaves rdb open.
func (c *Client) Close() error {
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for l := range c.leases {
		l.end(fail(ErrLost, "the client was closed"))
	}
	return nil
}

var process = func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}()

func (c *Client) newOwner(label string) string {
	if label != "" {
		label = "#" + label
	}
	return fmt.Sprintf("%s:%s-%d%s", process, c.name, c.serial.Add(1), label)
}

// send sends one command. go-redis ignores contexts by default, so the limit is kept here.
func (c *Client) send(ctx context.Context, limit time.Duration, verb string, keys []string, rest ...any) (any, error) {
	words := append(make([]any, 0, 2+len(keys)+len(rest)), "DLOCK."+verb)
	if len(keys) > 1 {
		words = append(words[:0], "DLOCK.M"+verb, len(keys))
	}
	firstKey := len(words)
	for _, key := range keys {
		words = append(words, key)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	command := redis.NewCmd(ctx, append(words, rest...)...)
	command.SetFirstKeyPos(int8(firstKey))
	done := make(chan error, 1)
	c.spawn(func() { done <- c.redis.Process(ctx, command) })
	select {
	case err := <-done:
		if err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			break
		}
		return command.Val(), classify(err)
	case <-ctx.Done():
	}
	return nil, fail(ErrUnavailable, "no reply to DLOCK."+verb+" in time")
}

// spawn runs a job on a goroutine that has run one lately, as a new one must first grow its stack.
func (c *Client) spawn(job func()) {
	select {
	case c.idle <- job:
	default:
		go c.serve(job)
	}
}

func (c *Client) serve(job func()) {
	life, end := context.WithTimeout(c.open, time.Second)
	defer end()
	for {
		job()
		select {
		case job = <-c.idle:
		case <-life.Done():
			return
		}
	}
}

// persist repeats an attempt while its failure may pass, until ctx ends. It returns the last error.
func persist(ctx context.Context, mayPass func(error) bool, attempt func() error) error {
	for pause := 5 * time.Millisecond; ; pause = least(2*pause, longestPause) {
		err := attempt()
		if err == nil || !mayPass(err) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

func isUnavailable(err error) bool { return errors.Is(err, ErrUnavailable) }

// insist resends a command until it has a reply, or the time is over.
func (c *Client) insist(limit time.Duration, verb string, keys []string, rest ...any) (reply any, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	err = persist(ctx, isUnavailable, func() error {
		reply, err = c.send(ctx, c.Timeout/2, verb, keys, rest...)
		return err
	})
	return reply, err
}
