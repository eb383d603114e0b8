// Usage: pools pgx|sql SECONDS REST. Keeps one of Go's pools at work; see `measure`.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v4/pgxpool"
	_ "github.com/lib/pq"
)

const size = 10
const query = "SELECT pg_sleep(0.02)"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(name string) func() error {
	if name == "pgx" {
		pool := must(pgxpool.Connect(context.Background(), fmt.Sprint("pool_max_conns=", size)))
		return func() error { _, err := pool.Exec(context.Background(), query); return err }
	}
	pool := must(sql.Open("postgres", ""))
	pool.SetMaxIdleConns(size)
	return func() error { _, err := pool.Exec(query); return err }
}

func main() {
	request := open(os.Args[1])
	end := time.Now().Add(must(time.ParseDuration(os.Args[2] + "s")))
	rest := must(time.ParseDuration(os.Args[3] + "s"))
	counts := make(chan int)
	for i := 0; i < size; i++ {
		go func() {
			errors := 0
			for ; time.Now().Before(end); time.Sleep(rest) {
				if request() != nil {
					errors++
				}
			}
			counts <- errors
		}()
	}
	total := 0
	for i := 0; i < size; i++ {
		total += <-counts
	}
	fmt.Println(total)
}
