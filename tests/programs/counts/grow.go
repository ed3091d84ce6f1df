// descend is called 20 * 2001 times, on stacks that must grow: Go then enters it a second time.
package main

//go:noinline
func descend(depth int) int {
	var room [64]int
	room[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[depth%7]
}

func main() {
	results := make(chan int)
	for i := 0; i < 20; i++ {
		go func() { results <- descend(2000) }()
	}
	for i := 0; i < 20; i++ {
		<-results
	}
}
