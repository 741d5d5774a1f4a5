package dlock

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// A Status is who holds a lock and who waits for it, at one moment. Each list has 100 entries at most.
type Status struct {
	Holders []Holder
	// Waiters are in the order of the queue.
	Waiters []Waiter
}

// A Holder is one hold of a lock, in any process.
type Holder struct {
	Owner, Label   string
	Token          int64
	Held, TimeLeft time.Duration
	Revoked        bool
}

// A Waiter is one request in the queue of a lock.
type Waiter struct {
	Owner, Label string
	Waited       time.Duration
}

// Inspect asks who holds the lock, and who waits for it.
func (c *Client) Inspect(ctx context.Context, key string) (status Status, err error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var reply any
	err = persist(limited, isUnavailable, func() error {
		reply, err = c.send(limited, c.Timeout/2, "INFO", []string{key})
		return err
	})
	if err != nil {
		return status, c.firstError(ctx, err)
	}
	lock := newRecord(reply)
	for _, it := range lock.list("holders") {
		status.Holders = append(status.Holders, Holder{
			it.owner(), it.label(), it.number("token"), it.span("held_ms"), it.span("ttl_ms"), it.number("revoked") == 1,
		})
	}
	for _, it := range lock.list("waiters") {
		status.Waiters = append(status.Waiters, Waiter{it.owner(), it.label(), it.span("waited_ms")})
	}
	return status, nil
}

// A record is a map of RESP3, or the flat array that RESP2 has for one.
type record map[any]any

func newRecord(reply any) record {
	if fields, isMap := reply.(map[any]any); isMap {
		return fields
	}
	r := record{}
	for flat, _ := reply.([]any); len(flat) >= 2; flat = flat[2:] {
		r[fmt.Sprint(flat[0])] = flat[1]
	}
	return r
}

func (r record) list(name string) (records []record) {
	items, _ := r[name].([]any)
	for _, item := range items {
		records = append(records, newRecord(item))
	}
	return records
}

func (r record) number(name string) int64 {
	number, _ := r[name].(int64)
	return number
}

func (r record) span(name string) time.Duration {
	return time.Duration(r.number(name)) * time.Millisecond
}

func (r record) owner() string { return fmt.Sprint(r["owner"]) }

func (r record) label() string {
	_, label, _ := strings.Cut(r.owner(), "#")
	return label
}
