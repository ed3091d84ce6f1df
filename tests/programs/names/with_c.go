// A Go program that is linked with C code.
package main

// static int seed(void) { return 3; }
import "C"

//go:noinline
func churn(x int) int {
	for i := 0; i < 200000000; i++ {
		x = x*x + i
	}
	return x
}

func main() {
	println(churn(int(C.seed())))
}
