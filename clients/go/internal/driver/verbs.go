package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"

	"dlock"

	"github.com/redis/go-redis/v9"
)

var kinds = []struct {
	err  error
	name string
}{
	{dlock.ErrGrace, "grace"}, {dlock.ErrBusy, "busy"}, {dlock.ErrDeadlock, "deadlock"},
	{dlock.ErrLost, "lost"}, {dlock.ErrUnavailable, "unavailable"}, {dlock.ErrNoModule, "nomodule"},
	{dlock.ErrDenied, "denied"}, {dlock.ErrRefused, "refused"}, {dlock.ErrInvalid, "invalid"},
	{context.Canceled, "cancelled"},
}

type driver struct {
	rdb   redis.UniversalClient
	locks *dlock.Client
	jobs  sync.Map
}

// A job is all that has one ID.
type job struct {
	*driver
	id     string
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	holds  []*dlock.Hold
}

func (d *driver) job(id string) *job {
	ctx, cancel := context.WithCancel(context.Background())
	j, _ := d.jobs.LoadOrStore(id, &job{driver: d, id: id, ctx: ctx, cancel: cancel})
	return j.(*job)
}

func (j *job) serve(verb string, f fields) {
	if verb == "cancel" || verb == "resign" {
		j.cancel()
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	answer, err := j.run(verb, f)
	if err == nil {
		fmt.Println(j.id, answer)
		return
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			fmt.Println(j.id, "error", kind.name, err)
			return
		}
	}
	log.Fatal(err)
}

func (j *job) run(verb string, f fields) (string, error) {
	key, options := j.terms(f)
	switch verb {
	case "acquire":
		return j.keep(j.locks.Acquire(j.ctx, key, options...))
	case "resume":
		return j.keep(j.locks.Resume(j.ctx, key, f["owner"], f.number("token"), options...))
	case "release":
		j.jobs.Delete(j.id)
		for _, hold := range j.holds {
			if err := hold.Release(); err != nil {
				return "", err
			}
		}
		return "released", nil
	case "detach":
		j.holds[0].Detach()
		return "detached", nil
	case "downgrade":
		return "downgraded", j.holds[0].Downgrade(j.ctx)
	case "left":
		return fmt.Sprint("left ", j.holds[0].TimeLeft().Milliseconds()), j.holds[0].Err()
	case "many":
		for index := int64(0); index < f.number("count"); index++ {
			hold, err := j.locks.Acquire(j.ctx, fmt.Sprint(f["prefix"], index), options...)
			if err != nil {
				return "", err
			}
			j.holds = append(j.holds, hold)
		}
		return "held", nil
	case "inspect":
		return j.inspect(key)
	case "campaign":
		return "resigned", j.campaign(key, f["value"], options)
	case "leader":
		leader, err := j.locks.Leader(j.ctx, key)
		if leader == nil {
			return "nobody", err
		}
		return fmt.Sprint("leader ", leader.Token, " ", leader.Value), nil
	case "count":
		return "counted", j.count(key, f)
	}
	return "", fmt.Errorf("unknown verb %s", verb)
}

func (j *job) terms(f fields) (string, []dlock.Option) {
	keys := strings.Split(f["keys"], ",")
	options := []dlock.Option{dlock.And(keys[1:]...), dlock.MinHold(f.span("minhold")), dlock.MaxHold(f.span("maxhold"))}
	if f["weight"] == "" {
		f["weight"] = "1"
	}
	for name, option := range map[string]dlock.Option{
		"wait":   dlock.Wait(f.span("wait")),
		"lease":  dlock.Lease(f.span("lease")),
		"shared": dlock.Shared(),
		"label":  dlock.Label(f["label"]),
		"limit":  dlock.Permits(f.number("weight"), f.number("limit")),
	} {
		if f[name] != "" && f[name] != "forever" {
			options = append(options, option)
		}
	}
	if f["inside"] != "" {
		outer := j.job(f["inside"])
		outer.mu.Lock()
		defer outer.mu.Unlock()
		options = append(options, dlock.Inside(outer.holds[0]))
	}
	return keys[0], options
}

func (j *job) keep(hold *dlock.Hold, err error) (string, error) {
	if err != nil {
		return "", err
	}
	j.holds = []*dlock.Hold{hold}
	go func() {
		if <-hold.Context(context.Background()).Done(); errors.Is(hold.Err(), dlock.ErrLost) {
			fmt.Println(j.id, "lost")
		}
	}()
	return fmt.Sprint("held ", hold.Token(), " ", hold.Owner()), nil
}

func (j *job) inspect(key string) (string, error) {
	status, err := j.locks.Inspect(j.ctx, key)
	answer := "status"
	for _, it := range status.Holders {
		state := map[bool]string{false: "holder", true: "revoked"}[it.Revoked]
		answer += fmt.Sprintf(" %s,%d,%s", state, it.Token, it.Label)
	}
	for _, it := range status.Waiters {
		answer += " waiter," + it.Label
	}
	return answer, err
}

func (j *job) campaign(key, value string, options []dlock.Option) error {
	err := j.locks.Campaign(j.ctx, key, value, func(ctx context.Context, hold *dlock.Hold) error {
		others, err := j.rdb.Incr(context.Background(), key+":leaders").Result()
		if err != nil {
			return err
		}
		fmt.Println(j.id, "leading", hold.Token(), others)
		<-ctx.Done()
		err = j.rdb.Decr(context.Background(), key+":leaders").Err()
		fmt.Println(j.id, "stopped")
		return err
	}, options...)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (j *job) count(key string, f fields) error {
	addOne := func(ctx context.Context, _ *dlock.Hold) error {
		total, err := j.rdb.Get(ctx, f["counter"]).Int()
		if err != nil && err != redis.Nil {
			return err
		}
		return j.rdb.Set(ctx, f["counter"], total+1, 0).Err()
	}
	results := make(chan error, f.number("workers"))
	for worker := 0; worker < cap(results); worker++ {
		go func() {
			var err error
			for round := int64(0); round < f.number("rounds") && err == nil; round++ {
				err = j.locks.Do(j.ctx, key, addOne)
			}
			results <- err
		}()
	}
	for worker := 0; worker < cap(results); worker++ {
		if err := <-results; err != nil {
			return err
		}
	}
	return nil
}
