// The benchmark's load in Go. tools/bench/src/load/fleet.rs describes its input and output.
package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"runtime"
	"sync"
	"time"
)

func main() {
	log.SetFlags(0)
	library := os.Args[1]
	guard := must(os.OpenFile(os.Args[2], os.O_RDWR, 0))
	clients := map[int]locks{}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var port, workers int
		var variant, keys string
		var start, millis int64
		must(fmt.Sscan(input.Text(), &port, &variant, &keys, &workers, &start, &millis))
		if clients[port] == nil {
			clients[port] = libraries[library](fmt.Sprint("127.0.0.1:", port))
		}
		round := round{start: time.UnixMilli(start), end: time.UnixMilli(start + millis)}
		var group sync.WaitGroup
		for worker := range workers {
			key, work := fmt.Sprintf("%s:%d:%d", library, os.Getpid(), worker), func() {}
			if keys == "hot" {
				key, work = library+":hot", func() { count(guard) }
			}
			group.Go(func() { round.repeat(clients[port](key), work) })
		}
		group.Wait()
		fmt.Println(round.inTime, round.all, round.longestWait.Nanoseconds())
	}
}

type round struct {
	start, end  time.Time
	mu          sync.Mutex
	inTime, all int
	longestWait time.Duration
}

func (r *round) repeat(lock lock, work func()) {
	time.Sleep(time.Until(r.start))
	inTime, all, longestWait := 0, 0, time.Duration(0)
	for asked := time.Now(); all == 0 || asked.Before(r.end); asked = time.Now() {
		unlock := lock()
		granted := time.Now()
		work()
		check(unlock())
		all, longestWait = all+1, max(longestWait, granted.Sub(asked))
		if granted.Before(r.end) {
			inTime++
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inTime, r.all, r.longestWait = r.inTime+inTime, r.all+all, max(r.longestWait, longestWait)
}

// count loses a count if there are two holders.
func count(guard *os.File) {
	bytes := make([]byte, 8)
	must(guard.ReadAt(bytes, 0))
	runtime.Gosched()
	binary.LittleEndian.PutUint64(bytes, binary.LittleEndian.Uint64(bytes)+1)
	must(guard.WriteAt(bytes, 0))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
