// chain ROUNDS: goroutines that compute in a leaf with no frame, make garbage, and read the clock.
package main

import (
	"os"
	"strconv"
	"sync"
	"time"
)

type node struct{ next *node }

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 50000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

//go:noinline
func garbage() (list *node) {
	for i := 0; i < 1000; i++ {
		list = &node{list}
	}
	return list
}

//go:noinline
func clock() {
	for i := 0; i < 100; i++ {
		time.Now()
	}
}

//go:noinline
func middle(x uint64) uint64 {
	clock()
	return leaf(x) + 1
}

//go:noinline
func outer(rounds int, done *sync.WaitGroup) {
	var kept [200]*node
	for i := 0; i < rounds; i++ {
		middle(uint64(i))
		kept[i%len(kept)] = garbage()
	}
	done.Done()
}

func main() {
	var done sync.WaitGroup
	done.Add(2)
	rounds, _ := strconv.Atoi(os.Args[1])
	go outer(rounds, &done)
	outer(rounds, &done)
	done.Wait()
}
