// Holds 100 MB in small slices, and prints its RssAnon in kB.
package main

import (
	"fmt"
	"os"
	"regexp"
	"time"
)

var kept [24414][]byte

//go:noinline
func keep() {
	for i := range kept {
		block := make([]byte, 4096)
		block[0] = 1
		kept[i] = block
	}
}

func main() {
	keep()
	time.Sleep(500 * time.Millisecond)
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Println(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
}
