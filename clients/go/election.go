package dlock

import (
	"context"
	"errors"
	"strings"
	"time"
)

const (
	// candidateLabel tells the server that long waits and holds are meant.
	candidateLabel = "leader:"
	firstBackOff   = 100 * time.Millisecond
	longestBackOff = 5 * time.Second
)

// Campaign waits for its turn to lead, and then runs lead, whose context ends if the lead is lost.
// After a loss it campaigns again. When lead returns by itself, Campaign resigns and returns its
// error. To resign at any other time, end ctx. Others see value in Leader.
func (c *Client) Campaign(ctx context.Context, key, value string, lead func(context.Context, *Hold) error, options ...Option) error {
	options = append(options[:len(options):len(options)], Label(candidateLabel+value), Wait(forever))
	for pause := firstBackOff; ; pause = least(2*pause, longestBackOff) {
		var hasLed, wasLost bool
		var result error
		err := c.Do(ctx, key, func(ctx context.Context, hold *Hold) error {
			result = lead(ctx, hold)
			hasLed, wasLost, pause = true, errors.Is(hold.Err(), ErrLost), firstBackOff
			return nil
		}, options...)
		switch {
		case hasLed && !wasLost:
			return result
		case !hasLed && !errors.Is(err, ErrBusy) && !isUnavailable(err):
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A Leader is the candidate that leads. Its token is the number of its term.
type Leader struct {
	Value string
	Token int64
}

// Leader asks who leads. It returns nil if nobody does.
func (c *Client) Leader(ctx context.Context, key string) (*Leader, error) {
	status, err := c.Inspect(ctx, key)
	for _, holder := range status.Holders {
		if strings.HasPrefix(holder.Label, candidateLabel) && !holder.Revoked {
			return &Leader{holder.Label[len(candidateLabel):], holder.Token}, nil
		}
	}
	return nil, err
}
