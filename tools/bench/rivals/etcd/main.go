// The load for etcd's side of the benchmark: uncontended pairs of Lock and Unlock.
//
// It prints the pairs a second, or ends at the first error or wrong reply.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// The default lease of DLOCK's clients.
const leaseSeconds = 30

var (
	port     = flag.Int("port", 0, "the leader's port on 127.0.0.1")
	clients  = flag.Int("clients", 1, "how many clients, each with a lease and a key of its own")
	warmUp   = flag.Duration("warm-up", 100*time.Millisecond, "how long to run before counting")
	duration = flag.Duration("duration", time.Second, "how long to count")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *port < 1 || *clients < 1 {
		log.Fatal("-port and -clients must be at least 1")
	}
	// etcd's client would wait for ever for a cluster that is down.
	ctx, cancel := context.WithTimeout(context.Background(), *warmUp+*duration+10*time.Second)
	defer cancel()

	leases := connect(ctx)
	run(ctx, leases, *warmUp)
	fmt.Println(run(ctx, leases, *duration))
	// Their expiry would write to the disk in somebody else's turn.
	inParallel(len(leases), func(index int) { check(leases[index].Close()) })
}

func connect(ctx context.Context) []*concurrency.Session {
	config := clientv3.Config{Endpoints: []string{fmt.Sprint("127.0.0.1:", *port)}, Context: ctx}
	// One shared connection lets gRPC batch its writes, and several are no faster.
	client, err := clientv3.New(config)
	check(err)
	leases := make([]*concurrency.Session, *clients)
	inParallel(*clients, func(index int) {
		lease, err := concurrency.NewSession(client, concurrency.WithTTL(leaseSeconds))
		check(err)
		leases[index] = lease
	})
	return leases
}

// run gives the pairs a second.
func run(ctx context.Context, leases []*concurrency.Session, length time.Duration) float64 {
	var pairs atomic.Int64
	start := time.Now()
	inParallel(len(leases), func(index int) {
		mutex := concurrency.NewMutex(leases[index], fmt.Sprintf("lock:%015d", index))
		lastRevision := int64(0)
		for time.Since(start) < length {
			check(mutex.Lock(ctx))
			// The revision is etcd's fencing token.
			revision := mutex.Header().Revision
			if revision <= lastRevision {
				log.Fatalf("revision %d came after %d", revision, lastRevision)
			}
			lastRevision = revision
			check(mutex.Unlock(ctx))
			pairs.Add(1)
		}
	})
	return float64(pairs.Load()) / time.Since(start).Seconds()
}

func inParallel(count int, work func(index int)) {
	var group sync.WaitGroup
	group.Add(count)
	for index := 0; index < count; index++ {
		go func(index int) {
			defer group.Done()
			work(index)
		}(index)
	}
	group.Wait()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
