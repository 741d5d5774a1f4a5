// The tests drive the recipe through this program. Its argument is a port on loopback.
// Each line of input is "release", or "HOW NAME LEASE_MS WAIT_MS", which starts a goroutine.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"

	dlock "dlock/examples"
)

const key = "lock"

var releases = make(chan struct{}, 1)

func run(rdb *redis.Client, how, name string, lease, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	switch how {
	case "duration":
		return rdb.Do(ctx, "DLOCK.ACQUIRE", key, name, lease).Err()
	case "raw":
		try := rdb.Do(ctx, "DLOCK.ACQUIRE", key, name, lease.Milliseconds(), "WAIT", wait.Milliseconds())
		if try.Err() != nil {
			return try.Err()
		}
		fmt.Println("held", name)
		return rdb.Do(ctx, "DLOCK.RELEASE", key, name).Err()
	}
	return dlock.WithLock(ctx, rdb, key, lease, func(token int64, validUntil time.Time) error {
		if how == "pass" {
			fmt.Println("held", name)
			return nil
		}
		fmt.Println("held", name, token, time.Until(validUntil).Milliseconds())
		<-releases
		if how == "fail" {
			return fmt.Errorf("the work failed")
		}
		return nil
	})
}

func main() {
	// The default pool has 10 connections for each core. This makes it 20 on every machine.
	runtime.GOMAXPROCS(2)
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[1]})
	if err := rdb.Ping(context.Background()).Err(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() == "release" {
			releases <- struct{}{}
			continue
		}
		var how, name string
		var leaseMs, waitMs time.Duration
		if _, err := fmt.Sscan(lines.Text(), &how, &name, &leaseMs, &waitMs); err != nil {
			log.Fatal(err)
		}
		go func() {
			if err := run(rdb, how, name, leaseMs*time.Millisecond, waitMs*time.Millisecond); err != nil {
				fmt.Println("failed", name, err)
			} else {
				fmt.Println("done", name)
			}
		}()
	}
}
