package main

import "fmt"

func main() {
	length := 0
	for i := 0; i < 1500000; i++ {
		length += len(fmt.Sprintf("word %d of %s", i, "many"))
	}
	fmt.Println(length)
}
